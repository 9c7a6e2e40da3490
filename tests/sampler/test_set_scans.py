"""The search by popcounts against the general one, which has a naive twin."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from popstrata.sampler import set_scans
from popstrata.sampler.sets import SetSpace
from popstrata_kernels.entropy import UNITS_PER_NAT
from popstrata_kernels.planes import MISSING
from popstrata_kernels.search import NO_SET
from tests.support.calls import awkward_calls, generators, random_calls, random_chromosomes, random_labels
from tests.support.memory import source_of, stream_of
from tests.support.surveys import common, with_gaps


def both_searches(calls, rng, window, size, groups, most_filled=0, labels=None):
    source = source_of(calls, random_chromosomes(rng, len(calls)))
    data, labels = stream_of(source), random_labels(rng, calls.shape[2]) if labels is None else labels
    space, found = SetSpace(source.chromosome_start, window, size), []
    for fewest in (0, len(calls) + 1):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(set_scans, "_FEWEST_LOCI", fewest)
            patch.setattr(set_scans, "_MOST_FILLED", most_filled)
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


@pytest.mark.parametrize("missing", [0, 0.05])
def test_sets_agree_in_a_large_sample(missing):
    rng = np.random.default_rng(1)
    calls, population = random_calls(rng, 6000, [2] * 70, missing=missing), rng.integers(2, size=6000)
    groups = [population == 0, population == 1, population >= 0]
    (gains, sets), (expected, expected_sets) = both_searches(calls, rng, 10, 3, groups)
    assert_same_gains(gains, expected)
    assert np.mean(sets == expected_sets) > 0.995  # all but near ties


def test_filled_gaps_neither_hide_a_triple_nor_make_one_of_a_missing_batch_of_cases():
    rng = np.random.default_rng(2)
    calls = common(rng, 60, 40_000)
    carriers = calls[[3, 4, 5]].any(axis=1).all(axis=0)
    labels = (rng.random(40_000) < 0.1 + 0.05 * carriers).astype(np.int8)
    calls = with_gaps(rng, calls, 0.003)
    calls[40, :, np.flatnonzero(labels)[:600]] = MISSING
    (gains, sets), (exact, exact_sets) = both_searches(calls, rng, 5, 3, [labels >= 0], 0.02, labels)
    np.testing.assert_allclose(gains[..., :2] / UNITS_PER_NAT, exact[..., :2] / UNITS_PER_NAT, atol=0.02)
    found, expected = (own[0, :, :, 2].clip(0) / UNITS_PER_NAT for own in (gains, exact))
    assert not np.allclose(found, expected, atol=0.01)
    np.testing.assert_allclose(found, expected, atol=8, rtol=0.05)
    assert sets[0, found[:, 1].argmax(), 1, 2].tolist() == exact_sets[0, 3, 1, 2].tolist() == [3, 4, 5]
