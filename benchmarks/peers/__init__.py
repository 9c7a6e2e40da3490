"""Other programs, wrapped for benchmarks. None is a dependency of popstrata."""

import os
import subprocess
from pathlib import Path

WORK = Path(__file__).resolve().parents[1] / "work"


class PeerError(RuntimeError):
    """Another program is missing, or failed."""


def cpu_seconds() -> float:
    """CPU time of this process and its finished children. Unlike wall time, it ignores a busy machine."""
    return sum(os.times()[:4])


def call(*command: object, folder: Path | None = None) -> str:
    """Run a program and return what it printed."""
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise PeerError(f"{' '.join(words)} failed:\n{(done.stdout + done.stderr)[-2000:]}")
    return done.stdout
