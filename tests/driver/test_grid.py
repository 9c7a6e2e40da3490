"""Runs over several values of K."""

import shutil
import signal

import numpy as np
import pytest

import popstrata
from popstrata.driver.masking import FOLDS, Masked
from popstrata.summary.replicates import delta_k
from popstrata_kernels.calls import unpack_calls
from popstrata_kernels.counts import index_planes
from tests.support.calls import random_calls
from tests.support.memory import source_of
from tests.support.runs import clear_study, memberships, tables

OPTIONS = {"K": "1-4", "seed": 1, "chains": 3, "sweeps": 60, "burn_in": 30, "quiet": True}


@pytest.fixture(scope="module")
def study():
    return clear_study(individuals=150, populations=3, population_sizes=(1, 3, 2))


@pytest.fixture(scope="module")
def result(study, tmp_path_factory):
    return popstrata.run(study.genotypes, labels=study.labels, out=tmp_path_factory.mktemp("grid"), **OPTIONS)


def test_the_top_of_the_folder_describes_the_chosen_k(result):
    assert (result.summary["K"], list(result.by_K)) == (3, [1, 2, 3, 4])
    for name in ("membership.tsv", "association.tsv", "ancestry.Q"):
        assert (result.folder / name).read_bytes() == (result.folder / "K3" / name).read_bytes()
    assert len(popstrata.pairs(result.folder, quiet=True).pairs)


def test_one_table_compares_them(result):
    table, replicates = result.choice_of_K.set_index("K"), result.replicates
    assert replicates.seed.nunique() == 12
    by_k = replicates.groupby("K").log_evidence
    bend = abs(by_k.mean()[4] - 2 * by_k.mean()[3] + by_k.mean()[2])
    assert table.delta_K[3] == pytest.approx(bend / by_k.std()[3], rel=1e-3)
    assert table.delta_K[[1, 4]].isna().all()
    assert (
        table.held_out_fit[1] < table.held_out_fit[2] < table.held_out_fit[3] > table.held_out_fit[4] - 0.003
    )


def test_ln_p_of_d_charges_every_prior_alike_for_its_frequencies(study):
    options = {"K": 1, "seed": 1, "chains": 1, "sweeps": 2000, "quiet": True}
    default, sampled = (
        popstrata.run(study.genotypes, frequencies=own, **options) for own in ("auto", "independent")
    )
    trace = sampled.traces.log_likelihood
    assert sampled.summary["log_evidence"] == pytest.approx(trace.mean() - trace.var(ddof=0) / 2)
    assert default.summary["log_evidence"] == pytest.approx(sampled.summary["log_evidence"], abs=12)


def test_the_summary_replays_the_whole_grid(study, result):
    again = popstrata.run(study.genotypes, labels=study.labels, quiet=True, **result.summary["settings"])
    assert again.summary["seed"] == OPTIONS["seed"]
    assert again.replicates.equals(result.replicates)


def test_delta_k_needs_both_neighbours():
    values = delta_k(
        {1: np.array([0.0, 0]), 2: np.array([9.0, 11]), 3: np.array([12.0, 12]), 5: np.array([1.0, 2])}
    )
    np.testing.assert_allclose(values, [np.nan, 8 / np.sqrt(2), np.nan, np.nan])


def test_populations_keep_their_numbers_across_replicates_and_k(result):
    before, after = (memberships(result.by_K[K]) for K in (2, 3))
    assert (after.T @ before)[:2].argmax(axis=1).tolist() == [0, 1]
    for replicate in result.replicates.query("K == 3 and mode == 1").replicate:
        np.testing.assert_allclose(
            np.loadtxt(result.folder / f"replicates/K3_r{replicate}.Q"), after, atol=0.05
        )


