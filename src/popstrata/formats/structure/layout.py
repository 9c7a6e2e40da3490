"""The layout of a STRUCTURE file: taken from the options where they speak, and inferred elsewhere."""

from collections import Counter
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from popstrata.errors import InputError
from popstrata.formats.read_options import ReadOptions
from popstrata.formats.source import counted
from popstrata.formats.structure import columns
from popstrata.formats.structure.columns import MAX_LEADING, allele_code
from popstrata.formats.structure.header import (
    Header,
    count_header_rows,
    read_header,
    stems_of,
    without_footer,
)
from popstrata.formats.structure.missing import infer_missing_code
from popstrata.formats.structure.rows import HEAD_COLUMNS, MAX_HEADER_ROWS, Ambiguous, Row, Survey
from popstrata_kernels.arrays import I64
from popstrata_kernels.planes import MAX_PLOIDY

_MAX_INFERRED_PLOIDY = 8
_LIMITS = {
    "header_rows": (0, MAX_HEADER_ROWS),
    "id_column": (0, 1),
    "rows_per_individual": (1, MAX_PLOIDY),
    "ploidy": (1, MAX_PLOIDY),
    **dict.fromkeys(("leading_columns", "population_column", "phenotype_column"), (0, HEAD_COLUMNS - 1)),
}


@dataclass(frozen=True)
class Layout:
    header_rows: int
    names: list[str] | None
    distances: list[str] | None
    rows: list[Row]  # the individuals'
    leading_columns: int
    id_column: int  # columns count from 1, and 0 is none
    population_column: int
    phenotype_column: int
    rows_per_individual: int
    ploidy: int
    n_loci: int
    missing_code: int
    recessive: Row | None = None
    widths: list[int] | None = None  # of the rows, where they do not end with the lines

    @property
    def first_rows(self) -> list[Row]:
        """One for each individual."""
        return self.rows[:: self.rows_per_individual]

    def column(self, number: int) -> list[str]:
        return [row.cells[number - 1] for row in self.first_rows] if number else []


