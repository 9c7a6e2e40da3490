"""The simulator against theory. Tolerances are multiples of the Monte Carlo standard error."""

import dataclasses
import itertools
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from popstrata.errors import InputError
from popstrata.simulation import Scenario, accuracy, best_relabelling, simulate_study

Z = 4.5
UNEQUAL = Scenario(
    populations=3,
    population_sizes=(5, 3, 2),
    case_share=(0.2, 0.5, 0.9),
    frequency_range=(0.1, 0.5),
    fst=0.05,
)


def chance_of(genotypes, frequencies):
    return stats.binom.pmf(genotypes, 2, frequencies).prod()


def cell_chances(study, population, label):
    """P(cell | population, label), the slow way."""
    frequencies = study.frequencies[population, list(study.sets[population])]
    joint = {
        cell: chance_of(cell, frequencies) * (risk if label else 1 - risk)
        for cell, risk in np.ndenumerate(study.risks[population])
    }
    return {cell: chance / sum(joint.values()) for cell, chance in joint.items()}


def assert_binomial(count, trials, chance):
    assert stats.binomtest(int(count), int(trials), chance).pvalue > 2 * stats.norm.sf(Z)


def test_a_seed_fixes_the_study():
    first, again, other = (simulate_study(Scenario(50, 600), seed).genotypes for seed in (1, 1, 2))
    assert first.dtype == np.int8
    assert first.shape == (50, 600)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_head_counts_are_exact_and_shuffled():
    study = simulate_study(UNEQUAL, 0)
    assert np.bincount(study.populations).tolist() == [500, 300, 200]
    assert np.bincount(study.populations, study.labels).tolist() == [100, 150, 180]
    assert abs(np.corrcoef(study.populations, np.arange(1000))[0, 1]) < Z / np.sqrt(1000)


def test_sets_follow_a_truncated_poisson_in_a_window():
    studies = [simulate_study(Scenario(4, 60), seed) for seed in range(1000)]
    sets = [loci for study in studies for loci in study.sets]
    sizes = Counter(map(len, sets))
    for size, chance in {1: 3 / 8, 2: 3 / 8, 3: 2 / 8}.items():
        assert_binomial(sizes[size], len(sets), chance)
    assert {gap for loci in sets for gap in np.diff(loci)} == set(range(1, 11))
    assert {locus for loci in sets for locus in loci} == set(range(60))
    assert all(set(study.sets[0]).isdisjoint(study.sets[1]) for study in studies)


def test_a_shared_set_has_one_table():
    study = simulate_study(Scenario(populations=3, shared_set=True), 0)
    assert study.sets == study.sets[:1] * 3
    assert np.array_equal(study.risks[0], study.risks[2])


def test_only_the_informative_share_differs():
    study = simulate_study(Scenario(), 0)
    assert np.count_nonzero(np.ptp(study.frequencies, axis=0)) == 50
    assert study.frequencies.max() < 0.1
    assert study.frequencies[:, [*study.sets[0], *study.sets[1]]].min() > 0.05


def test_drift_has_the_asked_variance():
    scenario = Scenario(4, 20_000, frequency_range=(0.3, 0.3), fst=0.02, risk_pattern="none")
    squares = (simulate_study(scenario, 0).frequencies.ravel() - 0.3) ** 2 / (0.3 * 0.7)
    assert abs(squares.mean() - 0.02) < Z * stats.sem(squares)


def test_neutral_calls_are_in_hardy_weinberg_and_missing_at_random():
    study = simulate_study(dataclasses.replace(UNEQUAL, risk_pattern="none", missing_rate=0.1), 0)
    assert study.sets == ((), (), ())
    assert_binomial((study.genotypes < 0).sum(), study.genotypes.size, 0.1)
    for population, genotype in itertools.product(range(3), range(3)):
        calls = study.genotypes[study.populations == population]
        chance = 0.9 * stats.binom.pmf(genotype, 2, study.frequencies[population])
        squares = ((calls == genotype).sum(axis=0) - len(calls) * chance) ** 2
        squares /= len(calls) * chance * (1 - chance)
        assert abs(squares.mean() - 1) < Z * stats.sem(squares)


