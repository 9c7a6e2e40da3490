"""What PLINK's bed and ped sets share: their names, and the text that lists samples and loci."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from popstrata.errors import InputError
from popstrata.formats.labels import THOUSANDS, as_number, own_labels
from popstrata.formats.source import counted
from popstrata.formats.text import read_lines
from popstrata.genotypes import Samples
from popstrata_kernels.arrays import I64, Array

SETS = {"bed": (".bed", ".bim", ".fam"), "ped": (".ped", ".map")}
_MAX_POSITION = 2**53


def file_set(path: Path, kind: str) -> list[Path]:
    """The files that any one of them, or their prefix, stands for."""
    suffixes = SETS[kind]
    prefix = path.with_suffix("") if path.suffix.lower() in suffixes else path
    case = str.upper if path.suffix in map(str.upper, suffixes) else str.lower
    return [Path(f"{prefix}{case(suffix)}") for suffix in suffixes]


def set_kind(path: Path) -> str | None:
    """Which set a path names, if any. A prefix of both means the bed."""
    named = (kind for kind, suffixes in SETS.items() if path.suffix.lower() in suffixes)
    prefixed = (kind for kind in SETS if not path.is_file() and file_set(path, kind)[0].is_file())
    return next(named, None) or next(prefixed, None)


def whole_set(path: Path, kind: str) -> list[Path]:
    files = file_set(path, kind)
    for file in files:
        if not file.is_file():
            raise InputError(
                f"{file} does not exist. This PLINK data is the files {', '.join(SETS[kind])} with one "
                "prefix: put them in one folder."
            )
    return files


def _numbered_rows(path: Path) -> Iterator[tuple[int, str]]:
    comments = "#" if path.suffix.lower() in SETS["ped"] else ()
    # R puts quotes around text unless it is told not to.
    lines = enumerate((line.replace('"', "").strip() for line in read_lines(path)), 1)
    return (pair for pair in lines if pair[1] and not pair[1].startswith(comments))


def rows(path: Path) -> Iterator[str]:
    return (line for _, line in _numbered_rows(path))


def place(path: Path, row: int) -> str:
    """Blank lines and comments are not rows. They are counted only when a message needs it."""
    return f"line {next(islice(_numbered_rows(path), row, None))[0]}"


def pedigree_samples(path: Path, cells: list[list[str]]) -> tuple[Samples, str | None]:
    """From each individual's family, ID, father, mother, sex and phenotype. Also why labels were left out."""
    if not cells:
        raise InputError(f"{path} lists no individuals. Export the data again.")
    families, ids, phenotypes = ([row[j].strip() for row in cells] for j in (0, 1, 5))
    labels, problem = own_labels(phenotypes, f"Column 6 of {path}", lambda i: place(path, i), plink=True)
    return Samples(ids, families, [""] * len(ids), labels), problem


def locus_table(path: Path, lines: list[str], start: int, columns: list[str]) -> tuple[Array, I64]:
    """The cells and the positions in the rows of a bim or a map from `start` on."""

    def problem(i: int, text: str) -> InputError:
        return InputError(f"{path}, {place(path, start + i)}: {text}")

    widths = np.fromiter(map(len, map(str.split, lines)), np.int64, len(lines))
    if (widths != len(columns)).any():
        i = int((widths != len(columns)).argmax())
        raise problem(
            i,
            f"{counted(int(widths[i]), 'column')} where {len(columns)} were expected "
            f"({', '.join(columns)}). Put spaces or tabs between columns, and none within names.",
        )
    table = np.array(" ".join(lines).split(), object).reshape(-1, len(columns))
    cells = table[:, columns.index("position")]
    if "".join(cells).isdecimal():
        positions = cells.astype(np.float64)
    else:  # R writes 100000 as 1e+05
        positions = np.array([None if THOUSANDS.fullmatch(c) else as_number(c) for c in cells], np.float64)
    valid = (positions >= 0) & (positions < _MAX_POSITION) & (positions == positions.round())
    if not valid.all():
        i = int(valid.argmin())
        raise problem(
            i,
            f"the position is {cells[i][:40]!r}. Write a whole number in plain digits, or 0 if unknown. "
            "Loci with negative positions are dropped by plink --make-bed.",
        )
    if "." in "".join(table[:, 0]):  # pandas writes chromosome 1 as 1.0 in a column of floats
        table[:, 0] = [re.sub(r"^(\d+)\.0$", r"\1", name) for name in table[:, 0]]
    return table, positions.astype(np.int64)
