"""The second pass over a STRUCTURE file, which reads its alleles."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from popstrata.errors import InputError
from popstrata.formats.structure.columns import NO_NUMBER, allele_code
from popstrata.formats.structure.layout import Layout
from popstrata.formats.structure.rows import rows_of_widths
from popstrata_kernels.arrays import I32
from popstrata_kernels.planes import MISSING


def individual_codes(path: Path, layout: Layout) -> Iterator[I32]:
    """Each one's codes[locus, copy]."""
    rows = _row_codes(path, layout)
    for _ in layout.first_rows:
        yield np.column_stack(list(islice(rows, layout.rows_per_individual))).reshape(-1, layout.ploidy)


def _row_codes(path: Path, layout: Layout) -> Iterator[I32]:
    codes: dict[str, int] = {}
    for row in islice(rows_of_widths(path, layout.widths), layout.header_rows, None):
        if row.width < layout.rows[0].width:
            row.cells.insert(1, "")  # the one cell that the layout lets be empty
        cells = row.cells[layout.leading_columns :]
        tail = np.zeros(0, np.int32) if row.tail is None else row.tail
        missing = tail == layout.missing_code
        if ((tail < 0) & ~missing).any():
            cells += map(str, tail.tolist())  # to be refused below, with its column
        for cell in set(cells) - codes.keys():
            code = allele_code(cell)
            if code in (layout.missing_code, NO_NUMBER):
                codes[cell] = MISSING
            elif code is not None and code >= 0:
                codes[cell] = code
        try:
            head = np.fromiter(map(codes.__getitem__, cells), np.int32, len(cells))
        except KeyError as error:
            cell = error.args[0]
            raise InputError(
                f"{path}, line {row.line}, column {layout.leading_columns + cells.index(cell) + 1}: "
                f"{cell[:40]!r} is not an allele. Write a whole number from 0, or {layout.missing_code} "
                "where it is missing."
            ) from None
        yield np.concatenate([head, np.where(missing, np.int32(MISSING), tail)])
