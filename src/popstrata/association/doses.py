"""Genotypes as rows of centred doses, which is how regressions take them."""

from typing import NamedTuple

import numpy as np

from popstrata.genotypes import offsets
from popstrata_kernels.arrays import F32, I64, Array
from popstrata_kernels.doses import centred_doses
from popstrata_kernels.planes import Planes

_GENOTYPES_AT_ONCE = 2**21


class Doses(NamedTuple):
    values: F32  # [row, individual]
    called: Array  # [row, individual] 1 or 0
    frequencies: F32  # [row, population]
    sizes: F32  # [row, population] individuals called
    row_start: I64  # [locus + 1]


def row_starts(allele_start: I64) -> I64:
    """A locus with more than two alleles has a row for each, and any other has one row."""
    counts = np.diff(allele_start)
    return offsets(np.where(counts > 2, counts, 1))


def doses_of(planes: Planes, individuals: I64, weights: Array) -> Doses:
    row_start = row_starts(planes.allele_start)
    return Doses(
        *centred_doses(planes, row_start, individuals, np.ascontiguousarray(weights, np.float32)), row_start
    )


def rows_at_once(n_individuals: int) -> int:
    return int(np.clip(_GENOTYPES_AT_ONCE // n_individuals, 8, 2048))


def working_bytes(n_individuals: int, n_loci: int) -> int:
    """About what a thread needs to test one batch of loci."""
    return 24 * n_individuals * min(rows_at_once(n_individuals), n_loci)


def batches(start: int, stop: int, n_individuals: int) -> list[tuple[int, int]]:
    """Ranges that are small enough to unpack. They depend on the data alone, as do sums over them."""
    step = rows_at_once(n_individuals)
    return [(first, min(first + step, stop)) for first in range(start, stop, step)]
