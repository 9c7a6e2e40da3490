"""fastmixture2 and ADAMIXTURE, which maximise the same likelihood as `--method point`.

Each is looked for in the variable FASTMIXTURE2 or ADAMIXTURE, and then on the PATH.
"""

import os
import re
import shutil
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.peers import PeerError, call, cpu_seconds
from popstrata_kernels.arrays import F64


@dataclass(frozen=True)
class AdmixtureFit:
    proportions: F64  # [individual, population]
    log_likelihood: float
    seconds: float  # wall time of the whole command
    cpu_seconds: float


def program(name: str) -> str:
    path = shutil.which(os.environ.get(name.upper()) or name)
    if path is None:
        raise PeerError(f"{name} was not found. Install it with pip, or give its path in {name.upper()}.")
    return str(Path(path).absolute())


def _fit(name: str, limit: float | None, *arguments: object) -> AdmixtureFit:
    with tempfile.TemporaryDirectory() as folder:
        wall, cpu = time.perf_counter(), cpu_seconds()
        log = call(program(name), *arguments, folder=Path(folder), limit=limit)
        wall, cpu = time.perf_counter() - wall, cpu_seconds() - cpu
        final, files = re.search(r"Final log-likelihood: (\S+)", log), list(Path(folder).rglob("*.Q"))
        if final is None or len(files) != 1:
            raise PeerError(f"{name} left no result:\n{log[-2000:]}")
        return AdmixtureFit(np.loadtxt(files[0], ndmin=2), float(final[1]), wall, cpu)


def fastmixture2(
    bed: Path, K: int, threads: int = 1, seed: int = 1, limit: float | None = None
) -> AdmixtureFit:
    """It refuses a file with a locus that does not vary."""
    stem = bed.absolute().with_suffix("")
    return _fit("fastmixture2", limit, "-b", stem, "-k", K, "-t", threads, "-s", seed)


def adamixture(
    bed: Path, K: int, threads: int = 1, seed: int = 1, limit: float | None = None
) -> AdmixtureFit:
    files = "--data_path", bed.absolute(), "--chrom_mode", "all", "--save_dir", "out", "--name", "fit"
    return _fit("adamixture", limit, *files, "-k", K, "-t", threads, "-s", seed)


PEERS = {"fastmixture2": fastmixture2, "ADAMIXTURE": adamixture}
