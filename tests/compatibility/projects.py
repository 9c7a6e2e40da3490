"""Small STRUCTURE projects: a data file and two parameter files in the current folder."""

from pathlib import Path

import numpy as np

from popstrata.compatibility.keys import Keys
from popstrata.compatibility.model import run_options
from popstrata.formats.structure.data_file import DataFile

N, L = 40, 12
GROUPS = np.repeat([1, 2], N // 2)
MAIN = {
    "INFILE": "data",
    "OUTFILE": "out",
    "NUMINDS": N,
    "NUMLOCI": L,
    "MAXPOPS": 2,
    "LABEL": 1,
    "POPDATA": 1,
}
NO_FLAGS = dict.fromkeys(["MAXPOPS", "NUMLOCI", "NUMINDS", "INFILE", "OUTFILE", "SEED"])


def alleles(origins=GROUPS, ploidy=2):
    """[individual, copy, locus], from two populations that share one of their three alleles."""
    return 98 + 2 * (2 * origins[:, None, None] + np.random.default_rng(0).integers(3, size=(N, ploidy, L)))


def rows(*columns, calls=None):
    return "".join(
        " ".join(map(str, [f"ind{n + 1}", *(column[n] for column in columns or [GROUPS]), *copy])) + "\n"
        for n, copies in enumerate(alleles() if calls is None else calls)
        for copy in copies
    )


def defines(keys):
    return "".join(f"#define {key} {value} // (B) a comment\n" for key, value in keys.items())


def write_project(data=None, **keys):
    Path("data").write_text(data or rows())
    Path("mainparams").write_text(defines(MAIN | {"BURNIN": 100, "NUMREPS": 200}))
    Path("extraparams").write_text(defines(keys))


def opened(**flags):
    keys = Keys(Path("mainparams"), Path("extraparams"), NO_FLAGS | flags)
    return keys, DataFile(Path(keys["INFILE"]), keys.layout)


def options(**flags):
    return run_options(*opened(**flags))
