"""Kills Dask's workers and the client in mid-run, and compares the bytes with those of a local run.

python -m benchmarks.cluster_kills [--runs discrete admixed point grid pairs]

It starts `dask scheduler` and a `dask worker` of two processes on 127.0.0.1, and gives popstrata --scheduler.
In each run a worker gets SIGKILL with a task in hand, and Dask replaces it. Then the client gets SIGKILL, and
is resumed at once, beside whatever its workers are still doing. Then it gets SIGTERM, and is resumed again.
"""

import argparse
import contextlib
import itertools
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from benchmarks.kills import RUNS, fork, next_command, prepare, results, warm_reference
from popstrata.driver.cluster.connection import Cluster

DASK = (sys.executable, "-m", "dask")
LOCAL = ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0")
_KINDS = ("discrete", "admixed", "point", "grid", "pairs")


@contextlib.contextmanager
def started(scratch: Path) -> Iterator[tuple[str, psutil.Process]]:
    """The scheduler's address, and the parent of the workers."""
    file, programs = scratch / "scheduler.json", []
    with (scratch / "dask.log").open("w") as log:
        try:
            for words in (["scheduler", "--port=0"], ["worker", "--nworkers=2", "--nthreads=1"]):
                words = [*DASK, *words, *LOCAL, f"--scheduler-file={file}"]
                programs.append(psutil.Popen(words, stdout=log, stderr=subprocess.STDOUT))
            while not (file.exists() and file.read_text().endswith("}")):
                if programs[0].poll() is not None:
                    raise RuntimeError(Path(log.name).read_text())
                time.sleep(0.1)
            yield json.loads(file.read_text())["address"], programs[1]
        finally:
            for program in reversed(programs):
                program.terminate()
                program.wait()


def _strike(parent: psutil.Process, worker_at: int, own_at: int, own: int, noted: Path) -> None:
    """In the client: kill the worker of one task, and get the signal `own` once another is sent."""
    send, counter = Cluster._send, itertools.count(1)

    def send_and_strike(cluster: Cluster, address: str, task: Any, *arguments: Any) -> Any:
        count = next(counter) if arguments else -1  # the others only check or dismiss a worker
        while len(cluster._present()) < 2:
            time.sleep(0.1)
        if count == worker_at:
            victim = psutil.Process(cluster._client.run(os.getpid, workers=[address])[address])
            assert victim in parent.children()
            victim.suspend()  # so that it cannot finish first
            threading.Timer(0.5, victim.kill).start()
        future = send(cluster, address, task, *arguments)
        if count == worker_at:
            psutil.wait_procs([victim])
            noted.touch()
        if count == own_at:
            os.kill(os.getpid(), own)
        return future

    Cluster._send = send_and_strike  # type: ignore[method-assign]


def check(kind: str, bed: Path, scratch: Path, address: str, parent: psutil.Process) -> bool:
    expected, out = warm_reference(kind, bed, scratch / kind), scratch / f"{kind}-dask"
    log, noted, statuses = scratch / "log", scratch / f"{kind}-worker-killed", []
    if kind == "pairs":
        os.waitpid(fork(next_command(kind, bed, out), log, lambda: None), 0)
    early, late = (2, 5) if kind == "pairs" else (8, 16)  # of the tasks
    for moments in ((early, late, signal.SIGKILL), (0, early, signal.SIGTERM), (0, 0, 0)):
        words = [*next_command(kind, bed, out), "--scheduler", address]
        words += ["--checkpoint-every", "0"] * any(moments)  # which makes each step a task
        pid = fork(words, log, partial(_strike, parent, *moments, noted))
        statuses.append(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        if "Traceback" in log.read_text() or statuses[-1] not in (-signal.SIGKILL, 143, 0):
            raise RuntimeError(f"{' '.join(words)} ended with {statuses[-1]}:\n{log.read_text()}")
    same, killed = results(out) == expected, noted.exists()
    print(f"| {kind} | {int(killed)} | {statuses} | {'yes' if same else 'NO'} |", flush=True)
    return same and killed and statuses == [-signal.SIGKILL, 143, 0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", nargs="+", choices=list(RUNS), default=_KINDS)
    kinds = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as folder, started(Path(folder)) as cluster:
        study = prepare(Path(folder))
        print("| Run | Workers killed | The client's exits | Same bytes |\n|---|---|---|---|")
        verdicts = [check(kind, study, Path(folder), *cluster) for kind in kinds]
    sys.exit(not all(verdicts))
