"""Time per sweep and for whole runs, beside the real STRUCTURE, on one core.

python -m benchmarks.speed
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import popstrata
from benchmarks.peers.structure import alleles_of, run_structure
from popstrata.simulation import Scenario, Study, simulate_study, write_study

FIRST_SEED = 5000
# Sweeps of a short and a long run. Their difference leaves out reading and writing.
STRUCTURE_SWEEPS = (10, 70)
MODES: dict[str, tuple[tuple[int, int], dict[str, Any]]] = {
    "paper, no labels": ((500, 5500), {"method": "paper", "no_labels": True, "start": "random"}),
    "paper, exact search": ((200, 1000), {"method": "paper", "start": "random"}),
    "bayes, with labels": ((500, 3500), {}),
}


def seconds(job: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    began = time.perf_counter()
    outcome = job(*arguments, **options)
    return time.perf_counter() - began, outcome


def structure_sweep(study: Study) -> float:
    alleles = alleles_of(study.genotypes)
    short, long = (run_structure(alleles, 2, sweeps=sweeps).seconds for sweeps in STRUCTURE_SWEEPS)
    return (long - short) / (STRUCTURE_SWEEPS[1] - STRUCTURE_SWEEPS[0])


def our_sweep(bed: Path, lengths: tuple[int, int], options: dict[str, Any]) -> tuple[float, float, float]:
    """Seconds a kept sweep, individuals moved in each, and the smallest that a cluster's share became."""
    common = {
        "K": 2,
        "chains": 1,
        "threads": 1,
        "seed": 1,
        "quiet": True,
        "burn_in": lengths[0] // 2,
        **options,
    }
    short = min(seconds(popstrata.run, bed, sweeps=lengths[0], **common)[0] for _ in range(2))
    long, result = seconds(popstrata.run, bed, sweeps=lengths[1], **common)
    smallest = result.traces[["share_pop1", "share_pop2"]].to_numpy().min()
    return (long - short) / (lengths[1] - lengths[0]), result.traces.moved.mean(), smallest


def per_sweep(data_sets: int, scratch: Path) -> None:
    theirs, ours = [], {mode: [] for mode in MODES}
    for seed in range(FIRST_SEED, FIRST_SEED + data_sets):
        study = simulate_study(Scenario(), seed)
        theirs.append(structure_sweep(study))
        for mode, (lengths, options) in MODES.items():
            ours[mode].append(our_sweep(write_study(study, scratch), lengths, options))
    print(
        "| Mode | ms a sweep | Times faster (range) | Individuals moving | Smallest cluster |\n"
        + "|---" * 5
        + "|"
    )
    print(f"| STRUCTURE, no admixture | {1000 * np.mean(theirs):.1f} | | | |")
    for mode, rows in ours.items():
        times, moved, smallest = np.transpose(rows)
        ratios = np.divide(theirs, times)
        faster = f"{np.mean(theirs) / times.mean():.0f} ({ratios.min():.0f} to {ratios.max():.0f})"
        print(
            f"| {mode} | {1000 * times.mean():.3f} | {faster} | {moved.mean():.0f} | {smallest.min():.0%} |"
        )


def whole_runs(scratch: Path) -> None:
    print(
        "\n| Default run | Sweeps | Python, s | Command, s | STRUCTURE, as many sweeps, s |\n"
        + "|---" * 5
        + "|"
    )
    for individuals, loci in ((1000, 1000), (1000, 5000), (4000, 20_000)):
        study = simulate_study(Scenario(individuals, loci), FIRST_SEED)
        bed, out = write_study(study, scratch), scratch / "run"
        python, result = seconds(
            popstrata.run, bed, K=2, seed=1, threads=1, quiet=True, out=out, overwrite=True, no_report=True
        )
        words = f"run {bed} -K 2 --seed 1 --threads 1 --quiet --no-report --out {out} --overwrite".split()
        command, _ = seconds(
            subprocess.run, [sys.executable, "-m", "popstrata", *words], check=True, capture_output=True
        )
        # STRUCTURE's time grows with the genotypes, so it is timed on a thousand loci.
        theirs = structure_sweep(simulate_study(Scenario(individuals), FIRST_SEED)) * loci / 1000
        sweeps = result.summary["sweeps"]
        theirs *= sweeps * result.summary["settings"]["chains"]
        print(f"| {individuals:,} × {loci:,} | {sweeps:,} | {python:.1f} | {command:.1f} | {theirs:,.0f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-sets", type=int, default=6)
    data_sets = parser.parse_args().data_sets
    with tempfile.TemporaryDirectory() as folder:
        per_sweep(data_sets, Path(folder))
        whole_runs(Path(folder))
