"""Whole runs give valid tests and signals on data with covariates, relatives, clines and linkage."""

import signal

import numpy as np
import pandas as pd
import pytest

import popstrata
from popstrata.simulation import best_relabelling
from tests.reference.regression import logistic
from tests.support.cohorts import assert_calibrated, assert_inflated, draw_labels, linked, siblings
from tests.support.runs import clear_study, memberships, tables

QUICK = {"sweeps": 160, "chains": 2, "seed": 1}


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def confident(result):
    return result.sets[result.sets.probability >= 0.9]


def test_effects_are_those_of_a_logistic_regression(rng):
    genotypes = rng.binomial(2, rng.uniform(0.15, 0.45, 40), (900, 40))
    covariates = pd.DataFrame({"age": rng.normal(50, 10, 900), "site": rng.choice(["a", "b"], 900)})
    labels = draw_labels(
        rng, 1.5 * genotypes[:, 3] + 0.08 * (covariates.age - 60) + (covariates.site == "a")
    ).to_numpy()
    covariates.loc[:49, "age"] = np.nan
    result = popstrata.run(genotypes, labels=labels, covar=covariates, K=1, **QUICK)
    assert result.summary["quality"]["left_out_of_tests"] == {"missing covariate": 50}
    assert result.summary["cases"] == labels[50:].sum()
    for locus in (3, 10, 20):
        columns = np.array([genotypes[:, locus], covariates.age / 10 - 5, covariates.site == "a"], float)
        effects, errors, _ = logistic(columns[:, 50:], labels[50:])
        row = result.association.iloc[locus]
        assert (row.beta, row.se) == pytest.approx((effects[0], errors[0]), rel=0.02, abs=0.003)
        assert row.frequency == pytest.approx(genotypes[50:, locus].mean() / 2, rel=1e-4)


def test_a_covariate_holds_for_sets_as_well_as_loci(rng):
    genotypes = rng.binomial(2, 0.25, (800, 60))
    exposure = 2.0 * (genotypes[:, [10, 12]] > 0).all(axis=1) + rng.normal(size=800)
    labels = draw_labels(rng, 1.5 * exposure - 1.5 + genotypes[:, 40])
    plain = popstrata.run(genotypes, labels=labels, K=1, **QUICK)
    assert "locus11,locus13" in set(confident(plain).loci)
    adjusted = popstrata.run(genotypes, labels=labels, covar=exposure, K=1, **QUICK)
    assert confident(adjusted).loci.tolist() == ["locus41"]
    assert np.flatnonzero(adjusted.association.p < 1e-3).tolist() == [40]


@pytest.mark.parametrize("largest_block", [2500, 100])
def test_a_trait_that_runs_in_families(rng, largest_block, monkeypatch):
    monkeypatch.setattr("popstrata.association.structure.LARGEST_BLOCK", largest_block)
    genotypes = siblings(rng, 80, 10, rng.uniform(0.1, 0.5, 2000))
    labels = draw_labels(
        rng, np.repeat(rng.normal(0, 2, 80), 10) + 1.5 * (genotypes[:, 5] - genotypes[:, 5].mean())
    )
    result = popstrata.run(genotypes, labels=labels, K=1, **QUICK)
    assert_calibrated(result.association.p.drop(5))
    assert confident(result).loci.tolist() == ["locus6"]
    assert (result.relatives.relation == "first degree").sum() > 0.9 * 80 * 45
    assert_inflated(popstrata.run(genotypes, labels=labels, K=1, correction="none", **QUICK).association.p)


def test_a_cline_that_two_clusters_cannot_follow(rng):
    place = rng.uniform(-1, 1, 600)
    genotypes = rng.binomial(2, 0.5 + np.outer(place, rng.uniform(-0.3, 0.3, 1500)))
    labels = draw_labels(rng, 2 * place)
    result = popstrata.run(genotypes, labels=labels, K=2, **QUICK)
    assert result.association.p.min() > 0.01 / 1500
    assert confident(result).empty
    assert_calibrated(result.association.p)


@pytest.mark.parametrize("method", ["bayes", "paper"])
def test_noise_labels_are_not_used_twice(rng, method):
    """The clusters are weak enough for the labels to shape them."""
    runs = [
        popstrata.run(
            rng.binomial(2, 0.2, (300, 100)),
            labels=np.arange(300) % 2,
            K=2,
            method=method,
            max_set_size=2,
            **QUICK,
        )
        for _ in range(8)
    ]
    for column in ("p", "p_any", "p_het", "p_pop1", "p_pop2"):
        assert_calibrated(pd.concat([run.association[column] for run in runs]))


