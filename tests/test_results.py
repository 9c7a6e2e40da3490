"""What a run reports, through the public functions."""

import pickle

import arviz
import numpy as np
import pandas as pd
import pytest

import popstrata
from popstrata.cli import main
from popstrata.simulation import accuracy, best_relabelling, write_study
from tests.support.runs import clear_study, memberships


def names(loci):
    return ",".join(f"locus{locus + 1}" for locus in loci)


@pytest.fixture(scope="module")
def study():
    return clear_study(individuals=600, population_sizes=(2, 1), missing_rate=0.02)


@pytest.fixture(scope="module", params=["bayes", "paper"])
def result(request, study, tmp_path_factory):
    options = {"method": "paper", "sweeps": 200, "chains": 2} if request.param == "paper" else {}
    groups = [f"site{k}" for k in study.populations]
    out = tmp_path_factory.mktemp("run")
    return popstrata.run(
        study.genotypes,
        labels=study.labels,
        populations=groups,
        K=2,
        seed=1,
        prevalence=0.1,
        out=out,
        **options,
    )


def test_populations_are_found_and_numbered_by_size(study, result):
    assert np.mean(memberships(result).argmax(axis=1) == study.populations) > 0.99
    assert result.summary["population_shares"] == pytest.approx([2 / 3, 1 / 3], abs=0.01)
    assert result.groups.set_index("group").loc["site1", "pop2"] > 0.99
    assert result.summary["converged"]


def test_each_population_has_its_own_set(study, result):
    for k, (locus,) in enumerate(study.sets):
        top = result.sets[result.sets.population == str(k + 1)].iloc[0]
        assert names([locus]) in top.loci.split(",")
        assert top.probability == 1
        assert result.association[f"pip_pop{k + 1}"][locus] == 1
        assert result.association[f"pip_pop{2 - k}"][locus] < 0.5


def test_frequencies_are_those_of_the_populations(study, result):
    minor = result.frequencies[result.frequencies.allele == "1"]
    for k in range(2):
        own = np.ma.masked_less(study.genotypes[study.populations == k], 0)
        assert np.abs(minor[f"pop{k + 1}"].to_numpy() - own.mean(axis=0) / 2).max() < 0.04


def test_risk_tables_count_the_population_and_cover_the_truth():
    study = clear_study(
        populations=1, individuals=900, min_set_size=2, max_set_size=2, causal_frequency_range=(0.2, 0.25)
    )
    risks = popstrata.run(study.genotypes, labels=study.labels, K=1, seed=1, prevalence=0.1).risks
    risks = risks[risks.signal == 1].set_index("genotype")
    assert set(risks.loci) == {names(study.sets[0])}
    doses = study.genotypes[:, study.sets[0]]
    for genotype, chosen in (("0/0,0/0", (doses == 0).all(axis=1)), ("0/1,0/1", (doses == 1).all(axis=1))):
        cases, controls = np.sum(chosen & (study.labels == 1)), np.sum(chosen & (study.labels == 0))
        assert risks.loc[genotype, ["cases", "controls"]].tolist() == [cases, controls]
        assert risks.penetrance[genotype] == pytest.approx(cases / (cases + 9 * controls), rel=1e-4)
    carriers = (doses > 0).all(axis=1)
    odds = [
        study.labels[chosen].mean() / (1 - study.labels[chosen].mean()) for chosen in (carriers, ~carriers)
    ]
    assert risks.odds_ratio["0/0,0/0"] == 1
    assert 1 < risks.odds_ratio_low["0/1,0/1"] < odds[0] / odds[1] < risks.odds_ratio_high["0/1,0/1"]


def test_arviz_opens_the_traces_and_agrees(result):
    posterior = arviz.from_netcdf(result.folder / "traces.nc").posterior
    summary = result.summary
    assert posterior.share.shape == (summary["settings"]["chains"], summary["sweeps"] - summary["burn_in"], 2)
    ours = summary["diagnostics"]["log_likelihood"]["r_hat"]
    assert ours == pytest.approx(float(arviz.rhat(posterior.log_likelihood.to_numpy())), abs=0.005)
    assert result.traces.share_pop1.mean() == pytest.approx(summary["population_shares"][0])


