"""GenAlEx: a row of counts, a row of titles, a header, and then a row an individual."""

import csv
import io
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, takewhile
from pathlib import Path

import numpy as np

from popstrata.errors import InputError
from popstrata.formats.codes import blocks_of_rows
from popstrata.formats.read_options import ReadOptions
from popstrata.formats.source import Source, counted, dimensions, plain_samples, some
from popstrata.formats.structure.columns import NO_NUMBER, allele_code
from popstrata.formats.structure.header import stems_of
from popstrata.formats.table import Row
from popstrata.formats.text import first_bytes, read_lines
from popstrata.formats.workbooks import is_workbook, worksheets
from popstrata.genotypes import CallBlock
from popstrata_kernels.arrays import Array
from popstrata_kernels.planes import MAX_PLOIDY, MISSING

log = logging.getLogger("popstrata")

_COUNT = r' *"?[1-9]\d{0,8}(?:\.0)?"? *'
_COUNTS = re.compile(rf'(?P<margin>[\t;,|" ]*?){_COUNT}(?P<separator>[\t;,|]){_COUNT}(?P=separator){_COUNT}')
_TOP_ROWS = 12


@dataclass(frozen=True)
class _Sheet:
    name: str  # for messages
    lines: Callable[[], Iterable[str]]
    separator: str
    margin: int  # empty columns on the left
    counts: list[int]  # of loci, samples and populations, and then each population's size
    titles: list[str]
    header: Row

    def rows(self) -> Iterator[Row]:
        rows = _rows(self.name, self.lines(), self.separator, self.margin)
        return (row for row in rows if row.line > self.header.line)


