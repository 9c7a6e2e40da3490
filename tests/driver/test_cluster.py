"""On Dask, runs and scans give the bytes of a local run, whatever happens to the workers or the client."""

import contextlib
import importlib
import logging
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import popstrata
from popstrata.cli import main
from popstrata.driver import checkpoint
from popstrata.driver.cluster.packing import pack
from popstrata.point import PointFit
from popstrata.sampler import schedule
from popstrata.sampler.batches import Batches
from popstrata.sampler.chains import Chains
from popstrata.simulation import write_study
from tests.support.runs import clear_study, results

dask, distributed = pytest.importorskip("dask"), pytest.importorskip("distributed")

PLAIN = {"seed": 1, "no_report": True}
RUNS = {
    "no set length": {"K": 2, "chains": 3},
    "covariates": {"K": 2, "sweeps": 60, "covar": np.random.default_rng(0).normal(size=(300, 2))},
    "admixed": {"K": 3, "ancestry": "admixed", "sweeps": 50, "burn_in": 36},
    "batched": {"K": 3, "method": "paper", "no_labels": True, "chains": 3, "sweeps": 300},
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


def local_results(study, folder, **options):
    """With the loci tested in one piece."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("popstrata.driver.last_steps._FEWEST_LOCI_A_BLOCK", 10**9)
        popstrata.run(study, out=folder / "local", **PLAIN, **options)
    return results(folder / "local")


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
    expected, workers = local_results(study, tmp_path, **RUNS[kind]), set()

    def watched(function):
        def on_a_worker(*arguments, **options):
            workers.add(distributed.get_worker().address)
            return function(*arguments, **options)

        return on_a_worker

    monkeypatch.setattr("popstrata.sampler.batches._SECONDS_A_CALL", 2e-4)
    for owner, name in ((Chains, "_update"), (Batches, "run"), (PointFit, "step")):
        monkeypatch.setattr(owner, name, watched(getattr(owner, name)))
    popstrata.run(study, out=tmp_path / "dask", client=client, **PLAIN, **RUNS[kind])
    assert results(tmp_path / "dask") == expected
    assert len(workers) == 2
    assert not list(tmp_path.rglob("*.progress.h5"))


def test_arrays_travel_with_their_layout():
    whole = np.arange(24.0).reshape(4, 6)
    views = [whole, whole.T, whole[::-1, 1::2], whole[:1], whole.T[:1], whole.T[:0], whole[0, 0, ...]]
    views += [
        np.broadcast_to(whole[0], (3, 6)),
        whole[0][None][:0],
        np.zeros(1, "i4,f8"),
        np.array(["a"], object),
    ]
    for view, copy in zip(views, pickle.loads(pack(views)), strict=True):
        np.testing.assert_array_equal(copy, view, strict=True)
        assert copy.strides == view.strides


def test_pairs_through_an_address(client, study, tmp_path):
    popstrata.run(study, out=tmp_path, K=2, sweeps=20, **PLAIN)
    words = ["pairs", str(tmp_path), "--max-pairs=50", "--no-report"]
    assert main(words) == 0
    expected = results(tmp_path)
    (tmp_path / "pairs.tsv").unlink()
    assert main([*words, "--scheduler", client.scheduler.address]) == 0
    assert results(tmp_path) == expected


@pytest.mark.parametrize("kind", ["admixed", "grid"])
def test_tasks_may_run_twice_and_checkpoints_move_between_cluster_and_process(
    client, study, tmp_path, monkeypatch, kind
):
    expected, out = local_results(study, tmp_path, **RUNS[kind]), tmp_path / "dask"
    task = importlib.import_module("popstrata.driver.cluster.worker").entry()
    monkeypatch.setattr(
        "popstrata.driver.cluster.worker.entry", lambda: lambda *given: [task(*given), task(*given)][1]
    )
    when_shown(monkeypatch, lambda: os.kill(os.getpid(), signal.SIGTERM), 10, 38)
    with pytest.raises(popstrata.Interrupted, match="popstrata resume"):
        popstrata.run(study, out=out, client=client, checkpoint_every=0.001, **PLAIN, **RUNS[kind])
    assert list(out.rglob(checkpoint.NEWEST))
    with pytest.raises(popstrata.Interrupted):
        popstrata.resume(out)
    assert len(popstrata.resume(out, client=client, no_report=True).summary["resumed_at"]) >= 2
    assert results(out) == expected


def test_a_connection_that_breaks_for_a_moment_costs_only_the_tasks_in_hand(
    client, study, tmp_path, monkeypatch
):
    options, advance, moments = (
        {"K": 2, "ancestry": "discrete", "sweeps": 40, "chains": 2},
        Chains.advance,
        {7, 33},
    )
    expected = local_results(study, tmp_path, **options)

    def cut_off(chains, most):
        with contextlib.suppress(KeyError):
            moments.remove(chains.schedule.sweep)
            client.loop.add_callback(client.scheduler_comm.comm.abort)
        advance(chains, most)

    monkeypatch.setattr(Chains, "advance", cut_off)
    popstrata.run(study, out=tmp_path / "dask", client=client, **PLAIN, **options)
    assert not moments
    assert results(tmp_path / "dask") == expected


def test_a_killed_worker_costs_only_its_task_and_a_lost_scheduler_nothing(study, tmp_path, monkeypatch):
    monkeypatch.undo()  # these workers are other processes
    options, out = {"K": 2, "ancestry": "discrete", "sweeps": 400, "chains": 2}, tmp_path / "dask"
    expected = local_results(study, tmp_path, **options)
    brief = dask.config.set({"distributed.comm.timeouts.connect": "2s"})
    with brief, local_cluster(0, processes=False, protocol="tcp://") as cluster:
        words = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        words += ["--no-nanny", "--no-dashboard", "--nthreads=1", "--host=127.0.0.1", "--memory-limit=0"]
        words += ["--dashboard-address=127.0.0.1:0"]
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
                popstrata.run(study, out=out, **PLAIN, **machine, **options)
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert not left
    assert popstrata.resume(out, no_report=True).summary["resumed_at"][0] >= 300
    assert results(out) == expected


def test_a_signal_is_heard_with_no_worker_and_an_adaptive_cluster_starts_one(study, tmp_path, caplog):
    with (
        local_cluster(0, processes=False, protocol="tcp://", memory_limit=0) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):

        def signal_once_waiting():
            while not cluster.scheduler.tasks:
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=signal_once_waiting, daemon=True).start()
        with pytest.raises(popstrata.Interrupted, match=r"waiting for a Dask worker\. Continue with"):
            popstrata.run(study, out=tmp_path, K=2, ancestry="discrete", sweeps=4, client=client, **PLAIN)
        assert "Waiting for a worker" in caplog.text
        cluster.adapt(minimum=0, maximum=1, interval="50ms", wait_count=1000)
        assert popstrata.resume(tmp_path, client=client, no_report=True).summary["sweeps"] == 4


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
