"""PLINK 1.9 and PLINK 2 (Chang and others 2015), on one thread. Each test lists its hits, best first."""

import shutil
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.peers import PeerError, call

NAMES = {"1.9": ("plink1.9", "plink"), "2": ("plink2",)}
# PLINK's default of 1e-4 can leave fewer pairs than a ranking needs.
REPORTED_PAIRS = "--epi1", 0.01


def _run(version: str, bed: Path, prefix: Path, *arguments: object) -> None:
    program = next(filter(None, map(shutil.which, NAMES[version])), None)
    if program is None:
        raise PeerError(f"PLINK {version} is not on the PATH. Install it as {NAMES[version][0]}.")
    limits = "--threads", 1, "--memory", 1024
    call(program, "--bfile", bed.with_suffix(""), "--allow-no-sex", *limits, "--out", prefix, *arguments)


def _ranked(path: Path, columns: list[str]) -> list[list[str]]:
    table = pd.read_csv(path, sep=r"\s+").dropna(subset="P")
    return table.sort_values("P", kind="stable")[columns].to_numpy().tolist()


def _test(bed: Path, suffix: str, columns: list[str], *arguments: object) -> list[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        _run("1.9", bed, Path(folder, "test"), *arguments)
        return _ranked(Path(folder, f"test.{suffix}"), columns)


def single_loci(bed: Path) -> list[list[str]]:
    """The allelic chi-square test."""
    return _test(bed, "assoc", ["SNP"], "--assoc")


def logistic_pairs(bed: Path) -> list[list[str]]:
    """The interaction term of a logistic regression, for all pairs."""
    return _test(bed, "epi.cc", ["SNP1", "SNP2"], "--epistasis", *REPORTED_PAIRS)


def boost_pairs(bed: Path) -> list[list[str]]:
    """BOOST's likelihood-ratio test of interaction, for all pairs."""
    return _test(bed, "epi.cc", ["SNP1", "SNP2"], "--fast-epistasis", "boost", *REPORTED_PAIRS)


def pca_corrected_loci(bed: Path, components: int) -> list[list[str]]:
    """Logistic regression on each locus, with principal components as covariates."""
    with tempfile.TemporaryDirectory() as folder:
        prefix = Path(folder, "test")
        _run("2", bed, prefix, "--pca", components)
        _run("2", bed, prefix, "--glm", "hide-covar", "--covar", prefix.with_suffix(".eigenvec"))
        return _ranked(next(Path(folder).glob("test.*.glm.logistic*")), ["ID"])