def test_each_cause_shows_in_its_own_population():
    study = clear_study(individuals=600, case_share=(0.3, 0.6))
    result = popstrata.run(study.genotypes, labels=study.labels, K=2, **QUICK)
    for k, truth in enumerate(best_relabelling(memberships(result), study.populations)):
        row = result.association.iloc[study.sets[truth][0]]
        assert max(row[f"p_pop{k + 1}"], row.p_any, row.p_het) < 1e-8
        assert row[f"p_pop{2 - k}"] > 1e-3


def test_two_signals_in_linkage_get_their_own_credible_sets(rng):
    genotypes = linked(rng, 2000, 300)
    genotypes[:, 101] = genotypes[:, 100]
    labels = draw_labels(rng, 0.9 * genotypes[:, 100] - 0.8 * genotypes[:, 115])
    result = popstrata.run(genotypes, labels=labels, K=1, seed=1, sweeps=500)
    found = sorted(confident(result).credible_set.str.split(",").map(set), key=min)
    assert len(found) == 2
    assert {"locus101", "locus102"} <= found[0]
    assert "locus116" in found[1]
    assert result.credible_sets.coverage.min() >= 0.95
    assert confident(result).purity.min() > 0.8
    assert result.association.pip_pop1[100] == pytest.approx(result.association.pip_pop1[101], abs=0.15)


def test_signals_are_fine_mapped_in_a_run_of_several_populations(rng):
    genotypes = clear_study(individuals=800).genotypes.copy()
    genotypes[:, 100] = genotypes[:, 130] = rng.binomial(2, 0.4, 800)
    result = popstrata.run(genotypes, labels=draw_labels(rng, genotypes[:, 100] - 0.8), K=2, **QUICK)
    assert set(confident(result).credible_set.iloc[0].split(",")) == {"locus101", "locus131"}
    assert confident(result).purity.iloc[0] == 1


def test_an_inversion_makes_no_cluster(rng):
    study = clear_study(individuals=300, loci=400, fst=0.05, risk_pattern="none")
    inversion = np.repeat(rng.binomial(2, 0.3, (300, 1)), 150, axis=1)
    result = popstrata.run(np.hstack([study.genotypes, inversion]), K=2, **QUICK)
    assert abs(np.corrcoef(memberships(result)[:, 0], study.populations)[0, 1]) > 0.95
    assert (result.locus_quality.left_out[400:] == "linked to a kept locus").sum() == 149
    assert set(result.frequencies.locus) == set(
        result.locus_quality.locus[result.locus_quality.left_out == "NA"]
    )


def write_vcf(path, calls, chromosomes):
    """calls[locus, copy, individual], in which a negative copy does not exist."""
    lines = ["##fileformat=VCFv4.2", '##FORMAT=<ID=GT,Number=1,Type=String,Description="">']
    lines += [f"##contig=<ID={name}>" for name in dict.fromkeys(chromosomes)]
    lines += [
        "\t".join(
            [
                "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT",
                *map("s{}".format, range(calls.shape[2])),
            ]
        )
    ]
    for i, (locus, chromosome) in enumerate(zip(calls, chromosomes, strict=True)):
        genotypes = ["/".join(str(allele) for allele in call if allele >= 0) for call in locus.T.tolist()]
        lines.append("\t".join([f"{chromosome}\t{i + 1}\tv{i}\tA\tC,G,T\t.\t.\t.\tGT", *genotypes]))
    path.write_text("\n".join(lines) + "\n")
    return path


def test_a_trait_of_one_sex_gives_nothing_on_x(rng, tmp_path):
    calls, male = (rng.random((500, 2, 600)) < 0.3).astype(int), np.arange(600) % 2 == 0
    calls[100:, 1, male] = -1
    labels = draw_labels(rng, 3 * male - 3 + 1.5 * np.where(male, 2 * calls[200, 0], calls[200].sum(axis=0)))
    result = popstrata.run(
        write_vcf(tmp_path / "x.vcf", calls, ["1"] * 100 + ["X"] * 400), labels=labels, K=1, **QUICK
    )
    assert_calibrated(result.association.p[100:].drop(200))
    assert abs(result.association.beta[200] - 1.5) < 4 * result.association.se[200]
    assert all("v200" in loci for loci in confident(result).loci)
    assert result.summary["association"]["sex_on_x"]


