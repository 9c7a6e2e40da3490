"""`popstrata pairs` beside PLINK 1.9's `--fast-epistasis boost`, as whole commands.

There are 2,000 individuals and 20,000 common SNPs, with 1% of calls missing. Each of three populations has a
planted pair with no main effects. `pairs` tests within each population and overall, and PLINK only overall.
The run that `pairs` starts from is not timed.
"""

import shutil
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import popstrata
from benchmarks.field.measuring import FIRST_SEED, POPSTRATA, Bench, Row, command, function
from benchmarks.peers import plink

INDIVIDUALS, K, LEVEL = 2000, 3, 0.05
FEW_LOCI = 600


def _n_loci(bench: Bench) -> int:
    return FEW_LOCI if bench.quick else 20_000


def _finished_run(bench: Bench, loci: int) -> Path:
    """A folder with study.bed, its truth, and a run on it."""
    folder = bench.inputs / f"pairs_{INDIVIDUALS}x{loci}"
    if not (folder / "run" / "summary.json").exists():
        popstrata.simulate(
            out=folder,
            overwrite=True,
            seed=FIRST_SEED,
            individuals=INDIVIDUALS,
            loci=loci,
            populations=K,
            fst=0.02,
            frequency_range=(0.05, 0.5),
            causal_frequency_range=(0.2, 0.5),
            risk_pattern="epistasis",
            epistasis_contrast=0.6,
            window=loci,
            missing_rate=0.01,
        )
        options = {"ancestry": "discrete", "sweeps": 20, "quiet": True, "no_report": True, "overwrite": True}
        popstrata.run(folder / "study.bed", K=K, out=folder / "run", seed=FIRST_SEED, **options)
    return folder


def prepare(bench: Bench) -> None:
    _finished_run(bench, _n_loci(bench))
    popstrata.pairs(_finished_run(bench, FEW_LOCI) / "run", quiet=True, no_report=True)  # compiles


def _found(table: pd.DataFrame, n_tests: int, planted: set[str]) -> str:
    significant = table[table.p * n_tests <= LEVEL]
    pairs = set(significant.locus1 + "," + significant.locus2)
    return f"{len(pairs & planted)} of {len(planted)} planted pairs and {len(pairs - planted)} others"


def rows(bench: Bench) -> Iterator[Row]:
    prepare(bench)
    folder = _finished_run(bench, _n_loci(bench))
    run = shutil.copytree(folder / "run", bench.scratch / "run")
    ours = command(*POPSTRATA, "pairs", run, "--threads", bench.threads, "--no-report")
    in_python = function(popstrata.pairs, run, threads=bench.threads, quiet=True, no_report=True)
    theirs = command(
        *(plink.program("1.9"), "--bfile", folder / "study", "--allow-no-sex", "--fast-epistasis", "boost"),
        *("--threads", bench.threads, "--memory", 2048, "--out", bench.scratch / "plink"),
    )
    planted = set(pd.read_csv(folder / "truth_sets.tsv", sep="\t").loci)
    listed = pd.read_csv(bench.scratch / "plink.epi.cc", sep=r"\s+")
    listed = listed.rename(columns={"SNP1": "locus1", "SNP2": "locus2", "P": "p"})
    result, summary = in_python.value, in_python.value.pair_summary
    note = f"Significant: {_found(result.pairs, summary['tests'], planted)}, "
    note += f"against {_found(listed, summary['pairs'], planted)}"
    job, peer = f"All pairs, {INDIVIDUALS:,} × {_n_loci(bench):,}, K = {K}", "PLINK 1.9 BOOST"
    yield Row(job, ours.seconds, peer, theirs.seconds, note=note)
    yield Row(f"{job}, from Python", in_python.seconds, peer, theirs.seconds)
