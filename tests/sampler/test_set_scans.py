"""The search by popcounts against the general one, which has a naive twin."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from popstrata.sampler import set_scans
from popstrata.sampler.sets import SetSpace
from popstrata_kernels.entropy import UNITS_PER_NAT
from popstrata_kernels.search import NO_SET
from tests.support.calls import awkward_calls, generators, random_calls, random_chromosomes, random_labels
from tests.support.memory import source_of, stream_of


def both_searches(calls, rng, window, size, groups):
    source = source_of(calls, random_chromosomes(rng, len(calls)))
    data, labels = stream_of(source), random_labels(rng, calls.shape[2])
    space, found = SetSpace(source.chromosome_start, window, size), []
    for fewest in (0, len(calls) + 1):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(set_scans, "_FEWEST_LOCI", fewest)
            scanner = set_scans.SetScanner(data, space, labels, groups, space.max_size)
        data.each_chunk(lambda block, _, scanner=scanner: found.append(scanner.best(block)))
    return found


def assert_same_gains(found, expected):
    assert np.array_equal(found == NO_SET, expected == NO_SET)
    np.testing.assert_allclose(found / UNITS_PER_NAT, expected / UNITS_PER_NAT, atol=2e-3)


@given(awkward_calls(), generators, st.integers(1, 5), st.integers(1, 3))
@settings(max_examples=60)
def test_gains_agree_on_any_loci_and_overlapping_groups(calls, rng, window, size):
    groups = list(rng.random((rng.integers(1, 7), calls.shape[2])) < rng.choice([0, 0.5, 1]))
    (gains, _), (expected, _) = both_searches(calls, rng, window, size, groups)
    assert_same_gains(gains, expected)


def test_sets_agree_in_a_large_sample_with_missing_calls():
    rng = np.random.default_rng(1)
    calls, population = random_calls(rng, 6000, [2] * 70, missing=0.05), rng.integers(2, size=6000)
    groups = [population == 0, population == 1, population >= 0]
    (gains, sets), (expected, expected_sets) = both_searches(calls, rng, 10, 3, groups)
    assert_same_gains(gains, expected)
    assert np.mean(sets == expected_sets) > 0.995  # all but near ties
