"""A full disk, damaged checkpoints and jobs too short for the last steps lose nothing."""

import errno
import os
import resource
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import popstrata
from popstrata.cli import main
from popstrata.driver import array_file, checkpoint, last_steps, pacing
from popstrata.driver.folder import LAST_STEPS
from popstrata.driver.manifest import Manifest
from popstrata.files import PARTIAL_SUFFIX
from popstrata.simulation import write_study
from tests.support.runs import clear_study, results, tables


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_study(clear_study(individuals=200, loci=150), tmp_path_factory.mktemp("study"))


def test_a_full_disk_at_each_file_is_one_message_and_loses_nothing(study, tmp_path, monkeypatch, capsys):
    """A limit on the size of files makes the system itself refuse, in the midst of each file."""
    start = ["run", str(study), "-K", "2", "--sweeps", "20", "--seed", "1", "--no-report", "--out"]
    whole, out = tmp_path / "whole", tmp_path / "run"
    assert main([*start, str(whole)]) == main(["pairs", str(whole), "--no-report"]) == 0
    failed, limits, with_name = [], resource.getrlimit(resource.RLIMIT_FSIZE), Path.with_name

    def limit_the_first_write(path, name):
        if name.endswith(PARTIAL_SUFFIX) and path.name not in failed:
            failed.append(path.name)
            size = (whole / path.name).stat().st_size if (whole / path.name).exists() else 20_000
            resource.setrlimit(resource.RLIMIT_FSIZE, (size // 2, limits[1]))
        return with_name(path, name)

    def attempt(*words):
        before = len(failed)
        try:
            status = main([*words, str(out), "--quiet"])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        lines = [line for line in capsys.readouterr().err.splitlines() if not line.startswith("Warning")]
        assert (status, len(lines)) == (len(failed) - before,) * 2, (failed, lines)
        assert not list(out.glob(f".*{PARTIAL_SUFFIX}"))
        return "".join(lines)

    monkeypatch.setattr(Path, "with_name", limit_the_first_write)
    capsys.readouterr()
    assert str(out) in attempt(*start)
    assert f"popstrata resume {out}" in attempt(*start)
    while message := attempt("resume", "--no-report"):
        assert f"popstrata resume {out}" in message
    while message := attempt("pairs", "--no-report"):
        assert "same command again" in message
    assert {"checkpoint.h5", "survey.h5", "traces.nc", "summary.json", "pairs.tsv"} < set(failed)
    assert tables(out) == tables(whole)


def states_during(act, folder, monkeypatch):
    """Copies of the folder as a kill would leave it, before each file is renamed or removed."""
    copies = []

    def copying(method):
        def copy_first(path, *given, **options):
            if path.is_relative_to(folder) and path.exists():
                copies.append(shutil.copytree(folder, folder.with_name(f"state{len(copies)}")))
            return method(path, *given, **options)

        return copy_first

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(Path, name, copying(getattr(Path, name)))
        act()
    return copies


@pytest.mark.parametrize("step", ["replacing", "extending"])
def test_a_kill_between_any_two_changes_to_the_folder(tmp_path, monkeypatch, step):
    bed, out = write_study(clear_study(individuals=60, loci=30), tmp_path), tmp_path / "run"
    options = {"K": 2, "ancestry": "discrete", "sweeps": 4, "chains": 1, "no_report": True, "quiet": True}
    popstrata.run(bed, out=out, seed=1, **options)

    def replacing(folder):
        if folder == out or Manifest.load(folder).settings.seed == 1:
            return popstrata.run(bed, out=folder, seed=2, overwrite=True, **options)
        return popstrata.resume(folder, no_report=True, quiet=True)

    def extending(folder):
        return popstrata.resume(folder, sweeps=6, no_report=True, quiet=True)

    act, before = {"replacing": replacing, "extending": extending}[step], results(out)
    states = states_during(lambda: act(out), out, monkeypatch)
    assert len(states) > 15
    for state in states:
        if (state / "summary.json").exists():
            assert results(state) in (before, results(out))
        act(state)
        assert results(state) == results(out)
        assert not list(state.glob(f".*{PARTIAL_SUFFIX}"))


@pytest.mark.parametrize("K", [2, "2,3"])
def test_pairs_outlive_a_stop_while_the_same_results_are_written_again(study, tmp_path, K):
    popstrata.run(study, out=tmp_path, K=K, ancestry="discrete", sweeps=4, seed=1, no_report=True)
    popstrata.pairs(tmp_path, no_report=True)
    expected = results(tmp_path)
    for sweeps in (None, 4, 6):
        (tmp_path / "summary.json").unlink()  # which is how writing begins
        popstrata.resume(tmp_path, sweeps=sweeps, no_report=True)
        assert not list(tmp_path.glob("pairs.*")) if sweeps == 6 else results(tmp_path) == expected


def test_no_room_for_the_folder_is_not_bad_input(study, tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "mkdir", refuse)
    assert main(["run", str(study), "--out", str(tmp_path / "run")]) == 1


def test_damage_anywhere_in_a_checkpoint_falls_back_or_does_no_harm(tmp_path):
    old, new = ({"schedule": np.array([sweep, 1]), "a/b": np.arange(9.0) + sweep} for sweep in (1, 2))
    checkpoint.save(tmp_path, "abc", old)
    checkpoint.save(tmp_path, "abc", new)
    sound, path = (tmp_path / checkpoint.NEWEST).read_bytes(), tmp_path / checkpoint.NEWEST
    places = np.flatnonzero(np.frombuffer(sound, np.uint8))[::3].tolist()
    flipped = [sound[:i] + bytes([sound[i] ^ 4]) + sound[i + 1 :] for i in places]
    for content in [b"", sound[:-1], sound[: len(sound) // 2], bytes(len(sound)), *flipped]:
        path.write_bytes(content)
        found = checkpoint.find(tmp_path, "abc")
        np.testing.assert_equal(array_file.load(found, "abc", 1), new if found == path else old)


def test_jobs_that_each_do_one_step_after_the_last_sweep_still_finish(study, tmp_path, monkeypatch):
    options = {"K": "2,3", "ancestry": "discrete", "sweeps": 20, "seed": 1, "no_report": True}
    monkeypatch.setattr("popstrata.association.doses._GENOTYPES_AT_ONCE", 200 * 25)
    popstrata.run(study, out=tmp_path / "whole", **options)
    monkeypatch.setattr(last_steps, "_GENOTYPES_A_BLOCK", 0)
    monkeypatch.setattr(last_steps, "_FEWEST_LOCI_A_BLOCK", 50)
    keep = last_steps.LastSteps._keep
    monkeypatch.setattr(
        last_steps.LastSteps, "_keep", lambda *given: (keep(*given), signal.raise_signal(signal.SIGTERM))
    )
    with pytest.raises(popstrata.Interrupted):
        popstrata.run(study, out=tmp_path / "run", **options)
    # Each K has the run without labels, three blocks of tests and the held-out fit.
    statuses = [main(["resume", str(tmp_path / "run"), "--no-report"]) for _ in range(10)]
    assert statuses == [143] * 9 + [0]
    assert tables(tmp_path / "run") == tables(tmp_path / "whole")
    assert not list(tmp_path.rglob(LAST_STEPS))


@pytest.mark.parametrize(("cost", "every", "saves"), [(0.1, None, 119), (30, None, 3), (30, 90, 60)])
def test_slow_checkpoints_are_spaced_out_unless_an_interval_is_given(monkeypatch, cost, every, saves):
    clock, times = [0.0], []

    def save():
        times.append(clock[0])
        clock[0] += cost

    monkeypatch.setattr(pacing, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    saver = pacing.Saver(save, every)
    while clock[0] < 7200:
        clock[0] += 0.125
        saver.save_if_due()
    assert len(times) == saves
