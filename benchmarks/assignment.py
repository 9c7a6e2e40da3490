"""Assigns individuals who were held out of a run, on public data.

python -m benchmarks.assignment FOLDER    (which holds hapmap3 and microbov)
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import popstrata
from benchmarks.public_data import CONTINENT, distance, memberships
from popstrata.store import Store
from popstrata_kernels.arrays import F64, Array, Bool
from popstrata_kernels.calls import unpack_calls
from popstrata_kernels.counts import index_planes

SEED, HELD_OUT = 1000, 0.2
RUN = {"chains": 1, "sweeps": 400, "seed": SEED, "threads": 1, "quiet": True, "no_report": True}


def read(path: Path) -> tuple[list[str], Array]:
    """IDs, and allele codes [individual, locus, copy]."""
    with tempfile.TemporaryDirectory() as folder:
        out = popstrata.import_(path, out=Path(folder, "all.h5"), no_labels=True, quiet=True)
        with Store(out) as store:
            chunk = index_planes(store.read_planes(0, store.n_loci), store.n_loci)
            slots, ids = unpack_calls(chunk, len(store.samples)), store.samples.ids
    codes = np.where(slots < len(chunk.locus), slots - chunk.allele_start[:-1, None, None], -1)
    return ids, codes.transpose(2, 0, 1).astype(np.int8)


def trial(codes: Array, in_run: Bool, K: int, ancestry: str, **options: object) -> tuple[F64, pd.DataFrame]:
    """The run's memberships, and the table of everyone else."""
    with tempfile.TemporaryDirectory() as folder:
        run = popstrata.run(codes[in_run], K=K, ancestry=ancestry, out=folder, **RUN | options)
        began = time.process_time()
        found = popstrata.assign(folder, codes[~in_run], threads=1, quiet=True)
    print(f"  {ancestry}, K = {K}: {np.sum(~in_run)} assigned in {time.process_time() - began:.1f} CPU s")
    return memberships(run), found.membership


def shares(table: pd.DataFrame) -> F64:
    return table.filter(regex=r"^pop\d").to_numpy()


def hold_out(codes: Array, groups: pd.Series, K: int, ancestry: str, held: Bool, **options: object) -> None:
    """A group's cluster is the one that has most of its members in the run."""
    own, table = trial(codes, ~held, K, ancestry, **options)
    home = pd.DataFrame(own).groupby(groups[~held].to_numpy()).mean().idxmax(axis=1)
    wanted = groups[held].map(home).dropna()
    right = shares(table)[groups[held].notna()].argmax(axis=1) == wanted
    print(f"    in their group's cluster: {right.sum()} of {len(right)}; outliers: {table.outlier.sum()}")
    if ancestry == "admixed":
        joint = memberships(popstrata.run(codes, K=K, ancestry=ancestry, **RUN | options))[held]
        print(f"    mean distance from a run on everyone: {distance(shares(table), joint):.4f}")


def strangers(codes: Array, names: pd.Series, known: list[str], K: int, held: Bool) -> None:
    in_run = names.isin(known).to_numpy() & ~held
    for ancestry in ("discrete", "admixed"):
        table = trial(codes, in_run, K, ancestry)[1].groupby(names[~in_run].to_numpy())
        summary = table.agg({"sample": "size", "outlier": "sum", "fit": "median", "shortfall": "median"})
        print(summary.assign(in_run=summary.index.isin(known)).round(3).to_string())


def hapmap(data: Path, rng: np.random.Generator) -> None:
    ids, codes = read(data / "hapmap3/hapmap3.bed")
    people = pd.read_csv(data / "hapmap3/relationships_w_pops_121708.txt", sep="\t").set_index("IID")
    names, held = pd.Series(ids).map(people.population), rng.random(len(ids)) < HELD_OUT
    print("hapmap3, by continent")
    for ancestry in ("discrete", "admixed"):
        hold_out(codes, names.map(CONTINENT), 3, ancestry, held)
    print("hapmap3, with only Europe and Africa in the run")
    strangers(codes, names, ["CEU", "TSI", "YRI", "LWK"], 2, held)


def cattle(data: Path, rng: np.random.Generator) -> None:
    ids, codes = read(data / "microbov/microbov.str")
    breeds = pd.read_csv(data / "microbov/breeds.csv").set_index("id").loc[ids].reset_index()
    held = rng.random(len(ids)) < HELD_OUT
    print("microbov, by country")
    hold_out(codes, breeds.country, 2, "admixed", held)
    print("microbov, by breed")
    known = {"populations": breeds.breed[~held].tolist(), "start": "populations"}
    hold_out(codes, breeds.breed, 15, "discrete", held, frequencies="correlated", **known)
    print("microbov, with only the French breeds in the run")
    strangers(codes, breeds.country, ["FR"], 4, held)


if __name__ == "__main__":
    for check in (hapmap, cattle):
        check(Path(sys.argv[1]), np.random.default_rng(SEED))
