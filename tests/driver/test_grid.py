"""Runs over several values of K."""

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
    trace = result.by_K[2].traces.query("chain == 0").log_likelihood
    assert by_k.first()[2] == pytest.approx(trace.mean() - trace.var(ddof=0) / 2)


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
