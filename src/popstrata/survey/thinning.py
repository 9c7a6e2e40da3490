"""Finds the loci that are linked to a kept one."""

import numpy as np

from popstrata.chunks import Genotypes
from popstrata.survey.reading import each_task, evenly, everyone, pieces
from popstrata_kernels.arrays import I64, Bool
from popstrata_kernels.linkage import REGIONS, Doses, fill_doses, mark_linked
from popstrata_kernels.zygosity import zygosity

WINDOW = 128
_LANDMARKS = 1024
# 2,048 individuals give r² to within 0.02.
_MOST_WORDS = 32
# Segments are thinned apart, so that threads can share one chromosome.
_SEGMENT_LOCI, _SECONDS_A_SEGMENT = 1 << 14, 0.03


def _doses(data: Genotypes, loci: I64) -> Doses:
    mask = everyone(data)
    words = evenly(mask.size, _MOST_WORDS)
    mask, counts = mask[words], np.arange(np.bitwise_count(mask[words]).sum() + 1, dtype=float)
    bits = np.empty((len(loci), 3, len(words)), np.uint64)
    for run, planes in pieces(data, loci):
        if planes.bits.shape[1] > len(words):
            planes = planes._replace(bits=planes.bits.take(words, axis=1))
        bits[run, :2] = zygosity(planes, mask)[:, :2]
    centre, spread, entropy = np.empty((3, len(loci)))
    doses = Doses(bits, centre, spread, entropy, counts * np.log(np.maximum(counts, 1)))
    fill_doses(doses, mask)
    return doses


def linked(data: Genotypes, loci: I64) -> Bool:
    """Which of the given rising loci to leave out."""
    result = np.zeros(len(loci), bool)
    landmarks = _doses(data, loci[evenly(len(loci), _LANDMARKS)])

    def thin(segment: int) -> None:
        places = np.arange(segment * _SEGMENT_LOCI, min((segment + 1) * _SEGMENT_LOCI, len(loci)))
        chromosome = np.searchsorted(data.chromosome_start, loci[places], side="right")
        own, window = result[places[0] : places[-1] + 1], np.empty(WINDOW, np.int64)
        mark_linked(
            _doses(data, loci[places]), chromosome, places * REGIONS // len(loci), landmarks, window, own
        )

    each_task(data, -(-len(loci) // _SEGMENT_LOCI), thin, _SECONDS_A_SEGMENT)
    return result
