import numpy as np
import pytest

import popstrata
from popstrata.survey import Reason
from popstrata_kernels.linkage import LEAST_EVIDENCE, LEAST_R2
from popstrata_kernels.planes import MISSING
from tests.reference import survey as reference
from tests.support.calls import random_calls
from tests.support.surveys import common, doses, drawn, structured, surveyed, with_gaps


def plant_block(rng, calls, loci, noise):
    """Each copy follows the first locus's, but for a share that stays as it was."""
    calls[loci] = np.where(rng.random(calls[loci].shape) < noise, calls[loci], calls[loci[0]])


@pytest.mark.parametrize(("n_individuals", "missing"), [(60, 0), (200, 0.05), (500, 0)])
def test_thinning_matches_its_twin(n_individuals, missing):
    rng = np.random.default_rng(1)
    calls = common(rng, 200, n_individuals)
    for first in range(0, 24, 6):
        plant_block(rng, calls, np.arange(first, first + 6), noise=0.1 + first / 60)
    calls = with_gaps(rng, calls, missing)
    expected = reference.linked(doses(calls[:24]), LEAST_R2, LEAST_EVIDENCE)
    assert 5 < expected.sum() < 20
    np.testing.assert_array_equal(surveyed(calls).reasons[:24] == Reason.LINKED, expected)


@pytest.mark.parametrize("individuals", [150, 600])
def test_the_papers_scenario_keeps_its_loci(individuals):
    genotypes = popstrata.simulate(individuals=individuals, loci=2000, seed=1).genotypes.T
    assert len(surveyed(np.stack([genotypes > 0, genotypes > 1], axis=1).astype(np.int8)).panel) >= 1998


@pytest.mark.parametrize("admixed", [False, True])
def test_strong_structure_is_not_taken_for_linkage(admixed):
    assert len(surveyed(structured(np.random.default_rng(2), 1500, 300, 0.4, admixed)).panel) > 1450


def test_a_few_fixed_differences_among_many_loci_stay():
    rng = np.random.default_rng(3)
    frequencies = np.repeat(rng.uniform(0.1, 0.5, (6000, 1)), 200, axis=1)
    fixed = rng.choice(6000, 40)
    frequencies[fixed] = np.repeat([0.02, 0.98], 100)
    assert not surveyed(drawn(rng, frequencies, 200)).reasons[fixed].any()


@pytest.mark.parametrize(
    ("n_individuals", "ploidy", "missing"),
    [(300, 2, 0), (300, 2, 0.3), (300, 1, 0), (300, 4, 0), (2200, 2, 0)],
)
def test_a_long_block_among_other_loci_shrinks_to_a_locus(n_individuals, ploidy, missing):
    rng = np.random.default_rng(4)
    calls, block = common(rng, 1200, n_individuals, ploidy), np.arange(200, 900, 2)
    plant_block(rng, calls, block, noise=0.1)
    reasons = surveyed(with_gaps(rng, calls, missing)).reasons
    assert np.sum(reasons[block] == Reason.KEPT) == 1
    assert not np.delete(reasons, block).any()


def test_the_more_variable_of_two_linked_loci_stays():
    rng = np.random.default_rng(5)
    calls = common(rng, 100, 300)
    calls[10] = calls[12] * (rng.random(calls[12].shape) < 0.6)
    calls[22] = calls[20] * (rng.random(calls[20].shape) < 0.6)
    assert np.flatnonzero(surveyed(calls).reasons).tolist() == [10, 22]


def test_many_allele_loci_are_linked_only_within_a_chromosome():
    calls = random_calls(np.random.default_rng(6), 200, [12] * 30, missing=0.05)
    calls[[5, 16]] = calls[3]
    assert np.flatnonzero(surveyed(calls, {"1": 15, "2": 15}).reasons).tolist() == [5]


def test_each_reason():
    calls = common(np.random.default_rng(7), 40, 100)
    calls[0], calls[1], calls[2, :, 30:], calls[4] = 0, MISSING, MISSING, calls[3]
    found = surveyed(calls, {"1": 38, "X": 1, "MT": 1})
    assert found.reasons[:5].tolist() == [0, Reason.NO_CALLS, Reason.MOSTLY_MISSING, 0, Reason.LINKED]
    assert found.panel.tolist() == [0, 3, *range(5, 38)]
    assert np.flatnonzero(found.monomorphic).tolist() == [0]
    np.testing.assert_allclose(found.call_rate[:4], [1, 0, 0.3, 1])
    np.testing.assert_allclose(found.missing, np.mean(doses(calls[:38]) < 0, axis=0), rtol=1e-6)
    np.testing.assert_allclose(found.heterozygosity[:30], np.sum(doses(calls[:38, :, :30]) == 1, axis=0) / 37)
    assert len(surveyed(calls, {"1": 38, "X": 2}, thin=False).panel) == 40


def test_the_panel_is_never_empty():
    calls = common(np.random.default_rng(8), 10, 50)
    assert len(surveyed(calls, {"X": 6, "MT": 4}).panel) == 10
    calls[:6] = MISSING
    assert surveyed(calls, {"1": 6, "Y": 4}).panel.tolist() == [6, 7, 8, 9]
    assert len(surveyed(calls[:6]).panel) == 6
