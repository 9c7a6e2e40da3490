"""The tests of every locus beside PLINK 2's --glm, as whole commands on the same threads.

python -m benchmarks.scan_speed --sizes 1000x10000 5000x50000

Resuming a finished run does all that follows the sampling again, and writes every table. PLINK is given the
run's memberships as covariates, and tests only the common effect.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import popstrata
from benchmarks.field.measuring import command as timed
from benchmarks.peers import plink


def compare(folder: Path, size: str, thread_counts: list[int], missing_rate: float) -> None:
    individuals, loci = map(int, size.split("x"))
    scenario = {"populations": 3, "fst": 0.02, "frequency_range": (0.01, 0.5), "case_share": (0.2, 0.3, 0.4)}
    popstrata.simulate(
        out=folder,
        seed=7001,
        individuals=individuals,
        loci=loci,
        missing_rate=missing_rate,
        risk_pattern="none",
        **scenario,
    )
    run = folder / "run"
    popstrata.run(
        folder / "study.bed", K=3, out=run, seed=1, sweeps=20, max_set_size=0, quiet=True, no_report=True
    )
    for threads in thread_counts:
        began = time.perf_counter()
        popstrata.resume(run, threads=threads, quiet=True, no_report=True)
        python = time.perf_counter() - began
        command = timed(
            sys.executable, "-m", "popstrata", "resume", run, "--threads", threads, "--no-report"
        ).seconds
        files = "--bfile", folder / "study", "--covar", run / "plink_covariates.txt", "--out", folder / "glm"
        peer = timed(plink.program("2"), *files, "--glm", "hide-covar", "--threads", threads).seconds
        print(
            f"| {individuals:,} × {loci:,} | {threads} | {python:.1f} | {command:.1f} | {peer:.1f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", default=["1000x10000", "5000x50000"])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--missing-rate", type=float, default=0.01)
    given = parser.parse_args()
    print("| Size | Threads | Python, s | Command, s | PLINK 2, s |\n|---|---|---|---|---|")
    for size in given.sizes:
        with tempfile.TemporaryDirectory() as folder:
            compare(Path(folder), size, given.threads, given.missing_rate)


if __name__ == "__main__":
    main()