def test_a_grid_resumes_and_extends_to_the_same_bytes(study, result, tmp_path, monkeypatch):
    sweeps = iter(range(10**6))
    monkeypatch.setattr(
        "popstrata.driver.progress.Progress.show",
        lambda self, *_, **__: (
            self._unit == "sweeps" and next(sweeps) in (50, 100) and signal.raise_signal(signal.SIGTERM)
        ),
    )
    with pytest.raises(popstrata.Interrupted):
        popstrata.run(study.genotypes, labels=study.labels, out=tmp_path, **OPTIONS | {"sweeps": 40})
    with pytest.raises(popstrata.Interrupted):
        popstrata.resume(tmp_path, quiet=True)
    with pytest.raises(popstrata.InputError, match="already done"):
        popstrata.resume(tmp_path, sweeps=35, quiet=True)
    popstrata.resume(tmp_path, sweeps=60, quiet=True)
    assert tables(tmp_path) == {
        name: data for name, data in tables(result.folder).items() if name != "pairs.tsv"
    }


def test_overwriting_removes_the_earlier_grid_and_nothing_else(study, tmp_path):
    options = OPTIONS | {"K": [2, 3], "sweeps": 32, "out": tmp_path}
    popstrata.run(study.genotypes, **options)
    (tmp_path / "K2/notes.txt").write_text("mine")
    popstrata.run(study.genotypes, overwrite=True, **options | {"K": 2})
    assert [path.name for path in tmp_path.glob("*/*")] == ["notes.txt"]
    popstrata.run(study.genotypes, **options | {"K": 3, "out": tmp_path / "K3"})
    with pytest.raises(popstrata.InputError, match="K3 is in the way"):
        popstrata.run(study.genotypes, overwrite=True, **options)


def test_a_grid_and_its_parts_do_not_take_each_others_folders(study, tmp_path):
    grid, options = tmp_path / "grid", OPTIONS | {"sweeps": 32, "K": "1-2"}
    popstrata.run(study.genotypes, out=grid, **options)
    shutil.copytree(grid / "K2", tmp_path / "kept/K2")
    popstrata.resume(tmp_path / "kept/K2", quiet=True)
    assert [path.name for path in (tmp_path / "kept").iterdir()] == ["K2"]
    (grid / "run.json").write_text("{")
    popstrata.run(study.genotypes, out=grid, overwrite=True, **options)
    popstrata.run(study.genotypes, out=grid / "K2", overwrite=True, **options | {"K": 3})
    with pytest.raises(popstrata.InputError, match="K2 holds another run"):
        popstrata.resume(grid, quiet=True)


def test_a_choice_that_cannot_be_run_leaves_the_earlier_run(tmp_path):
    study = clear_study(individuals=60, loci=1000)
    options = {"labels": study.labels, "out": tmp_path, "quiet": True}
    popstrata.run(study.genotypes, K=2, sweeps=10, **options)
    before = tables(tmp_path)
    with pytest.raises(popstrata.InputError, match="would never finish"):
        popstrata.run(study.genotypes, overwrite=True, method="paper", window=100, max_set_size=4, **options)
    assert tables(tmp_path) == before


def test_a_grid_of_point_fits_needs_no_folder(study):
    result = popstrata.run(study.genotypes, K=range(2, 5), method="point", chains=2, seed=1, quiet=True)
    assert result.summary["best_K_by"]["held_out_fit"] == 3
    assert result.by_K[4].folder is None


@pytest.mark.parametrize("ploidy", [1, 2, 3])
def test_every_call_is_either_shown_or_hidden(ploidy):
    source = source_of(random_calls(np.random.default_rng(0), 70, [2, 5, 1, 3] * 10, ploidy, missing=0.1))
    whole, shown, hidden = (
        np.sort(unpack_calls(index_planes(own.read_planes(3, 40), 37), 70), axis=1)
        for own in (source, Masked(source, 70), Masked(source, 70, only_hidden=True))
    )
    spare = whole.max()
    assert (np.minimum(shown, hidden) == whole).all()
    assert (np.maximum(shown, hidden) == spare).all()
    assert np.mean(hidden < spare) == pytest.approx(np.mean(whole < spare) / FOLDS, rel=0.1)
