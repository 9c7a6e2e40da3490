"""On Dask, runs and scans give the bytes of a local run, whatever happens to the workers or the client."""

import logging
import os
import signal
import socket
import subprocess
import sys

import pytest

import popstrata
from popstrata.driver import checkpoint
from popstrata.sampler import schedule
from popstrata.simulation import write_study
from tests.support.runs import clear_study, tables

dask, distributed = pytest.importorskip("dask"), pytest.importorskip("distributed")

RUNS = {
    "no set length": {"K": 2, "chains": 3},
    "admixed": {"K": 3, "ancestry": "admixed", "sweeps": 50, "burn_in": 36},
    "point": {"K": 3, "method": "point", "chains": 3},
    "grid": {"K": "1-3", "ancestry": "discrete", "sweeps": 80, "chains": 2},
}


def local_cluster(workers, **options):
    quiet = {"dashboard_address": None, "silence_logs": logging.CRITICAL}
    quiet["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    return distributed.LocalCluster(
        n_workers=workers, threads_per_worker=2, host="127.0.0.1", **quiet, **options
    )


@pytest.fixture(scope="module")
def client():
    with (
        local_cluster(2, processes=False, protocol="tcp://", memory_limit=0) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_study(clear_study(missing_rate=0.01), tmp_path_factory.mktemp("study"))


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(schedule, "DISCRETE", schedule.Lengths(20, (30, 40), 80, (90, 100)))
    monkeypatch.setattr("popstrata.association.doses._GENOTYPES_AT_ONCE", 300 * 32)
    monkeypatch.setattr("popstrata.driver.last_steps._GENOTYPES_A_BLOCK", 0)
    monkeypatch.setattr("popstrata.driver.last_steps._FEWEST_LOCI_A_BLOCK", 64)


def local_tables(study, folder, **options):
    """With the loci tested in one piece."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("popstrata.driver.last_steps._FEWEST_LOCI_A_BLOCK", 10**9)
        popstrata.run(study, out=folder / "local", seed=1, **options)
    return tables(folder / "local")


def when_shown(monkeypatch, act, *counts):
    """Act once at each of these counts of progress, or soon after."""
    left = list(counts)

    def show(progress, done, *_, **__):
        if progress._unit == "sweeps" and left and done >= left[0]:
            left.pop(0)
            act()

    monkeypatch.setattr("popstrata.driver.pacing.Progress.show", show)
    return left


@pytest.mark.parametrize("kind", RUNS)
def test_the_same_bytes_with_no_sweep_on_the_client(client, study, tmp_path, monkeypatch, kind):
    expected, sweep = local_tables(study, tmp_path, **RUNS[kind]), popstrata.sampler.chains.Chains.sweep
    workers = set()

    def watched(*arguments):
        workers.add(distributed.get_worker().address)
        return sweep(*arguments)

    monkeypatch.setattr("popstrata.sampler.chains.Chains.sweep", watched)
    popstrata.run(study, out=tmp_path / "dask", seed=1, client=client, **RUNS[kind])
    assert tables(tmp_path / "dask") == expected
    assert len(workers) == (0 if kind == "point" else 2)
    assert not list(tmp_path.rglob("*.progress.h5"))


def test_pairs_through_an_address(client, study, tmp_path):
    popstrata.run(study, out=tmp_path, K=2, sweeps=20, seed=1)
    popstrata.pairs(tmp_path, max_pairs=50)
    expected = [(tmp_path / name).read_bytes() for name in ("pairs.tsv", "pairs.json")]
    (tmp_path / "pairs.tsv").unlink()
    popstrata.pairs(tmp_path, max_pairs=50, scheduler=client.scheduler.address)
    assert [(tmp_path / name).read_bytes() for name in ("pairs.tsv", "pairs.json")] == expected


@pytest.mark.parametrize("kind", ["admixed", "grid"])
def test_a_signal_saves_a_checkpoint_that_moves_between_cluster_and_process(
    client, study, tmp_path, monkeypatch, kind
):
    expected, out = local_tables(study, tmp_path, **RUNS[kind]), tmp_path / "dask"
    when_shown(monkeypatch, lambda: os.kill(os.getpid(), signal.SIGTERM), 10, 38)
    with pytest.raises(popstrata.Interrupted, match="popstrata resume"):
        popstrata.run(study, out=out, seed=1, client=client, checkpoint_every=0.001, **RUNS[kind])
    assert list(out.rglob(checkpoint.NEWEST))
    with pytest.raises(popstrata.Interrupted):
        popstrata.resume(out)
    assert len(popstrata.resume(out, client=client).summary["resumed_at"]) >= 2
    assert tables(out) == expected


def test_a_killed_worker_costs_only_its_task_and_a_lost_scheduler_nothing(study, tmp_path, monkeypatch):
    monkeypatch.undo()  # these workers are other processes
    options, out = {"K": 2, "ancestry": "discrete", "sweeps": 400, "chains": 2}, tmp_path / "dask"
    expected = local_tables(study, tmp_path, **options)
    with local_cluster(0, processes=False, protocol="tcp://") as cluster:
        words = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        words += ["--no-nanny", "--no-dashboard", "--nthreads=1", "--host=127.0.0.1", "--memory-limit=0"]
        workers = [subprocess.Popen(words, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            cluster.wait_for_workers(2)
            # Stopped first, so that it dies with a task that it has been given.
            acts = [
                lambda: (
                    workers[0].send_signal(signal.SIGSTOP),
                    cluster.loop.add_callback(cluster.loop.call_later, 0.3, workers[0].kill),
                ),
                cluster.close,
            ]
            left = when_shown(monkeypatch, lambda: acts.pop(0)(), 130, 300)
            machine = {"scheduler": cluster.scheduler_address, "checkpoint_every": 0.01}
            with pytest.raises(ConnectionError, match=r"scheduler at .* is lost"):
                popstrata.run(study, out=out, seed=1, **machine, **options)
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert not left
    assert popstrata.resume(out).summary["resumed_at"][0] >= 300
    assert tables(out) == expected


def test_a_cluster_that_cannot_serve_gets_one_clear_message(client, study, tmp_path, monkeypatch):
    def refused(message, **machine):
        with pytest.raises(popstrata.InputError, match=message):
            popstrata.run(study, out=tmp_path / "run", K=2, sweeps=10, **machine)
        assert not (tmp_path / "run" / "run.json").exists()

    refused("either it or client=", client=client, scheduler="tcp://127.0.0.1:1")
    refused("Give a running, synchronous", client="tcp://127.0.0.1:1")
    refused("an address such as", scheduler="")
    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": "100ms"}):
        silent.bind(("127.0.0.1", 0))
        refused("No Dask scheduler answers", scheduler=f"127.0.0.1:{silent.getsockname()[1]}")
    with monkeypatch.context() as patch:
        entry = popstrata.driver.cluster.worker.entry()
        patch.setattr("popstrata.driver.cluster.worker.entry", lambda: entry)
        patch.setattr("popstrata.__version__", "0.0.1")
        refused("has popstrata 0.0.1, and this is popstrata", client=client)
    with monkeypatch.context() as patch:
        patch.setattr("pathlib.Path.absolute", lambda path: path / "elsewhere" if path.is_dir() else path)
        refused("cannot see .* file system that all workers have", client=client)
    monkeypatch.setitem(sys.modules, "distributed", None)
    refused(r"popstrata\[dask\]", scheduler="tcp://127.0.0.1:1")


def test_without_a_scheduler_dask_is_not_imported(study):
    code = "import sys, popstrata; popstrata.run(sys.argv[1], K=1, sweeps=4); sys.exit('dask' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, study]).returncode == 0
