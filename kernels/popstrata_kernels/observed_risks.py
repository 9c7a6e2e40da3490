"""The paper's table of risks for one set: the observed shares of cases in its cells (eq. 20)."""

import numpy as np

from popstrata_kernels.arrays import F32, I16, I32, I64
from popstrata_kernels.bits import index, list_common
from popstrata_kernels.classes import Classes
from popstrata_kernels.jit import inlined, kernel

CASE, CONTROL, NEITHER = range(3)
"""Outcomes."""


@kernel
def number_cells(classes: Classes, loci: I32, n_individuals: int) -> I32:
    """Each individual's cell, from 1, or 0 if a call is missing."""
    cells, members = np.ones(n_individuals, np.int32), np.empty(n_individuals + 2, np.uint32)
    # A cell's members in the current class move to a new cell, which has a number of `first_new` or more.
    moved_to, n_cells = np.zeros(loci.size * n_individuals + 2, np.int32), 2
    for locus in loci:
        missing = classes.start[locus + 1] - classes.has_missing[locus]
        for column in range(classes.start[locus] + 1, classes.start[locus + 1]):
            first_new = n_cells
            for i in range(list_common(classes.bits[column], classes.bits[column], members)):
                cell = index(cells[members[i]])
                if cell and moved_to[cell] < first_new:
                    moved_to[cell], n_cells = n_cells, n_cells + 1
                cells[members[i]] = moved_to[cell] * (column != missing)
    return cells


@inlined
def _cost(n_log_n: I64, cases: int, controls: int) -> int:
    return int(n_log_n[cases + controls] - n_log_n[cases] - n_log_n[controls])


@kernel
def tabulate(cells: I32, outcomes: I16, populations: I16, k: int, n_log_n: I64, chances: F32) -> int:
    """Set each individual's P(own label) under population k's table, and return the table's gain.

    Each cell has one imaginary member with the population's case share, so that no risk is 0 or 1.
    """
    last = np.int32(0)
    for n in range(cells.size):
        last = max(last, cells[n])
    counts, table = np.zeros((last + 1, 3), np.int64), np.ones((last + 1, 3), np.float32)
    for n in range(cells.size):
        counts[index(cells[n]), index(outcomes[n])] += populations[n] == k
    cases, controls, gain = 0, 0, 0
    for cell in range(1, last + 1):
        cases, controls = cases + counts[cell, CASE], controls + counts[cell, CONTROL]
        gain -= _cost(n_log_n, counts[cell, CASE], counts[cell, CONTROL])
    overall = (cases + counts[0, CASE] + 0.5) / (cases + controls + counts[0, CASE] + counts[0, CONTROL] + 1)
    for cell in range(last + 1):
        risk = (counts[cell, CASE] + overall) / (counts[cell, CASE] + counts[cell, CONTROL] + 1)
        table[cell, CASE] = risk if cell else overall
        table[cell, CONTROL] = 1 - (risk if cell else overall)
    for n in range(cells.size):
        chances[n] = table[index(cells[n]), index(outcomes[n])]
    return gain + _cost(n_log_n, cases, controls)
