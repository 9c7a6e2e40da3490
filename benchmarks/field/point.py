"""`--method point` beside fastmixture2 and ADAMIXTURE, from a PLINK file to Q and P on disk.

The inputs are hapmap3 at K = 3 to 7, and 2,000 simulated individuals at 100,000 common SNPs, with Dirichlet
(0.3) proportions of five populations at an Fst of 0.05. All programs have their default settings, and one
untimed run first. A peer is stopped once it has taken longer than the other, or three times as long as our
command with its report. If both are stopped, the ratio is a lower bound, and answers and CPU times are
compared with a fit that fastmixture2 finished beforehand, on one thread.
"""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import popstrata
from benchmarks.field.measuring import FIRST_SEED, POPSTRATA, Bench, Row, command, function
from benchmarks.peers import TooSlow
from benchmarks.peers.admixture import PEERS, AdmixtureFit
from popstrata.files import written_whole
from popstrata_kernels.arrays import F64

SIMULATED_K, PATIENCE = 5, 3
TINY = 100, 500
FINISHER = "fastmixture2"


class Job(NamedTuple):
    name: str
    bed: Path
    K: int


def _simulated(bench: Bench, individuals: int, loci: int) -> Path:
    """Alleles are common, since fastmixture2 refuses a locus that does not vary."""
    bed = bench.inputs / f"point_{individuals}x{loci}" / "study.bed"
    if not bed.exists():
        popstrata.simulate(
            out=bed.parent,
            overwrite=True,
            seed=FIRST_SEED,
            individuals=individuals,
            loci=loci,
            populations=SIMULATED_K,
            admixture=0.3,
            fst=0.05,
            frequency_range=(0.1, 0.5),
            informative_share=0,
            risk_pattern="none",
        )
    return bed


def _jobs(bench: Bench) -> list[Job]:
    individuals, loci = (200, 2000) if bench.quick else (2000, 100_000)
    hapmap = [Job("hapmap3", bench.public / "hapmap3" / "hapmap3.bed", K) for K in range(3, 8)]
    simulated = Job(f"{individuals:,} × {loci:,}", _simulated(bench, individuals, loci), SIMULATED_K)
    return [simulated] if bench.quick else [*hapmap, simulated]


def _finished(bench: Bench, job: Job) -> AdmixtureFit:
    path = bench.inputs / f"{FINISHER}_{job.bed.parent.name}_K{job.K}.npz"
    if not path.exists():
        fit = PEERS[FINISHER](job.bed, job.K, 1, FIRST_SEED)
        with written_whole(path) as partial, partial.open("wb") as file:
            np.savez(file, **asdict(fit))
    with np.load(path) as saved:
        return AdmixtureFit(**{name: values[()] for name, values in saved.items()})


def prepare(bench: Bench) -> None:
    jobs = _jobs(bench)[::-1]  # the longest first
    with ProcessPoolExecutor(bench.threads) as pool:  # a process each, so that CPU times stay apart
        list(pool.map(_finished, [bench] * len(jobs), jobs))


def _from_python(bench: Bench, bed: Path, K: int) -> float:
    options = {"method": "point", "no_labels": True, "no_report": True, "quiet": True, "overwrite": True}
    out = bench.scratch / "python"
    return function(
        popstrata.run, bed, K=K, out=out, threads=bench.threads, seed=FIRST_SEED, **options
    ).seconds


def _from_the_shell(bench: Bench, bed: Path, K: int, *options: str) -> AdmixtureFit:
    out = bench.scratch / "command"
    cost = command(
        *(*POPSTRATA, "run", bed, "-K", K, "--method", "point", "--no-labels", *options),
        *("--threads", bench.threads, "--seed", FIRST_SEED, "--out", out, "--overwrite"),
    )
    result = popstrata.load(out)
    proportions = result.membership.filter(regex=r"^pop\d+$").to_numpy()
    return AdmixtureFit(proportions, result.summary["log_likelihood"], cost.seconds, cost.cpu_seconds)


def _fastest_peer(bench: Bench, job: Job, limit: float) -> tuple[str, AdmixtureFit] | None:
    fastest = None
    for name, peer in PEERS.items():
        try:
            fit = peer(job.bed, job.K, bench.threads, FIRST_SEED, limit)
        except TooSlow:
            continue
        if fit.seconds < limit:
            fastest, limit = (name, fit), fit.seconds
    return fastest


def _error(proportions: F64, truth: F64) -> float:
    """Root mean square, with populations matched to the true ones."""
    squares = ((proportions[:, :, None] - truth[:, None]) ** 2).mean(axis=0)
    return float(np.sqrt(squares[linear_sum_assignment(squares)].mean()))


def _answers(job: Job, ours: AdmixtureFit, theirs: AdmixtureFit) -> str:
    lead = (ours.log_likelihood - theirs.log_likelihood) / abs(theirs.log_likelihood)
    note = f"ln L {ours.log_likelihood:,.0f} against {theirs.log_likelihood:,.0f} ({lead:+.0e} of its size)"
    if (path := job.bed.with_name("truth_membership.tsv")).exists():
        truth = pd.read_csv(path, sep="\t").filter(like="proportion").to_numpy()
        errors = _error(ours.proportions, truth), _error(theirs.proportions, truth)
        note += "; error in Q {:.4f} against {:.4f}".format(*errors)
    return note


def _compare(bench: Bench, job: Job) -> Iterator[Row]:
    ours = _from_the_shell(bench, job.bed, job.K, "--no-report")
    reported = _from_the_shell(bench, job.bed, job.K)
    seconds = PATIENCE * reported.seconds
    if fastest := _fastest_peer(bench, job, seconds):
        peer, theirs = fastest
        seconds, bound, note = theirs.seconds, "", _answers(job, ours, theirs)
    else:
        peer, theirs, bound = "Both, stopped", _finished(bench, job), "A lower bound"
        note = (
            f"{bound}. To finish, {FINISHER} took {theirs.cpu_seconds / ours.cpu_seconds:.1f} times the CPU "
            f"time; {_answers(job, ours, theirs)}"
        )
    name = f"Point estimate, {job.name}, K = {job.K}"
    yield Row(name, ours.seconds, peer, seconds, note=note)
    yield Row(f"{name}, with the report", reported.seconds, peer, seconds, note=bound)
    yield Row(f"{name}, from Python", _from_python(bench, job.bed, job.K), peer, seconds, note=bound)


def rows(bench: Bench) -> Iterator[Row]:
    tiny = _simulated(bench, *TINY)
    _from_python(bench, tiny, SIMULATED_K)
    _from_the_shell(bench, tiny, SIMULATED_K)
    for peer in PEERS.values():
        peer(tiny, 2)  # so that its libraries are in the page cache, as ours are
    for job in _jobs(bench):
        yield from _compare(bench, job)
