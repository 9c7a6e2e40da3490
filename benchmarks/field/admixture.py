"""Admixture at K = 3 beside STRUCTURE's, one chain on one thread.

A sweep is timed as the difference between a long run and a short one. Effective samples a second are compared
through their inverse: the time in which the Monte Carlo error of the mean Q falls to 0.001, as a root mean
square over individuals and populations. That error comes from the spread of independent runs, after burn-in
and from a good start. Runs shorter than their autocorrelation flatter a sampler, here STRUCTURE.
"""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from bed_reader import open_bed

import popstrata
from benchmarks.field.measuring import FIRST_SEED, Bench, Row, function
from benchmarks.peers.structure import MISSING, alleles_of, run_structure
from popstrata.files import written_whole
from popstrata.matching import best_match
from popstrata_kernels.arrays import F64, Array

K, ERROR = 3, 0.001
# STRUCTURE's usual model, with correlated frequencies and one α, in each program's terms.
THEIR_MODEL = {"NOADMIX": 0, "FREQSCORR": 1}
SAME_MODEL = {
    "frequencies": "correlated",
    "infer_alpha": "one",
    "alpha_prior": (1, 1e30),
    "share_floor": 1e-50,
}
MODELS = {"STRUCTURE's model": SAME_MODEL | {"ancestry_loci": "all"}, "default model": {}}


class Design(NamedTuple):
    file: str
    replicates: int
    burn_in: int
    kept: int
    timed: tuple[int, int]  # sweeps in which STRUCTURE and popstrata are timed


DESIGNS = {
    "HapMap 3": Design("hapmap3/hapmap3.bed", 2, 200, 300, (8, 300)),
    "microbov": Design("microbov/microbov.str", 6, 500, 2000, (1500, 5000)),
}


def _ours(data: Any, seed: int, burn_in: int, sweeps: int, **model: Any) -> F64:
    options = {"chains": 1, "threads": 1, "quiet": True, "no_report": True, "ancestry": "admixed"}
    result = popstrata.run(data, K=K, seed=seed, burn_in=burn_in, sweeps=sweeps, **options, **model)
    return result.membership.filter(regex=r"^pop\d").to_numpy()


def _theirs(alleles: Array, seed: int, burn_in: int, sweeps: int, start: Array | None = None) -> F64:
    given = {"sweeps": sweeps, "burn_in": burn_in, "seed": seed, "start": start}
    return run_structure(alleles, K, parameters=THEIR_MODEL, **given).membership


def _alleles(path: Path) -> Array:
    if path.suffix == ".bed":
        return alleles_of(open_bed(path).read(dtype="int8"))
    rows = pd.read_csv(path, sep="\t", header=None, skiprows=1).iloc[:, 2:].to_numpy()
    return np.where(rows == MISSING, -1, rows).reshape(len(rows) // 2, 2, -1).swapaxes(1, 2)


def _sweep_seconds(run: Callable[..., F64], burn_in: int, count: int) -> float:
    lengths = (burn_in + 2,) * (1 + (burn_in > 1)) + (burn_in + 2 + count,)  # our first run loads the kernels
    *_, short, long = (function(run, FIRST_SEED, burn_in, sweeps).seconds for sweeps in lengths)
    return (long - short) / count


def _variance_of_a_sweep(run: Callable[..., F64], design: Design, replicates: int) -> float:
    """That of a run's mean Q, times its kept sweeps."""
    first, *others = (
        run(FIRST_SEED + i, design.burn_in, design.burn_in + design.kept) for i in range(replicates)
    )
    aligned = [first, *(own[:, best_match(own.T @ first)] for own in others)]
    return float(np.var(aligned, axis=0, ddof=1).mean() * design.kept)


def _their_variance(bench: Bench, design: Design) -> float:
    """It does not depend on the machine, and takes minutes, so it is kept."""
    saved, path = bench.inputs / f"{Path(design.file).stem}-structure.json", bench.public / design.file
    if not saved.exists():
        run = partial(_theirs, _alleles(path), start=_ours(path, FIRST_SEED, 20, 40).argmax(axis=1))
        variance = _variance_of_a_sweep(run, design, design.replicates)
        with written_whole(saved) as partial_file:
            partial_file.write_text(json.dumps(variance))
    return float(json.loads(saved.read_text()))


def _designs(bench: Bench) -> dict[str, Design]:
    return {name: design for name, design in DESIGNS.items() if name == "microbov" or not bench.quick}


def prepare(bench: Bench) -> None:
    for design in _designs(bench).values():
        _their_variance(bench, design)


def rows(bench: Bench) -> Iterator[Row]:
    loci = 500 if bench.quick else 5000
    study = popstrata.simulate(seed=FIRST_SEED, loci=loci)
    theirs = _sweep_seconds(partial(_theirs, alleles_of(study.genotypes)), 1, 20)
    ours = _sweep_seconds(partial(_ours, study.genotypes), 100, 1000)
    yield Row(f"Admixture sweep, 1,000 × {loci:,}, K = {K}", 1e3 * ours, "STRUCTURE", 1e3 * theirs, "ms")
    for name, design in _designs(bench).items():
        path, their_variance = bench.public / design.file, _their_variance(bench, design)
        their_sweep = _sweep_seconds(partial(_theirs, _alleles(path)), 1, design.timed[0])
        for title, model in MODELS.items():
            run = partial(_ours, path, **model)
            sweep, variance = _sweep_seconds(run, 100, design.timed[1]), _variance_of_a_sweep(run, design, 4)
            yield Row(
                f"Q to within {ERROR}, {name}, {title}",
                sweep * variance / ERROR**2,
                "STRUCTURE",
                their_sweep * their_variance / ERROR**2,
                note=f"A sweep is {their_sweep / sweep:.1f} times as fast, "
                f"and worth {their_variance / variance:.1f} of theirs",
            )
