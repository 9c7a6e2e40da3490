"""The choices on data whose structure is known."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings

from benchmarks.choice import chooser_of
from popstrata.choice import Chooser, choose_ancestry, choose_k
from popstrata.driver.stream import ChunkStream, Layout
from popstrata.genotypes import UNLABELLED
from popstrata.simulation import Scenario, simulate_study
from popstrata_kernels.planes import MISSING
from tests.support import cohorts
from tests.support.calls import awkward_calls, random_labels
from tests.support.memory import source_of, stream_of
from tests.support.surveys import common, drawn, mate

NO_PAIRS = np.zeros((0, 2), np.int64)
DRIFTED = Scenario(300, 2000, frequency_range=(0.05, 0.5), informative_share=0, fst=0.02)


def simulated(scenario=DRIFTED, labelled=True, seed=1, **changes):
    return chooser_of(simulate_study(replace(scenario, **changes), seed), labelled)


def chooser(calls, related=NO_PAIRS, most=10):
    return Chooser(stream_of(source_of(calls)), np.full(calls.shape[2], UNLABELLED, np.int8), related, most)


def chooser_of_calls(calls):
    """After the survey, as in a run."""
    study = SimpleNamespace(genotypes=calls.sum(axis=1).T, labels=np.zeros(calls.shape[2], np.int8))
    return chooser_of(study, labelled=False)


def populations(rng, count, fst, n_loci=1000, n_individuals=300, ploidy=2, hybrids=0):
    shared = rng.uniform(0.1, 0.9, (n_loci, 1))
    own = rng.beta(shared * (1 - fst) / fst, (1 - shared) * (1 - fst) / fst, (n_loci, count))
    ancestry = np.eye(count)[np.arange(n_individuals) % count]
    ancestry[:hybrids] = 1 / count
    return drawn(rng, own @ ancestry.T, n_individuals, ploidy)


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.mark.parametrize(("count", "admixture"), [(1, 0), (2, 0), (6, 0), (2, 1), (4, 0.1)])
def test_drifted_populations_are_counted_and_their_mixing_is_seen(count, admixture):
    found = simulated(populations=count, admixture=admixture)
    choice = found.k()
    assert (choice.K, choice.wants_more, choice.linked) == (count, False, False)
    assert choice.probabilities[count - 1] > 0.5
    assert found.ancestry(count).admixed == bool(admixture)
    assert admixture or not found.ancestry(count + 2).admixed


def test_p_values_of_noise_are_not_too_small(rng):
    p = [chooser(common(rng, 150, 100)).k().evidence["p"][1] for _ in range(100)]
    assert np.mean(np.less(p, 0.1)) < 0.1 + 3 * 0.03
    assert 0.35 < np.median(p) < 0.8


def test_populations_too_small_for_eigenvalues_are_found():
    choice = simulated(individuals=1000, populations=4, population_sizes=(940, 20, 20, 20)).k()
    assert choice.K == 4
    assert choice.evidence["p"][3] > 0.05


def test_the_papers_populations_are_found_from_their_causal_loci():
    found = simulated(Scenario())
    assert (found.k().K, found.ancestry(2).admixed) == (2, False)
    assert found.k().evidence["p"][1] > 0.05


@pytest.mark.parametrize("loci", [20, 1000])
def test_rare_alleles_make_no_cluster(loci):
    assert simulated(Scenario(600, loci, 1)).k().K == 1


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("window", [3, 100])
def test_sampling_by_a_causal_set_makes_no_cluster(labelled, window):
    causes = {"min_set_size": 3, "causal_frequency_range": (0.2, 0.3), "low_risk": (0.001, 0.001)}
    assert (
        simulated(DRIFTED, labelled, individuals=2000, loci=300, populations=1, window=window, **causes).k().K
        == 1
    )


def test_a_difference_in_prevalence_hides_no_population():
    assert simulated(case_share=(0, 1)).k().K == 2


def test_more_structure_than_allowed_is_reported(rng):
    choice = chooser(populations(rng, 5, 0.1), most=3).k()
    assert (choice.K, choice.wants_more) == (3, True)
    assert choice.probabilities == pytest.approx([0, 0, 1], abs=1e-6)


@pytest.mark.parametrize("count", [1, 3])
def test_linkage_makes_no_cluster(rng, count):
    blocks = cohorts.linked(rng, 300, 1000).T
    calls = np.concatenate([populations(rng, count, 0.1), blocks[:, None] > np.arange(2)[:, None]])
    # Stretches of each kind alternate along the genome.
    found = chooser(calls.reshape(2, 10, 100, 2, 300).swapaxes(0, 1).reshape(calls.shape))
    assert (found.k().K, found.k().linked, found.ancestry(count).admixed) == (count, True, False)


def test_an_inversion_makes_no_cluster(rng):
    calls, inverted = populations(rng, 2, 0.05), rng.random((2, 300)) < 0.3
    calls[600:700] = drawn(rng, np.full(100, 0.1), 300) | (inverted & (rng.random((100, 2, 300)) < 0.3))
    found = chooser(calls)
    assert (found.k().K, found.ancestry(2).admixed) == (2, False)


def test_relatives_make_no_cluster(rng):
    calls = common(rng, 2000, 200)
    for child in range(2, 8):
        mate(rng, calls, child, 0, 1)
    assert chooser(calls).k().K > 1
    assert chooser(calls, np.transpose(np.triu_indices(8, 1))[1:]).k().K == 1


@pytest.mark.parametrize("ploidy", [1, 2, 4])
def test_missing_calls_are_neither_clusters_nor_admixture(rng, ploidy):
    calls = populations(rng, 3, 0.1, ploidy=ploidy)
    calls = np.where(rng.random((1000, 1, 300)) < rng.beta(1, 4, 300), MISSING, calls).astype(np.int8)
    calls[::3, :, :150] = MISSING
    found = chooser(calls)
    assert (found.k().K, found.ancestry(3).admixed) == (3, False)


@pytest.mark.parametrize("count", [1, 3])
def test_microsatellites(rng, count):
    bounds = np.array([rng.dirichlet(rng.dirichlet([2] * 12) * 10, count) for _ in range(30)]).cumsum(axis=2)
    calls = np.sum(rng.random((30, 2, 300, 1)) > bounds[:, None, np.arange(300) % count, :-1], axis=3)
    found = chooser(calls.astype(np.int8))
    assert (found.k().K, found.ancestry(3).admixed) == (count, False)


def test_a_few_hybrids_are_admixture(rng):
    found = chooser(populations(rng, 2, 0.05, hybrids=4)).ancestry(2)
    assert found.admixed
    assert found.mixed_share == pytest.approx(4 / 300, abs=0.005)


def lacking(rng, calls, n_individuals, share):
    batch = rng.permutation(calls.shape[2]) < n_individuals
    return np.where((rng.random((len(calls), 1, 1)) < share) & batch, MISSING, calls).astype(np.int8)


@pytest.mark.parametrize(
    ("count", "fst", "batch", "share", "hybrids"),
    [
        (1, 0.05, 100, 0.8, 0),
        (2, 0.05, 30, 0.5, 0),
        (2, 0.05, 100, 0.8, 0),
        (2, 0.15, 40, 0.2, 0),
        (5, 0.1, 60, 0.8, 0),
        (2, 0.1, 100, 0.6, 10),
    ],
)
def test_a_batch_that_lacks_loci_is_no_population(rng, count, fst, batch, share, hybrids):
    found = chooser(lacking(rng, populations(rng, count, fst, 2000, hybrids=hybrids), batch, share))
    assert (found.k().K, found.ancestry(count).admixed) == (count, bool(hybrids))


@pytest.mark.parametrize(("count", "shared"), [(2, 200), (3, 400)])
def test_two_arrays_that_share_few_loci(rng, count, shared):
    calls = populations(rng, count, 0.1, 2000)
    calls[: 1000 - shared // 2, :, :150] = calls[1000 + shared // 2 :, :, 150:] = MISSING
    found = chooser(calls)
    assert (found.k().K, found.ancestry(count).admixed) == (count, False)


def with_markers(rng, ancestry, n_markers=200):
    """Only the first of 2,000 loci differ between the populations."""
    own = np.tile(rng.uniform(0.05, 0.95, (2000, 1)), ancestry.shape[1])
    own[:n_markers] = rng.uniform(0.02, 0.98, (n_markers, ancestry.shape[1]))
    return drawn(rng, own @ ancestry.T, len(ancestry))


@pytest.mark.parametrize(("count", "admixed"), [(2, False), (2, True), (3, True), (5, False)])
def test_markers_that_are_listed_together_count(rng, count, admixed):
    ancestry = rng.dirichlet([0.2] * count, 300) if admixed else np.eye(count)[np.arange(300) % count]
    found = chooser_of_calls(with_markers(rng, ancestry))
    assert (found.k().K, found.ancestry(count).admixed, found.regional) == (count, admixed, False)


@pytest.mark.parametrize("inbred", [False, True])
def test_an_axis_that_may_be_an_inversion_leaves_doubt(rng, inbred):
    doses = rng.binomial(1, 0.3, 300) if inbred else rng.binomial(2, 0.3, 300) / 2
    calls = with_markers(rng, np.column_stack([doses, 1 - doses]))
    found = chooser_of_calls(calls[:, [0, 0]] if inbred else calls)
    assert (found.k().K, found.regional) == (1, True)
    assert found.k().probabilities[0] < 0.7


@pytest.mark.parametrize(
    ("sizes", "crosses", "backcrosses"),
    [((40, 40), 0, 0), ((75, 5), 0, 0), ((30, 30, 30), 0, 0), ((40, 40), 5, 3), ((40, 40), 10, 0)],
)
def test_species_at_diagnostic_loci_are_no_duplicates(rng, sizes, crosses, backcrosses):
    count = len(sizes)
    pure = np.arange(100)[:, None] % count == np.repeat(np.arange(count), sizes)
    mothers = np.repeat(pure[:, :1], crosses + backcrosses, axis=1)
    fathers = mothers ^ (rng.random(mothers.shape) < np.repeat([1, 0.5], [crosses, backcrosses]))
    calls = np.stack([np.hstack([pure, mothers]), np.hstack([pure, fathers])], axis=1)
    found = chooser_of_calls(calls.astype(np.int8))
    assert len(found.related)
    assert (found.k().K, found.ancestry(count).admixed) == (count, bool(crosses))


def test_large_clones_are_still_left_out(rng):
    calls = common(rng, 1000, 100)
    calls[:, :, :60] = calls[:, :, np.arange(60) % 2]
    assert chooser_of_calls(calls).k().K == 1


@pytest.mark.parametrize("fst", [0.02, 0.5])
@pytest.mark.parametrize("frequencies", [(0.0, 0.1), (0.05, 0.5)])
def test_drift_at_all_loci_is_seen(fst, frequencies):
    assert simulated(fst=fst, admixture=0.2, frequency_range=frequencies).drift(2).everywhere


@pytest.mark.parametrize("n_markers", [0, 100, 200])
def test_a_few_markers_are_no_drift(rng, n_markers):
    calls = with_markers(rng, rng.dirichlet([0.2] * 3, 300), n_markers)
    found = chooser(rng.permutation(calls)).drift(3)
    assert not found.everywhere
    assert n_markers / 6000 < found.drifted_share < n_markers / 600 or not n_markers


def test_threads_and_memory_change_nothing(rng):
    source, results = source_of(lacking(rng, populations(rng, 3, 0.05, 4000, hybrids=30), 40, 0.5)), []
    labels = random_labels(rng, 300)
    for threads, resident in [(1, 100), (3, 0)]:
        with ChunkStream(source, Layout(source, 300, int), threads, resident) as data:
            found = Chooser(data, labels, NO_PAIRS)
            results.append((found.k().evidence["eigenvalue_ratio"].tobytes(), found.ancestry(3)))
    assert results[0] == results[1]


@pytest.mark.filterwarnings("error")
@settings(max_examples=60, deadline=None, derandomize=True)
@given(awkward_calls(most_loci=120))
def test_any_input_gets_an_answer(calls):
    data, labels = stream_of(source_of(calls)), random_labels(np.random.default_rng(0), calls.shape[2])
    choice = choose_k(data, labels, NO_PAIRS, 4)
    assert 1 <= choice.K <= 4
    assert choice.probabilities.sum() == pytest.approx(1)
    assert not Chooser(data, labels, NO_PAIRS).drift(3).drifted_share > 1
    assert np.isfinite(choose_ancestry(data, labels, NO_PAIRS, 2).log_likelihood_ratio)
