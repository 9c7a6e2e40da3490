"""Reading chosen loci, without holding those between them."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from popstrata.genotypes import offsets
from popstrata_kernels.arrays import I64
from popstrata_kernels.planes import Planes


def ranges(starts: I64, lengths: I64) -> I64:
    """Consecutive ranges, one after another."""
    result: I64 = np.repeat(starts - offsets(lengths)[:-1], lengths) + np.arange(lengths.sum())
    return result


def slice_loci(planes: Planes, start: int, stop: int) -> Planes:
    """A view, which shares the bits."""
    plane_start, allele_start = planes.plane_start[start : stop + 1], planes.allele_start[start : stop + 1]
    own = slice(plane_start[0], plane_start[-1])
    return Planes(
        planes.bits[own],
        planes.allele[own],
        planes.copies[own],
        plane_start - plane_start[0],
        allele_start - allele_start[0],
        planes.ploidy[start:stop],
    )


def take_loci(planes: Planes, loci: I64) -> Planes:
    if len(loci) == len(planes.ploidy):
        return planes
    counts = np.diff(planes.plane_start)[loci]
    own = ranges(planes.plane_start[loci], counts)
    return Planes(
        planes.bits.take(own, axis=0),
        planes.allele[own],
        planes.copies[own],
        offsets(counts),
        offsets(np.diff(planes.allele_start)[loci]),
        planes.ploidy[loci],
    )


def _join(parts: list[Planes]) -> Planes:
    bits, allele, copies, plane_start, allele_start, ploidy = zip(*parts, strict=True)
    return Planes(
        np.concatenate(bits),
        np.concatenate(allele),
        np.concatenate(copies),
        offsets(np.concatenate([np.diff(start) for start in plane_start])),
        offsets(np.concatenate([np.diff(start) for start in allele_start])),
        np.concatenate(ploidy),
    )


def gather(read: Callable[[int, int], Planes], loci: I64, span: int) -> Planes:
    """The planes of rising loci, from calls of read(start, stop) for at most `span` loci each."""
    if not len(loci):
        return read(0, 0)
    # A long gap is quicker to skip than to read.
    breaks = (np.diff((loci - loci[0]) // span) > 0) | (np.diff(loci) > max(span // 4, 1))
    runs = [loci[first:end] for first, end in pairwise([0, *np.flatnonzero(breaks) + 1, len(loci)])]
    parts = [take_loci(read(int(run[0]), int(run[-1]) + 1), run - run[0]) for run in runs]
    return parts[0] if len(parts) == 1 else _join(parts)
