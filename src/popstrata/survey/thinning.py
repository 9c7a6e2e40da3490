"""Finds the loci that are linked to a kept one."""

from itertools import pairwise

import numpy as np

from popstrata.chunks import Genotypes
from popstrata.survey.reading import evenly, everyone, pieces
from popstrata.survey.tallies import LocusCounts
from popstrata_kernels.arrays import I64, Bool
from popstrata_kernels.linkage import HEAD_WORDS, REGIONS, Doses, fill_doses, mark_linked
from popstrata_kernels.zygosity import zygosity

WINDOW = 128
_LANDMARKS = 1024
# 2,048 individuals give r² to within 0.02.
_MOST_WORDS = 32
# Segments are thinned apart, so that threads can share one chromosome.
_SEGMENT_LOCI, _SECONDS_A_SEGMENT = 1 << 14, 0.03


def _doses(data: Genotypes, loci: I64) -> Doses:
    whole = everyone(data)
    sample = evenly(whole.size, _MOST_WORDS)
    # The head too is spread over the individuals, who may be sorted by population.
    head = evenly(sample.size, HEAD_WORDS)
    order = np.concatenate([head, np.delete(np.arange(sample.size), head)])
    mask = np.pad(whole[sample[order]], (0, HEAD_WORDS - head.size))
    n, counts = len(loci), np.arange(np.bitwise_count(mask).sum() + 1, dtype=float)
    xlogx = counts * np.log(counts.clip(1))
    doses = Doses(np.zeros((n, 3, mask.size), np.uint64), np.empty((n, 2, 2)), np.empty(n), xlogx)
    for run, planes in pieces(data, loci):
        if sample.size < whole.size:
            planes = planes._replace(bits=planes.bits.take(sample, axis=1))
        fill_doses(zygosity(planes, whole[sample]), order, mask, doses, run.start)
    return doses


def _landmarks(counts: LocusCounts, loci: I64) -> I64:
    """From each of many stretches, the locus most short of heterozygotes, and one more.

    Structure causes that shortage, so the few loci that carry it are found among any number.
    """
    if len(loci) <= _LANDMARKS:
        return loci
    shortage = counts.diversity(loci) - counts.middle[loci] / np.maximum(counts.whole[loci], 1)
    bounds = [*evenly(len(loci), _LANDMARKS // 2).tolist(), len(loci)]
    places = [(first, first + 1 + shortage[first + 1 : end].argmax()) for first, end in pairwise(bounds)]
    return loci[np.array(places, np.int64).ravel()]


def linked(data: Genotypes, counts: LocusCounts, loci: I64) -> Bool:
    """Which of the given rising loci to leave out."""
    result = np.zeros(len(loci), bool)
    landmarks = _doses(data, _landmarks(counts, loci))

    def thin(segment: int) -> None:
        places = np.arange(segment * _SEGMENT_LOCI, min((segment + 1) * _SEGMENT_LOCI, len(loci)))
        chromosome = np.searchsorted(data.chromosome_start, loci[places], side="right")
        own, window = result[places[0] : places[-1] + 1], np.empty(WINDOW, np.int64)
        mark_linked(
            _doses(data, loci[places]), chromosome, places * REGIONS // len(loci), landmarks, window, own
        )

    data.each_task(-(-len(loci) // _SEGMENT_LOCI), thin, _SECONDS_A_SEGMENT)
    return result
