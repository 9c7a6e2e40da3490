"""The rows above a STRUCTURE file's first individual, and below its last."""

import logging
import re
from collections import Counter
from itertools import takewhile
from typing import NamedTuple

from popstrata.formats.labels import as_number
from popstrata.formats.structure.columns import allele_code
from popstrata.formats.structure.rows import MAX_HEADER_ROWS, Row, Survey

log = logging.getLogger("popstrata")
_COLUMN_TITLE = re.compile(
    r"(id|ind|indiv|individual|sample|label|name|pop|population)[ _.]?(id|name|data|flag)?", re.IGNORECASE
)
_TOTAL = re.compile(r"((grand|sub)[ _]?)?(totals?|sum|mean|average|count)[:.]?", re.IGNORECASE)


class Header(NamedTuple):
    titled: int  # how many leading columns have a title
    names: list[str] | None
    distances: list[str] | None


def count_header_rows(survey: Survey) -> int:
    top = survey.rows[: min(MAX_HEADER_ROWS, len(survey.rows) - 1)]
    width = Counter(row.width for row in reversed(survey.rows)).most_common(1)[0][0]
    for i, row in enumerate(top):
        if _is_numbers(row):
            follows_names = i > 0 and row.width == top[i - 1].width
            is_header = row.width != width and (_is_names(row) or follows_names or row.cells[0] == "-1")
        else:
            is_header = _is_names(row) or row.width < width / 4
        if not is_header:
            return i
    return len(top)


def read_header(survey: Survey, header: list[Row], width: int) -> Header:
    """The names are the last row of text that suits rows of this width. Other text is a title."""
    words = [i for i, row in enumerate(header) if not _is_numbers(row)]
    at = max(words, key=lambda i: (width / 4 <= header[i].width <= width, i), default=-1)
    below = header[at + 1 : at + 2]
    if (
        below
        and _is_numbers(below[0])
        and _is_names(below[0])
        and (at < 0 or header[at].width != below[0].width)
    ):
        at += 1  # the loci are named by numbers
    numbers = list(filter(_is_numbers, header[at + 1 :]))
    distances = None
    if numbers and any(allele_code(cell) in (None, -1) for cell in numbers[-1].cells):
        distances = numbers.pop().cells
    for row in numbers:
        log.warning(
            "%s, line %d is not used. If it lists recessive alleles: all markers are read as codominant.",
            survey.path,
            row.line,
        )
    if at < 0 or header[at].width < min(width / 4, max(4, width / 20)):
        return Header(0, None, distances)
    titled = len(list(takewhile(_COLUMN_TITLE.fullmatch, header[at].cells)))
    return Header(titled, header[at].cells[titled:] or None, distances)


def without_footer(survey: Survey, rows: list[Row]) -> list[Row]:
    """Spreadsheets end in totals and notes. An individual called Sum has usual alleles, or several rows."""
    end = len(rows)
    while end > 2 and len(rows) - end < MAX_HEADER_ROWS:
        row, above = rows[end - 1], rows[: end - 1]
        if _TOTAL.fullmatch(row.cells[0]) and row.cells[0] != above[-1].cells[0]:
            strange = [
                all(other.cells[j : j + 1] != [cell] for other in above)
                for j, cell in enumerate(row.cells[:20])
            ]
            is_footer = (
                row.width != above[0].width
                or row.cells[0].casefold().startswith("total")
                or 2 * sum(strange) > len(strange)
            )
        else:
            words = sum(allele_code(cell) is None for cell in row.cells[1:])
            is_footer = row.width < above[0].width and 2 * words >= row.width > 1 and words > 1
        if not is_footer:
            break
        log.warning("%s, line %d is taken for a total or a note, and is not used", survey.path, row.line)
        end -= 1
    return rows[:end]


def stems_of(names: list[str]) -> list[str] | None:
    """The names that pairs such as A_1 A_2 B_1 B_2 share, if every pair ends in the same two ways."""
    pairs = list(zip(names[::2], names[1::2], strict=False))
    stems = [
        "".join(a for a, _ in takewhile(lambda ab: ab[0] == ab[1], zip(*pair, strict=False)))
        for pair in pairs
    ]
    endings = {(a[len(stem) :], b[len(stem) :]) for (a, b), stem in zip(pairs, stems, strict=True)}
    if len(names) % 2 or len(endings) != 1 or not all(stems) or len(set(stems)) < len(stems):
        return None
    return [stem.rstrip("._- ") or stem for stem in stems]


def _is_numbers(row: Row) -> bool:
    return all(as_number(cell) is not None for cell in row.cells)


def _is_names(row: Row) -> bool:
    if _is_numbers(row):
        return len(set(row.cells)) == row.width and as_number(row.cells[0]) != -1
    # An individual's row ends in alleles, even if one of them is mistyped.
    words = [cell == "." or allele_code(cell) is None for cell in row.cells[-10:]]
    return words[-1] and 2 * sum(words) > len(words)
