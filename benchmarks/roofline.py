"""Times one core's peaks and each hot kernel, and saves them as JSON: python -m benchmarks.roofline FILE

Numba chooses its instructions once for a process, so each choice needs a run of its own.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.field.measuring import FIRST_SEED
from benchmarks.workloads import WORKLOADS, Sample
from popstrata.simulation import Scenario, simulate_study
from popstrata_kernels import simd
from popstrata_kernels.arrays import U32
from popstrata_kernels.jit import kernel
from popstrata_kernels.lanes import WIDE

CHAINS, REPEATS = 4, 7
_LANES = 128 if WIDE else 64  # eight registers, so that no step waits for the one before
_STEPS, _BEYOND_CACHES = 10**7, 2**29


@kernel
def _read(words: U32) -> int:
    total = simd.zeros(words, _LANES)
    for start in range(0, words.size, _LANES):
        total = total ^ simd.load(total, words, start)
    return simd.total(total)


@kernel
def _spin(words: U32, steps: int) -> int:
    """Additions and XORs, which more of a core's ports can do than any other vector instruction."""
    values, added, flipped = simd.load(simd.zeros(words, _LANES), words, 0), words[0], words[1]
    for _ in range(steps):
        values = (values + added) ^ flipped
    return simd.total(values)


def _seconds(job: Callable[[], Any], before: Callable[[], Any] = int) -> float:
    """The least CPU time, which a first call that compiles does not affect."""
    times = []
    for _ in range(REPEATS):
        before()
        began = time.thread_time()
        job()
        times.append(time.thread_time() - began)
    return min(times)


def measure(size: int) -> dict[str, Any]:
    scenario = {"populations": 3, "fst": 0.05, "frequency_range": (0.05, 0.5), "missing_rate": 0.01}
    study = simulate_study(Scenario(individuals=size, loci=size, risk_pattern="none", **scenario), FIRST_SEED)
    sample, words, kernels = Sample(study, CHAINS), np.arange(_BEYOND_CACHES // 4, dtype=np.uint32), {}
    for name, workload in WORKLOADS.items():
        work = workload(sample)._asdict()
        kernels[name] = {"seconds": _seconds(work.pop("job"), before=lambda: _read(words)), **work}
    return {
        "bytes": words.nbytes / _seconds(lambda: _read(words)),
        "operations": 2 * _LANES * _STEPS / _seconds(lambda: _spin(words, _STEPS)),
        "kernels": kernels,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--size", type=int, default=4096, help="individuals, and loci")
    given = parser.parse_args()
    with threadpool_limits(1):
        given.file.write_text(json.dumps(measure(given.size)))


if __name__ == "__main__":
    main()
