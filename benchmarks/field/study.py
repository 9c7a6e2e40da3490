"""A whole default study with K given, from a PLINK file to the tables, beside PLINK 2 and GEMMA.

There are 5,000 individuals of three populations, which differ in prevalence, at 100,000 loci: once in blocks
of linkage, and once unlinked, so that thinning saves nothing. One planted locus acts everywhere, and one in a
single population. Ours are judged by p_any. PLINK 2 runs `--pca 10 approx` and then `--glm`. GEMMA runs
`-gk` and then its quickest test, `-lmm 3`.
"""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import chi2

import popstrata
from benchmarks.field.large_bed import LargeStudy, locus_name
from benchmarks.field.large_runs import size_of, warm_up, whole_run
from benchmarks.field.measuring import FIRST_SEED, Bench, Row, command, function
from benchmarks.peers import PeerError, gemma, plink


def _studies(bench: Bench) -> dict[str, LargeStudy]:
    size = (400, 2000) if bench.quick else (5000, 100_000)
    return {"linked": LargeStudy(*size, FIRST_SEED), "unlinked": LargeStudy(*size, FIRST_SEED, block=1)}


def prepare(bench: Bench) -> None:
    for study in _studies(bench).values():
        study.bed(bench.inputs)
    warm_up(bench.inputs, bench.inputs / "warm_0.0")


def _answers(study: LargeStudy, p: pd.Series, planted: pd.Series, axes: pd.DataFrame | None = None) -> str:
    """The p-values are indexed by locus. `axes` are what a program has for each individual's ancestry."""
    logs = " and ".join(f"{-np.log10(planted[locus_name(cause)]):.1f}" for cause in study.causes)
    text = f"inflation {chi2.isf(p.median(), 1) / chi2.isf(0.5, 1):.2f}, planted −log₁₀ p {logs}"
    if axes is None:
        return text
    truth, design = study.ancestry().T, np.column_stack([np.ones(len(axes)), axes])
    left = truth - design @ np.linalg.lstsq(design, truth)[0]
    return f"{text}, R² of ancestry {1 - left.var(axis=0).sum() / truth.var(axis=0).sum():.4f}"


def _ours(study: LargeStudy, out: Path) -> str:
    result = popstrata.load(out)
    tests, memberships = result.association.set_index("locus"), result.membership.filter(regex=r"^pop\d+$")
    return f"{_answers(study, tests.p, tests.p_any, memberships)}, {result.summary['sweeps']:,} sweeps"


def _plink(bench: Bench, study: LargeStudy) -> tuple[float, str]:
    prefix = bench.scratch / "plink"
    words = plink.program("2"), "--bfile", study.bed(bench.inputs).with_suffix(""), "--out", prefix
    words += "--threads", bench.threads, "--memory", 4000
    components = prefix.with_suffix(".eigenvec")
    pca = command(*words, "--pca", 10, "approx", environment={"OPENBLAS_NUM_THREADS": str(bench.threads)})
    # The tests have threads of their own, and BLAS's would only slow them.
    glm = command(
        *words, "--glm", "hide-covar", "--covar", components, environment={"OPENBLAS_NUM_THREADS": "1"}
    )
    p = pd.read_csv(next(bench.scratch.glob("plink.*.glm.logistic*")), sep="\t", index_col="ID").P
    return pca.seconds + glm.seconds, _answers(
        study, p, p, pd.read_csv(components, sep="\t").filter(regex="^PC")
    )


def _gemma(bench: Bench, study: LargeStudy) -> tuple[float, str]:
    if shutil.which("gemma") is None:
        raise PeerError("GEMMA is not on the PATH. Install it as gemma.")
    words = (
        "gemma",
        "-bfile",
        study.bed(bench.inputs).with_suffix(""),
        "-outdir",
        bench.scratch,
        "-o",
        "gemma",
    )
    steps = ("-gk", 1), ("-k", bench.scratch / "gemma.cXX.txt", *gemma.TEST)
    threads = {"OPENBLAS_NUM_THREADS": str(bench.threads)}
    seconds = sum(command(*words, *step, environment=threads).seconds for step in steps)
    p = pd.read_csv(bench.scratch / "gemma.assoc.txt", sep="\t", index_col="rs").p_score
    return seconds, f"GEMMA: {_answers(study, p, p)}"


def rows(bench: Bench) -> Iterator[Row]:
    for kind, study in _studies(bench).items():
        bed, out, job = study.bed(bench.inputs), bench.scratch / kind, f"Study, {size_of(study)}, {kind}"
        ours = whole_run(bed, out, study.populations, bench.threads).seconds
        theirs, answers = _plink(bench, study)
        yield Row(job, ours, "PLINK 2", theirs, note=f"Ours: {_ours(study, out)}. PLINK: {answers}")
        if kind == "linked":
            options = {"threads": bench.threads, "seed": FIRST_SEED, "no_report": True, "quiet": True}
            python = function(
                popstrata.run, bed, K=study.populations, out=bench.scratch / "python", **options
            )
            yield Row(f"{job}, from Python", python.seconds, "PLINK 2", theirs)
            theirs, answers = _gemma(bench, study)
            yield Row(job, ours, "GEMMA", theirs, note=answers)
