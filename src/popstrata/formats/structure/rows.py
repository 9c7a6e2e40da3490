"""The rows of a STRUCTURE file, and a first look at them that is small enough to keep."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from popstrata.errors import InputError
from popstrata.formats.text import read_lines

HEAD_COLUMNS = 80
MAX_HEADER_ROWS = 6
_TWO_NUMBERS = re.compile(r"(?:^|\t) *-?\d+ +-?\d")
_GAP = re.compile(r"([^\t]{1,200}+(?:\t[^\t]{1,200}+){0,5})\t(\t+)")


class Row(NamedTuple):
    line: int
    cells: list[str]
    width: int
    # Where tabs leave cells empty among the first few: how many cells come before, and how many are empty.
    gap: tuple[int, int] = (0, 0)


@dataclass(frozen=True)
class Survey:
    path: Path
    rows: list[Row]  # only the top rows are whole, and the others keep their heads
    tail_cells: set[str]  # the distinct cells beyond the heads of those others
    comments: str


class Ambiguous(InputError):
    """The file has more than one reading."""

    def __init__(self, survey: Survey, doubt: str, option: str) -> None:
        super().__init__(
            f"{survey.path} is read as STRUCTURE format, but {doubt}. "
            f"Decide with {option}, or give --mainparams."
        )


def read_rows(path: Path, comments: list[str] | None = None) -> Iterator[Row]:
    for number, text in enumerate(read_lines(path), 1):
        line = text.replace('"', "").strip()
        # Files for fastStructure may fill their unused columns, the first included, with #.
        if line.startswith("#") and not re.match(r"#(\s+\S+){5}(\s+-?\d+)+$", line):
            if comments is not None:
                comments.append(line)
        elif line.strip(",;"):
            yield _split(number, line)


def _split(number: int, line: str) -> Row:
    for separator in ";,":
        if separator in line and "\t" not in line and line.count(separator) >= max(2, len(line.split()) / 3):
            line = line.replace(separator, "\t").strip()
    cells = line.split()
    if " " in line and "\t" in line and not _TWO_NUMBERS.search(line):
        # Between tabs, a name may hold spaces.
        between_tabs = list(filter(None, map(str.strip, line.split("\t"))))
        cells = between_tabs if len(cells) <= 3 * len(between_tabs) else cells
    gap = _GAP.match(line)
    return Row(number, cells, len(cells), (gap[1].count("\t") + 1, len(gap[2])) if gap else (0, 0))


def regrouped(rows: Iterable[Row], widths: Sequence[int]) -> Iterator[Row]:
    """Rows of the given widths, ignoring line ends as STRUCTURE does. A negative width is skipped."""
    stream = chain.from_iterable(((row.line, cell) for cell in row.cells) for row in rows)
    for width in widths:
        lines, cells = zip(*islice(stream, abs(width)), strict=True)
        if width > 0:
            yield Row(lines[0], list(cells), width)


def survey(path: Path, widths: Sequence[int] | None = None) -> Survey:
    comments: list[str] = []
    rows: list[Row] = []
    tail_cells: set[str] = set()
    shared: dict[str, str] = {}  # one object for each distinct cell
    whole = read_rows(path, comments)
    for row in whole if widths is None else regrouped(whole, widths):
        if len(rows) >= MAX_HEADER_ROWS:
            tail_cells.update(row.cells[HEAD_COLUMNS:])
            row = row._replace(cells=[shared.setdefault(cell, cell) for cell in row.cells[:HEAD_COLUMNS]])
        rows.append(row)
    if not rows:
        raise InputError(f"{path} holds no genotypes. Copy or export it again.")
    return Survey(path, rows, tail_cells, " ".join(comments))
