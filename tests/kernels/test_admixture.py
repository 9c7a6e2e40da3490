import numpy as np
import pytest
from hypothesis import given, settings
from scipy import special, stats

from popstrata.chunks import to_mask
from popstrata_kernels import exchange
from popstrata_kernels.admixture import add_derivatives, add_log_likelihoods
from popstrata_kernels.alphas import AlphaPrior, update_alphas
from popstrata_kernels.calls import unpack_calls
from popstrata_kernels.copies import by_tile, list_copies
from popstrata_kernels.migrants import add_migrant_log_odds
from popstrata_kernels.origins import draw_origins
from popstrata_kernels.planes import MISSING
from tests.reference import admixture as twin
from tests.reference.genotypes import allele_copies, allele_loci
from tests.support.calls import awkward_calls, by_falling_count, generators, random_calls
from tests.support.memory import chunk_of


def model_of(rng, calls, n_chains=2):
    """Proportions and frequencies of some chains, as the kernels take them."""
    n_populations, loci = rng.integers(2, 6), allele_loci(calls)
    proportions = rng.dirichlet([0.5] * n_populations, (n_chains, calls.shape[2])).swapaxes(1, 2)
    frequencies = rng.uniform(0.05, 1, (n_chains, n_populations, len(loci)))
    frequencies /= frequencies @ (loci[:, None] == loci)
    return proportions.astype(np.float32, order="C"), frequencies.astype(np.float32)


def copies_from(calls, chosen=None):
    return list_copies(chunk_of(calls), to_mask(np.ones(calls.shape[2], bool) if chosen is None else chosen))


