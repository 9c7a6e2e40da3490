"""The scan of pairs, on arrays: against a plain logistic fit, and on noise."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from scipy import special, stats

from popstrata.association.null import Structure, fit_null
from popstrata.association.pair_hits import Shortlist, default_max_p
from popstrata.association.pair_scan import PairScan, Strata
from popstrata.association.pair_variance import odds_of, rescale
from tests.reference.pairs import interaction_test, three_classes
from tests.support.calls import awkward_calls, by_falling_count, generators, random_labels
from tests.support.memory import source_of


def scanned(calls, labels, population, max_p, odds=None, room=10**6):
    scan = PairScan(source_of(calls).read_planes, len(calls), Strata(labels, population), max_p, room, odds)
    shortlist = Shortlist(room)
    for tile in range(scan.n_tiles):
        shortlist.add(scan.scan(tile).best())
    assert sum(map(scan.n_pairs, range(scan.n_tiles))) == math.comb(len(calls), 2)
    return shortlist.best()


def plainly(calls, labels, population, test, first, second, offset=0.0):
    tested = np.intersect1d(population[labels == 0], population[labels == 1])
    chosen = np.isin(population, tested if test == len(tested) else tested[test])
    classes = three_classes(calls[first]), three_classes(calls[second])
    return interaction_test(*classes, np.where(chosen, labels, -1), population, offset)


def snps(rng, n_loci, population, low=0.05, high=0.5, fst=0.1, missing=0.0):
    shared = rng.uniform(low, high, (n_loci, 1)) * (1 / fst - 1)
    frequencies = rng.beta(shared, 1 / fst - 1 - shared, (n_loci, population.max() + 1))
    calls = rng.random((n_loci, 2, len(population))) < frequencies[:, None, population]
    return by_falling_count(np.where(rng.random((n_loci, 1, len(population))) < missing, -1, calls))


def drawn(rng, risk):
    return (rng.random(len(risk)) < risk).astype(np.int8)


def keys(hits):
    return hits[["test", "first", "second"]].tolist()


@settings(max_examples=25)
@given(awkward_calls(most_loci=5), generators)
def test_every_pair_of_awkward_loci_matches_a_plain_fit(calls, rng):
    labels, population = (
        random_labels(rng, calls.shape[2]),
        rng.integers(rng.integers(1, 4), size=calls.shape[2]),
    )
    n_tests = Strata(labels, population).n_tests
    hits = scanned(calls, labels, population, 1) if n_tests else None
    for test, pair in itertools.product(range(n_tests), itertools.combinations(range(len(calls)), 2)):
        statistic, df = plainly(calls, labels, population, test, *pair)
        own = hits[np.array([key == (test, *pair) for key in keys(hits)], bool)]
        assert own["df"].tolist() == [df] * (df > 0)
        assert own["statistic"] == pytest.approx([statistic] * (df > 0), abs=2e-3)


@pytest.mark.parametrize("with_offset", [False, True])
def test_pairs_across_tiles_match_a_plain_fit(with_offset):
    rng = np.random.default_rng(1)
    population = (rng.random(2500) < 0.2).astype(np.int64)  # so that one class overflows a byte many times
    calls, offset = snps(rng, 600, population, missing=0.02), rng.normal(size=2500) * with_offset
    labels = np.where(rng.random(2500) < 0.03, -1, drawn(rng, special.expit(offset - population)))
    hits = scanned(calls, labels, population, 2e-3, np.exp(offset) if with_offset else None)
    assert len(set(keys(hits))) == len(hits)
    assert (hits["first"] < hits["second"]).all()
    for hit in rng.choice(hits, 15):
        statistic, df = plainly(calls, labels, population, hit["test"], hit["first"], hit["second"], offset)
        assert (hit["statistic"], hit["df"]) == (pytest.approx(statistic, abs=2e-3), df)
        assert 1 <= hit["scale"] < 1.3


@pytest.mark.parametrize(("high", "case_share"), [(0.5, 0.5), (0.1, 0.5), (0.5, 0.08)])
def test_the_screens_lose_nothing_within_populations_and_nothing_clear_overall(high, case_share):
    rng, population = np.random.default_rng(2), np.arange(900) % 3
    calls = snps(rng, 200, population, 0.02, high, fst=0.2, missing=0.02)
    for locus in range(1, 200, 2):  # linkage
        calls[locus] = np.where(rng.random((2, 900)) < 0.8, calls[locus - 1], calls[locus])
    labels = drawn(rng, case_share * special.expit((calls[:6] > 0).sum(axis=(0, 1)) - 1.0 - population))
    everything, screened = (scanned(calls, labels, population, p) for p in (1, 0.01))
    clear = everything["log_p"] < np.where(everything["test"] < 3, math.log(0.01), math.log(0.001))
    assert clear.sum() > 20
    assert set(keys(everything[clear])) <= set(keys(screened))


@pytest.mark.parametrize(
    ("n_individuals", "high", "prevalences"),
    [
        (1000, 0.5, [0.5]),
        (200, 0.5, [0.5]),
        (1000, 0.1, [0.5]),
        (1000, 0.5, [0.05]),
        (900, 0.5, [0.1, 0.5, 0.7]),
    ],
)
def test_noise_gives_no_more_small_p_values_than_it_should(n_individuals, high, prevalences):
    rng, population = np.random.default_rng(3), np.arange(n_individuals) % len(prevalences)
    calls = snps(rng, 1500, population, 0.01, high, missing=0.01)
    hits = scanned(calls, drawn(rng, np.array(prevalences)[population]), population, 1e-4)
    for p in (1e-4, 1e-6):
        counts = np.bincount(hits["test"][hits["log_p"] < math.log(p)], minlength=1)
        assert counts.max() <= stats.poisson.ppf(0.9999, p * math.comb(1500, 2))


def test_main_effects_that_differ_by_population_are_no_interaction_and_a_shared_one_is():
    rng, population = np.random.default_rng(4), np.arange(3000) % 2
    calls = snps(rng, 4, population, 0.4, 0.5, fst=0.001)
    calls[1] = rng.random((2, 3000)) < 0.15 + 0.6 * population
    dose = calls.sum(axis=1)
    risk = special.expit((dose[0] - 1) * (3.0 * population - 1.5) + 0.8 * ((dose[2] == 1) != (dose[3] == 1)))
    labels = drawn(rng, risk)
    assert (0, 0, 1) in keys(scanned(calls, labels, 0 * population, 1e-10))  # pooling is fooled
    hits = scanned(calls, labels, population, 1e-4)
    assert keys(hits)[0] == (2, 2, 3)
    assert {key[1:] for key in keys(hits)} == {(2, 3)}


def test_a_covariate_explains_away_one_pair_and_leaves_another_its_power():
    rng, population = np.random.default_rng(5), np.zeros(4000, np.int64)
    calls = snps(rng, 4, population, 0.4, 0.5, fst=0.001)
    patterns = np.diff(calls.sum(axis=1) == 1, axis=0)[[0, 2]]
    covariates = patterns + rng.normal(0, 0.5, patterns.shape)
    labels = drawn(rng, special.expit(covariates[0] + 0.7 * patterns[1] - 0.8))
    null = fit_null(
        np.arange(4000), labels * 1.0, covariates, Structure(*np.zeros((2, 0, 4000)), []), np.ones((1, 4000))
    ).model
    assert set(keys(scanned(calls, labels, population, 1e-10))) == {(0, 0, 1), (0, 2, 3)}
    held = scanned(calls, labels, population, 1e-10, odds_of(null, 4000))
    hits = rescale(held, source_of(calls).read_planes, Strata(labels, population), null)
    assert keys(hits) == [(0, 2, 3), (0, 0, 1)]
    assert hits["log_p"][1] > math.log(1e-3)
    # The second covariate has half its variance from the pair, so holding its effect fixed halves the test.
    assert hits["scale"][0] == pytest.approx(0.5, abs=0.05)


def test_a_shortlist_keeps_the_best_in_any_order():
    rng, population = np.random.default_rng(6), np.zeros(200, np.int64)
    hits = scanned(snps(rng, 30, population), drawn(rng, np.full(200, 0.5)), population, 1)
    shortlist = Shortlist(20)
    for part in np.array_split(rng.permutation(hits), 17):
        shortlist.add(part)
    assert (shortlist.best().tolist(), shortlist.found) == (hits[:20].tolist(), len(hits))


def test_default_thresholds():
    assert [default_max_p(10**power) for power in (0, 5, 9, 12)] == [1, 0.01, 1e-5, 5e-8]