@pytest.mark.parametrize("pattern", ["carriers", "epistasis"])
def test_causal_cells_follow_bayes_rule(pattern):
    study = simulate_study(Scenario(20_000, 300, min_set_size=2, fst=0.02, risk_pattern=pattern), 0)
    for population, label in itertools.product(range(2), range(2)):
        calls = study.genotypes[(study.populations == population) & (study.labels == label)]
        seen = Counter(map(tuple, calls[:, study.sets[population]].tolist()))
        for cell, chance in cell_chances(study, population, label).items():
            assert_binomial(seen[cell], len(calls), chance)


@pytest.mark.parametrize("frequencies", [(0.01, 0.1), (0.2, 0.5), (0.5, 0.5)])
def test_epistasis_has_no_marginal_effect(frequencies):
    study = simulate_study(
        Scenario(risk_pattern="epistasis", causal_frequency_range=frequencies, fst=0.02), 0
    )
    for population, (loci, risks) in enumerate(zip(study.sets, study.risks, strict=True)):
        first, second = (stats.binom.pmf(range(3), 2, study.frequencies[population, n]) for n in loci)
        assert np.ptp([first @ risks, risks @ second]) < 1e-12
        assert (risks.min(), risks.max()) == pytest.approx((0.2, 0.8))


@pytest.mark.parametrize("pattern", ["carriers", "epistasis", "none"])
def test_the_oracle_equals_enumeration(pattern):
    scenario = dataclasses.replace(UNEQUAL, individuals=20, loci=300, missing_rate=0.3, risk_pattern=pattern)
    study = simulate_study(dataclasses.replace(scenario, fst=0.005), 0)
    joint = np.empty((20, 3))
    for n, population in np.ndindex(joint.shape):
        calls, label, loci = study.genotypes[n], study.labels[n], list(study.sets[population])
        rest = np.setdiff1d(np.flatnonzero(calls >= 0), loci)
        cells = cell_chances(study, population, label).items()
        joint[n, population] = (
            np.sum((study.populations == population) & (study.labels == label))
            * chance_of(calls[rest], study.frequencies[population, rest])
            * sum(chance for cell, chance in cells if ((calls[loci] == cell) | (calls[loci] < 0)).all())
        )
    np.testing.assert_allclose(study.oracle(), joint / joint.sum(axis=1, keepdims=True), rtol=1e-8)


def test_the_oracle_is_calibrated():
    study = simulate_study(Scenario(20_000, 100, population_sizes=(2, 1), case_share=(0.3, 0.6)), 0)
    oracle = study.oracle()
    excess = (oracle.argmax(axis=1) == study.populations) - oracle.max(axis=1)
    assert abs(excess.mean()) < Z * stats.sem(excess)


def test_accuracy_ignores_the_names_and_number_of_clusters():
    populations = np.array([0, 0, 0, 1, 1, 2])
    assert best_relabelling(np.eye(3)[[2, 2, 2, 0, 0, 1]], populations).tolist() == [1, 2, 0]
    assert accuracy(np.eye(3)[[2, 2, 0, 0, 0, 1]], populations) == 5 / 6
    assert accuracy(np.eye(4)[[3, 3, 2, 0, 0, 1]], populations) == 5 / 6
    assert accuracy(np.ones((6, 1)), populations) == 3 / 6


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("individuals", 1),
        ("individuals", 10.5),
        ("loci", 5),
        ("populations", 0),
        ("population_sizes", (1, 2, 3)),
        ("population_sizes", (1, 0)),
        ("case_share", 1.5),
        ("frequency_range", (0.4, 0.1)),
        ("causal_frequency_range", (0, 0)),
        ("informative_share", 5),
        ("fst", float("nan")),
        ("expected_set_size", 0),
        ("min_set_size", 4),
        ("max_set_size", 30),
        ("window", 0),
        ("high_risk", (0.7,)),
        ("low_risk", (0, 0.1)),
        ("risk_pattern", "additive"),
        ("epistasis_contrast", 1),
        ("missing_rate", 1),
    ],
)
def test_a_bad_option_is_named_with_its_remedy(name, value):
    with pytest.raises(InputError, match=f"^--{name.replace('_', '-')} is .*Give "):
        Scenario(**{name: value})
