"""Whole commands on large studies, with their own peak memory."""

import sys
from dataclasses import replace
from pathlib import Path

from benchmarks.field.large_bed import LargeStudy
from benchmarks.field.measuring import FIRST_SEED, POPSTRATA, Cost, command
from popstrata.files import file_digest

# A child's peak starts from its parent's, so the parent is a new and small process.
_GO_BETWEEN = (
    "import resource, subprocess, sys; status = subprocess.call(sys.argv[1:]); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(status)"
)


def popstrata_command(*words: object) -> Cost:
    cost = command(sys.executable, "-S", "-c", _GO_BETWEEN, *POPSTRATA, *words)
    return replace(cost, peak_bytes=int(cost.value.split()[-1]) * (1 if sys.platform == "darwin" else 1024))


def whole_run(genotypes: Path, out: Path, K: int, threads: int, *options: object) -> Cost:
    return popstrata_command(
        *("run", genotypes, "-K", K, "--out", out, "--overwrite", "--no-report"),
        *("--seed", FIRST_SEED, "--threads", threads, *options),
    )


def warm_up(inputs: Path, out: Path, alpha: float = 0.0) -> None:
    """Compile what a large study uses, on one that has many loci and few individuals."""
    study = LargeStudy(300, 12_000, FIRST_SEED, fst=0.05, block=1, alpha=alpha)
    whole_run(study.bed(inputs), out, study.populations, 1, "--sweeps", 20)


def table_digests(folder: Path) -> dict[str, str]:
    return {path.name: file_digest(path) for path in folder.glob("*.tsv")}


def size_of(study: LargeStudy) -> str:
    return f"{study.individuals:,} × {study.loci:,}"
