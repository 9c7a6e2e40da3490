import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from popstrata.chunks import Block, to_mask
from popstrata.sampler.sets import SetSpace
from popstrata_kernels.cell_counts import MOST_OF_A_LABEL, lay_out
from popstrata_kernels.classes import classify
from popstrata_kernels.entropy import UNITS_PER_NAT, tabulate_costs
from popstrata_kernels.planes import MISSING
from popstrata_kernels.screen import gain_ceilings
from popstrata_kernels.search import CARRIERS, NO_SET, TABLE, best_sets
from tests.reference.genotypes import classes_at
from tests.reference.sets import ROUNDING, all_sets, gain
from tests.support.calls import (
    awkward_calls,
    generators,
    made_rarer,
    random_calls,
    random_chromosomes,
    random_labels,
)
from tests.support.memory import planes_of


def search(calls, labels, costs, chromosome_start, window, max_size, anchors, n_patterns=2):
    block = Block(0, 0, len(calls), 0, planes_of(calls), None, {})
    region = SetSpace(np.array(chromosome_start), window, max_size).region(block, len(labels))
    return best_sets(region, costs, to_mask(labels == 1), to_mask(labels == 0), anchors, max_size, n_patterns)


def costs_of(labels):
    return tabulate_costs(labels == 1, labels == 0)


def assert_finds_the_best(calls, labels, costs, chromosome_start, window, max_size, anchors, n_patterns=2):
    gains, sets = search(calls, labels, costs, chromosome_start, window, max_size, anchors, n_patterns)
    classes, every = (
        np.array([classes_at(locus) for locus in calls]),
        all_sets(chromosome_start, window, max_size),
    )
    for i, pattern, last in np.ndindex(len(anchors), n_patterns, max_size):
        rivals = [loci for loci in every if loci[0] == anchors[i] and len(loci) == last + 1]
        scores = {loci: gain(classes[list(loci)], labels, pattern == CARRIERS) for loci in rivals}
        if scores:
            best = pytest.approx(max(scores.values()), abs=ROUNDING)
            assert gains[i, pattern, last] / UNITS_PER_NAT == best
            assert scores[tuple(sets[i, pattern, last, : last + 1].tolist())] == best
        else:
            assert gains[i, pattern, last] == NO_SET


