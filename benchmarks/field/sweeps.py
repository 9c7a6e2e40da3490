"""Sweeps under discrete ancestry, beside STRUCTURE 2.3.4 without admixture, on one thread.

A sweep's time is the difference between a long run and a short one, which leaves out reading and writing.
Ours are kept sweeps. The paper's scenario is timed on three data sets, and each other shape on one.
STRUCTURE's time grows in step with the genotypes, so past a million it is timed on the first loci and scaled
to all. For a whole run, and for several chains, its time a sweep is multiplied up.
"""

import logging
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

import popstrata
from benchmarks.field.measuring import FIRST_SEED, POPSTRATA, Bench, Row, command, function
from benchmarks.peers.structure import alleles_of, run_structure
from popstrata.simulation import Scenario, simulate_study, write_study
from popstrata.simulation.scoring import accuracy
from popstrata_kernels.arrays import Array

_MOST_GENOTYPES_TIMED, _GENOTYPES_SWEPT = 10**6, 2 * 10**7  # by STRUCTURE
_OURS = {"ancestry": "discrete", "threads": 1, "seed": 1, "quiet": True, "no_report": True}
_PAPER = {"method": "paper", "start": "random"}
_COMMON = {"frequency_range": (0.05, 0.5), "fst": 0.005}


class Data(NamedTuple):
    alleles: Array  # [individual, locus, copy]
    labels: Array
    populations: Array


class Shape(NamedTuple):
    name: str
    scenario: Scenario
    sweeps: int  # between the short run and the long one
    options: Mapping[str, Any] = {}
    alleles: int = 2


SHAPES = (
    Shape("default method", Scenario(), 3000),
    Shape("default method, 4 chains", Scenario(), 1500, {"chains": 4}),
    Shape("no causal set, exact search", Scenario(risk_pattern="none"), 250, _PAPER),
    Shape("common alleles, default method", Scenario(**_COMMON), 3000),
    Shape("common alleles, exact search", Scenario(**_COMMON), 300, _PAPER),
    Shape("2% missing, default method", Scenario(missing_rate=0.02), 3000),
    Shape("2% missing, exact search", Scenario(missing_rate=0.02), 300, _PAPER),
    Shape("microsatellites, default method", Scenario(700, 30, 4, fst=0.03), 4000, alleles=12),
    Shape(
        "microsatellites, no labels", Scenario(700, 30, 4, fst=0.03), 20_000, _PAPER | {"no_labels": True}, 12
    ),
    Shape("default method", Scenario(populations=6, fst=0.03), 2000),
    Shape("default method", Scenario(populations=12, fst=0.03), 1000),
    Shape("default method", Scenario(100, 20_000, **_COMMON), 600),
    Shape("default method", Scenario(20_000, 100, fst=0.1), 600),
    Shape("strong structure, default method", Scenario(5000, 5000, 3, fst=0.05), 400),
)


