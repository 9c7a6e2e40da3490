"""How far the panel is cut."""

import numpy as np
import pytest

import popstrata
from popstrata.choice import sufficiency
from popstrata.choice.sufficiency import Sufficiency
from popstrata.driver.panel import Selection
from popstrata.driver.stream import ChunkStream, Layout
from tests.support.memory import source_of
from tests.support.surveys import structured

N, L = 300, 12_000


@pytest.fixture
def small_counts_as_large(monkeypatch):
    monkeypatch.setattr(sufficiency, "_FEWEST_GENOTYPES", 0)


def enough(fst, K=3, ratio=sufficiency.DISCRETE, least_called=1.0):
    source = source_of(structured(np.random.default_rng(1), L, N, fst))

    def opened(loci):
        own = Selection(source, loci)
        return ChunkStream(own, Layout(own, N, int), 1, 10**6)

    return len(Sufficiency(opened, np.arange(L), K, np.linspace(least_called, 1, N)).enough(ratio))


def test_a_small_study_keeps_every_locus():
    assert enough(0.1) == L


@pytest.mark.parametrize(
    "case",
    [
        {"fst": 0.002},
        {"fst": 0.1, "K": 4},
        {"fst": 0.1, "ratio": sufficiency.ADMIXED},
        {"fst": 0.1, "least_called": 0.1},
    ],
    ids=["weak structure", "an axis that does not show", "admixture", "someone with few calls"],
)
def test_loci_that_may_be_needed_are_kept(small_counts_as_large, case):
    assert enough(**case) == L


def test_a_cut_panel_gives_the_same_memberships_and_fst(small_counts_as_large):
    genotypes = structured(np.random.default_rng(1), L, N, 0.05).sum(axis=1).T
    options = {"K": 3, "ancestry": "discrete", "sweeps": 20, "chains": 1, "seed": 1, "quiet": True}
    cut, whole = (popstrata.run(genotypes, ancestry_loci=loci, **options) for loci in ("enough", "thinned"))
    assert cut.summary["quality"]["ancestry_loci"] < L / 4 < whole.summary["quality"]["ancestry_loci"]
    first, second = (own.membership.filter(regex=r"^pop\d") for own in (cut, whole))
    assert np.abs(first - second).mean(axis=None) < 0.003
    np.testing.assert_allclose(*(own.fst.select_dtypes(float) for own in (cut, whole)), atol=5e-4)
