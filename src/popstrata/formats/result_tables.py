"""Tab-separated result tables."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
    ]
)
# A spreadsheet would run such text as a formula, so it is written after an apostrophe.
_FORMULA = re.compile(r"'*(?![-+][\d.]*$)[-+=@\t\r]")
_FORMULA_STARTS = frozenset("'-+=@\t\r")


def _cells(column: Array | Sequence[str]) -> Sequence[Any]:
    if isinstance(column, np.ndarray) and column.dtype.kind == "f":
        return [f"{value:.6g}" if value == value else "NA" for value in column.tolist()]
    if isinstance(column, np.ndarray) and column.dtype.kind in "iu":
        return list(column.tolist())
    return [
        f"'{text}" if text[:1] in _FORMULA_STARTS and _FORMULA.match(text) else text or "NA"
        for text in column
    ]


def write_table(path: Path, blocks: Iterable[Columns]) -> None:
    """Write one or more blocks of rows, which all have the same columns."""
    with written_whole(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        for number, block in enumerate(blocks):
            if not number:
                writer.writerow(block)
            writer.writerows(zip(*map(_cells, block.values()), strict=True))


def parse_table(content: bytes) -> "pd.DataFrame":
    """Text stays text: an ID of 006 or NA is read as written."""
    import pandas as pd

    names = content[: content.index(b"\n")].decode().split("\t")
    text = [name for name in names if name in TEXT_COLUMNS]
    missing = {name: ["NA"] for name in names if name not in TEXT_COLUMNS}
    table = pd.read_csv(
        io.BytesIO(content),
        sep="\t",
        dtype=dict.fromkeys(text, str),
        keep_default_na=False,
        na_values=missing,
    )
    for name in text if b"'" in content else ():
        table[name] = table[name].map(
            lambda cell: cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell
        )
    return table
