"""`popstrata pairs`, as a user runs it."""

import logging
import shutil
import signal

import numpy as np
import pytest
from scipy import stats

import popstrata
from popstrata import InputError, Interrupted
from popstrata.cli import main
from popstrata.driver import array_file, pair_progress
from popstrata.driver.folder import PAIR_PROGRESS, locked
from tests.support.runs import clear_study, launch, wait_for


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A run with a far pair planted in each of two populations, and the table that it should give."""
    planted = {
        "risk_pattern": "epistasis",
        "causal_frequency_range": (0.3, 0.5),
        "max_set_size": 2,
        "epistasis_contrast": 0.8,
    }
    study = clear_study(individuals=1000, loci=1500, window=1500, missing_rate=0.01, fst=0.03, **planted)
    folder, copy = tmp_path_factory.mktemp("run"), tmp_path_factory.mktemp("copy") / "run"
    popstrata.run(study.genotypes, labels=study.labels, K=2, out=folder, seed=1, sweeps=20, chains=1)
    return study, folder, popstrata.pairs(shutil.copytree(folder, copy), threads=1)


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished[1], tmp_path / "run")


def written(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*pairs*")}


def stop_after_some_tiles(folder, monkeypatch, **options):
    def save(saved, tiles, shortlist, save=pair_progress.SavedProgress.save):
        save(saved, tiles, shortlist)
        if tiles == 3:
            signal.raise_signal(signal.SIGTERM)

    with monkeypatch.context() as patch:
        patch.setattr(pair_progress.SavedProgress, "save", save)
        with pytest.raises(Interrupted, match="same command"):
            popstrata.pairs(folder, checkpoint_every=0, **options)


def test_planted_pairs_lead_the_table(finished):
    study, _, result = finished
    pairs, summary = result.pairs, result.pair_summary
    assert pairs.p.is_monotonic_increasing
    assert set(pairs.population) == {"1", "2", "all"}
    assert pairs.p.to_numpy() == pytest.approx(
        stats.chi2.sf(pairs.statistic / pairs.scale, pairs.df), rel=1e-2
    )
    assert (summary["tests"], summary["listed"], summary["capped"]) == (
        3 * 1500 * 1499 // 2,
        len(pairs),
        False,
    )
    names = result.association.locus.to_numpy()
    significant = pairs[pairs.p_bonferroni < 0.01]
    assert set(zip(significant.locus1, significant.locus2, strict=True)) == {
        tuple(names[list(pair)]) for pair in study.sets
    }


def test_threads_change_nothing_and_the_command_reports(finished, folder, capsys):
    assert main(["pairs", str(folder), "--threads", "3", "--memory", "8G"]) == 0
    assert written(folder) == written(finished[2].folder)
    assert "Interaction in population" in capsys.readouterr().out


def test_killed_and_then_stopped_gives_the_same_bytes(finished, folder, monkeypatch, caplog):
    stop_after_some_tiles(folder, monkeypatch)
    before = (folder / PAIR_PROGRESS).stat().st_ino
    process = launch("pairs", folder, "--checkpoint-every", 0, "--threads", 1)
    while process.poll() is None and (folder / PAIR_PROGRESS).stat().st_ino == before:
        wait_for(folder / PAIR_PROGRESS, process)
    process.kill()
    assert "from tile 4 of 21" in process.communicate()[1]
    caplog.clear()
    with caplog.at_level(logging.INFO):
        popstrata.pairs(folder, threads=2)
    assert "from tile 0" not in caplog.text
    assert written(folder) == written(finished[2].folder)


@pytest.mark.parametrize("fault", ["damaged", "other options"])
def test_progress_that_does_not_fit_is_not_used(finished, folder, monkeypatch, fault):
    stop_after_some_tiles(folder, monkeypatch, **({} if fault == "damaged" else {"max_p": 1e-9}))
    if fault == "damaged":
        content = bytearray((folder / PAIR_PROGRESS).read_bytes())
        content[len(content) // 2 :] = bytes(len(content) - len(content) // 2)
        (folder / PAIR_PROGRESS).write_bytes(content)
    popstrata.pairs(folder)
    assert written(folder) == written(finished[2].folder)


def test_the_cap_keeps_the_best_and_is_stated(finished, folder, caplog):
    result = popstrata.pairs(folder, max_pairs=7)
    assert result.pairs.equals(finished[2].pairs[:7])
    assert result.pair_summary["capped"]
    assert "--max-pairs" in caplog.text
    assert popstrata.pairs(folder, max_p=1e-200).pairs.empty


def test_one_population_lists_each_pair_once_until_the_run_changes(tmp_path):
    study = clear_study(loci=20, populations=1, fst=0)
    options = {"labels": study.labels, "K": 1, "out": tmp_path, "sweeps": 8, "chains": 1, "seed": 1}
    assert not hasattr(popstrata.run(study.genotypes, **options), "pairs")
    assert popstrata.pairs(tmp_path).pairs.population.tolist() == ["1"] * 190
    assert len(popstrata.resume(tmp_path).pairs) == 190
    popstrata.resume(tmp_path, sweeps=12)
    assert not written(tmp_path)
    popstrata.pairs(tmp_path)
    popstrata.run(study.genotypes, **options, overwrite=True)
    assert not written(tmp_path)


def test_a_covariate_of_the_run_is_respected(tmp_path):
    rng = np.random.default_rng(0)
    genotypes = rng.binomial(2, 0.5, (1500, 40))
    covariate = ((genotypes[:, 3] == 1) != (genotypes[:, 30] == 1)) + rng.normal(0, 0.5, 1500)
    labels = rng.logistic(size=1500) < 2 * covariate - 1
    options = {"labels": labels, "K": 1, "out": tmp_path, "sweeps": 8, "chains": 1, "seed": 1}
    popstrata.run(genotypes, **options)
    assert popstrata.pairs(tmp_path).pair_summary["significant"] == 1
    popstrata.run(genotypes, **options, covar=covariate[:, None], overwrite=True)
    result = popstrata.pairs(tmp_path)
    assert result.pair_summary["adjusted"]
    assert result.pairs.p.min() > 1e-5


def test_refusals(folder, tmp_path):
    for options, message in (
        ({"max_p": 0}, "--max-p is 0"),
        ({"max_pairs": 0}, "--max-pairs is 0"),
        ({"memory": "20M"}, "Give --memory"),
        ({"sweeps": 5}, "no option sweeps"),
    ):
        with pytest.raises(InputError, match=message):
            popstrata.pairs(folder, **options)
    with locked(folder), pytest.raises(InputError, match="Another popstrata process"):
        popstrata.pairs(folder)
    array_file.save(folder / PAIR_PROGRESS, "0", pair_progress.VERSION + 1, {})
    with pytest.raises(InputError, match="newer popstrata"):
        popstrata.pairs(folder)
    (folder / "summary.json").unlink()
    with pytest.raises(InputError, match="popstrata resume"):
        popstrata.pairs(folder)
    with pytest.raises(InputError, match="holds no run"):
        popstrata.pairs(tmp_path / "nothing")
    assert not (tmp_path / "nothing").exists()
    popstrata.run(clear_study(loci=20).genotypes, K=1, out=tmp_path / "unlabelled", sweeps=8, chains=1)
    with pytest.raises(InputError, match="no labels"):
        popstrata.pairs(tmp_path / "unlabelled")
