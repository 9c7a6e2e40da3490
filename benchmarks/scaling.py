"""Time against threads and against the memory cap, on a large simulated study.

python -m benchmarks.scaling --threads 1 2 4 8 16 --memory 500M
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import popstrata

RUNS = {"bayes": "--sweeps 300", "paper": "--method paper --sweeps 1000"}


def measure(store: Path, options: str) -> tuple[float, float]:
    """The whole command's seconds, and its peak resident memory in megabytes."""
    words = f"run {store} -K 2 --seed 1 --out {store.parent}/run --overwrite --quiet {options}".split()
    began = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "popstrata", *words, "--no-report"],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(process.stderr.read().decode())
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def make_store(store: Path, individuals: int, loci: int) -> None:
    study = popstrata.simulate(
        seed=7000, individuals=individuals, loci=loci, frequency_range=(0.05, 0.5), fst=0.002
    )
    popstrata.import_(study.genotypes, labels=study.labels, out=store, quiet=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--individuals", type=int, default=10_000)
    parser.add_argument("--loci", type=int, default=50_000)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--memory", nargs="*", default=[], help="caps to try as well, on the most threads")
    parser.add_argument("--methods", nargs="+", choices=RUNS, default=list(RUNS))
    given = parser.parse_args()
    machines = [f"--threads {count}" for count in given.threads]
    machines += [f"{machines[-1]} --memory {cap}" for cap in given.memory]
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        store, small = Path(folder, "study.h5"), Path(folder, "small.h5")
        # In another process, because a child's peak memory starts from its parent's.
        pool.submit(make_store, store, given.individuals, given.loci).result()
        pool.submit(make_store, small, 200, 300).result()
        print("| Method | Options | Seconds | Peak memory, MB |\n|---|---|---|---|")
        for method in given.methods:
            measure(small, RUNS[method])  # compiles
            for machine in machines:
                seconds, peak = measure(store, f"{RUNS[method]} {machine}")
                print(f"| {method} | `{machine}` | {seconds:.1f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
