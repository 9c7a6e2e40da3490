"""PLINK 1.9 and PLINK 2 (Chang and others 2015), on one thread.

`logistic` gives a table. The other tests list their hits, best first.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.peers import PeerError, call
from popstrata_kernels.arrays import Array

NAMES = {"1.9": ("plink1.9", "plink"), "2": ("plink2",)}
# PLINK's default of 1e-4 can leave fewer pairs than a ranking needs.
REPORTED_PAIRS = "--epi1", 0.01


def program(version: str) -> str:
    path = next(filter(None, map(shutil.which, NAMES[version])), None)
    if path is None:
        raise PeerError(f"PLINK {version} is not on the PATH. Install it as {NAMES[version][0]}.")
    return path


def _run(version: str, bed: Path, prefix: Path, *arguments: object) -> None:
    limits = "--threads", 1, "--memory", 1024
    call(
        program(version),
        "--bfile",
        bed.with_suffix(""),
        "--allow-no-sex",
        *limits,
        "--out",
        prefix,
        *arguments,
    )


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


def _write_sheet(bed: Path, columns: pd.DataFrame, path: Path) -> Path:
    """`columns` is indexed by row of the fam file."""
    ids = pd.read_csv(bed.with_suffix(".fam"), sep=r"\s+", usecols=[0, 1], names=["#FID", "IID"], dtype=str)
    ids.join(columns, how="inner").to_csv(path, sep="\t", index=False, na_rep="NA")
    return path


def principal_components(bed: Path, members: Array, count: int, *, prune: bool) -> Array:
    """[member, component], among the individuals with these rising indices."""
    with tempfile.TemporaryDirectory() as folder:
        prefix = Path(folder, "pca")
        keep = _write_sheet(bed, pd.DataFrame(index=members), Path(folder, "keep"))
        chosen: list[object] = ["--keep", keep, "--maf", 0.01]
        if prune:
            _run("2", bed, prefix, *chosen, "--indep-pairwise", 200, 20, 0.2)
            chosen += ["--extract", prefix.with_suffix(".prune.in")]
        _run("2", bed, prefix, *chosen, "--pca", count)
        return pd.read_csv(prefix.with_suffix(".eigenvec"), sep="\t").filter(regex="^PC").to_numpy()


def logistic(bed: Path, labels: Array, covariates: pd.DataFrame) -> pd.DataFrame:
    """--glm among the rows of the fam file that index `covariates`, which may have no columns.

    The table has `effect_allele`, `beta`, `se` and `p`, and is indexed by locus.
    """
    with tempfile.TemporaryDirectory() as folder:
        trait = pd.DataFrame({"trait": np.asarray(labels) + 1}).loc[covariates.index]
        sheet = _write_sheet(bed, trait.join(covariates), Path(folder, "sheet"))
        arguments = ["--keep", sheet, "--pheno", sheet, "--pheno-name", "trait"]
        arguments += ["--glm", "hide-covar", "allow-no-covars", "cols=+beta"]
        if len(covariates.columns):
            arguments += ["--covar", sheet, "--covar-name", *covariates, "--covar-variance-standardize"]
        _run("2", bed, Path(folder, "test"), *arguments)
        table = pd.read_csv(next(Path(folder).glob("*.glm.logistic*")), sep="\t", dtype={"#CHROM": str})
    names = {"A1": "effect_allele", "BETA": "beta", "SE": "se", "P": "p"}
    return table.set_index("ID")[list(names)].rename(columns=names)
