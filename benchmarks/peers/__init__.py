"""Other programs, wrapped for benchmarks. None is a dependency of popstrata."""

import os
import subprocess
from pathlib import Path

WORK = Path(__file__).resolve().parents[1] / "work"


class PeerError(RuntimeError):
    """Another program is missing, or failed."""


class TooSlow(PeerError):
    """Another program was stopped at a time limit."""


def cpu_seconds() -> float:
    """CPU time of this process and its finished children. Unlike wall time, it ignores a busy machine."""
    return sum(os.times()[:4])


def call(*command: object, folder: Path | None = None, limit: float | None = None) -> str:
    """Run a program and return what it printed. `limit` is in seconds."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(
            words, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=limit
        )
    except subprocess.TimeoutExpired as error:
        raise TooSlow(str(error)) from error
    if done.returncode:
        raise PeerError(f"{' '.join(words)} failed:\n{(done.stdout + done.stderr)[-2000:]}")
    return done.stdout