def structure_sweep(alleles: Array, K: int, parameters: Mapping[str, object] | None = None) -> float:
    """Seconds a sweep of alleles[individual, locus, copy]. `parameters` override the no-admixture model's."""
    n_individuals, n_loci, _ = alleles.shape
    timed = alleles[:, : max(_MOST_GENOTYPES_TIMED // n_individuals, 1)]
    more = max(2 * _GENOTYPES_SWEPT // (K * timed[..., 0].size) // 10, 1) * 10  # whole cycles of its updates
    short, long = (run_structure(timed, K, sweeps=n, parameters=parameters).seconds for n in (4, 4 + more))
    return (long - short) / more * n_loci / timed.shape[1]


def _simulated(scenario: Scenario, seed: int, n_alleles: int = 2) -> Data:
    """Loci with more than two alleles have the scenario's drift, and no effect on the labels."""
    study = simulate_study(scenario, seed)
    if n_alleles == 2:
        return Data(alleles_of(study.genotypes), study.labels, study.populations)
    rng = np.random.default_rng(seed)
    ancestral = rng.dirichlet(np.ones(n_alleles), scenario.loci)
    drifted = rng.gamma(ancestral * (1 / scenario.fst - 1), size=(scenario.populations, *ancestral.shape))
    limits = (drifted.cumsum(axis=2) / drifted.sum(axis=2, keepdims=True))[study.populations, :, None, :-1]
    alleles = (rng.random((scenario.individuals, scenario.loci, 2, 1)) > limits).sum(axis=3, dtype=np.int8)
    return Data(alleles, study.labels, study.populations)


def _accuracy(result: popstrata.Result, populations: Array) -> float:
    return accuracy(result.membership.filter(regex=r"^pop\d+$").to_numpy(float), populations)


def _our_sweep(data: Data, K: int, more: int, options: Mapping[str, Any]) -> tuple[float, float, float]:
    """Seconds a sweep, the individuals who move in one, and the accuracy."""
    burn_in = min(more // 4, 250)
    given = {"K": K, "chains": 1, "burn_in": burn_in, **_OURS, **options}
    if not given.pop("no_labels", False):
        given["labels"] = data.labels
    short = min(function(popstrata.run, data.alleles, sweeps=burn_in + 10, **given).seconds for _ in range(2))
    long = function(popstrata.run, data.alleles, sweeps=burn_in + 10 + more, **given)
    return (
        (long.seconds - short) / more,
        long.value.traces.moved.mean(),
        _accuracy(long.value, data.populations),
    )


def _size(scenario: Scenario) -> str:
    return f"{scenario.individuals:,} × {scenario.loci:,}, K = {scenario.populations}"


def _sweep_row(job: str, ours: list[tuple[float, float, float]], theirs: list[float]) -> Row:
    seconds, moved, right = np.transpose(ours)
    note, ratios = f"{moved.mean():.0f} move in a sweep; accuracy {right.mean():.2f}", theirs / seconds
    if len(ours) > 1:
        note += f"; {ratios.min():,.0f} to {ratios.max():,.0f} times by data set"
    return Row(job, 1000 * seconds.mean(), "STRUCTURE", 1000 * np.mean(theirs), "ms", note)


def _paper_rows(seeds: range, shrink: int) -> Iterator[Row]:
    scenario, theirs = Scenario(loci=1000 // shrink), []
    modes = {"no labels": (40_000, _PAPER | {"no_labels": True}), "exact search": (1500, _PAPER)}
    ours: dict[str, list[tuple[float, float, float]]] = {name: [] for name in modes}
    for seed in seeds:
        data = _simulated(scenario, seed)
        theirs.append(structure_sweep(data.alleles, 2))
        for name, (sweeps, options) in modes.items():
            ours[name].append(_our_sweep(data, 2, sweeps // shrink, options))
    for name, own in ours.items():
        yield _sweep_row(f"A sweep, {_size(scenario)}, paper's method, {name}", own, theirs)


def _whole_rows(bench: Bench, seeds: range, shrink: int) -> Iterator[Row]:
    """The last data set goes through the command line too."""
    scenario, sweeps, out = Scenario(loci=5000 // shrink), 20_000 // shrink, bench.scratch / "run"
    job, ours, theirs, right = f"A joint run of {sweeps:,} sweeps, {_size(scenario)}", [], [], []
    for seed in seeds:
        study = simulate_study(scenario, seed)
        bed = write_study(study, bench.scratch)
        theirs.append(sweeps * structure_sweep(alleles_of(study.genotypes), 2))
        cost = function(popstrata.run, bed, K=2, chains=1, sweeps=sweeps, out=out, overwrite=True, **_OURS)
        ours.append(cost.seconds)
        right.append([_accuracy(cost.value, study.populations), accuracy(study.oracle(), study.populations)])
    note = "accuracy {:.3f}, and the oracle's {:.3f}".format(*np.mean(right, axis=0))
    yield Row(f"{job}, Python", np.mean(ours), "STRUCTURE", np.mean(theirs), note=note)
    words = (
        f"-K 2 --chains 1 --sweeps {sweeps} --ancestry discrete --threads 1 --seed 1 --no-report --overwrite"
    )
    cost = command(*POPSTRATA, "run", bed, "--out", out, *words.split())
    yield Row(f"{job}, command", cost.seconds, "STRUCTURE", theirs[-1])


def _shape_rows(shapes: list[Shape], shrink: int) -> Iterator[Row]:
    theirs: dict[tuple[Scenario, int], float] = {}
    for name, scenario, sweeps, options, n_alleles in shapes:
        data, K = _simulated(scenario, FIRST_SEED, n_alleles), scenario.populations
        if (scenario, n_alleles) not in theirs:
            theirs[scenario, n_alleles] = structure_sweep(data.alleles, K)
        ours, peer = _our_sweep(data, K, sweeps // shrink, options), theirs[scenario, n_alleles]
        yield _sweep_row(f"A sweep, {_size(scenario)}, {name}", [ours], [peer * options.get("chains", 1)])


def rows(bench: Bench) -> Iterator[Row]:
    seeds, shrink = range(FIRST_SEED, FIRST_SEED + (1 if bench.quick else 3)), 10 if bench.quick else 1
    logging.getLogger("popstrata").addHandler(logging.NullHandler())  # short runs would warn
    yield from _paper_rows(seeds, shrink)
    yield from _shape_rows([shape for shape in SHAPES if shape.alleles > 2 or not bench.quick], shrink)
    yield from _whole_rows(bench, seeds, shrink)