def padded(calls, *shape, dtype=float):
    return np.zeros((*shape, -(-calls.shape[2] // 64) * 64), dtype)


@given(awkward_calls(most_loci=50), generators)
def test_log_likelihoods_of_the_chosen_individuals(calls, rng):
    (proportions, frequencies), totals = model_of(rng, calls), padded(calls, 2)
    chosen = rng.random(calls.shape[2]) < 0.8
    add_log_likelihoods(copies_from(calls, chosen), by_tile(proportions), frequencies, totals)
    expected = twin.log_likelihoods(calls, proportions.astype(float), frequencies) * chosen
    np.testing.assert_allclose(totals[:, : len(chosen)], expected, atol=3e-4)


def test_impossible_copies_do_not_underflow():
    calls = np.tile(np.array([0, 0, 1], np.int8), (3000, 2, 1))
    frequencies, totals = np.tile(np.array([1, 0], np.float32), (1, 2, 3000)), padded(calls, 1)
    add_log_likelihoods(copies_from(calls), by_tile(np.full((1, 2, 3), 0.5, np.float32)), frequencies, totals)
    np.testing.assert_allclose(totals[0, :3], [0, 0, 6000 * np.log(1e-8)], atol=0.01)


@given(awkward_calls(most_loci=50), generators)
def test_slopes_and_curvatures_along_the_simplex(calls, rng):
    proportions, frequencies = model_of(rng, calls)
    n_chains, n_populations, n_individuals = proportions.shape
    slopes, curvatures = padded(calls, n_chains, n_populations), padded(calls, n_chains, n_populations**2)
    for second_order, totals in ((False, slopes), (True, curvatures)):
        add_derivatives(copies_from(calls), by_tile(proportions), frequencies, second_order, totals)
    direction = rng.normal(size=n_populations)
    direction -= direction.mean()
    ratios = (direction @ frequencies)[..., None] / twin.own_frequencies(proportions, frequencies)
    copies = twin.informative_copies(calls)
    found = direction @ slopes, np.outer(direction, direction).ravel() @ curvatures
    for power, values in enumerate(found, start=1):
        expected = np.sum(copies * ratios**power, axis=1)
        np.testing.assert_allclose(values[:, :n_individuals], expected, atol=2e-3, rtol=1e-4)


@settings(max_examples=40)
@given(awkward_calls(most_loci=40), generators)
def test_origins_add_up_and_have_the_right_means(calls, rng):
    (proportions, frequencies), repeats = model_of(rng, calls, 1), 200
    n_populations, n_individuals = proportions.shape[1:]
    origins, keys = (
        padded(calls, repeats, n_populations, dtype=np.int32),
        rng.integers(2**63, size=repeats, dtype="u8"),
    )
    tiles = by_tile(proportions.repeat(repeats, axis=0))
    counts = draw_origins(copies_from(calls), keys, 3, 0, tiles, frequencies.repeat(repeats, axis=0), origins)
    copies = twin.informative_copies(calls)
    assert (counts[..., :-1].sum(axis=1) == copies.sum(axis=1)).all()
    assert (origins.sum(axis=1)[:, :n_individuals] == copies.sum(axis=0)).all()
    assert (origins.sum(axis=2) == counts.sum(axis=2)).all()
    chances = twin.origin_chances(proportions[0].astype(float), frequencies[0])
    for drawn, axis in ((counts[..., :-1], 2), (origins[..., :n_individuals], 1)):
        mean, variance = (np.sum(copies * values, axis=axis) for values in (chances, chances * (1 - chances)))
        assert (np.abs(drawn.mean(axis=0) - mean) <= 5.5 * np.sqrt(variance / repeats) + 4 / repeats).all()


def test_the_origins_of_different_copies_are_independent():
    rng, repeats = np.random.default_rng(1), 4000
    calls = random_calls(rng, 70, [2] * 40)
    proportions, frequencies = model_of(rng, calls, 1)
    origins, keys = (
        padded(calls, repeats, proportions.shape[1], dtype=np.int32),
        np.arange(repeats, dtype="u8"),
    )
    tiles = by_tile(proportions.repeat(repeats, axis=0))
    draw_origins(copies_from(calls), keys, 0, 0, tiles, frequencies.repeat(repeats, axis=0), origins)
    chances = twin.origin_chances(proportions[0].astype(float), frequencies[0])[0]
    variances = np.sum(allele_copies(calls) * chances * (1 - chances), axis=0)
    for drawn, variance in (
        (origins[:, 0, variances.argmax()], variances.max()),
        (origins[:, 0].sum(axis=1), variances.sum()),
    ):
        assert drawn.var() == pytest.approx(variance, rel=5 * np.sqrt(2 / repeats))


@given(awkward_calls())
def test_calls_unpack_to_their_copies(calls):
    slots, copies = unpack_calls(chunk_of(calls), calls.shape[2]), allele_copies(calls)
    assert ((slots == np.arange(len(copies))[:, None, None, None]).sum(axis=(1, 2)) == copies).all()


@settings(max_examples=20)
@given(generators)
def test_migrant_log_odds(rng):
    calls = random_calls(rng, 9, rng.integers(1, 6, 20), ploidy=rng.integers(1, 3), missing=0.1)
    calls = by_falling_count(np.where(rng.random(calls.shape) < 0.05, MISSING, calls))
    frequencies = model_of(rng, calls, 1)[1]
    homes, totals = rng.integers(frequencies.shape[1], size=9), np.zeros((*frequencies.shape[:2], 4, 9))
    add_migrant_log_odds(unpack_calls(chunk_of(calls), 9), frequencies, homes, totals)
    np.testing.assert_allclose(totals[0], twin.migrant_log_odds(calls, frequencies[0], homes, 3), atol=1e-4)


@pytest.mark.parametrize(
    ("alphas", "truth", "n_loci"),
    [
        ((0.02, 0.05, 0.1), (0.94, 0.06, 0), 300),
        ((0.01, 0.3, 0.01), (0.5, 0.5, 0), 3),
        ((0.5, 1, 4), (0.2, 0.3, 0.5), 100),
        ((0.1, 0.1, 0.1), (0.15, 0, 0.85), 40),
    ],
)
def test_exchanges_keep_a_sharp_posterior(alphas, truth, n_loci):
    """Copies of one individual begin as draws from its posterior, and end so under a poor stand-in."""
    rng, count = np.random.default_rng(2), 8000
    minor = rng.beta(0.6, 1, (3, n_loci)).clip(0.002, 0.998)
    frequencies = np.stack([1 - minor, minor], axis=2).reshape(3, -1)
    doses = rng.binomial(2, truth @ minor)
    copies, chances = np.stack([2 - doses, doses], axis=1).ravel(), np.array([0.9, 0.1, 0.5])

    def log_likelihoods(proportions):
        return copies @ np.log(twin.own_frequencies(proportions, frequencies))

    drawn = twin.dirichlets(rng, np.tile(np.array(alphas)[:, None], 150_000), axis=0)
    logs = np.hstack([log_likelihoods(part) for part in np.split(drawn, 30, axis=1)])
    weights = np.exp(logs - logs.max()) * (chances @ drawn)
    weights /= weights.sum()
    start = drawn[:, rng.choice(len(weights), count, p=weights)]

    anchor = 0.9 * drawn @ weights + 0.1 / 3
    ratios = frequencies / (anchor @ frequencies)
    surrogate = exchange.Surrogate(
        np.tile(anchor[:, None], (1, 1, count)).astype(np.float32),
        np.tile((ratios @ copies)[:, None], (1, 1, count)),
        np.tile(0.7 * ratios * copies @ ratios.T, (1, count, 1, 1)).astype(np.float32),
    )
    keys, group, gains = np.ones(1, np.uint64), np.zeros(count, np.int64), np.zeros((1, count))
    proportions, proposed = (start[None].astype(np.float32, order="C") for _ in range(2))
    labels = np.tile(chances[:, None], (1, 1, count)).astype(np.float32)
    for sweep in range(12):
        exchange.propose_proportions(
            0, 1, keys, sweep, surrogate, np.array([[alphas]], float), group, proportions, proposed, gains
        )
        both = np.array([log_likelihoods(own.astype(float)) for own in (proportions, proposed)])
        exchange.decide_proportions(keys, sweep, group, labels, gains, both, proposed, proportions)

    def statistics(shares):
        return np.vstack([shares, shares**2, shares < 1e-3, shares < 1e-12])

    values = statistics(drawn)
    mean = values @ weights
    squares = (values - mean[:, None]) ** 2
    errors = np.sqrt(squares @ weights / count + squares @ weights**2 + (3 / count) ** 2)
    assert (np.abs(statistics(proportions[0]).mean(axis=1) - mean) < 5 * errors).all()
    assert max(stats.spearmanr(*pair).statistic for pair in zip(start, proportions[0], strict=True)) < 0.3


def test_a_floor_on_proportions_holds_alpha_up_as_it_does_in_structure():
    """Its α is where the score of the floored proportions is zero. Without the floor it goes to nothing."""
    rng, counts = np.random.default_rng(0), np.tile(np.array([[61], [0]], np.float32), (1, 1, 300))
    counts[0, :, :150] = counts[0, ::-1, :150]

    def score(alpha):
        shares = twin.dirichlets(rng, alpha + np.tile(counts[0].astype(float), 100), axis=0)
        return np.log(shares.clip(1e-50)).mean() + special.digamma(2 * alpha) - special.digamma(alpha)

    means = []
    for floor in (1e-50, 0.0):
        prior, alphas, drawn = (
            AlphaPrior(np.ones((1, 2)), np.zeros(1), 0.0, 10.0, np.inf, True, floor),
            np.ones((1, 1, 2)),
            [],
        )
        for sweep in range(400):
            update_alphas(
                0, 1, np.ones(1, np.uint64), sweep, prior, counts, np.arange(300), np.array([0, 300]), alphas
            )
            drawn.append(alphas[0, 0, 0])
        means.append(np.mean(drawn[50:]))
    assert score(0.8 * means[0]) > 0 > score(1.2 * means[0])
    assert means[1] < means[0] / 10
