"""Known answers on public data, with default settings, and agreement with STRUCTURE on cattle.

python -m benchmarks.public_data FOLDER    (which holds hapmap3, mice and microbov)
"""

import sys
import time
from itertools import combinations, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import popstrata
from benchmarks.peers.structure import run_structure
from popstrata.matching import best_match
from popstrata.simulation import accuracy
from popstrata_kernels.arrays import F64

CONTINENT = {"CEU": 0, "TSI": 0, "YRI": 1, "LWK": 1, "CHB": 2, "CHD": 2, "JPT": 2}
MICROBOV = {"NUMINDS": 704, "NUMLOCI": 30, "POPDATA": 1, "MARKERNAMES": 1}
SAME_MODE = 0.02


def memberships(result: popstrata.Result) -> F64:
    return result.membership.filter(regex=r"^pop\d").to_numpy()


def timed_run(path: Path, **options: Any) -> tuple[popstrata.Result, str]:
    began = time.perf_counter()
    result = popstrata.run(path, seed=1, quiet=True, **options)
    state = "converged" if result.summary["converged"] else "not converged"
    return result, f"{result.summary['sweeps']:,} sweeps, {state}, {time.perf_counter() - began:.1f} s"


def _hapmap_groups(data: Path, result: popstrata.Result) -> pd.Series:
    people = pd.read_csv(data / "hapmap3/relationships_w_pops_121708.txt", sep="\t").set_index("IID")
    return result.membership["sample"].map(people.population)


def hapmap_by_default(data: Path) -> None:
    result, note = timed_run(data / "hapmap3/hapmap3.bed")
    print(f"hapmap3, no options: K = {result.summary['K']}, {result.summary['ancestry']} ({note})")
    shares = result.membership.filter(regex=r"^pop\d")
    print(shares.assign(largest=shares.max(axis=1)).groupby(_hapmap_groups(data, result)).mean().round(2))


def hapmap(data: Path, method: str) -> None:
    result, note = timed_run(data / "hapmap3/hapmap3.bed", K=3, method=method)
    continent = _hapmap_groups(data, result).map(CONTINENT)
    known = continent.notna().to_numpy()
    right = accuracy(memberships(result)[known], continent[known].to_numpy(int))
    print(f"hapmap3, {method}: {right:.1%} of {known.sum()} in their continent's cluster ({note})")


def mice(data: Path, method: str) -> None:
    result, note = timed_run(
        data / "mice/mice.bed", K=1, pheno=data / "mice/traits.csv", pheno_name="albino", method=method
    )
    loci = result.association.set_index("locus")
    found = loci.loc[result.sets.loci[0].split(",")]
    farthest = (found.position - loci.position["rs6180537_G"]).abs().max() / 1e6
    place = f"chromosome {found.chromosome.iloc[0]}, at most {farthest:.2f} Mb from rs6180537_G"
    print(f"mice, {method}: {result.sets.loci[0]} on {place} ({note})")


def distance(left: F64, right: F64) -> float:
    """The mean over individuals of half the summed differences, after relabelling."""
    return float(np.abs(left[:, best_match(left.T @ right)] - right).sum(axis=1).mean() / 2)


def cattle(data: Path, sweeps: int = 4000) -> None:
    path = data / "microbov/microbov.str"
    theirs = [
        run_structure(path, 3, sweeps=sweeps, seed=seed, parameters=MICROBOV).membership
        for seed in range(1, 6)
    ]
    ours = [
        memberships(popstrata.run(path, K=3, method="paper", sweeps=sweeps, seed=seed, quiet=True))
        for seed in range(1, 6)
    ]
    default = [memberships(timed_run(path, K=3, ancestry="discrete")[0])]
    comparisons = {
        "STRUCTURE": combinations(theirs, 2),
        "paper": product(ours, theirs),
        "bayes": product(default, theirs),
    }
    for name, pairs in comparisons.items():
        distances = np.array([distance(*pair) for pair in pairs])
        same = distances[distances < SAME_MODE]
        print(
            f"microbov, {name} against STRUCTURE: {len(same)} of {len(distances)} pairs in one mode, ", end=""
        )
        print(f"distance {same.mean():.6f} ({same.min():.6f} to {same.max():.6f})" if same.size else "")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for check, method in product((hapmap, mice), ("paper", "bayes")):
        check(folder, method)
    cattle(folder)
    hapmap_by_default(folder)
