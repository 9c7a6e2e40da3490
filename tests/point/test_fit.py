"""Maximum-likelihood admixture, against EM on dense counts and against simulated truth."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from popstrata.driver.stream import ChunkStream, Layout
from popstrata.formats.read_options import ReadOptions
from popstrata.importing import write_store
from popstrata.point import PointFit, bytes_needed, first_guesses, rough_fit
from popstrata.point.profile import pooled_frequencies, profile
from popstrata.store import Store
from popstrata_kernels.planes import MISSING
from tests.formats.helpers import DATA, needs_data
from tests.reference import point as reference
from tests.support.calls import awkward_calls, by_falling_count
from tests.support.memory import source_of, stream_of

KINDS = {
    "snps": {"alleles": [2] * 300},
    "microsatellites": {"alleles": [3, 8, 15] * 15},
    "haploid": {"alleles": [2, 2, 4] * 100, "ploidy": 1},
    "tetraploid": {"alleles": [1, 2, 2, 5] * 40, "ploidy": 4},
}
every_kind = pytest.mark.parametrize("kind", KINDS)


def admixed(alleles, ploidy=2, K=3, n_individuals=150, seed=1):
    """Calls, of which a tenth are missing, and the true proportions."""
    rng = np.random.default_rng(seed)
    proportions = rng.dirichlet(np.full(K, 0.3), n_individuals)
    ends = [(proportions @ rng.dirichlet(np.full(n, 0.6), K)).cumsum(axis=1)[:, :-1] for n in alleles]
    calls = np.array([(rng.random((ploidy, n_individuals, 1)) > own).sum(axis=2) for own in ends])
    lost = rng.random((len(alleles), 1, n_individuals)) < 0.1
    return by_falling_count(np.where(lost, MISSING, calls)), proportions.T


def started(data, K=3):
    return PointFit(data, first_guesses(data, 1, K, np.random.default_rng(1))[0])


def finish(fit):
    while not fit.finished:
        before = fit.log_likelihood
        fit.step()
        assert fit.log_likelihood > before - 0.01
    assert fit.converged
    return fit


def state(fit):
    return {name: array.tobytes() for name, array in fit.live_arrays().items()}


def error(proportions, truth):
    squares = ((proportions[:, None] - truth) ** 2).mean(axis=2)
    return np.sqrt(squares[linear_sum_assignment(squares)].mean())


@every_kind
def test_a_pass_finds_the_best_frequencies_and_the_slopes_there(kind):
    calls, proportions = admixed(**KINDS[kind], n_individuals=600)
    data, (counts, locus) = stream_of(source_of(calls), 37), reference.allele_counts(calls)
    best = frequencies = np.tile(pooled_frequencies(data), (3, 1))
    for _ in range(3):
        found = profile(data, proportions.T, frequencies, with_curvatures=False)
        frequencies = found.frequencies
    for _ in range(150):
        best = reference.em_frequencies(counts, locus, proportions, best)
    assert found.log_likelihood > reference.log_likelihood(counts, proportions, best) - 0.1
    np.testing.assert_allclose(frequencies, best, atol=3e-3)
    slopes = reference.slopes(counts, proportions, frequencies).T
    np.testing.assert_allclose(np.diff(found.slopes), np.diff(slopes), rtol=1e-3, atol=0.01)


@every_kind
def test_the_fit_is_a_maximum_near_the_truth(kind):
    calls, truth = admixed(**KINDS[kind])
    fit, (counts, locus) = finish(started(stream_of(source_of(calls), 37))), reference.allele_counts(calls)
    assert error(fit.proportions, truth) < 0.1
    for proportions in (fit.proportions, truth + 1e-3):
        frequencies = fit.frequencies + 1e-3
        for _ in range(200):
            frequencies = reference.em_frequencies(counts, locus, proportions, frequencies)
            proportions = reference.em_proportions(counts, proportions, frequencies)
        assert reference.log_likelihood(counts, proportions, frequencies) < fit.log_likelihood + 0.2


@given(awkward_calls(), st.sampled_from([1, 2, 3, 6, 13]))
@settings(max_examples=60, deadline=None, derandomize=True)
def test_any_calls_give_a_valid_fit(calls, K):
    fit, (counts, locus) = finish(started(stream_of(source_of(calls), 7), K)), reference.allele_counts(calls)
    assert fit.proportions.min() > 0
    assert (fit.frequencies > 0).all()
    np.testing.assert_allclose(fit.proportions.sum(axis=0), 1)
    np.testing.assert_allclose(reference.locus_totals(fit.frequencies, locus), 1, atol=1e-6)
    expected = reference.log_likelihood(counts, fit.proportions, fit.frequencies)
    assert fit.log_likelihood == pytest.approx(expected, rel=1e-5, abs=0.01)
    pooled = counts.sum(axis=1) / reference.locus_totals(counts.sum(axis=1), locus)
    assert fit.log_likelihood > counts.sum(axis=1) @ np.log(pooled) - 0.05


def test_one_population_has_the_frequencies_of_the_sample():
    calls = admixed(**KINDS["tetraploid"])[0]
    fit, (counts, locus) = finish(started(stream_of(source_of(calls)), 1)), reference.allele_counts(calls)
    totals = counts.sum(axis=1)
    np.testing.assert_allclose(fit.frequencies[0], totals / reference.locus_totals(totals, locus), atol=1e-6)
    assert fit.steps == 1


def test_a_fit_resumes_from_any_step_to_the_same_bytes():
    data = stream_of(source_of(admixed(**KINDS["microsatellites"])[0]), 10)
    whole, fit = finish(started(data, 4)), started(data, 4)
    while not fit.finished:
        saved, fit = fit.live_arrays(), PointFit(data, np.ones((4, data.n_individuals)))
        for name, array in fit.live_arrays().items():
            array[...] = saved[name]
        fit.step()
    assert state(fit) == state(whole)


def test_threads_memory_and_the_order_of_chunks_change_nothing():
    source = source_of(admixed([2, 2, 2, 4] * 150, n_individuals=200)[0])
    layout = Layout(source, 200, lambda stop: stop)
    layout.spans = [(start, start + 50, start + 50) for start in range(0, 600, 50)]
    states = []
    for threads, resident, order in ((1, 12, 1), (3, 0, 1), (1, 5, -1)):
        layout.spans = layout.spans[::order]
        with ChunkStream(source, layout, threads, resident) as data:
            states.append(state(finish(started(data))))
    assert states[0] == states[1] == states[2]


def test_guesses_agree_where_structure_is_clear_and_scatter_where_it_is_not():
    calls, truth = admixed(**KINDS["snps"])
    data, rng = stream_of(source_of(calls)), np.random.default_rng(1)
    clear, unclear = (first_guesses(data, 3, K, rng) for K in (3, 6))
    assert clear.shape == (3, 3, 150)
    assert max(error(guess, truth) for guess in clear) < 0.08
    assert error(*unclear[1:]) > 2 * error(*clear[1:])


@pytest.mark.parametrize(("gain", "converged"), [(2.0, False), (0.05, True)])
def test_many_loci_do_not_end_a_fit_that_still_climbs(gain, converged):
    fit = started(stream_of(source_of(admixed(**KINDS["snps"])[0])))
    fit.step()
    fit.live_arrays()["recent"][:] = np.linspace(-gain, 0, 4) - 2e8
    assert fit.converged == converged


def test_a_rough_fit_gains_most_of_what_there_is():
    data = stream_of(source_of(admixed(**KINDS["microsatellites"])[0]))
    fit = started(data)
    rough = rough_fit(data, fit.proportions)
    fit.step()
    first, best = fit.log_likelihood, finish(fit).log_likelihood
    assert rough.steps < fit.steps
    assert best - rough.log_likelihood < 0.1 * (best - first)


@pytest.mark.parametrize(("n_individuals", "n_loci", "K"), [(3000, 40, 15), (40, 4000, 8), (3000, 300, 2)])
def test_the_bytes_needed_cover_the_peak(n_individuals, n_loci, K):
    data = stream_of(source_of(admixed([2] * n_loci, n_individuals=n_individuals)[0]), n_loci // 2)
    guess = first_guesses(data, 1, K, np.random.default_rng(1))[0]
    rough_fit(data, guess)  # compiles, and lists the copies
    tracemalloc.start()
    rough_fit(data, guess)
    first_guesses(data, 1, K, np.random.default_rng(1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < bytes_needed(n_individuals, data.n_alleles, K, 1, n_loci) < 4 * peak


@needs_data
@pytest.mark.parametrize(("K", "best_known"), [(3, -17_181_308), (7, -17_037_174)])
def test_hapmap_reaches_the_maximum_that_other_programs_find(tmp_path, K, best_known):
    path = tmp_path / "store.h5"
    write_store(DATA / "hapmap3/hapmap3.bed", path, ReadOptions(), block_bytes=2**24)
    with Store(path) as store:
        layout = Layout(store, len(store.samples), lambda stop: stop)
        with ChunkStream(store, layout, 1, len(layout.spans)) as data:
            assert finish(started(data, K)).log_likelihood == pytest.approx(best_known, rel=1e-6)
