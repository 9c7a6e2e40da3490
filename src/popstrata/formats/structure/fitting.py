"""The layout of a STRUCTURE file whose parameters state it."""

from dataclasses import replace

from popstrata.errors import InputError
from popstrata.formats.source import counted
from popstrata.formats.structure.header import Header
from popstrata.formats.structure.layout import Layout, find_layout
from popstrata.formats.structure.mainparams import HEADER_KEYS, LEADING_KEYS, Parameters
from popstrata.formats.structure.rows import Survey, survey


def fitted_layout(seen: Survey, parameters: Parameters) -> Layout:
    widths = parameters.widths(sum(row.width for row in seen.rows))
    if widths is None:
        _check_width(seen, parameters)
    elif widths == [row.width for row in seen.rows]:
        widths = None
    else:
        seen = survey(seen.path, widths)
    header = dict(zip(filter(parameters.on, HEADER_KEYS), seen.rows, strict=False))
    names, recessive, distances = map(header.get, HEADER_KEYS)
    try:
        layout = find_layout(
            seen, parameters.options, Header(0, names and names.cells, distances and distances.cells)
        )
    except InputError as error:
        raise InputError(f"With the layout in {parameters.path}: {error}") from error
    n, stated = len(layout.first_rows), parameters.values
    if stated["NUMINDS"] not in (0, n):
        raise InputError(
            f"{seen.path} has {counted(n, 'individual')} by the layout in {parameters.path}, and not "
            f"NUMINDS {stated['NUMINDS']}. Correct that, or one of {_listed(parameters, *HEADER_KEYS)}."
        )
    if recessive and recessive.width != layout.n_loci:
        raise InputError(
            f"{seen.path}, line {recessive.line}: {counted(recessive.width, 'cell')} where RECESSIVEALLELES "
            f"asks for one allele for each of {counted(layout.n_loci, 'locus', 'loci')}. Correct one of them."
        )
    return replace(layout, recessive=recessive, widths=widths)


def _listed(parameters: Parameters, *keys: str) -> str:
    return ", ".join(f"{key} {parameters.values[key]}" for key in keys)


def _check_width(seen: Survey, parameters: Parameters) -> None:
    """Where only a few rows are amiss, the layout's own checks name them."""
    rows = seen.rows[parameters.on(*HEADER_KEYS) :]
    odd = [row for row in rows if row.width != parameters.row_width]
    if not rows or (parameters.values["NUMLOCI"] and len(odd) == len(rows)):
        keys = _listed(parameters, "NUMLOCI", "PLOIDY", "ONEROWPERIND", *LEADING_KEYS, "EXTRACOLS")
        row = (odd or seen.rows)[0]
        raise InputError(
            f"{seen.path}, line {row.line}: {counted(row.width, 'column')}, where an individual's row should "
            f"have {parameters.row_width:,} by {keys}. Correct these in {parameters.path}."
        )
