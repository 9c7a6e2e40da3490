"""Admixture, STRUCTURE's models and the choice of a model, as a user meets them."""

import numpy as np
import pandas as pd
import pytest

import popstrata
from popstrata.matching import best_match
from tests.support.runs import clear_study, memberships

QUICK = {"seed": 1, "chains": 2, "sweeps": 160, "quiet": True}


@pytest.fixture(scope="module")
def study():
    return clear_study(
        populations=3, population_sizes=(4, 2, 1), loci=500, admixture=0.3, risk_pattern="none"
    )


@pytest.fixture(scope="module")
def result(study, tmp_path_factory):
    return popstrata.run(study.genotypes, out=tmp_path_factory.mktemp("admixed"), **QUICK)


def test_the_defaults_find_the_populations_and_their_mixtures(study, result):
    summary, found = result.summary, memberships(result)
    assert (summary["K"], summary["ancestry"]) == (3, "admixed")
    assert result.choice_of_K.set_index("K").probability[3] > 0.8
    assert np.sqrt(np.mean((found - study.proportions) ** 2)) < 0.06
    assert summary["alpha"] == pytest.approx(0.9 * np.array([4, 2, 1]) / 7, rel=0.4)


def test_intervals_hold_the_truth_about_as_often_as_they_say(study, result):
    low, high = (result.membership_intervals.filter(like=end).to_numpy() for end in ("low", "high"))
    truth = study.proportions.round(5)
    assert 0.84 < np.mean((low <= truth) & (truth <= high)) < 0.97
    assert list(result.membership_intervals["sample"]) == list(result.membership["sample"])


def hudson(frequencies):
    left, right = frequencies[:, None], frequencies[None]
    return np.sum((left - right) ** 2, axis=2) / np.sum(left + right - 2 * left * right, axis=2)


def test_fst_is_that_of_the_true_frequencies(study, result):
    np.testing.assert_allclose(result.fst.filter(regex=r"pop\d"), hudson(study.frequencies), rtol=0.25)


def test_fst_is_not_raised_by_small_samples_or_uneven_missing_calls():
    study = clear_study(individuals=40, loci=4000, fst=0.03, risk_pattern="none", informative_share=0)
    lost = np.random.default_rng(0).random(study.genotypes.shape) < 0.5 * study.populations[:, None]
    known = {"populations": study.populations + 1, "use_populations": "known", "ancestry": "discrete"}
    result = popstrata.run(np.where(lost, -1, study.genotypes), **known, **QUICK | {"sweeps": 20})
    assert result.fst.pop2[0] == pytest.approx(hudson(study.frequencies)[0, 1], rel=0.15)


def test_the_matrices_are_admixtures(result):
    np.testing.assert_allclose(np.loadtxt(result.folder / "ancestry.Q"), memberships(result), atol=2e-6)
    first = result.frequencies.drop_duplicates("locus").filter(regex=r"^pop\d")
    np.testing.assert_allclose(np.loadtxt(result.folder / "ancestry.P"), first, atol=2e-6)


def test_pure_individuals_get_the_discrete_model_and_one_population_is_an_answer():
    for populations in (1, 2):
        study = clear_study(populations=populations)
        summary = popstrata.run(study.genotypes, labels=study.labels, **QUICK).summary
        assert (summary["K"], summary["ancestry"]) == (populations, "discrete")


def test_an_admixed_sample_has_each_signal_in_its_own_population_only():
    study = clear_study(individuals=800, admixture=0.3, seed=2)
    result = popstrata.run(study.genotypes, labels=study.labels, K=2, **QUICK | {"sweeps": 400})
    order = best_match(study.proportions.T @ memberships(result))
    confident = result.sets.query("probability > 0.9")
    truth = {(str(k + 1), f"locus{study.sets[own][0] + 1}") for k, own in enumerate(order)}
    assert set(zip(confident.population, confident.loci, strict=True)) == truth
    table = result.association
    differences = (
        (table.frequency_pop1 - table.frequency_pop2).abs(),
        np.abs(np.diff(study.frequencies, axis=0))[0],
    )
    assert differences[0].sum() / differences[1].sum() == pytest.approx(1, abs=0.2)


def test_maximum_likelihood_uses_every_locus_and_tests_them(study):
    result = popstrata.run(study.genotypes, labels=study.labels, K=3, method="point", seed=1, quiet=True)
    frequencies = result.frequencies.set_index(["locus", "allele"]).filter(regex=r"^pop\d")
    own = (
        frequencies.xs("1", level="allele").reindex(result.association.locus).fillna(0).to_numpy()
        @ memberships(result).T
    )
    doses = study.genotypes.T
    expected = np.sum(doses * np.log(own.clip(1e-9)) + (2 - doses) * np.log((1 - own).clip(1e-9)))
    assert result.summary["log_likelihood"] == pytest.approx(expected, rel=1e-5)
    assert result.summary["converged"]
    assert 0.4 < result.association.p.mean() < 0.6
    assert result.sets.empty