def test_a_locus_with_many_alleles_names_the_one_that_acts(rng, tmp_path):
    calls = rng.choice(4, (300, 2, 700), p=[0.45, 0.3, 0.15, 0.1])
    labels = draw_labels(rng, 1.2 * (calls[7] == 2).sum(axis=0) - 0.5)
    result = popstrata.run(
        write_vcf(tmp_path / "a.vcf", calls, ["1"] * 300), labels=labels, K=1, out=tmp_path / "run", **QUICK
    )
    row = result.association.iloc[7]
    assert (row.effect_allele, row.other_allele) == ("G", "A")
    assert row.p < 1e-7
    assert_calibrated(result.association.p.drop(7))
    exported = pd.read_csv(tmp_path / "run/summary_statistics.tsv", sep="\t")
    assert len(exported) == 3 * 300
    assert exported.nsmallest(1, "p_value").iloc[0, :5].tolist() == [1, 8, "G", "A", row.beta]


def test_an_adjusted_run_resumes_exactly_without_its_sheet(rng, tmp_path, monkeypatch):
    genotypes = np.hstack([siblings(rng, 40, 6, rng.uniform(0.1, 0.5, 700)), linked(rng, 240, 100)])
    labels = draw_labels(rng, np.repeat(rng.normal(0, 2, 40), 6) + 2 * genotypes[:, 750] - 1)
    sheet = tmp_path / "covariates.csv"
    ids = popstrata.run(genotypes, K=1, sweeps=4).membership["sample"]
    pd.DataFrame({"id": ids, "age": rng.normal(size=240)}).to_csv(sheet, index=False)
    options = {"labels": labels, "covar": sheet, "K": 2, **QUICK}
    whole = popstrata.run(genotypes, out=tmp_path / "whole", threads=1, **options)
    assert whole.summary["association"]["individuals_in_blocks"] == 240

    def stop(self, done, *_, **__):
        if done == 39:  # the run stops after one more, just before the offset is fitted again
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr("popstrata.driver.progress.Progress.show", stop)
    monkeypatch.setattr("popstrata.driver.stream._SECONDS_WORTH_A_THREAD", 1e-9)
    with pytest.raises(popstrata.Interrupted):
        popstrata.run(genotypes, out=tmp_path / "parts", threads=3, **options)
    sheet.unlink()
    assert popstrata.resume(tmp_path / "parts", threads=2).summary["resumed_at"] == [40]
    assert tables(tmp_path / "parts") == tables(tmp_path / "whole")


@pytest.mark.parametrize("gaps", ["another array", "at random"])
def test_calls_that_only_controls_lack_give_nothing(rng, gaps):
    genotypes, labels = rng.binomial(2, 0.3, (2200, 500)), (np.arange(2200) < 200).astype(int)
    genotypes[:200, 450] = rng.binomial(2, 0.6, 200)
    genotypes[200:][np.s_[:1600, :400] if gaps == "another array" else rng.random((2000, 500)) < 0.3] = -1
    genotypes[:200, 499] = -1
    result = popstrata.run(genotypes, labels=labels, K=1, **QUICK | {"sweeps": 400})
    assert_calibrated(result.association.p[:400])
    assert np.isnan(result.association.p[499])
    assert result.sets.query("probability > 0.5").loci.tolist() == ["locus451"]
    called = genotypes[:, 450] >= 0
    assert result.association.beta[450] == pytest.approx(
        logistic(genotypes[called, 450], labels[called])[0][0], rel=0.01
    )


def test_a_few_x_loci_do_not_stand_for_sex(rng, tmp_path):
    calls, male = (rng.random((108, 2, 800)) < 0.35).astype(int), np.arange(800) % 2 == 0
    calls[100:, 1, male] = calls[100:, 0, male]
    path = write_vcf(tmp_path / "x.vcf", calls, ["1"] * 100 + ["X"] * 8)
    result = popstrata.run(path, labels=draw_labels(rng, 2.4 * male - 1.2), K=1, **QUICK | {"sweeps": 400})
    assert result.sets.query("probability > 0.5").empty


