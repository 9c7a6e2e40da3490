"""A sheet of text as people save it. The samples' IDs show where its separator, header and rows are."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from popstrata.errors import InputError
from popstrata.formats.labels import as_number
from popstrata.formats.source import counted, some
from popstrata.formats.text import first_bytes, read_text
from popstrata.formats.workbooks import is_workbook, worksheets
from popstrata.genotypes import Samples

log = logging.getLogger("popstrata")

MAX_SHEET_BYTES = 1 << 30
_SEPARATORS = "\t;,| "
ID_NAME = re.compile(r"iid|id|(sample|individual|indiv|ind|subject)s?[ _.]?(id|name)?", re.IGNORECASE)
FAMILY_NAME = re.compile(r"fid|(fam|family)[ _.]?(id)?", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    """Every row has at least `width` cells. Rows of other individuals, and notes, are among them."""

    header: list[str] | None
    rows: list[Row]
    width: int
    id_column: int
    family_column: int | None

    def name(self, j: int) -> str:
        return self.header[j] if self.header else ""

    def value_columns(self) -> list[int]:
        others = [j for j in range(self.width) if j not in (self.id_column, self.family_column)]
        # Beside named columns, one with no name holds row numbers or notes.
        return [j for j in others if self.name(j)] or [
            j for j in others if any(r.cells[j] for r in self.rows)
        ]

    def columns_called(self, wanted: str) -> list[int]:
        """The columns with this name, or else with it in another letter case, or else with this number."""
        wanted = wanted.strip()
        for fold in (str, str.casefold):
            if found := [j for j, name in enumerate(self.header or []) if fold(name) == fold(wanted)]:
                return found
        return [int(wanted) - 1] if wanted.isdecimal() and 1 <= int(wanted) <= self.width else []


def read_table(path: Path, samples: Samples, wanted: str | None) -> Table:
    """Read a sheet about `samples`. `wanted` names a column, which helps to find the header."""
    ids = set(samples.ids)
    separator, rows = _split(path, ids, wanted)
    first = next(i for i, row in enumerate(rows) if not ids.isdisjoint(row.cells))
    at = _header_row(rows, first, wanted)
    header, rows = (None, rows) if at is None else (rows[at].cells, rows[at + 1 :])
    ours = [row for row in rows if not ids.isdisjoint(row.cells)]
    width = Counter(len(row.cells) for row in ours).most_common(1)[0][0]
    if header is not None:
        header = [header[0].lstrip("# "), *header[1:]]
        if all(len(row.cells) == len(header) + 1 and row.cells[-1] for row in ours):
            header = ["", *header]  # R writes no name over its row names
        elif separator == " " and not header[0] and len(header) > width:
            header = header[1:]  # a lone # before the names
        width = len(header)
    for line, cells in ours:
        # Between spaces an empty cell leaves no trace, so the cells after it would be misplaced.
        if any(cells[width:]) or (separator == " " and 1 < len(cells) < width):
            raise InputError(
                f"{path}, line {line}: {counted(len(cells), 'cell')} where {width} were expected. "
                "Write NA in empty cells, and put quotes around text that holds the separator."
            )
    for row in rows:
        row.cells.extend([""] * (width - len(row.cells)))
    id_column = _id_column(path, header, ours, width, samples)
    families = [j for j, name in enumerate(header or []) if FAMILY_NAME.fullmatch(name) and j != id_column]
    if header is None and id_column == 1 and width > 2:
        families = [0]  # PLINK's FID IID VALUE
    return Table(header, rows, width, id_column, families[0] if families else None)


def sheet_lines(path: Path) -> list[str]:
    """A sheet is read whole, so its size is limited. A compressed one is measured as it is unpacked."""
    size, lines = path.stat().st_size if path.is_file() else 0, list[str]()
    pieces, unpacked = read_text(path), 0
    while max(size, unpacked) <= MAX_SHEET_BYTES:
        if (piece := next(pieces, None)) is None:
            return lines
        lines += io.StringIO(piece)
        unpacked += len(piece)
    raise InputError(
        f"{path} is larger than 1 GiB, the limit for a sheet. Keep only the columns that are needed."
    )


def _worksheet_lines(path: Path, ids: set[str], wanted: str | None) -> list[str]:
    """Of the worksheet that has the wanted column and the most IDs."""
    texts = dict(worksheets(path))

    def evidence(name: str) -> tuple[bool, int]:
        cells = set(map(str.strip, re.split('[\t\n"]', texts[name])))
        found = len(ids & cells)
        return bool(found and wanted and wanted.casefold() in map(str.casefold, cells)), found

    scores = {name: evidence(name) for name in texts}
    best = max(scores.values(), default=(False, 0))
    tied = [name for name, score in scores.items() if score[0] == best[0] and 2 * score[1] > best[1]]
    if len({texts[name] for name in tied}) > 1:
        raise InputError(
            f"The worksheets {some(tied)} of {path} each have rows for these individuals. Name a column "
            "that only one of them has, or save that worksheet as a file of its own."
        )
    if tied and len(texts) > 1:
        log.info("Using the worksheet %s of %s", tied[0], path)
    return list(io.StringIO(texts[tied[0]] if tied else next(iter(texts.values()), "")))


def _split(path: Path, ids: set[str], wanted: str | None) -> tuple[str, list[Row]]:
    """Split at the separator that lays bare the most IDs."""
    workbook = is_workbook(first_bytes(path, 4))
    lines = _worksheet_lines(path, ids, wanted) if workbook else sheet_lines(path)

    def matches(separator: str) -> int:
        if not any(separator in line for line in lines):
            return 0
        rows = _rows(path, lines, separator)
        return sum(sum(map(ids.__contains__, cells)) for _, cells in rows if len(cells) > 1)

    scores = {separator: matches(separator) for separator in ("\t" if workbook else _SEPARATORS)}
    separator = max(scores, key=scores.__getitem__)
    rows = list(_rows(path, [*lines, "\n", "\0"], separator))
    line, last = rows.pop()
    if last != ["\0"]:
        raise InputError(f"{path}, line {line}: a quotation mark is never closed. Close it or remove it.")
    if not rows:
        raise InputError(f"{path} is empty. It needs a column of IDs and a column of values.")
    if not scores[separator]:
        if any(line.strip() in ids for line in lines):
            raise InputError(f"{path} has only a column of IDs. Add a column of values beside it.")
        shown = [line.strip()[:60] for line in lines if line.strip()][:2][-1]
        raise InputError(
            f"No ID in {path} matches an individual. The genotypes have {some(sorted(ids), 3)} and the sheet "
            f"has rows like {shown!r}. Spell the IDs the same way in both, leading zeros and case included."
        )
    return separator, rows


def _rows(path: Path, lines: list[str], separator: str) -> Iterator[Row]:
    spaced = (" ".join(line.split()) for line in lines)
    reader = csv.reader(spaced if separator == " " else lines, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            stripped = list(map(str.strip, cells))
            if any(stripped):
                yield Row(line, stripped)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Look for a quotation mark left open.") from error


def _header_row(rows: list[Row], first: int, wanted: str | None) -> int | None:
    """Which row above the first known individual names the columns. Others are titles or other people."""
    known = rows[first].cells
    values = {(j, cell) for row in rows[first : first + 1000] for j, cell in enumerate(row.cells) if cell}

    def evidence(i: int) -> tuple[bool, ...]:
        cells = [cell.lstrip("# ") for cell in rows[i].cells]
        fits = abs(len(cells) - len(known)) <= 1 or not cells[-1]
        has_id = any(map(ID_NAME.fullmatch, cells))
        has_name = bool(wanted and not wanted.isdecimal() and wanted.casefold() in map(str.casefold, cells))
        is_data = any((j, cell) in values or as_number(cell) is not None for j, cell in enumerate(cells))
        full = sum(map(bool, cells)) >= max(2, sum(map(bool, known)) - 1)
        return (
            has_name and fits,
            has_id and full and fits,
            has_name,
            has_id and full,
            full and fits and not is_data,
        )

    # Of equals, the lowest: a title lies above the header, and other people's rows show themselves as data.
    best = max(reversed(range(first)), key=evidence, default=None)
    return best if best is not None and any(evidence(best)) else None


def _id_column(path: Path, header: list[str] | None, rows: list[Row], width: int, samples: Samples) -> int:
    ids, full_names = set(samples.ids), set(zip(samples.families, samples.ids, strict=True))
    columns = [[row.cells[j] for row in rows] for j in range(width)]

    def evidence(j: int) -> tuple[bool, bool, int, int, bool]:
        name, found = header[j] if header else "", len(ids.intersection(columns[j]))
        pairs = len(full_names.intersection(zip(columns[j - 1], columns[j], strict=True))) if j else 0
        titled = found > 0 and bool(ID_NAME.fullmatch(name))
        return titled and name.upper() == "IID", titled, found, pairs, header is None and j <= 1

    scores = [evidence(j) for j in range(width)]
    tied = [j for j in range(width) if scores[j] == max(scores)]
    if any(columns[j] != columns[tied[0]] for j in tied):
        raise InputError(
            f"Columns {' and '.join(str(j + 1) for j in tied)} of {path} could each hold the IDs. "
            "Name the right one IID in a header row."
        )
    return tied[-1] if header is None else tied[0]