@settings(max_examples=80)
@given(awkward_calls(most_loci=9), generators, st.sampled_from([3, 2, 4, 5, 1]), st.sampled_from([2, 4, 1]))
def test_the_search_equals_brute_force(calls, rng, max_size, window):
    labels = random_labels(rng, calls.shape[2])
    # The costs are the whole sample's, and a short table leaves some tallies beyond its end.
    costs = costs_of(labels)
    costs = costs._replace(by_tally=costs.by_tally[: rng.choice([None, 1, len(costs.by_tally) // 8 + 1])])
    labels[rng.random(len(labels)) < rng.choice([0, 0.5, 1], p=[0.5, 0.45, 0.05])] = -1
    anchors = np.flatnonzero(rng.random(len(calls)) < rng.choice([0.6, 1]))
    chromosome_start, n_patterns = random_chromosomes(rng, len(calls)), int(rng.choice([1, 2, 2]))
    assert_finds_the_best(calls, labels, costs, chromosome_start, window, max_size, anchors, n_patterns)


@pytest.mark.parametrize(
    ("alleles", "window", "max_size"), [([2] * 45, 40, 2), ([2] * 26, 12, 3), ([9, 2, 12, 3] * 3, 3, 4)]
)
@pytest.mark.parametrize("missing", [0, 0.1])
def test_windows_wider_than_a_vector(alleles, window, max_size, missing):
    rng = np.random.default_rng(1)
    calls, labels = random_calls(rng, 90, alleles, missing=missing), random_labels(rng, 90)
    anchors = np.arange(0, len(calls), 2)
    assert_finds_the_best(calls, labels, costs_of(labels), [0, len(calls)], window, max_size, anchors)


@pytest.mark.parametrize(("n_individuals", "tally"), [(2500, np.int32), (112_000, np.int64)])
def test_samples_too_large_for_the_table_of_costs(n_individuals, tally):
    rng = np.random.default_rng(1)
    calls, labels = (
        random_calls(rng, n_individuals, [2, 3, 2], missing=0.02),
        random_labels(rng, n_individuals),
    )
    costs = costs_of(labels)
    assert costs.increment.dtype == tally
    assert costs.increment.sum() > len(costs.by_tally)
    assert_finds_the_best(calls, labels, costs, [0, 3], 1, 3, np.arange(2))


def test_the_first_of_equal_sets_wins():
    rng = np.random.default_rng(1)
    calls, labels = random_calls(rng, 70, [2, 3])[[0, 1, 1, 1, 1]], random_labels(rng, 70)
    _, sets = search(calls, labels, costs_of(labels), [0, 5], 3, 3, np.arange(1))
    assert sets[0, :, 1:].tolist() == [[[0, 1, -1], [0, 1, 2]]] * 2


def test_a_set_gains_nothing_from_calls_that_are_missing_only_in_cases():
    # Every combination of genotypes, and of which calls are lost, has the same cases and controls.
    *doses, lost, labels = np.indices((3, 3, 3, 4, 2)).reshape(5, -1)
    calls = (np.arange(2)[:, None] < np.array(doses)[:, None]).astype(np.int8)
    for locus in range(3):
        calls[locus, : 1 + locus % 2, (lost == locus) & (labels == 1)] = MISSING
    gains, _ = search(calls, labels, costs_of(labels), [0, 3], 2, 3, np.arange(1))
    np.testing.assert_allclose(gains[0, [TABLE, CARRIERS]] / UNITS_PER_NAT, 0, atol=ROUNDING)


def screened(calls, labels, n_anchors, window, floors):
    """Each anchor's ceiling, and its best gain by brute force, both above the floor of each size."""
    sheet = lay_out(classify(planes_of(calls), len(labels)), n_anchors, window)
    members = np.flatnonzero(labels == 1), np.flatnonzero(labels == 0)
    classes, best = np.array([classes_at(locus) for locus in calls]), np.full(len(calls), -np.inf)
    for loci in all_sets([0, len(calls)], window, len(floors)):
        best[loci[0]] = max(best[loci[0]], gain(classes[list(loci)], labels) - floors[len(loci) - 1])
    return gain_ceilings(sheet, *members, window, np.array(floors, float)), best[:n_anchors]


@settings(max_examples=150)
@given(awkward_calls(most_loci=12), generators, st.sampled_from([2, 1, 9]), st.sampled_from([0.05, 0.2, 1]))
def test_no_set_gains_more_than_the_ceiling_of_its_anchor(calls, rng, window, kept):
    calls, n_anchors = made_rarer(rng, calls, kept), int(rng.integers(len(calls))) + 1
    classes, labels = np.array([classes_at(locus) for locus in calls]), random_labels(rng, calls.shape[2])
    # A rough ceiling is nearest to being reached where minor alleles decide the label.
    labels[(classes[: rng.integers(4)] > 0).any(axis=0)] = rng.integers(2)
    floors = rng.choice([0, 5, 1000]) + rng.choice([0, 50], rng.choice([1, 2, 3, 3, 3]))
    ceilings, best = screened(calls, labels, n_anchors, window, floors)
    assert (best <= ceilings).all()


@pytest.mark.parametrize("together", [0, 0.3], ids=["apart", "together"])
def test_missing_calls_do_not_raise_rough_ceilings(together):
    rng = np.random.default_rng(1)
    calls, labels = made_rarer(rng, random_calls(rng, 600, [2] * 20), 0.1), np.int8([0, 1] * 300)
    whole, _ = screened(calls, labels, 16, 2, [1e3] * 3)
    lost = (rng.random((20, 600)) < 0.03) | (rng.random(600) < together)
    ceilings, best = screened(np.where(lost[:, None], MISSING, calls), labels, 16, 2, [1e3] * 3)
    assert (best <= ceilings).all()
    assert together or ceilings.mean() < whole.mean() + 12  # counted as cells alone, they would add 35


@pytest.mark.parametrize(("missing", "kept"), [(0, 1), (0, 0.2), (0.03, 0.2)])
@pytest.mark.parametrize(
    ("n_individuals", "n_loci", "case_share"), [(300, 41, 0.5), (2500, 19, 0.2), (MOST_OF_A_LABEL, 5, 0.9)]
)
def test_ceilings_above_the_floor_are_close(n_individuals, n_loci, case_share, missing, kept):
    rng = np.random.default_rng(1)
    calls = made_rarer(rng, random_calls(rng, n_individuals, [2] * n_loci, missing=missing), kept)
    labels = (rng.random(n_individuals) < case_share).astype(np.int8)
    labels[(calls[1:3] == 1).any(axis=1).all(axis=0)] = 1
    ceilings, best = screened(calls, labels, n_loci - 3, 2, [0, 0, 0])
    assert (best <= ceilings).all()
    assert (ceilings <= (1.2 if case_share == 0.5 else 2) * best + 0.5).all()
    rough, _ = screened(calls, labels, n_loci - 3, 2, [1e6] * 3)
    assert (best <= rough + 1e6).all()