def test_unsorted_loci_keep_their_own_effects(rng, tmp_path):
    calls = rng.choice(3, (40, 2, 300), p=[0.6, 0.39, 0.01]) % rng.choice([2, 3], (40, 1, 1))
    path, labels = (
        write_vcf(tmp_path / "a.vcf", calls, ["1"] * 40),
        draw_labels(rng, calls[5].sum(axis=0) - 1),
    )
    in_order = popstrata.run(path, labels=labels, K=1, **QUICK).association
    lines = path.read_text().splitlines()
    path.write_text("\n".join([*lines[:4], *rng.permutation(lines[4:])]) + "\n")
    shuffled = popstrata.run(path, labels=labels, K=1, **QUICK).association
    pd.testing.assert_frame_equal(shuffled.sort_values("position", ignore_index=True), in_order)


def test_a_locus_is_found_beside_a_proxy_that_is_a_covariate(rng):
    genotypes = rng.binomial(2, 0.3, (3000, 300))
    proxy = np.where(rng.random(3000) < 0.95, genotypes[:, 70], rng.binomial(2, 0.3, 3000))
    labels = draw_labels(rng, 1.5 * genotypes[:, 70] - 1)
    result = popstrata.run(genotypes, labels=labels, covar=1e-9 * proxy, K=1, **QUICK)
    assert confident(result).loci.tolist() == ["locus71"]
    assert result.association.se[70] > 0.15


def test_a_covariate_may_act_in_one_population(rng):
    study = clear_study(individuals=1600, loci=800, risk_pattern="none")
    exposure = rng.normal(size=1600) + study.genotypes[:, 9]
    labels = draw_labels(rng, 2 * (exposure - exposure.mean()) * study.populations)
    tests = popstrata.run(study.genotypes, labels=labels, covar=exposure, K=2, **QUICK).association
    assert tests.p_het[9] > 1e-3
    assert_calibrated(tests.p_pop1)
    assert_calibrated(tests.p_pop2)


def test_a_population_without_cases_has_no_tests(rng):
    study = clear_study(individuals=600, loci=600, risk_pattern="none")
    result = popstrata.run(study.genotypes, labels=study.labels * study.populations, K=2, **QUICK)
    assert sorted(result.association[f"p_pop{k}"].isna().all() for k in (1, 2)) == [False, True]
    assert_calibrated(result.association.p_any)
    assert "lack cases or controls" in result.summary["association"]["cautions"][0]


def test_a_set_shares_its_probability_with_copies_and_none_with_constants(rng):
    genotypes = rng.binomial(2, 0.5, (1500, 150))
    genotypes[:, 130], genotypes[:, 101:104] = genotypes[:, 105], [0, 1, 2]
    labels = draw_labels(rng, 2.0 * ((genotypes[:, 100] == 1) ^ (genotypes[:, 105] == 1)) - 1)
    pips = popstrata.run(genotypes, labels=labels, K=1, **QUICK).association.pip_pop1
    assert pips[[100, 105, 130]].tolist() == pytest.approx([1, 0.5, 0.5], abs=0.05)
    assert not pips[101:104].any()


def test_brothers_share_their_x_more_than_their_kinship_says(rng, tmp_path):
    autosomes = siblings(rng, 50, 12, rng.uniform(0.2, 0.5, 1500)).T
    mothers = rng.random((2, 300, 50, 1)) < 0.3
    x = np.where(rng.random((300, 50, 12)) < 0.5, *mothers).reshape(300, 600)
    calls = np.vstack([np.stack([autosomes > 0, autosomes > 1], axis=1), np.stack([x, x], axis=1)]).astype(
        int
    )
    labels = draw_labels(rng, np.repeat(rng.normal(0, 2, 50), 12) + 4 * x[0] - 1.2)
    result = popstrata.run(
        write_vcf(tmp_path / "x.vcf", calls, ["1"] * 1500 + ["X"] * 300), labels=labels, K=1, **QUICK
    )
    assert_calibrated(result.association.p[1501:])
    assert confident(result).loci.tolist() == ["v1500"]


def test_causal_loci_that_sampling_has_correlated_are_no_component(rng):
    labels, genotypes = np.arange(4000) % 2, rng.binomial(2, 0.2, (4000, 200))
    genotypes[np.ix_(labels == 1, [10, 50, 90, 120, 180])] = rng.binomial(2, 0.6, (2000, 5))
    result = popstrata.run(genotypes, labels=labels, K=1, sweeps=20, seed=1)
    assert result.summary["association"]["components"] == 0
    assert result.association.beta[10] == pytest.approx(np.log(6), abs=4 * result.association.se[10])
