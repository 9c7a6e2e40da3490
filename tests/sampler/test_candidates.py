import numpy as np
import pytest

from popstrata.sampler import candidates
from popstrata_kernels.signals import LOCI
from tests.support.memory import source_of, started_chains
from tests.support.surveys import common


@pytest.mark.parametrize("large", [False, True])
def test_a_doubtful_locus_stays_favoured_in_a_large_study_even_if_it_is_held(large, monkeypatch):
    monkeypatch.setattr(candidates, "_FEWEST_LOCI_TO_LOSE_ONE", 0 if large else 10**6)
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
