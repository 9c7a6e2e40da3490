import numpy as np
import pytest

import popstrata
from popstrata.sampler import candidates
from popstrata_kernels.signals import LOCI
from tests.support.memory import source_of, started_chains
from tests.support.surveys import common, structured


@pytest.mark.parametrize("large", [False, True])
def test_a_doubtful_locus_stays_favoured_in_a_large_study_even_if_it_is_held(large, monkeypatch):
    monkeypatch.setattr(candidates, "_MANY_LOCI", 0 if large else 10**6)
    rng = np.random.default_rng(1)
    labels = rng.integers(2, size=200).astype(np.int8)
    shortlist = started_chains(source_of(common(rng, 300, 200)), labels, K=1, chains=2).disease._shortlist
    nothing = np.full((2, 1, 3), -1, np.int32)
    shortlist.refresh(nothing, nothing[0])
    sets, chances, _ = shortlist.candidates
    locus = sets[0, 5, LOCI]
    inside = (sets[0, :, LOCI:] == locus).any(axis=1)
    before, held = chances[0, inside].sum(), np.full_like(nothing, locus)
    shortlist.refresh(held, held[0])
    shortlist.refresh(held, nothing[0])
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert chances[0, inside].sum() > 2 * before if large else chances[0, inside].sum() < before


def test_admixed_chains_of_a_large_study_share_their_scans(monkeypatch):
    scanned, scan = [], candidates.scan
    monkeypatch.setattr(candidates, "scan", lambda *given: scanned.append(len(given[3])) or scan(*given))
    rng = np.random.default_rng(1)
    genotypes = structured(rng, 2000, 200, 0.3, admixed=True).sum(axis=1).T
    options = {"K": 3, "ancestry": "admixed", "sweeps": 32, "burn_in": 30, "seed": 1, "quiet": True}
    labels, totals = rng.integers(2, size=200), []
    for many in (0, 10**6):
        monkeypatch.setattr(candidates, "_MANY_LOCI", many)
        scanned.clear()
        popstrata.run(genotypes, labels=labels, **options)
        totals.append(sum(scanned))
    assert 0 < 2 * totals[0] < totals[1]
