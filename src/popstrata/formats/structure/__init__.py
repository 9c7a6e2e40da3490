"""STRUCTURE format, in its exporters' dialects.

A first pass surveys the file, from which the layout is inferred. The file has individuals in rows and blocks
have loci, so a second pass copies the alleles as numbers to a scratch file, which is then read by columns.
"""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from popstrata.errors import InputError
from popstrata.formats.arrays import code_block, mapped_columns
from popstrata.formats.labels import as_number, own_labels
from popstrata.formats.source import ReadOptions, Source, counted, loci_per_block, numbered, plain_samples
from popstrata.formats.structure.columns import NO_NUMBER, allele_code
from popstrata.formats.structure.layout import Layout, find_layout
from popstrata.formats.structure.mainparams import Parameters, read_mainparams
from popstrata.formats.structure.rows import (
    HEAD_COLUMNS,
    MAX_HEADER_ROWS,
    Ambiguous,
    Survey,
    read_rows,
    regrouped,
    survey,
)
from popstrata.genotypes import CallBlock
from popstrata_kernels.arrays import I32, Array
from popstrata_kernels.planes import MAX_PLOIDY, MISSING

_LIMITS = {
    "header_rows": (0, MAX_HEADER_ROWS),
    "id_column": (0, 1),
    "rows_per_individual": (1, MAX_PLOIDY),
    "ploidy": (1, MAX_PLOIDY),
    **dict.fromkeys(("leading_columns", "population_column", "phenotype_column"), (0, HEAD_COLUMNS - 1)),
}


def open_structure(path: Path, options: ReadOptions, scratch: Path) -> Source:
    seen = survey(path)
    if options.mainparams is not None:
        return _by_parameters(seen, read_mainparams(Path(options.mainparams)), options, scratch)
    try:
        return _source(seen, _layout(seen, options), None, "", scratch)
    except Ambiguous:
        # The folder's parameters may be another file's, so they count only if they state this one's size.
        with contextlib.suppress(InputError):
            beside = read_mainparams(path.with_name("mainparams"))
            if beside.n_individuals and beside.n_loci:
                return _by_parameters(seen, beside, options, scratch)
        raise


def _layout(seen: Survey, options: ReadOptions) -> Layout:
    for name, (least, most) in _LIMITS.items():
        value = getattr(options, name)
        if value is not None and not least <= value <= most:
            raise InputError(f"--{name.replace('_', '-')} is {value}. Give a number from {least} to {most}.")
    return find_layout(seen, options)


def _by_parameters(seen: Survey, parameters: Parameters, options: ReadOptions, scratch: Path) -> Source:
    for name, stated in vars(parameters.options).items():
        if stated is not None and getattr(options, name) not in (None, stated):
            raise InputError(
                f"--{name.replace('_', '-')} is {getattr(options, name)}, but {parameters.path} makes it "
                f"{stated}. Leave one of them out."
            )
    widths = parameters.widths(sum(row.width for row in seen.rows))
    if widths == [row.width for row in seen.rows]:
        widths = None
    elif widths is not None:
        seen = survey(seen.path, widths)
    try:
        layout = _layout(seen, parameters.options)
    except InputError as error:
        raise InputError(f"With the layout in {parameters.path}: {error}") from error
    n = len(layout.rows) // layout.rows_per_individual
    if parameters.n_individuals not in (0, n) or parameters.n_loci not in (0, layout.n_loci):
        raise InputError(
            f"{parameters.path} has NUMINDS {parameters.n_individuals} and NUMLOCI {parameters.n_loci}, but "
            f"by its layout {seen.path} has {n} and {layout.n_loci}. Correct it, or leave out --mainparams."
        )
    return _source(seen, layout, widths, f", as {parameters.path.name} says", scratch)


