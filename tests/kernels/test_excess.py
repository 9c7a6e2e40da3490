from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from popstrata.chunks import to_mask
from popstrata.sampler.sets import SetSpace
from popstrata_kernels.classes import classify
from popstrata_kernels.excess import carrier_excess
from tests.reference.genotypes import doses_at
from tests.reference.sets import all_sets, carrier_log_ratio
from tests.support.calls import awkward_calls, by_falling_count, generators, made_rarer, random_chromosomes
from tests.support.memory import planes_of


@settings(max_examples=40)
@given(awkward_calls(most_loci=8), generators, st.sampled_from([3, 1]), st.sampled_from([3, 2]))
def test_each_anchor_gets_the_set_with_the_greatest_excess_of_carriers(calls, rng, window, max_size):
    calls, n_individuals = made_rarer(rng, calls, 0.2), calls.shape[2]
    for _ in range(2):
        loci, carriers = rng.random(len(calls)) < 0.5, rng.random(n_individuals) < 0.1
        calls[np.ix_(loci, [0], carriers)] = 1
    calls, counted = by_falling_count(calls), rng.random(n_individuals) < 0.9
    chromosome_start, n_anchors = random_chromosomes(rng, len(calls)), int(rng.integers(len(calls))) + 1
    reach, classes = (
        SetSpace(chromosome_start, window, max_size).reach,
        classify(planes_of(calls), n_individuals),
    )
    ratios, sets = carrier_excess(classes, reach, to_mask(counted), n_anchors, max_size)

    carries = np.array([doses_at(locus)[counted] > 0 for locus in calls])

    def score(loci):
        own = carrier_log_ratio(carries[list(loci)])
        pairs = combinations(loci, 2) if len(loci) == 3 else []
        return own if all(own > carrier_log_ratio(carries[list(pair)]) for pair in pairs) else 0

    every = all_sets(chromosome_start, window, max_size)
    for anchor, extra in np.ndindex(ratios.shape):
        scores = {loci: score(loci) for loci in every if loci[0] == anchor and len(loci) == extra + 2}
        assert ratios[anchor, extra] == pytest.approx(max(scores.values(), default=0))
        if ratios[anchor, extra]:
            assert scores[tuple(sets[anchor, extra, : extra + 2].tolist())] == pytest.approx(
                ratios[anchor, extra]
            )
