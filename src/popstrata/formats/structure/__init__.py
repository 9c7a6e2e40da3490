"""STRUCTURE format, in its exporters' dialects.

A first pass surveys the file, from which the layout is inferred. A second pass reads the alleles.
"""

import contextlib
import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from popstrata.errors import InputError
from popstrata.formats.codes import blocks_of_rows
from popstrata.formats.labels import as_number, own_labels
from popstrata.formats.read_options import ReadOptions
from popstrata.formats.source import Source, counted, dimensions, numbered, plain_samples
from popstrata.formats.structure.alleles import individual_codes
from popstrata.formats.structure.columns import allele_code
from popstrata.formats.structure.fitting import fitted_layout
from popstrata.formats.structure.layout import Layout, find_layout
from popstrata.formats.structure.mainparams import Parameters, read_mainparams
from popstrata.formats.structure.rows import Ambiguous, Survey, survey
from popstrata.genotypes import CallBlock
from popstrata_kernels.arrays import Array

log = logging.getLogger("popstrata")


def open_structure(path: Path, options: ReadOptions, scratch: Path) -> Source:
    seen = survey(path)
    if options.mainparams is not None:
        return _by_parameters(seen, read_mainparams(Path(options.mainparams)), options, scratch)
    try:
        return _source(path, find_layout(seen, options), "", scratch)
    except Ambiguous:
        # The folder's parameters may be another file's, so they count only if they state this one's size.
        with contextlib.suppress(InputError):
            beside = read_mainparams(path.with_name("mainparams"))
            if beside.on("NUMINDS", "NUMLOCI") == 2:
                return _by_parameters(seen, beside, options, scratch)
        raise


def _by_parameters(seen: Survey, parameters: Parameters, options: ReadOptions, scratch: Path) -> Source:
    for name, stated in vars(parameters.options).items():
        if stated is not None and getattr(options, name) not in (None, stated):
            raise InputError(
                f"--{name.replace('_', '-')} is {getattr(options, name)}, but {parameters.path} makes it "
                f"{stated}. Leave one of them out."
            )
    layout = fitted_layout(seen, parameters)
    if layout.recessive and options.mainparams is None:
        log.warning("The row of recessive alleles in %s is not used without --mainparams.", seen.path)
    return _source(seen.path, layout, f", as {parameters.path.name} says", scratch)


def _source(path: Path, layout: Layout, basis: str, scratch: Path) -> Source:
    firsts, column = layout.first_rows, layout.column
    n, n_loci, ploidy = len(firsts), layout.n_loci, layout.ploidy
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
        rows = individual_codes(path, layout)
        for start, block in blocks_of_rows(rows, (n, ploidy), names, path, scratch, block_bytes):
            own = chromosomes[start : start + len(block.loci)]
            yield replace(block, loci=replace(block.loci, chromosomes=own))

    return Source(samples, n_loci, f"{path}: STRUCTURE format{basis}, {_in_words(layout)}", blocks, problem)


def _linkage_groups(layout: Layout) -> Array:
    """A distance of -1 begins a group. If that leaves no two loci linked, the row says nothing."""
    begins = np.array([as_number(cell) == -1 for cell in layout.distances or []], np.bool_)
    if begins.all():
        return np.full(layout.n_loci, "", object)
    begins[0] = True
    return np.array(numbered("group", 0, int(begins.sum())), object).take(np.cumsum(begins) - 1)


def _in_words(layout: Layout) -> str:
    n = len(layout.first_rows)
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
        f"{dimensions(n, layout.n_loci)}; "
        f"ploidy {layout.ploidy} in {counted(layout.rows_per_individual, 'row')} an individual; "
        f"header: {' and '.join(header) or 'none'}; leading columns: {', '.join(leading) or 'none'}; "
        f"missing: {layout.missing_code}"
    )
