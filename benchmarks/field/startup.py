"""How long a user waits before any work is done.

`popstrata demo` is timed from the command to its message that sampling begins, which covers simulating,
importing, the survey and the choice of model. It is the median of five. The first run is the whole demo with
an empty compile cache. Python's own bytecode is cached throughout, as it is after `pip install`.
"""

import os
import statistics
import subprocess
import time
from collections.abc import Iterator

from benchmarks.field.measuring import POPSTRATA, Bench, Row, command
from benchmarks.peers import PeerError

REPEATS = 5
WITH_BYTECODE = {"PYTHONDONTWRITEBYTECODE": ""}


def _demo(bench: Bench) -> list[str]:
    out = bench.scratch / "demo"
    return [*POPSTRATA, "demo", "--threads", str(bench.threads), f"--out={out}", "--overwrite"]


def _seconds_to_first_sweep(bench: Bench, environment: dict[str, str]) -> float:
    began = time.perf_counter()
    with subprocess.Popen(
        _demo(bench), env=os.environ | environment, stderr=subprocess.PIPE, text=True
    ) as child:
        said = ""
        for line in child.stderr or ():
            if line.startswith("Sampling from sweep"):
                child.kill()
                return time.perf_counter() - began
            said += line
    raise PeerError(f"The demo ended before it sampled:\n{said}")


def rows(bench: Bench) -> Iterator[Row]:
    cache, repeats = bench.scratch / "cache", range(1 if bench.quick else REPEATS)
    environment = WITH_BYTECODE | ({} if bench.quick else {"NUMBA_CACHE_DIR": str(cache)})
    first = command(*_demo(bench), environment=environment)
    if not bench.quick:
        says = "says" if "Compiling kernels" in first.value else "does not say"
        note = f"Compiles {len(list(cache.rglob('*.nbc')))} kernels, and {says} so"
        yield Row("The whole demo, first run", first.seconds, note=note)
    starts = [_seconds_to_first_sweep(bench, environment) for _ in repeats]
    yield Row("The demo to its first sweep, later runs", statistics.median(starts))
    helps = [command(*POPSTRATA, "run", "--help", environment=environment).seconds for _ in repeats]
    yield Row("`popstrata run --help`", statistics.median(helps))
