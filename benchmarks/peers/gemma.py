"""GEMMA's linear mixed model (Zhou and Stephens 2012), with labels taken as numbers."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.peers import PeerError, call
from popstrata.files import written_whole
from popstrata_kernels.arrays import Array

# The score test. Wald's fits the variances again at every locus, which takes three times as long.
TEST = "-lmm", 3


def _run(bed: Path, labels: Array, folder: Path, *arguments: object) -> None:
    if shutil.which("gemma") is None:
        raise PeerError("GEMMA is not on the PATH. Install it as gemma.")
    np.savetxt(folder / "labels", labels, fmt="%d")
    files = "-bfile", bed.with_suffix(""), "-p", folder / "labels", "-outdir", folder, "-o", "out"
    call("env", "OPENBLAS_NUM_THREADS=1", "gemma", *files, *arguments)


def _decomposed_kinship(bed: Path, labels: Array, cache: Path) -> tuple[Path, Path]:
    """Eigenvalues and eigenvectors, which serve every trait that has no missing labels."""
    paths = cache / "kinship.eigenD.txt", cache / "kinship.eigenU.txt"
    if not all(path.exists() for path in paths):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            _run(bed, labels, folder, "-gk", 1)
            _run(bed, labels, folder, "-k", folder / "out.cXX.txt", "-eigen")
            for path in paths:
                with written_whole(path) as partial:
                    shutil.copyfile(folder / path.with_stem(f"out{path.suffixes[0]}").name, partial)
    return paths


def mixed_model(bed: Path, labels: Array, cache: Path) -> pd.DataFrame:
    """`effect_allele`, `beta`, `se` and `p`, indexed by locus. `cache` is a folder for this bed alone."""
    values, vectors = _decomposed_kinship(bed, labels, cache)
    with tempfile.TemporaryDirectory() as folder:
        _run(bed, labels, Path(folder), "-d", values, "-u", vectors, *TEST)
        table = pd.read_csv(Path(folder, "out.assoc.txt"), sep="\t", dtype={"chr": str})
    names = {"allele1": "effect_allele", "beta": "beta", "se": "se", "p_score": "p"}
    return table.set_index("rs")[list(names)].rename(columns=names)
