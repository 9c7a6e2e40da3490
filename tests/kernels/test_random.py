import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from popstrata.chunks import to_mask
from popstrata.sampler.discrete import SIZE_PRIOR
from popstrata_kernels.membership import draw_sizes
from popstrata_kernels.random import log_dirichlets, log_gammas, open_stream, uniforms
from tests.reference.ancestry import size_mixture
from tests.support.compiled import single_draws

DRAWS = 100_000
UNLIKELY = 1e-6  # so that no seed is lucky


def stream(key=1, sweep=0, site=0):
    return open_stream(np.uint64(key), sweep, site)


def test_uniforms_are_uniform_and_never_zero():
    values = uniforms(stream(), DRAWS + 1)
    assert len(values) == DRAWS + 1
    assert 0 < values.min() < values.max() <= 1
    assert stats.kstest(values, "uniform").pvalue > UNLIKELY


def test_single_draws_have_their_distributions():
    chances = np.array([0.1, 0, 0.6, 0.3])
    uniform, normal, below, picked, accepted = single_draws(stream(), DRAWS, chances, np.log(0.2))
    assert stats.kstest(uniform, "uniform").pvalue > UNLIKELY
    assert stats.kstest(normal, "norm").pvalue > UNLIKELY
    for drawn, expected in ((below, [0.25] * 4), (picked, chances), (accepted, [0.8, 0.2])):
        for count, chance in zip(np.bincount(drawn.astype(int)), expected, strict=True):
            assert stats.binomtest(count, DRAWS, chance).pvalue > UNLIKELY


@pytest.mark.parametrize("log_ratio", [np.nan, -np.inf])
def test_an_impossible_move_is_never_accepted(log_ratio):
    assert not single_draws(stream(), 1000, np.ones(1), log_ratio)[4].any()


def test_a_stream_is_fixed_by_its_key_sweep_and_site():
    np.testing.assert_array_equal(uniforms(stream(5, 6, -2), 9), uniforms(stream(5, 6, -2), 9))


def test_neighbouring_streams_are_independent():
    streams = [stream(key, sweep, site) for key in range(3) for sweep in range(3) for site in range(-2, 3)]
    # Each is read twice, and odd and even draws, which share their 64 bits, are set side by side.
    values = np.array([uniforms(own, DRAWS // 5) for own in streams * 2])
    values = np.vstack([values[:, ::2], values[:, 1::2]])
    correlations = np.corrcoef(values)[np.triu_indices(len(values), 1)]
    assert stats.kstest(correlations * np.sqrt(values.shape[1]), "norm").pvalue > UNLIKELY
    assert np.abs(correlations).max() * np.sqrt(values.shape[1]) < stats.norm.isf(
        UNLIKELY / len(correlations)
    )


def test_no_stream_is_another_one_shifted():
    starts = np.sort([stream(key, sweep, site)[0] for key, sweep, site in np.ndindex(8, 30, 30)])
    steps = starts * np.uint64(pow(0x9E3779B97F4A7C15, -1, 2**64))
    assert np.diff(np.sort(steps)).min() > 10**6


@pytest.mark.parametrize("shape", [1e-3, 0.05, 0.5, 0.999, 1, 1.5, 4, 11.5, 30, 1e3, 1e6])
def test_log_gammas_match_scipy(shape):
    # Neighbours of other shapes must not leak into a draw.
    shapes = np.tile(np.float32([shape, 0.3, 7]), DRAWS)
    values, law = log_gammas(stream(), shapes)[::3].astype(np.float64), stats.loggamma(shape)
    assert stats.kstest(values, law.cdf).pvalue > UNLIKELY
    assert stats.ttest_1samp(values, law.mean()).pvalue > UNLIKELY


def test_gammas_made_from_one_pair_of_normals_are_independent():
    own = stream()
    values = np.array([log_gammas(own, np.full(5, 20, np.float32)) for _ in range(DRAWS // 5)])
    quartiles = np.searchsorted(stats.loggamma(20).ppf([0.25, 0.5, 0.75]), values)
    for i, j in zip(*np.triu_indices(5, 1), strict=True):
        assert (
            stats.chisquare(np.bincount(4 * quartiles[:, i] + quartiles[:, j], minlength=16)).pvalue
            > UNLIKELY
        )


@pytest.mark.parametrize("shapes", [[1e-3, 1e-3, 2e-3], [1e-3, 1, 5], [0.5, 2], [40, 3, 3, 9], [1e6, 2e5, 1]])
def test_log_dirichlets_match_scipy(shapes):
    owner = np.array([0] * len(shapes) + [2], np.int32)
    values = log_dirichlets(stream(), np.tile(np.float32([*shapes, 3]), (DRAWS // 4, 1)), owner)
    np.testing.assert_allclose(values[:, -1], 0, atol=1e-6)
    np.testing.assert_allclose(logsumexp(values[:, :-1], axis=1), 0, atol=1e-6)
    # Ratios stay finite where the shares themselves round to 0 or 1.
    twin = stats.loggamma.rvs(shapes, size=(len(values), len(shapes)), random_state=1)
    for i in range(1, len(shapes)):
        assert stats.ks_2samp(values[:, i] - values[:, 0], twin[:, i] - twin[:, 0]).pvalue > UNLIKELY


@pytest.mark.parametrize("counts", [[60, 0, 7], [30, 14, 23]])
def test_population_sizes_follow_their_posterior(counts):
    members = np.repeat(np.arange(3), counts) == np.arange(3)[:, None]
    keys, log_sizes = np.arange(20_000, dtype=np.uint64), np.empty((20_000, 3), np.float32)
    draw_sizes(keys, 0, SIZE_PRIOR, np.tile(to_mask(members), (len(keys), 1, 1)), log_sizes)
    parts, shapes = size_mixture(np.array(counts))
    for sizes, own in zip(np.exp(log_sizes.T), shapes.T, strict=True):
        quantiles = stats.beta(own, shapes.sum(axis=1) - own).cdf(sizes[:, None]) @ parts / parts.sum()
        assert stats.kstest(quantiles, "uniform").pvalue > UNLIKELY
