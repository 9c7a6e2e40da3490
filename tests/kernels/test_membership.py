from itertools import permutations

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from popstrata.chunks import to_mask
from popstrata_kernels.membership import add_log_odds, draw_populations, overlap_with_past, weigh_populations
from popstrata_kernels.product import lane_layout
from tests.reference.genotypes import allele_copies
from tests.support.calls import awkward_calls, generators, sample_sizes
from tests.support.memory import chunk_of


def random_weights(rng, n_chains, n_populations, n_individuals, evenness=1.0):
    weights = rng.dirichlet([evenness] * n_populations, (n_chains, n_individuals))
    return np.ascontiguousarray(weights.swapaxes(1, 2), np.float32)


def draw(weights, chances, before):
    """Leaves the first chain alone."""
    n_chains, n_populations, _ = weights.shape
    weights, populations = weights.copy(), before.astype(np.int16)
    masks, statistics = to_mask(np.ones(weights.shape, bool)), np.zeros((n_chains, 2 + n_populations))
    keys = np.arange(n_chains, dtype=np.uint64)
    draw_populations(1, n_chains, keys, 3, weights, chances, populations, masks, statistics)
    assert populations[0].tolist() == before[0].tolist()
    return weights[1:], populations[1:], masks[1:], statistics[1:]


@settings(max_examples=50)
@given(awkward_calls(), generators, st.sampled_from([1, 2, 5]), st.sampled_from([2, 3, 1, 6, 10]))
def test_weights_are_the_chances_of_populations_given_genotypes(calls, rng, n_chains, n_populations):
    n_individuals, (n_vectors, width) = calls.shape[2], lane_layout(n_chains * (n_populations - 1))
    log_sizes = np.log(rng.dirichlet([1] * n_populations, n_chains)).astype(np.float32)
    sums, common = np.zeros((2, n_vectors, n_individuals, width)), np.zeros((2, n_vectors * width))
    expected, scale = log_sizes[..., None] + np.zeros(n_individuals), rng.choice([0.1, 3])
    for part in filter(len, np.array_split(calls, 3)):
        copies, thread = allele_copies(part), rng.integers(2)
        log_frequencies = -rng.exponential(scale, (n_chains, n_populations, len(copies))).astype(np.float32)
        add_log_odds(chunk_of(part), log_frequencies, sums[thread], common[thread])
        expected += log_frequencies @ copies
    weights = np.empty(expected.shape, np.float32)
    for first, last in ((0, 1), (1, n_chains)):
        weigh_populations(first, last, sums, common, log_sizes, weights)
    np.testing.assert_allclose(weights, softmax(expected, axis=1), 1e-3, 1e-15)


def test_an_allele_that_one_population_all_but_lacks_does_not_blur_the_others():
    calls = np.array([[[0, 0, 1], [0, 1, 1]]], np.int8)
    log_frequencies = np.float32([[[0, -1e30], np.log([0.9, 0.1]), np.log([0.5, 0.5])]])
    sums, common, weights = np.zeros((1, 1, 3, 4)), np.zeros((1, 4)), np.empty((1, 3, 3), np.float32)
    add_log_odds(chunk_of(calls), log_frequencies, sums[0], common[0])
    weigh_populations(0, 1, sums, common, np.zeros((1, 3), np.float32), weights)
    np.testing.assert_allclose(weights, softmax(log_frequencies @ allele_copies(calls), axis=1), 5e-3)


@settings(max_examples=40)
@given(generators, st.integers(1, 9), sample_sizes)
def test_a_draw_reports_what_it_drew_from_and_who_moved(rng, n_populations, n_individuals):
    weights = random_weights(rng, 3, n_populations, n_individuals, evenness=0.1)
    weights[weights < 0.01] = 0
    chances = rng.uniform(1e-3, 1, weights.shape).astype(np.float32)
    before = rng.integers(n_populations, size=(3, n_individuals))
    probabilities, populations, masks, statistics = draw(weights, chances, before)

    joint, members = (weights * chances)[1:], populations[:, None] == np.arange(n_populations)[:, None]
    np.testing.assert_allclose(probabilities, joint / joint.sum(axis=1, keepdims=True), 1e-5)
    assert (joint[members] > 0).all()
    np.testing.assert_array_equal(masks, to_mask(members))
    np.testing.assert_allclose(statistics[:, 0], np.log(joint.sum(axis=1)).sum(axis=1), 1e-5, 1e-5)
    np.testing.assert_array_equal(statistics[:, 1], (populations != before[1:]).sum(axis=1))
    np.testing.assert_allclose(statistics[:, 2:], probabilities.mean(axis=2), 1e-5)


def test_populations_are_drawn_as_often_as_their_probabilities():
    rng, n_chains = np.random.default_rng(1), 20_000
    weights, chances = (np.tile(random_weights(rng, 1, 4, 9, 3), (n_chains + 1, 1, 1)) for _ in range(2))
    probabilities, populations, _, _ = draw(weights, chances, np.zeros((n_chains + 1, 9)))
    shares, expected = (populations[:, None] == np.arange(4)[:, None]).mean(axis=0), probabilities[0]
    assert (np.abs(shares - expected) < 5.5 * np.sqrt(expected * (1 - expected) / n_chains)).all()


@settings(max_examples=150)
@given(generators, st.integers(1, 5), st.sampled_from([0.3, 0.5, 0.6, 0.8]))
def test_no_better_numbering_of_the_populations_is_missed(rng, n_populations, forgetting):
    now, other = (random_weights(rng, 2, n_populations, 7, 0.3) for _ in range(2))
    past, overlap = 9.0 * ((1 - forgetting) * now + forgetting * other), np.empty((2, *[n_populations] * 2))
    doubt = overlap_with_past(now, past.astype(np.float64), overlap)
    np.testing.assert_allclose(overlap, now @ past.swapaxes(1, 2), 1e-5)
    totals = [
        overlap[:, order, range(n_populations)].sum(axis=1) for order in permutations(range(n_populations))
    ]
    assert doubt or (np.argmax(totals, axis=0) == 0).all()


def test_settled_populations_raise_no_doubt():
    now = random_weights(np.random.default_rng(1), 2, 4, 50)
    assert not overlap_with_past(now, 9 * now.astype(np.float64), np.empty((2, 4, 4)))