@pytest.mark.parametrize("ancestry", ["discrete", "admixed"])
def test_a_migrant_and_a_migrants_child_are_found_among_known_populations(ancestry):
    study = clear_study(individuals=120, risk_pattern="none", fst=0.25)
    genotypes, groups = study.genotypes.copy(), np.array(["north", "south"], object)[study.populations]
    migrant, child, unknown = np.flatnonzero(study.populations == 0)[1:4]
    groups[migrant], groups[unknown] = "south", ""
    genotypes[child] = np.sum(
        np.random.default_rng(0).random(study.frequencies.shape) < study.frequencies, axis=0
    )
    result = popstrata.run(genotypes, populations=groups, use_populations="known", ancestry=ancestry, **QUICK)
    north = int(groups[0] == "south")
    best = result.migrants.sort_values("probability").drop_duplicates("sample", keep="last")
    strangers = best[best.population.astype(int) != best.home]
    assert dict(zip(strangers["sample"], strangers.generation, strict=True)) == {
        f"sample{migrant + 1}": 0,
        f"sample{child + 1}": 1,
    }
    np.testing.assert_allclose(memberships(result)[[migrant, child, unknown], north], [1, 0.5, 1], atol=0.1)


@pytest.mark.parametrize("ancestry", ["discrete", "admixed"])
def test_only_the_reference_informs_the_frequencies_if_so_asked(ancestry):
    study = clear_study(individuals=100, loci=60, risk_pattern="none")
    groups = np.where(np.arange(100) < 50, (study.populations + 1).astype(str), "")
    options = {"use_populations": "known", "migration": 0, "frequencies": "independent", "ancestry": ancestry}
    result = popstrata.run(
        study.genotypes, populations=groups, frequencies_from="reference", **options, **QUICK
    )
    own = study.genotypes[groups == "1"]
    found = result.frequencies.query("allele == '1'").set_index("locus").pop1
    expected = pd.Series((own.sum(axis=0) + 1) / (2 * len(own) + 2), result.locus_quality.locus)
    np.testing.assert_allclose(found, expected[found.index], atol=1e-4)


@pytest.mark.parametrize("ancestry", ["discrete", "admixed"])
def test_locations_sharpen_weak_structure(ancestry):
    study = clear_study(individuals=200, loci=40, fst=0.03, risk_pattern="none")
    options = {"K": 2, "ancestry": ancestry, "frequencies": "correlated", **QUICK, "sweeps": 1200}
    sites = [f"site{k}{n % 2}" for n, k in enumerate(study.populations)]
    without, located = (
        popstrata.run(study.genotypes, populations=sites, use_populations=use, **options)
        for use in ("no", "locations")
    )
    right = [
        np.abs(np.mean(memberships(own)[np.arange(200), study.populations]) - 0.5)
        for own in (without, located)
    ]
    assert right[1] > right[0] + 0.1
    assert sorted(located.locations.location) == sorted(set(sites))


def test_a_files_own_labels_that_are_all_alike_are_no_trait(tmp_path):
    popstrata.simulate(out=tmp_path, seed=1, individuals=40, loci=30, case_share=1)
    assert popstrata.run(tmp_path / "study.bed", K=2, **QUICK).summary["cases"] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"K": "3-1"}, "a range such as 1-8"),
        ({"K": 2.5}, "a whole number"),
        ({"K": "1-9"}, "only 4 individuals"),
        ({"method": "point", "sweeps": 10}, "no priors or sweeps"),
        ({"method": "point", "ancestry": "discrete"}, "admixed, or --method bayes"),
        ({"infer_lambda": "each", "frequencies": "correlated"}, "--frequencies independent"),
        ({"use_populations": "known"}, "needs known groups"),
        ({"use_populations": "locations"}, "needs groups"),
        ({"frequencies_from": "reference"}, "needs reference individuals"),
        ({"K": 2, "use_populations": "known", "populations": list("abca")}, "Give -K 3 or more"),
        ({"reference": [1, 2, 0, 0]}, "True or False"),
        ({"alpha_prior": 1}, "two positive numbers"),
    ],
)
def test_a_model_that_cannot_be_run_is_refused(options, message):
    with pytest.raises(popstrata.InputError, match=message):
        popstrata.run([[0, 1], [1, 2], [0, 0], [2, 2]], quiet=True, **options)


def test_a_point_fit_that_is_cut_short_says_so(study, monkeypatch):
    monkeypatch.setattr("popstrata.point.fit.MOST_STEPS", 2)
    assert not popstrata.run(study.genotypes, K=3, method="point", quiet=True).summary["converged"]


@pytest.mark.parametrize("options", [{"method": "point"}, {"sweeps": 12}, {"method": "paper", "sweeps": 12}])
def test_most_loci_may_have_no_calls(options):
    genotypes = clear_study(individuals=60, loci=80).genotypes.copy()
    genotypes[:, 35:] = -1
    assert np.isfinite(
        memberships(popstrata.run(genotypes, ancestry_loci="all", quiet=True, **options))
    ).all()


def test_recessive_alleles_are_drawn_in_one_population_under_the_papers_method(study):
    result = popstrata.run(
        study.genotypes[:, :20], K=1, method="paper", recessive=["0"] * 20, sweeps=12, quiet=True
    )
    assert result.traces.log_likelihood.std() > 0
