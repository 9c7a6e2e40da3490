"""Admixed studies against theory. Tolerances are multiples of the Monte Carlo standard error."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from popstrata.errors import InputError
from popstrata.simulation import Scenario, simulate_study, write_study

Z = 4.5
COMMON = {"frequency_range": (0.1, 0.5), "causal_frequency_range": (0.2, 0.5), "fst": 0.3}


def test_proportions_are_dirichlet_and_draw_the_population():
    study = simulate_study(Scenario(20_000, 9, 3, population_sizes=(6, 3, 1), admixture=0.5), 1)
    for k, alpha in enumerate([0.9, 0.45, 0.15]):
        own = study.proportions[:, k]
        assert stats.kstest(own, stats.beta(alpha, 1.5 - alpha).cdf).pvalue > 1e-4
        residuals = ((study.populations == k) - own) * own
        assert abs(residuals.mean()) < Z * stats.sem(residuals)


def test_genotypes_are_binomial_in_own_frequencies():
    study = simulate_study(Scenario(500, 300, 3, admixture=0.3, risk_pattern="none", **COMMON), 2)
    own = study.proportions @ study.frequencies
    for copies in range(3):
        chances = stats.binom.pmf(copies, 2, own)
        residuals = ((study.genotypes == copies) - chances) * (chances - chances.mean(axis=0))
        assert abs(residuals.mean()) < Z * stats.sem(residuals, axis=None)


def test_causal_genotypes_are_drawn_given_proportions_and_label():
    study = simulate_study(Scenario(8000, 20, admixture=1, max_set_size=1, **COMMON), 3)
    for k, (locus,) in enumerate(study.sets):
        for label, risks in enumerate([1 - study.risks[k], study.risks[k]]):
            members = (study.populations == k) & (study.labels == label)
            own = study.proportions[members] @ study.frequencies[:, [locus]]
            joint = stats.binom.pmf([0, 1, 2], 2, own) * risks
            residuals = study.genotypes[members, locus] - joint @ [0, 1, 2] / joint.sum(axis=1)
            for weighted in (residuals, residuals * (own[:, 0] - own.mean())):
                assert abs(weighted.mean()) < Z * stats.sem(weighted)


def test_without_admixture_everyone_is_pure():
    study = simulate_study(Scenario(30, 10), 4)
    assert np.array_equal(study.proportions, np.eye(2)[study.populations])
    assert "admixture" not in repr(study.scenario), "benchmarks are cached under this name"


def test_the_truth_has_proportions_in_the_oracles_place(tmp_path):
    study = simulate_study(Scenario(30, 10, admixture=0.2), 5)
    write_study(study, tmp_path)
    written = pd.read_table(tmp_path / "truth_membership.tsv").filter(like="proportion_pop")
    np.testing.assert_allclose(written, study.proportions, atol=1e-6)
    with pytest.raises(InputError, match="proportions"):
        study.oracle()


@pytest.mark.parametrize("admixture", [-0.1, np.inf, np.nan])
def test_bad_admixture_is_refused(admixture):
    with pytest.raises(InputError, match="--admixture"):
        Scenario(admixture=admixture)