def _source(seen: Survey, layout: Layout, widths: Sequence[int] | None, basis: str, scratch: Path) -> Source:
    path, firsts = seen.path, layout.rows[:: layout.rows_per_individual]
    n, n_loci, ploidy = len(firsts), layout.n_loci, layout.ploidy

    def column(number: int) -> list[str]:
        return [row.cells[number - 1] for row in firsts] if number else []

    labels = problem = None
    if layout.phenotype_column:
        cells = [
            "" if cell == str(layout.missing_code) != "0" else cell
            for cell in column(layout.phenotype_column)
        ]
        name = f"Column {layout.phenotype_column} of {path}"
        labels, problem = own_labels(cells, name, lambda i: f"line {firsts[i].line}")
    groups = [
        "" if (allele_code(cell) or 0) < 0 and cell != "NA" else cell.removesuffix(".0")
        for cell in column(layout.population_column)
    ]
    samples = plain_samples(column(layout.id_column) or numbered("sample", 0, n), groups, labels)

    def blocks(block_bytes: int) -> Iterator[CallBlock]:
        names, chromosomes = layout.names or numbered("locus", 0, n_loci), _linkage_groups(layout)
        rows, columns = layout.rows_per_individual, ploidy // layout.rows_per_individual
        with tempfile.TemporaryFile(dir=scratch) as file:
            for codes in _row_codes(path, layout, widths):
                file.write(codes.data)
            file.flush()

            def mapped() -> Array:
                return np.memmap(file, np.int32, "r", shape=(n * rows, n_loci, columns))

            step = loci_per_block(block_bytes, 48 * n * ploidy)
            for start in range(0, n_loci, step):
                part = mapped_columns(mapped, start, start + step).reshape(n, rows, -1, columns)
                codes = part.transpose(2, 1, 3, 0).reshape(-1, ploidy, n)
                block = code_block(codes, start, names[start : start + step], str(path))
                yield replace(block, loci=replace(block.loci, chromosomes=chromosomes[start : start + step]))

    return Source(samples, n_loci, f"{path}: STRUCTURE format{basis}, {_in_words(layout)}", blocks, problem)


def _row_codes(path: Path, layout: Layout, widths: Sequence[int] | None) -> Iterator[I32]:
    rows = read_rows(path) if widths is None else regrouped(read_rows(path), widths)
    codes: dict[str, int] = {}
    for row in islice(rows, layout.header_rows, None):
        if row.width < layout.rows[0].width:
            row.cells.insert(1, "")  # the one cell that the layout lets be empty
        cells = row.cells[layout.leading_columns :]
        for cell in set(cells) - codes.keys():
            code = allele_code(cell)
            if code in (layout.missing_code, NO_NUMBER):
                codes[cell] = MISSING
            elif code is not None and code >= 0:
                codes[cell] = code
        try:
            yield np.fromiter(map(codes.__getitem__, cells), np.int32, len(cells))
        except KeyError as error:
            cell = error.args[0]
            raise InputError(
                f"{path}, line {row.line}, column {layout.leading_columns + cells.index(cell) + 1}: "
                f"{cell[:40]!r} is not an allele. Write a whole number from 0, or {layout.missing_code} "
                "where it is missing."
            ) from None


def _linkage_groups(layout: Layout) -> Array:
    """A distance of -1 begins a group. If that leaves no two loci linked, the row says nothing."""
    begins = np.array([as_number(cell) == -1 for cell in layout.distances or []], np.bool_)
    if begins.all():
        return np.full(layout.n_loci, "", object)
    begins[0] = True
    return np.array(numbered("group", 0, int(begins.sum())), object).take(np.cumsum(begins) - 1)


def _in_words(layout: Layout) -> str:
    n = len(layout.rows) // layout.rows_per_individual
    header = [
        word for word, row in (("locus names", layout.names), ("map distances", layout.distances)) if row
    ]
    roles = {
        layout.id_column: "ID",
        layout.population_column: "population",
        layout.phenotype_column: "phenotype",
    }
    leading = [roles.get(number, "unused") for number in range(1, layout.leading_columns + 1)]
    return (
        f"{counted(n, 'individual')} × {counted(layout.n_loci, 'locus', 'loci')}; "
        f"ploidy {layout.ploidy} in {counted(layout.rows_per_individual, 'row')} an individual; "
        f"header: {' and '.join(header) or 'none'}; leading columns: {', '.join(leading) or 'none'}; "
        f"missing: {layout.missing_code}"
    )