def find_layout(survey: Survey, given: ReadOptions, header: Header | None = None) -> Layout:
    for name, (lowest, highest) in _LIMITS.items():
        value = getattr(given, name)
        if value is not None and not lowest <= value <= highest:
            raise InputError(
                f"--{name.replace('_', '-')} is {value}. Give a number from {lowest} to {highest}."
            )
    header_rows = count_header_rows(survey) if given.header_rows is None else given.header_rows
    rows = _even_rows(survey, without_footer(survey, survey.rows[header_rows:]))
    titled, names, distances = header or read_header(survey, survey.rows[:header_rows], rows[0].width)
    width = rows[0].width
    cells = set().union(*(row.cells[:HEAD_COLUMNS] for row in rows))
    parsed = {cell: allele_code(cell) for cell in cells}
    head = np.array([[parsed[cell] for cell in row.cells[:HEAD_COLUMNS]] for row in rows], np.float64)
    text, codes = np.isnan(head).mean(axis=0) > 0.5, np.fmax(head, -1).astype(np.int64)
    if text[-1] and given.leading_columns is None:
        raise InputError(
            f"{survey.path}, line {rows[0].line}: {rows[0].cells[len(text) - 1][:40]!r} is not an allele of "
            "STRUCTURE format, which has whole numbers. Correct it, or name another format with --format."
        )

    id_column = int(given.leading_columns != 0) if given.id_column is None else given.id_column
    per_individual = given.rows_per_individual or _rows_per_individual(survey, rows, id_column, given)
    _check_individuals(survey, rows, per_individual, id_column)
    if per_individual > 1 and given.ploidy not in (None, per_individual):
        raise InputError(
            f"{survey.path} has {per_individual} rows an individual, which must be 1 or the ploidy, but the "
            f"ploidy is given as {given.ploidy}. Correct --ploidy or --rows-per-individual."
        )
    known = max(id_column, given.population_column or 0, given.phenotype_column or 0)
    least = max([known, titled, *(np.flatnonzero(text[:MAX_LEADING]) + 1).tolist()])
    leading = given.leading_columns
    if leading is None and names is None and rows[0].gap[1] > 1 and len({row.gap for row in rows}) == 1:
        leading = rows[0].gap[0]  # ipyrad's empty columns
    if per_individual > 1:
        ploidy = per_individual
        leading = _leading_in_rows(survey, codes, ploidy, names, least, width) if leading is None else leading
    else:
        leading, ploidy, names = _one_row(survey, codes, given.ploidy, names, least, width, leading)

    n_loci, spare = divmod(width - leading, ploidy // per_individual)
    if n_loci < 1 or spare or leading < known:
        raise InputError(
            f"{survey.path}: rows of {counted(width, 'column')} are not {counted(leading, 'leading column')} "
            f"and then loci of ploidy {ploidy}. Correct --leading-columns or the other options of the layout."
        )
    if names is not None and len(names) == n_loci + leading:
        names = names[leading:]  # the leading columns have titles too
    if names is not None and len(names) != n_loci:
        raise _names_misfit(survey, names, width)
    population = 2 * (id_column == 1 and leading > 1 and given.phenotype_column != 2)
    missing = given.missing_code
    if missing is None:
        missing = infer_missing_code(
            survey,
            rows,
            leading,
            _calls(codes[:, leading:], per_individual, ploidy),
            per_individual,
            bool(distances),
        )
    return Layout(
        header_rows=header_rows,
        names=names,
        distances=distances if distances and len(distances) == n_loci else None,
        rows=rows,
        leading_columns=leading,
        id_column=id_column,
        population_column=population if given.population_column is None else given.population_column,
        phenotype_column=given.phenotype_column or 0,
        rows_per_individual=per_individual,
        ploidy=ploidy,
        n_loci=n_loci,
        missing_code=missing,
    )


def _even_rows(survey: Survey, rows: list[Row]) -> list[Row]:
    """The rows, all of one width, with an empty population written out where only some have one."""
    if not rows:
        raise InputError(f"{survey.path} has no rows below its header. Check the file and --header-rows.")
    widest = max(row.width for row in rows)
    if any(row.width == widest and row.gap[0] != 1 for row in rows):
        rows = [
            Row(row.line, [row.cells[0], "", *row.cells[1:]], widest)
            if row.width == widest - 1 and row.gap[0] == 1
            else row
            for row in rows
        ]
    width = Counter(row.width for row in rows).most_common(1)[0][0]
    for row in rows:
        if row.width != width:
            raise InputError(
                f"{survey.path}, line {row.line}: {counted(row.width, 'column')} where most rows have "
                f"{width:,}. Look for a lost or extra allele, an empty cell, or a space in a name."
            )
    return rows


def _rows_per_individual(survey: Survey, rows: list[Row], id_column: int, given: ReadOptions) -> int:
    ids = [row.cells[0] for row in rows]
    runs = [len(list(run)) for _, run in groupby(ids)]
    usual = Counter(runs).most_common(1)[0][0]
    distinct = len(set(ids)) > len(runs) / 2 or allele_code(ids[0]) is None
    if not id_column or not distinct or usual > _MAX_INFERRED_PLOIDY or runs.count(usual) < len(runs) * 0.6:
        doubt = "the first column does not look like IDs, which would show where each individual begins"
        raise Ambiguous(survey, doubt, "--id-column and --rows-per-individual")
    if usual == 1 and len(ids) > 2 and stems_of(ids) and given.ploidy is None:
        doubt = f"{ids[0]} and {ids[1]} may be two individuals, or two rows of one"
        raise Ambiguous(survey, doubt, "--rows-per-individual")
    return usual


def _check_individuals(survey: Survey, rows: list[Row], per_individual: int, id_column: int) -> None:
    ids = [row.cells[0] for row in rows]
    named_apart = not id_column or (per_individual == 2 and stems_of(ids) is not None)
    for i in range(0, len(rows), per_individual):
        own = ids[i : i + per_individual]
        if len(own) < per_individual or (len(set(own)) > 1 and not named_apart):
            raise InputError(
                f"{survey.path}, line {rows[i].line}: {ids[i][:40]} does not have {per_individual} rows "
                "from here on. Add the lost row, or correct --rows-per-individual."
            )


def _names_misfit(survey: Survey, names: list[str], width: int) -> InputError:
    return InputError(
        f"{survey.path}: the {counted(len(names), 'locus name')} in the header ({names[0][:40]} ...) "
        f"do not fit rows of {counted(width, 'column')}. Name each locus once, give an individual the same "
        "leading columns in each of its rows, and begin a title with #."
    )


def _decided(survey: Survey, least: int, most: int) -> int:
    if least != most:
        doubt = f"the loci may begin at any column from {least + 1} to {most + 1}"
        raise Ambiguous(survey, doubt, f"--leading-columns ({least} to {most})")
    return least


def _leading_in_rows(
    survey: Survey, codes: I64, rows: int, names: list[str] | None, least: int, width: int
) -> int:
    fewest, most = columns.leading_in_rows(codes, rows, least)
    if names is None or (len(names) == width and least):
        return _decided(survey, fewest, most)
    leading = width - len(names)
    if not least <= leading <= most:
        raise _names_misfit(survey, names, width)
    if leading < fewest and (
        columns.foreign(codes, most)[leading:].any() or columns.in_blocks(codes[:, leading])
    ):
        doubt = f"its {len(names):,} locus names reach back to column {leading + 1}, which is unlike a locus"
        raise Ambiguous(survey, doubt, "--leading-columns")
    return leading


def _one_row(
    survey: Survey,
    codes: I64,
    ploidy: int | None,
    names: list[str] | None,
    least: int,
    width: int,
    leading: int | None,
) -> tuple[int, int, list[str] | None]:
    """The leading columns, the ploidy and the locus names, where an individual has one row."""
    allowed = range(least, max(least, MAX_LEADING) + 1) if leading is None else [leading]
    if names is not None and (len(names) < width or not least):
        if ploidy in (None, 2) and width - len(names) in allowed and len(names) > 2:
            names = stems_of(names) or names
        fits = [p for p in ([ploidy] if ploidy else [2, 1]) if width - p * len(names) in allowed]
        if fits == [2, 1] and not columns.unpaired(codes[:, width - 2 * len(names) :]):
            fits = [2]
        if len(fits) > 1:
            raise Ambiguous(survey, "the individuals may be haploid or diploid", "--ploidy")
        if fits:
            start = width - fits[0] * len(names)
            if leading is None and start - 2 >= least and columns.like_a_locus(codes, start - 2):
                doubt = (
                    f"columns {start - 1} and {start} look like a locus, but the header has no name for it"
                )
                raise Ambiguous(survey, doubt, "--leading-columns")
            return start, fits[0], names
        if len(names) + (leading or 2) < width // 2 or leading is None:
            raise _names_misfit(survey, names, width)
    copies = ploidy or 2
    if leading is None:
        leading = _decided(
            survey, *columns.leading_in_one_row(codes, copies, least + (width - least) % copies)
        )
    if names is not None and len(names) == width:  # a name over every column
        stems = stems_of(names[leading:]) if copies == 2 else names[leading::copies]
        if stems is None and ploidy is None:
            raise Ambiguous(
                survey, "each column has a name of its own, as if it were a haploid locus", "--ploidy"
            )
        names = stems or names[leading::copies]
    elif ploidy is None and codes.shape[1] > leading + 1 and columns.unpaired(codes[:, leading:]):
        doubt = f"the columns from {leading + 1} on do not pair up as the alleles of diploid loci"
        raise Ambiguous(survey, doubt, "--ploidy and --leading-columns")
    return leading, copies, names


def _calls(codes: I64, rows: int, ploidy: int) -> I64:
    """The loci's columns as [individual, locus, copy]."""
    if rows > 1:
        return codes.reshape(len(codes) // rows, rows, -1).transpose(0, 2, 1)
    return codes[:, : codes.shape[1] // ploidy * ploidy].reshape(len(codes), -1, ploidy)