def test_a_result_survives_loading_and_pickling(result):
    for copy in (popstrata.load(result.folder), pickle.loads(pickle.dumps(result))):
        pd.testing.assert_frame_equal(copy.membership, result.membership)


def test_a_shared_cause_is_reported_once():
    study = clear_study(individuals=600, populations=3, shared_set=True)
    sets = popstrata.run(study.genotypes, labels=study.labels, K=3, seed=1).sets
    assert sets[sets.probability > 0.9][["population", "loci"]].to_numpy().tolist() == [
        ["all", names(study.sets[0])]
    ]


def test_prevalence_that_differs_is_learned_and_is_no_signal():
    study = clear_study(individuals=600, risk_pattern="none", case_share=(0.1, 0.6))
    result = popstrata.run(study.genotypes, labels=study.labels, K=2, seed=1)
    assert not (result.sets.probability > 0.9).any()
    shares = 1 / (1 + np.exp(-result.traces[["baseline_pop1", "baseline_pop2"]].mean()))
    assert sorted(shares) == pytest.approx([0.1, 0.6], abs=0.05)


def test_informative_loci_are_told_from_the_rest():
    study = clear_study(
        individuals=400, fst=0, informative_share=0.25, frequency_range=(0.05, 0.95), risk_pattern="none"
    )
    result = popstrata.run(study.genotypes, K=2, seed=1)
    difference = np.abs(study.frequencies[0] - study.frequencies[1])
    assert result.ancestry_loci.probability[difference > 0.25].min() > 0.95
    assert result.ancestry_loci.probability[difference == 0].mean() < 0.15
    assert result.sets.empty


def test_chains_in_different_modes_are_not_averaged(tmp_path):
    """Two clusters can hold three equal populations in three ways."""
    study = clear_study(populations=3, risk_pattern="none", fst=0.3)
    result = popstrata.run(study.genotypes, K=2, seed=1, chains=16, start="random", sweeps=300, out=tmp_path)
    assert len(result.modes) > 1
    assert not result.summary["converged"]
    assert sorted(chain for mode in result.summary["modes"] for chain in mode["chains"]) == list(range(16))
    for mode in result.modes:
        assert memberships(mode).max(axis=1).mean() > 0.98


def test_a_known_start_numbers_the_populations():
    study = clear_study(population_sizes=(1, 3), risk_pattern="none")
    groups = [f"g{k}" if n % 5 else None for n, k in enumerate(study.populations)]
    result = popstrata.run(
        study.genotypes, K=2, populations=groups, start="populations", method="paper", sweeps=50
    )
    assert best_relabelling(memberships(result), study.populations)[0] == study.populations[1]
    assert accuracy(memberships(result), study.populations) == 1


def test_one_locus_with_any_risks_is_one_signal():
    rng = np.random.default_rng(0)
    genotypes, risks = rng.binomial(2, 0.4, (3000, 40)), np.array([0.05, 0.7, 0.9])
    genotypes[:, 20:] = 0
    result = popstrata.run(genotypes, labels=rng.random(3000) < risks[genotypes[:, 5]], K=1, seed=1)
    assert [loci for loci in result.sets.loci if "locus6" in loci.split(",")] == ["locus6"]
    assert result.association.pip_pop1[30:].max() == 0
    table = result.risks[result.risks.signal == 1]
    odds = (table.cases / table.controls).to_numpy()
    assert table.odds_ratio.to_numpy() == pytest.approx(odds / odds[0], rel=0.15)


@pytest.mark.parametrize(("alone", "expected"), [(0.1, ["locus6,locus9"]), (0.5, ["locus6", "locus9"])])
def test_neighbours_are_one_signal_only_if_they_act_together(alone, expected):
    rng = np.random.default_rng(0)
    genotypes = rng.binomial(2, 0.3, (2000, 40))
    risks = np.array([0.1, alone, 0.9])[(genotypes[:, [5, 8]] > 0).sum(axis=1)]
    result = popstrata.run(genotypes, labels=rng.random(2000) < risks, K=1, seed=1, chains=16, sweeps=500)
    assert sorted(result.sets.loci[result.sets.probability > 0.5]) == expected
    if alone == 0.1:
        assert result.sets.set_probability[0] > 0.99


