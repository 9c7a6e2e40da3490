"""The rows of a STRUCTURE file, and a first look at them that is small enough to keep."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from popstrata.errors import InputError
from popstrata.formats.codes import integers
from popstrata.formats.text import read_lines
from popstrata_kernels.arrays import I32

HEAD_COLUMNS = 80
MAX_HEADER_ROWS = 6
_HEAD_CHARACTERS = 6 * HEAD_COLUMNS
_TWO_NUMBERS = re.compile(r"(?:^|\t) *-?\d+ +-?\d")
_GAP = re.compile(r"([^\t]{1,200}+(?:\t[^\t]{1,200}+){0,5})\t(\t+)")


class Row(NamedTuple):
    line: int
    cells: list[str]
    width: int
    # Where tabs leave cells empty among the first few: how many cells come before, and how many are empty.
    gap: tuple[int, int] = (0, 0)
    tail: I32 | None = None  # of a long row, the numbers after its cells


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


def _read_rows(path: Path, comments: list[str] | None, *, tails: bool) -> Iterator[Row]:
    """With `tails`, long rows below the top ones may have a tail."""
    n_rows = 0
    for number, text in enumerate(read_lines(path), 1):
        line = text.replace('"', "").strip()
        # Files for fastStructure may fill their unused columns, the first included, with #.
        if line.startswith("#") and not re.match(r"#(\s+\S+){5}(\s+-?\d+)+$", line):
            if comments is not None:
                comments.append(line)
        elif line.strip(",;"):
            n_rows += 1
            quick = tails and n_rows > MAX_HEADER_ROWS and len(line) > 2 * _HEAD_CHARACTERS
            yield (quick and _with_tail(number, line)) or _split(number, line)


def _with_tail(number: int, line: str) -> Row | None:
    cut = max(line.rfind(space, 0, _HEAD_CHARACTERS) for space in " \t")
    head = _split(number, line[:cut])
    if head.width < HEAD_COLUMNS or "," in line[:cut] or ";" in line[:cut]:
        return None
    found = integers(line[cut:], b" \t")
    return found and head._replace(width=head.width + len(found[0]), tail=found[0])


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


def _regrouped(rows: Iterable[Row], widths: Sequence[int]) -> Iterator[Row]:
    """Rows of the given widths, ignoring line ends as STRUCTURE does. A negative width is skipped."""
    stream = chain.from_iterable(((row.line, cell) for cell in row.cells) for row in rows)
    for width in widths:
        lines, cells = zip(*islice(stream, abs(width)), strict=True)
        if width > 0:
            yield Row(lines[0], list(cells), width)


def rows_of_widths(
    path: Path, widths: Sequence[int] | None, comments: list[str] | None = None
) -> Iterator[Row]:
    """Without widths, the rows are the lines."""
    rows = _read_rows(path, comments, tails=widths is None)
    return rows if widths is None else _regrouped(rows, widths)


def survey(path: Path, widths: Sequence[int] | None = None) -> Survey:
    comments: list[str] = []
    rows: list[Row] = []
    tail_cells: set[str] = set()
    shared: dict[str, str] = {}  # one object for each distinct cell
    for row in rows_of_widths(path, widths, comments):
        if len(rows) >= MAX_HEADER_ROWS:
            tail_cells.update(row.cells[HEAD_COLUMNS:])
            if row.tail is not None:
                tail_cells.update(map(str, np.unique_values(row.tail).tolist()))
            head = [shared.setdefault(cell, cell) for cell in row.cells[:HEAD_COLUMNS]]
            row = row._replace(cells=head, tail=None)
        rows.append(row)
    if not rows:
        raise InputError(f"{path} holds no genotypes. Copy or export it again.")
    return Survey(path, rows, tail_cells, " ".join(comments))
