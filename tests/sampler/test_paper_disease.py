"""The paper's disease model gives the maximum of eq. 23 in every sweep, whatever it skips."""

from functools import cache

import numpy as np
import pytest

from popstrata.sampler import paper_disease
from popstrata_kernels.planes import MISSING
from popstrata_kernels.signals import LOCI, SCOPE, SIZE
from tests.reference.disease import own_label_chances
from tests.reference.genotypes import classes_at
from tests.reference.sets import ROUNDING, all_sets, gain, prior_chances, smoothed_risks
from tests.support.calls import by_falling_count, made_rarer, random_calls, random_labels
from tests.support.memory import source_of, started_chains

CHROMOSOMES, WINDOW, N_INDIVIDUALS = [0, 9, 14], 2, 150
UNKEPT = {"method": "paper", "window": WINDOW, "sweeps": 1000, "burn_in": 999}

# Only where alleles are rare does the screen rule anchors out.
with_rare_and_common_alleles = pytest.mark.parametrize("rare", [True, False], ids=["rare", "common"])


def study(rare):
    """Labels follow a pair of loci that lies across a boundary between chunks."""
    rng = np.random.default_rng(1)
    calls = random_calls(
        rng, N_INDIVIDUALS, [2, 2, 2, 2, 2, 4, 2, 1, 2, 2, 3, 2, 2, 2], missing=0.04, evenness=5
    )
    calls = made_rarer(rng, calls, 0.25 if rare else 1)
    carries = (calls[[3, 4]] > 0).any(axis=1)
    labels = np.where(
        rng.random(N_INDIVIDUALS) < 0.8, carries[0] ^ carries[1], random_labels(rng, N_INDIVIDUALS)
    )
    return calls, labels.astype(np.int8)


class BruteForce:
    def __init__(self, calls, labels, expected_sizes, max_size=3):
        self._classes, self._labels = np.array([classes_at(locus) for locus in calls]), labels
        sets = [(), *all_sets(CHROMOSOMES, WINDOW, max_size)]
        self._priors = [prior_chances(sets, size) for size in expected_sizes]
        self._gains = cache(lambda labels: {loci: self._gain(loci, np.array(labels)) for loci in sets})

    def _gain(self, loci, labels):
        return gain(self._classes[list(loci)], labels) if loci else 0

    def check(self, disease, populations):
        observed = disease.observe()
        chain_of = np.repeat(np.arange(len(populations)), observed["signals"])
        held = {
            (chain, row[SCOPE]): (tuple(row[LOCI : LOCI + row[SIZE]].tolist()), own)
            for chain, row, own in zip(
                chain_of, observed["signal_rows"], observed["signal_gains"], strict=True
            )
        }
        for chain, k in np.ndindex(len(populations), len(self._priors)):
            labels = np.where(populations[chain] == k, self._labels, -1)
            gains, (loci, own_gain) = self._gains(tuple(labels.tolist())), held.get((chain, k), ((), 0))
            scores = {rival: gains[rival] + np.log(prior) for rival, prior in self._priors[k].items()}
            assert scores[loci] == pytest.approx(max(scores.values()), abs=ROUNDING)
            assert own_gain == pytest.approx(gains[loci], abs=ROUNDING)
            chances = own_label_chances(smoothed_risks(self._classes[list(loci)], labels), self._labels)
            np.testing.assert_allclose(disease.label_chances[chain, k], chances, 1e-6)


@pytest.mark.parametrize(
    ("expected_sizes", "max_size", "schedule"),
    [((2.0, 2.0, 2.0), 3, {"burn_in": 0}), ((0.01, 3.0), 4, {}), ((2.0,), 3, {}), ((2.0, 2.0), 0, {})],
    ids=["renumbered", "own priors", "one population", "no sets"],
)
@with_rare_and_common_alleles
def test_every_sweep_finds_the_maximum(expected_sizes, max_size, schedule, rare):
    calls, labels = study(rare)
    options = UNKEPT | schedule | {"expected_set_size": expected_sizes, "max_set_size": max_size}
    chains = started_chains(
        source_of(calls, CHROMOSOMES), labels, 4, K=len(expected_sizes), chains=2, **options
    )
    twin, update, checked = BruteForce(calls, labels, expected_sizes, max_size), chains.disease.update, []

    def checked_update(sweep):
        update(sweep)
        twin.check(chains.disease, chains.ancestry.populations)
        checked.append(sweep)

    chains.disease.update = checked_update
    for _ in range(10):
        chains.sweep()
    assert checked == list(range(10))


@with_rare_and_common_alleles
def test_skipping_anchors_never_changes_the_answer(monkeypatch, rare):
    """One individual moves at a time, so most anchors are skipped, until the best set has changed."""
    calls, labels = study(rare)
    rng, searched, search = np.random.default_rng(1), [], paper_disease.best_sets
    monkeypatch.setattr(
        paper_disease, "best_sets", lambda *given: searched.extend(given[4]) or search(*given)
    )
    chains = started_chains(source_of(calls, CHROMOSOMES), labels, 4, K=2, **UNKEPT)
    twin, populations = BruteForce(calls, labels, (2.0, 2.0)), np.zeros((1, N_INDIVIDUALS), np.int16)
    # Those who carry a minor allele at the pair's first locus leave, and its signal fades with them.
    movers, best = rng.permutation(np.flatnonzero((calls[3] > 0).any(axis=0))), set()
    for sweep, mover in enumerate(movers):
        populations[0, mover] ^= 1
        if sweep == len(movers) // 2:
            populations = 1 - populations
            chains.disease.relabel(0, np.array([1, 0]))
        chains.ancestry.populations[:] = populations
        chains.model.restored()
        chains.sweep()
        twin.check(chains.disease, populations)
        best |= {tuple(row[LOCI:]) for row in chains.disease.observe()["signal_rows"]}
    assert len(best) > 2
    assert len(searched) < 0.9 * 2 * len(calls) * np.sum(labels[movers] >= 0)


def test_calls_that_are_missing_only_in_cases_are_no_signal():
    labels = np.repeat(np.int8([1, 0]), 60)
    calls = np.zeros((14, 2, 120), np.int8)
    calls[:, 0, ::2] = 1
    calls[5, :, :40] = MISSING
    chains = started_chains(source_of(by_falling_count(calls), CHROMOSOMES), labels, K=1, **UNKEPT)
    chains.sweep()
    assert chains.disease.observe()["signals"].tolist() == [0]
