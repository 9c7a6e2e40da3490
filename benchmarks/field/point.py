"""`--method point` beside fastmixture2 and ADAMIXTURE, from a PLINK file to Q and P on disk.

The inputs are hapmap3 at K = 3 to 7, and 2,000 simulated individuals at 100,000 common SNPs, with Dirichlet
(0.3) proportions of five populations at an Fst of 0.05. All programs have their default settings, and one
untimed run first. Each row gives the faster peer: the second is stopped once it has taken longer than the
first.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import popstrata
from benchmarks.field.measuring import FIRST_SEED, POPSTRATA, Bench, Row, command, function
from benchmarks.peers import TooSlow
from benchmarks.peers.admixture import PEERS, AdmixtureFit
from popstrata_kernels.arrays import F64

SIMULATED_K = 5
TINY = 100, 500


def _size(bench: Bench) -> tuple[int, int]:
    return (200, 2000) if bench.quick else (2000, 100_000)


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


def prepare(bench: Bench) -> None:
    _simulated(bench, *_size(bench))
    _from_python(bench, _simulated(bench, *TINY), SIMULATED_K)


def _from_python(bench: Bench, bed: Path, K: int) -> float:
    options = {"method": "point", "no_labels": True, "no_report": True, "quiet": True, "overwrite": True}
    out = bench.scratch / "python"
    return function(
        popstrata.run, bed, K=K, out=out, threads=bench.threads, seed=FIRST_SEED, **options
    ).seconds


def _from_the_shell(bench: Bench, bed: Path, K: int) -> AdmixtureFit:
    out = bench.scratch / "command"
    cost = command(
        *(*POPSTRATA, "run", bed, "-K", K, "--method", "point", "--no-labels", "--no-report"),
        *("--threads", bench.threads, "--seed", FIRST_SEED, "--out", out, "--overwrite"),
    )
    result = popstrata.load(out)
    proportions = result.membership.filter(regex=r"^pop\d+$").to_numpy()
    return AdmixtureFit(proportions, result.summary["log_likelihood"], cost.seconds, cost.cpu_seconds)


def _fastest_peer(bench: Bench, bed: Path, K: int) -> tuple[str, AdmixtureFit]:
    fits: dict[str, AdmixtureFit] = {}
    for name, peer in PEERS.items():
        limit = min((fit.seconds for fit in fits.values()), default=None)
        try:
            fits[name] = peer(bed, K, bench.threads, FIRST_SEED, limit)
        except TooSlow:
            continue
    return min(fits.items(), key=lambda pair: pair[1].seconds)


def _error(proportions: F64, truth: F64) -> float:
    """Root mean square, with populations matched to the true ones."""
    squares = ((proportions[:, :, None] - truth[:, None]) ** 2).mean(axis=0)
    return float(np.sqrt(squares[linear_sum_assignment(squares)].mean()))


def _compare(bench: Bench, name: str, bed: Path, K: int, truth: F64 | None = None) -> Iterator[Row]:
    ours, (peer, theirs) = _from_the_shell(bench, bed, K), _fastest_peer(bench, bed, K)
    lead = (ours.log_likelihood - theirs.log_likelihood) / abs(theirs.log_likelihood)
    note = f"ln L {ours.log_likelihood:,.0f} against {theirs.log_likelihood:,.0f} ({lead:+.0e} of its size)"
    if truth is not None:
        note += f"; error in Q {_error(ours.proportions, truth):.4f} against "
        note += f"{_error(theirs.proportions, truth):.4f}"
    job = f"Point estimate, {name}, K = {K}"
    yield Row(job, ours.seconds, peer, theirs.seconds, note=note)
    yield Row(f"{job}, from Python", _from_python(bench, bed, K), peer, theirs.seconds)


def rows(bench: Bench) -> Iterator[Row]:
    prepare(bench)
    for peer in PEERS.values():
        peer(_simulated(bench, *TINY), 2)  # so that its libraries are in the page cache, as ours are
    if not bench.quick:
        for K in range(3, 8):
            yield from _compare(bench, "hapmap3", bench.public / "hapmap3" / "hapmap3.bed", K)
    individuals, loci = _size(bench)
    bed = _simulated(bench, individuals, loci)
    truth = pd.read_csv(bed.with_name("truth_membership.tsv"), sep="\t").filter(like="proportion")
    yield from _compare(bench, f"{individuals:,} × {loci:,}", bed, SIMULATED_K, truth.to_numpy())
