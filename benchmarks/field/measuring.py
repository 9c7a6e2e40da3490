"""What the sections share: timing a job, and a row of the table."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.peers import PeerError, cpu_seconds

FIRST_SEED = 9000  # nothing is tuned on seeds from here on
POPSTRATA = (sys.executable, "-m", "popstrata")


@dataclass(frozen=True)
class Bench:
    """What a section is given. A quick run only checks that it works, on smaller inputs."""

    public: Path  # the folder of public data
    inputs: Path  # simulated inputs, kept from run to run
    scratch: Path  # emptied after the section
    threads: int
    quick: bool


@dataclass(frozen=True)
class Row:
    """Two costs of one job, of which less is better."""

    job: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    unit: str = "s"
    note: str = ""  # how the answers compare


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: int = 0
    value: Any = None


def command(*words: object, folder: Path | None = None, environment: dict[str, str] | None = None) -> Cost:
    """Run a program. The value is what it printed."""
    with tempfile.TemporaryFile("w+") as log:
        began = time.perf_counter()
        child = subprocess.Popen(
            [str(word) for word in words],
            cwd=folder,
            env=os.environ | (environment or {}),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
        child.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        printed = log.read()
    if child.returncode:
        raise PeerError(f"{' '.join(map(str, words))} failed:\n{printed[-2000:]}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(seconds, usage.ru_utime + usage.ru_stime, peak, printed)


def function(job: Callable[..., Any], *arguments: Any, **options: Any) -> Cost:
    """Call a function. The value is what it returned."""
    began, cpu = time.perf_counter(), cpu_seconds()
    value = job(*arguments, **options)
    return Cost(time.perf_counter() - began, cpu_seconds() - cpu, value=value)
