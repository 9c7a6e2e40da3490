"""Tab-separated result tables."""

import io
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from popstrata.files import written_whole
from popstrata_kernels.arrays import Array

if TYPE_CHECKING:
    import pandas as pd

Columns = Mapping[str, Array | Sequence[str]]

TEXT_COLUMNS = frozenset(
    [
        "sample",
        "family",
        "family1",
        "family2",
        "group",
        "population",
        "loci",
        "locus",
        "locus1",
        "locus2",
        "chromosome",
        "chromosome1",
        "chromosome2",
        "allele",
        "effect_allele",
        "other_allele",
        "genotype",
        "pattern",
        "sample1",
        "sample2",
        "relation",
        "left_out",
        "chromosome1",
        "chromosome2",
        "credible_set",
        "lead",
        "covariate",
        "location",
    ]
)
# A spreadsheet would run such text as a formula, so it is written after an apostrophe.
_FORMULA = re.compile(r"'*(?![-+][\d.]*$)[-+=@\t\r]")
_NEEDS_QUOTES = re.compile(r'["\t\r\n]')
_NEEDS_CARE = re.compile(r"""["\t\r\n]|\0[-+=@'\0]""")  # in cells that lie between NULs
_ROWS_AT_ONCE = 2048


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _is_float(column: Array | Sequence[str]) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind == "f"


def _pieces(columns: list[Array | Sequence[str]], missing: str, digits: int) -> Iterator[Iterable[str]]:
    """Each row's text in each column, or in each run of float columns, which are formatted in one call."""
    for floats, run in groupby(columns, _is_float):
        if floats:
            values = np.column_stack(list(run))
            template = ("\t".join([f"%.{digits}g"] * values.shape[1]) + "\n") * len(values)
            yield (template % tuple(values.ravel().tolist())).replace("nan", missing).splitlines()
            continue
        for column in run:
            cells = column.tolist() if isinstance(column, np.ndarray) else column
            if isinstance(column, np.ndarray) and column.dtype.kind in "iu":
                yield map(str, cells)
            elif _NEEDS_CARE.search("\0".join(["", *cells, ""])):
                yield [_quoted(f"'{cell}" if _FORMULA.match(cell) else cell or missing) for cell in cells]
            else:
                yield cells


def write_table(path: Path, blocks: Iterable[Columns], missing: str = "NA", digits: int = 6) -> None:
    """Write one or more blocks of rows, which all have the same columns."""
    with written_whole(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        for number, block in enumerate(blocks):
            if not number:
                file.write("\t".join(map(_quoted, block)) + "\n")
            for start in range(0, max(map(len, block.values()), default=0), _ROWS_AT_ONCE):
                pieces = _pieces(
                    [column[start : start + _ROWS_AT_ONCE] for column in block.values()], missing, digits
                )
                file.write("\n".join(map("\t".join, zip(*pieces, strict=True))) + "\n")


def parse_blocks(
    file: IO[bytes], wanted: Callable[[str], bool] | None = None, cells: int = sys.maxsize
) -> Iterator[pd.DataFrame]:
    """The wanted columns, about so many cells at a time. An ID of 006 or NA is read as written."""
    import pandas as pd

    names = file.readline().decode().rstrip("\r\n").split("\t")
    chosen = list(filter(wanted, names))
    text = [name for name in chosen if name in TEXT_COLUMNS]
    with pd.read_csv(
        file,
        sep="\t",
        names=names,
        usecols=chosen,
        dtype=dict.fromkeys(text, str),
        keep_default_na=False,
        na_values={name: ["NA"] for name in chosen if name not in TEXT_COLUMNS},
        chunksize=max(cells // len(names), 1),
    ) as blocks:
        for table in blocks:
            for name in text:
                if "'" in "".join(table[name].tolist()):
                    table[name] = table[name].map(
                        lambda cell: cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell
                    )
            yield table


def parse_table(content: bytes) -> pd.DataFrame:
    return next(parse_blocks(io.BytesIO(content)))
