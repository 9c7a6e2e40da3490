"""The same seed gives the same bytes, however the run was stopped, threaded or streamed."""

import runpy
import signal
import time
from pathlib import Path

import pytest

import popstrata
from popstrata.driver import budget, checkpoint
from popstrata.sampler import schedule
from tests.support.runs import clear_study, launch, tables, wait_for

RUNS = {
    "bayes": {"K": 2, "sweeps": 240, "burn_in": 160, "chains": 3, "thin": 2},
    "paper": {"K": 3, "sweeps": 24, "burn_in": 8, "chains": 2, "method": "paper"},
    "admixed": {"K": 3, "sweeps": 50, "burn_in": 36, "chains": 2, "ancestry": "admixed"},
}


def words(options):
    return [
        word
        for name, value in options.items()
        for word in ("-K" if name == "K" else f"--{name}".replace("_", "-"), value)
    ]


@pytest.fixture(scope="module", params=RUNS)
def reference(request, bed, tmp_path_factory):
    options, folder = RUNS[request.param] | {"seed": 5}, tmp_path_factory.mktemp("reference")
    popstrata.run(bed, out=folder, threads=1, **options)
    return options, tables(folder)


@pytest.mark.parametrize(("threads", "spare"), [(3, 2**30), (1, 0), (2, 400_000)])
def test_threads_and_memory_change_nothing(reference, bed, tmp_path, monkeypatch, threads, spare):
    options, expected = reference
    monkeypatch.setattr(budget, "divide", lambda *_: budget.Budget(threads, spare))
    monkeypatch.setattr("popstrata.sampler.code_pool.POOL_BYTES", 0)
    monkeypatch.setattr("popstrata.driver.stream._SECONDS_WORTH_A_THREAD", 1e-9)
    popstrata.run(bed, out=tmp_path, **options)
    assert tables(tmp_path) == expected


def test_extending_equals_running_longer(reference, bed, tmp_path):
    options, expected = reference
    first = popstrata.run(bed, out=tmp_path, **options | {"sweeps": options["burn_in"] + 5})
    result = popstrata.resume(tmp_path, sweeps=options["sweeps"])
    assert tables(tmp_path) == expected
    assert result.summary["resumed_at"] == [options["burn_in"] + 5]
    assert len(first.traces) < len(result.traces)


def test_a_damaged_checkpoint_falls_back_to_the_one_before(reference, bed, tmp_path, caplog):
    options, expected = reference
    popstrata.run(bed, out=tmp_path, **options | {"sweeps": options["burn_in"] + 3})
    popstrata.resume(tmp_path, sweeps=options["burn_in"] + 6)
    content = bytearray((tmp_path / checkpoint.NEWEST).read_bytes())
    content[len(content) // 2 :: 97] = bytes(byte ^ 1 for byte in content[len(content) // 2 :: 97])
    (tmp_path / checkpoint.NEWEST).write_bytes(content)
    result = popstrata.resume(tmp_path, sweeps=options["sweeps"])
    assert "damaged" in caplog.text
    assert result.summary["resumed_at"] == [options["burn_in"] + 3] * 2
    assert tables(tmp_path) == expected


def test_killed_while_importing_and_then_while_sampling(reference, bed, tmp_path):
    options, expected = reference
    for command, sign in (
        (["run", bed, "--out", tmp_path, *words(options)], "run.json"),
        (["resume", tmp_path], checkpoint.PREVIOUS),
    ):
        process = launch(*command, "--checkpoint-every", 0)
        wait_for(tmp_path / sign, process)
        time.sleep(0.01)
        process.kill()
        process.communicate()
    assert not (tmp_path / "summary.json").exists()
    popstrata.resume(tmp_path)
    assert tables(tmp_path) == expected
    assert not list(tmp_path.glob(".*.partial"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_a_checkpoint_and_the_folder_has_one_writer(bed, tmp_path, number):
    process = launch("run", bed, "--out", tmp_path, "-K", 2, "--sweeps", 10**5, "--burn-in", 0, "--no-labels")
    while "Sampling" not in process.stderr.readline():
        assert process.poll() is None
    with pytest.raises(popstrata.InputError, match="Another popstrata process"):
        popstrata.resume(tmp_path)
    process.send_signal(number)
    _, errors = process.communicate()
    assert process.returncode == 128 + number
    assert "popstrata resume" in errors
    assert "Traceback" not in errors
    assert (tmp_path / checkpoint.NEWEST).exists()


def test_a_run_of_no_set_length_resumes_exactly(tmp_path, monkeypatch):
    """Across a failed check that lengthens the burn-in."""
    study = clear_study(individuals=100, loci=40)
    monkeypatch.setattr("popstrata.summary.findings.LEAST_EFFECTIVE_SIZE", 10**9)
    monkeypatch.setattr(schedule, "DISCRETE", schedule.DISCRETE._replace(second_checks=(1900,)))
    options = {"labels": study.labels, "K": 2, "seed": 1, "chains": 2}
    whole = popstrata.run(study.genotypes, out=tmp_path / "whole", **options)
    assert (whole.summary["sweeps"], whole.summary["burn_in"], whole.summary["converged"]) == (
        1900,
        1800,
        False,
    )

    def stop_twice(self, done, *_, **__):
        if done in (620, 999):
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr("popstrata.driver.progress.Progress.show", stop_twice)
    with pytest.raises(popstrata.Interrupted):
        popstrata.run(study.genotypes, out=tmp_path / "parts", **options)
    with pytest.raises(popstrata.Interrupted):
        popstrata.resume(tmp_path / "parts")
    assert popstrata.resume(tmp_path / "parts").summary["resumed_at"] == [621, 1000]
    assert tables(tmp_path / "parts") == tables(tmp_path / "whole")


def test_a_signal_while_results_are_written_is_not_lost(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "popstrata.driver.single.remove_other_modes", lambda _: signal.raise_signal(signal.SIGTERM)
    )
    with pytest.raises(popstrata.Interrupted, match="results are complete"):
        popstrata.run([[0, 1], [1, 2]], K=1, sweeps=10, out=tmp_path)
    assert popstrata.load(tmp_path).summary["sweeps"] == 10


def test_the_summary_is_enough_to_replay_a_run(tmp_path):
    study = clear_study(individuals=60, loci=30)
    first = popstrata.run(study.genotypes, labels=study.labels, K=2, sweeps=40, out=tmp_path / "first")
    popstrata.run(study.genotypes, labels=study.labels, out=tmp_path / "again", **first.summary["settings"])
    assert tables(tmp_path / "again") == tables(tmp_path / "first")


def test_the_example_script_starts_a_run_and_then_continues_it(bed, tmp_path, monkeypatch):
    script = runpy.run_path(Path(__file__).parents[2] / "scripts" / "long_run.py")
    for sweeps in ("40", "60"):
        monkeypatch.setattr(
            "sys.argv", ["long_run.py", str(bed), str(tmp_path), "-K", "2", "--sweeps", sweeps]
        )
        assert script["main"]() == 0
    assert popstrata.load(tmp_path).summary["resumed_at"] == [40]
