"""Sets of nearby loci by enumeration: their prior (eq. 5-7) and their gain (eq. 22)."""

import math
from collections import Counter
from itertools import pairwise

import numpy as np
from scipy.stats import poisson

from popstrata_kernels.entropy import UNITS_PER_NAT

ROUNDING = 200 / UNITS_PER_NAT
"""How far the search's gains may be from these: it rounds each cell's terms to whole units."""


def all_sets(chromosome_start, window, max_size):
    """Every set but the empty one, as a sorted tuple."""
    sets = []
    for start, stop in pairwise(chromosome_start):
        level = [(locus,) for locus in range(start, stop)]
        for _ in range(max_size):
            sets += level
            level = [
                (*loci, locus)
                for loci in level
                for locus in range(loci[-1] + 1, stop)
                if locus - loci[-1] <= window
            ]
    return sets


def prior_chances(sets, expected_size):
    """Poisson in size, and uniform among the sets of one size."""
    counts = Counter(map(len, sets))
    weights = {
        loci: expected_size ** len(loci) / math.factorial(len(loci)) / counts[len(loci)] for loci in sets
    }
    total = sum(weights.values())
    return {loci: weight / total for loci, weight in weights.items()}


def _n_log_n(keys):
    return sum(count * math.log(count) for count in Counter(keys).values())


def gain(classes, labels, carriers=False):
    """From a set's classes[locus, individual]. Only the labelled who are called at every locus count."""
    counted = (labels >= 0) & (classes >= 0).all(axis=0)
    classes, labels = classes[:, counted], labels[counted].tolist()
    cells = (classes > 0).all(axis=0).tolist() if carriers else list(map(tuple, classes.T.tolist()))
    pooled = _n_log_n([0] * len(labels)) - _n_log_n(labels)
    return pooled - _n_log_n(cells) + _n_log_n(zip(cells, labels, strict=True))


def smoothed_risks(classes, labels):
    """Everyone's P(case), from the labels in their cell and one imaginary member with the overall risk."""
    overall = (np.sum(labels == 1) + 0.5) / (np.sum(labels >= 0) + 1)
    risks = np.full(len(labels), overall)
    for n, cell in enumerate(classes.T):
        if len(cell) and (cell >= 0).all():
            alike = labels[(cell == classes.T).all(axis=1)]
            risks[n] = (np.sum(alike == 1) + overall) / (np.sum(alike >= 0) + 1)
    return risks


def carrier_log_ratio(carries):
    """For an excess of carriers at all of carries[locus, individual], or 0 within two standard deviations."""
    observed = carries.all(axis=0).sum()
    expected = carries.sum(axis=1).prod() / max(carries.shape[1], 1) ** (len(carries) - 1)
    if observed <= expected + 2 * math.sqrt(expected):
        return 0.0
    return poisson.logpmf(observed, observed) - poisson.logpmf(observed, expected)
