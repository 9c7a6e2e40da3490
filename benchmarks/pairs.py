"""`popstrata pairs` against PLINK 1.9's `--fast-epistasis boost`, as whole commands on the same threads.

    python -m benchmarks.pairs --populations 1 2 3 --threads 1 2 --missing-rate 0.01

Each population has a planted pair with no main effects, at any distance. PLINK's time does not depend on K.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import popstrata
from benchmarks.peers import call, cpu_seconds, plink

LEVEL = 0.05


def timed(*command: object) -> tuple[float, float]:
    """Wall and CPU seconds."""
    wall, cpu = time.perf_counter(), cpu_seconds()
    call(*command)
    return time.perf_counter() - wall, cpu_seconds() - cpu


def prepare(folder: Path, options: argparse.Namespace, K: int, loci: int) -> list[tuple[str, str]]:
    """Simulate a study and run it. Return the planted pairs."""
    study = popstrata.simulate(
        out=folder,
        seed=options.seed,
        individuals=options.individuals,
        loci=loci,
        populations=K,
        fst=options.fst * (K > 1),
        frequency_range=tuple(options.frequency_range),
        causal_frequency_range=(0.2, 0.5),
        risk_pattern="epistasis",
        epistasis_contrast=options.contrast,
        shared_set=options.shared_set,
        window=loci,
        missing_rate=options.missing_rate,
    )
    popstrata.run(
        folder / "study.bed",
        K=K,
        out=folder / "run",
        seed=1,
        sweeps=options.sweeps,
        quiet=True,
        no_report=True,
    )
    return sorted({tuple(f"snp{locus + 1}" for locus in pair) for pair in study.sets})


def best_p(table: pd.DataFrame, pair: tuple[str, str]) -> float:
    return table.p[(table.locus1 == pair[0]) & (table.locus2 == pair[1])].min()


def compare(folder: Path, planted: list[tuple[str, str]], threads: int, with_plink: bool) -> None:
    ours = timed(
        sys.executable, "-m", "popstrata", "pairs", folder / "run", "--threads", threads, "--no-report"
    )
    result = popstrata.load(folder / "run")
    print(f"  threads {threads}: popstrata {ours[0]:.1f} s ({ours[1]:.1f} s of CPU)", flush=True)
    tables = {"popstrata": (result.pairs, result.pair_summary["tests"])}
    if with_plink:
        theirs = timed(
            *(
                plink.program("1.9"),
                "--bfile",
                folder / "study",
                "--allow-no-sex",
                "--fast-epistasis",
                "boost",
            ),
            *("--threads", threads, "--memory", 2048, "--out", folder / "plink"),
        )
        print(
            f"  threads {threads}: PLINK {theirs[0]:.1f} s ({theirs[1]:.1f} s of CPU), "
            f"ratio {theirs[0] / ours[0]:.1f} ({theirs[1] / ours[1]:.1f} by CPU)"
        )
        table = pd.read_csv(folder / "plink.epi.cc", sep=r"\s+")
        table = table.rename(columns={"SNP1": "locus1", "SNP2": "locus2", "P": "p"})
        tables["PLINK"] = table, result.pair_summary["pairs"]
    for name, (table, n_tests) in tables.items():
        found = [best_p(table, pair) for pair in planted]
        print(
            f"    {name}: p = {', '.join(f'{p:.1g}' for p in found)} for the planted pairs (nan: unlisted), "
            f"{sum(p * n_tests <= LEVEL for p in found)} of {len(planted)} significant; "
            f"{(table.p * n_tests <= LEVEL).sum()} significant rows in all",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--individuals", type=int, default=2000)
    parser.add_argument("--loci", type=int, default=30_000)
    parser.add_argument("--populations", type=int, nargs="+", default=[2], metavar="K")
    parser.add_argument("--threads", type=int, nargs="+", default=[1])
    parser.add_argument("--frequency-range", type=float, nargs=2, default=[0.05, 0.5], metavar="X")
    parser.add_argument("--missing-rate", type=float, default=0.0)
    parser.add_argument("--fst", type=float, default=0.02)
    parser.add_argument("--contrast", type=float, default=0.6, help="highest risk minus lowest")
    parser.add_argument("--shared-set", action="store_true", help="plant one pair in all populations")
    parser.add_argument(
        "--sweeps", type=int, default=40, help="of the run that comes first, which is not timed"
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--no-plink", action="store_true")
    options = parser.parse_args()
    for K in options.populations:
        with tempfile.TemporaryDirectory() as name:
            # A small study first, so that the compiler is not timed.
            prepare(Path(name, "small"), options, K, 300)
            popstrata.pairs(Path(name, "small", "run"), quiet=True, no_report=True)
            planted = prepare(Path(name, "full"), options, K, options.loci)
            print(f"{options.individuals:,} × {options.loci:,}, K = {K}, planted {planted}", flush=True)
            for threads in options.threads:
                compare(Path(name, "full"), planted, threads, not options.no_plink)


if __name__ == "__main__":
    main()
