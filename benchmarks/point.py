"""`--method point` beside fastmixture2 and ADAMIXTURE, as whole commands on the same threads.

python -m benchmarks.point --bed hapmap3.bed -K 3 4 5 6 7
python -m benchmarks.point --simulate 2000x100000 -K 5

Simulated individuals have Dirichlet proportions, of populations that have drifted apart (Balding-Nichols).
For them the table also gives the root mean square error of the proportions.
"""

import argparse
import dataclasses
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

import popstrata
from benchmarks.pairs import timed
from benchmarks.peers.admixture import PEERS, AdmixtureFit
from popstrata_kernels.arrays import F64


def simulate(folder: Path, K: int, given: argparse.Namespace) -> F64:
    """The true proportions. Alleles are common, since fastmixture2 refuses a locus that does not vary."""
    individuals, loci = map(int, given.simulate.split("x"))
    return popstrata.simulate(
        out=folder,
        seed=given.seed,
        individuals=individuals,
        loci=loci,
        populations=K,
        admixture=given.alpha,
        fst=given.fst,
        frequency_range=(0.1, 0.5),
        informative_share=0,
        risk_pattern="none",
    ).proportions


def error(proportions: F64, truth: F64) -> float:
    """Root mean square, with populations matched to the true ones."""
    squares = ((proportions[:, :, None] - truth[:, None]) ** 2).mean(axis=0)
    return float(np.sqrt(squares[linear_sum_assignment(squares)].mean()))


def ours(bed: Path, K: int, threads: int, seed: int) -> AdmixtureFit:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "run")
        options = "-K", K, "--method", "point", "--no-labels", "--threads", threads, "--seed", seed
        seconds = timed(sys.executable, "-m", "popstrata", "run", bed, *options, "--no-report", "--out", out)
        proportions = popstrata.load(out).membership[[f"pop{k + 1}" for k in range(K)]].to_numpy()
        log_likelihood = json.loads((out / "summary.json").read_text())["log_likelihood"]
    return AdmixtureFit(proportions, log_likelihood, *seconds)


def compare(bed: Path, K: int, truth: F64 | None, given: argparse.Namespace) -> None:
    programs = {"popstrata": ours} | {name: PEERS[name] for name in given.peers}
    for name, program in programs.items():
        proportions, log_likelihood, seconds, cpu = dataclasses.astuple(
            program(bed, K, given.threads, given.seed)
        )
        miss = "" if truth is None else f"{error(proportions, truth):.5f}"
        print(f"| {K} | {name} | {seconds:.1f} | {cpu:.1f} | {log_likelihood:,.1f} | {miss} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    data = parser.add_mutually_exclusive_group(required=True)
    data.add_argument("--bed", type=Path)
    data.add_argument("--simulate", metavar="INDIVIDUALSxLOCI")
    parser.add_argument("-K", type=int, nargs="+", default=[3, 4, 5, 6, 7])
    parser.add_argument("--peers", nargs="*", choices=list(PEERS), default=list(PEERS))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--alpha", type=float, default=0.3)
    parser.add_argument("--fst", type=float, default=0.05)
    parser.add_argument("--seed", type=int, default=7001)
    given = parser.parse_args()
    print("| K | Program | Wall, s | CPU, s | Log-likelihood | Error |\n|---|---|---|---|---|---|")
    for K in given.K:
        with tempfile.TemporaryDirectory() as folder:
            bed = given.bed or Path(folder, "study.bed")
            truth = simulate(Path(folder), K, given) if given.simulate else None
            if given.K[0] == K:
                ours(bed, K, given.threads, given.seed)  # fills the compile cache and the page cache
            compare(bed, K, truth, given)


if __name__ == "__main__":
    main()