def _rows(name: str, lines: Iterable[str], separator: str, margin: int) -> Iterator[Row]:
    """Those that are not empty, with at least four cells."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(stripped := list(map(str.strip, cells[margin:]))):
                yield Row(reader.line_num, stripped + [""] * (4 - len(stripped)))
    except csv.Error as error:
        raise InputError(
            f"{name}, line {reader.line_num}: {error}. Look for a quotation mark left open."
        ) from error


def _sheet(name: str, lines: Callable[[], Iterable[str]], sure: bool) -> _Sheet | None:
    """Unless the format is `sure`, the top rows must be unlike those of any STRUCTURE file."""
    top = list(islice(filter(lambda pair: pair[1].strip('\t;,|" \n'), enumerate(lines(), 1)), _TOP_ROWS))
    at, found = next(((at, found) for at, line in top if (found := _COUNTS.match(line))), (0, None))
    if found is None:
        return None
    separator, margin = found["separator"], found["margin"].count(found["separator"])
    below = (row for row in _rows(name, lines(), separator, margin) if row.line >= at)
    rows = list(islice(below, 2))
    rows += islice((row for row in below if any(row.cells[1:])), 1)  # notes may lie above the header
    if len(rows) < 3:
        return None
    counts = [code or 0 for code in takewhile(lambda code: (code or 0) > 0, map(allele_code, rows[0].cells))]
    # The row of titles may be empty, and then the third row holds an individual.
    untitled = rows[1].cells[2] and allele_code(rows[2].cells[2]) is not None and rows[2].cells[3]
    titles, header = ([], rows[1]) if untitled else (rows[1].cells[3:], rows[2])
    if len(counts) < 3:
        return None
    signs = (
        allele_code(header.cells[2]) is None,
        not header.cells[3],
        sum(counts[3 : 3 + counts[2]]) == counts[1],
    )
    return _Sheet(name, lines, separator, margin, counts, titles, header) if sure or sum(signs) > 1 else None


def _sheets(path: Path, sure: bool = False) -> dict[str, _Sheet]:
    if is_workbook(first_bytes(path, 4)):
        found = {
            title: _sheet(f"{path}, worksheet {title}", partial(io.StringIO, text), sure)
            for title, text in worksheets(path)
        }
    else:
        found = {"": _sheet(str(path), partial(read_lines, path), sure)}
    return {title: sheet for title, sheet in found.items() if sheet}


def is_genalex(path: Path) -> bool:
    return bool(_sheets(path))


def _chosen_sheet(path: Path, wanted: str | None) -> _Sheet:
    sheets = _sheets(path) or _sheets(path, sure=True)
    if not sheets:
        raise InputError(
            f"{path} is read as GenAlEx, but does not begin with the numbers of loci, samples and "
            "populations, a row of titles and a header. Add those three rows."
        )
    chosen = [sheet for title, sheet in sheets.items() if (wanted or title).casefold() == title.casefold()]
    if len(chosen) != 1:
        if "" in sheets:
            raise InputError(f"{path} is text, and has no worksheets. Leave out --worksheet.")
        raise InputError(
            f"{path} has GenAlEx data in the worksheets {some(list(sheets), 20)}. Name one with --worksheet."
        )
    return chosen[0]


def open_genalex(path: Path, options: ReadOptions, scratch: Path) -> Source:
    sheet = _chosen_sheet(path, options.worksheet)
    n_loci, n = sheet.counts[:2]
    names, ploidy = _loci(sheet, options.ploidy)
    ids, groups, codes = [], [], dict[str, int]()
    for row in _individuals(sheet, n_loci * ploidy):
        ids.append(row.cells[0] or f"sample{len(ids) + 1}")
        groups.append(row.cells[1])
        for cell in set(row.cells[2:]) - codes.keys():
            codes[cell] = _code(sheet, row, cell)
    if len(ids) != n:
        raise InputError(
            f"{sheet.name} has {counted(len(ids), 'row')} of genotypes, but its row of counts says "
            f"{n:,} samples. Correct the count, or restore or remove rows."
        )
    # GenAlEx marks the presence and absence of a dominant marker with 1 and 0, and then missing with -1.
    binary = ploidy == 1 and max(codes.values()) == 1
    if binary:
        log.warning(
            "%s has only 0 and 1, as dominant markers do. They are read as haploid alleles.", sheet.name
        )
    codes = {cell: MISSING if code < (0 if binary else 1) else code for cell, code in codes.items()}

    def coded(row: Row) -> Array:
        return np.fromiter(map(codes.__getitem__, row.cells[2:]), np.int32).reshape(n_loci, ploidy)

    def blocks(block_bytes: int) -> Iterator[CallBlock]:
        rows = map(coded, _individuals(sheet, n_loci * ploidy))
        return (block for _, block in blocks_of_rows(rows, (n, ploidy), names, path, scratch, block_bytes))

    groups = groups if any(groups) else _counted_groups(sheet)
    description = (
        f"{sheet.name}: GenAlEx, {dimensions(n, n_loci)}; {counted(len(set(groups) - {''}), 'population')}; "
        f"ploidy {ploidy}; missing: {-1 if binary else 0}"
    )
    return Source(plain_samples(ids, groups), n_loci, description, blocks)


def _loci(sheet: _Sheet, ploidy: int | None) -> tuple[list[str], int]:
    """Their names, and how many columns each has. Coordinates or notes may follow, after an empty column."""
    n_loci, header = sheet.counts[0], sheet.header.cells[2:]
    # The columns up to the first that is empty in the header and in the first rows.
    top = [header, *(row.cells[2:] for row in islice(sheet.rows(), 100))]
    filled = (any(j < len(cells) and cells[j] for cells in top) for j in range(max(map(len, top))))
    width = len(list(takewhile(bool, filled)))
    header = (header + [""] * width)[:width]
    named = [j for j, name in enumerate(header) if name]
    stems = stems_of(header[: 2 * n_loci]) if len(named) == width >= 2 * n_loci else None
    if ploidy is None:
        ploidy = 2 if stems else [*named, width, 0][1] or 1
        if ploidy == 1 and width >= 2 * n_loci:
            raise InputError(
                f"{sheet.name} names {counted(width, 'column')} for {counted(n_loci, 'locus', 'loci')}, "
                "which may each have one column or more. Decide with --ploidy."
            )
    if not 1 <= ploidy <= MAX_PLOIDY:
        raise InputError(
            f"{sheet.name} cannot have a ploidy of {ploidy}. Give --ploidy from 1 to {MAX_PLOIDY}."
        )
    end = n_loci * ploidy
    names, beyond = header[:end:ploidy], header[end : end + ploidy]
    one_more = len(beyond) == ploidy > 1 and beyond[0] and not any(beyond[1:])
    spaced = len(named) < width and any(j % ploidy for j in named if j < end)
    if end > width or not all(names) or one_more or spaced:
        raise InputError(
            f"{sheet.name}, line {sheet.header.line}: the header does not name "
            f"{counted(n_loci, 'locus', 'loci')} of {counted(ploidy, 'column')} each, from column 3 on. "
            "Correct it, or the count of loci above it."
        )
    if beyond:
        log.warning("%s: the columns after its %s are not used", sheet.name, counted(n_loci, "locus", "loci"))
    return (stems if stems and ploidy == 2 else names), ploidy


def _individuals(sheet: _Sheet, n_columns: int) -> Iterator[Row]:
    """With the ID, the population and the alleles. Rows of notes and totals may follow them."""
    for i, (line, cells) in enumerate(sheet.rows()):
        alleles = cells[2 : 2 + n_columns]
        if i < sheet.counts[1] or (cells[1] and any(alleles)):
            if len(alleles) < n_columns and any(alleles):
                raise InputError(
                    f"{sheet.name}, line {line}: {counted(len(cells), 'cell')} where {n_columns + 2:,} were "
                    "expected. Write 0 for each missing allele."
                )
            yield Row(line, cells[:2] + alleles + [""] * (n_columns - len(alleles)))


def _code(sheet: _Sheet, row: Row, cell: str) -> int:
    code = allele_code(cell)
    if code is None or (code < 0 and code not in (NO_NUMBER, -1, -9)):
        raise InputError(
            f"{sheet.name}, line {row.line}, column {sheet.margin + row.cells.index(cell, 2) + 1}: "
            f"{cell[:40]!r} is not an allele. Write a whole number, or 0 where it is missing."
        )
    return code


def _counted_groups(sheet: _Sheet) -> list[str]:
    """From the sizes in the first row and the names in the second."""
    n, n_groups = sheet.counts[1:3]
    sizes = sheet.counts[3 : 3 + n_groups]
    if sum(sizes) != n:
        return [""] * n
    titles = sheet.titles + [""] * len(sizes)
    return [titles[i] or str(i + 1) for i, size in enumerate(sizes) for _ in range(size)]