def test_labels_and_groups_with_an_index_are_matched_by_id():
    study = clear_study(individuals=40, loci=20)
    ids = [f"s{n}" for n in range(40)]
    genotypes, labels = pd.DataFrame(study.genotypes, index=ids), pd.Series(study.labels, index=ids)
    options = {"K": 2, "seed": 1, "sweeps": 30, "no_labels": np.False_}
    in_order = popstrata.run(genotypes, labels=study.labels, populations=["a"] + [None] * 39, **options)
    groups = pd.Series([None, "a"], index=["s7", "s0"], dtype="string")
    matched = popstrata.run(genotypes, labels=labels[::-1], populations=groups, **options)
    pd.testing.assert_frame_equal(matched.association, in_order.association)
    pd.testing.assert_frame_equal(matched.groups, in_order.groups)
    with pytest.raises(popstrata.InputError, match="do not name the samples"):
        popstrata.run(genotypes, labels=labels.add_prefix("other"), **options)


def test_tables_follow_the_order_of_an_unsorted_input(tmp_path):
    bed = write_study(clear_study(individuals=40, loci=30), tmp_path)
    rows = [line.split("\t") for line in bed.with_suffix(".bim").read_text().splitlines()]
    lines = ["\t".join([str(1 + i % 2), row[1], "0", str(1000 - i), *row[4:]]) for i, row in enumerate(rows)]
    in_order = popstrata.run(bed, K=1, sweeps=10, ancestry_loci="all").frequencies
    bed.with_suffix(".bim").write_text("\n".join(lines) + "\n")
    result = popstrata.run(bed, K=1, sweeps=10, ancestry_loci="all")
    assert result.association.position.tolist() == list(range(1000, 970, -1))
    pd.testing.assert_frame_equal(result.frequencies, in_order)


def test_ids_stay_text_in_a_spreadsheet_and_come_back_unchanged(tmp_path):
    ids = ["006", "NA", "=1+1", "'=x", "-9", "@me", 'a"b', "tab\there"]
    genotypes = pd.DataFrame(clear_study(individuals=8, loci=20).genotypes, index=ids)
    result = popstrata.run(genotypes, K=2, sweeps=10, out=tmp_path)
    assert result.membership["sample"].tolist() == ids
    assert not any(line[0] in "=@" for line in (tmp_path / "membership.tsv").read_text().splitlines())


@pytest.mark.parametrize("method", ["bayes", "paper"])
@pytest.mark.parametrize(
    ("genotypes", "options"),
    [
        ([[0], [2]], {"K": 2}),
        ([[0, 0, 0]] * 4, {"K": 3}),
        ([[-1, 1], [-1, -1], [-1, 0], [-1, 2]], {"K": 2}),
        ([[-1, -1]] * 4, {"K": 2}),
        ([[0, 1, 2], [2, 1, 0]] * 3, {"K": 1, "max_set_size": 0}),
        ([[0, 1, 2], [2, 1, 0]] * 3, {"K": 2, "max_set_size": 9, "window": 99, "expected_set_size": (1, 3)}),
    ],
)
def test_the_smallest_inputs_give_probabilities(method, genotypes, options):
    labels = np.arange(len(genotypes)) % 2
    result = popstrata.run(np.array(genotypes), labels=labels, method=method, sweeps=40, seed=1, **options)
    assert memberships(result).sum(axis=1) == pytest.approx(1, abs=1e-5)


def test_the_demo_finds_what_it_planted(capsys):
    assert main(["demo"]) == 0
    report = capsys.readouterr().out.splitlines()
    assert float(report[0].split(": ")[1].split("%")[0]) > 85
    assert len(report) == 4
    assert report[3].startswith("Add --out")
    for line in report[1:3]:
        assert line.split("set is ")[1].split(", and")[0] == line.split("found ")[1].split(" (")[0]
