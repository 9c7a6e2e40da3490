"""From saved outcomes to estimates with standard errors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.paper.jobs import Job

Record = dict[str, Any]
CONFIDENT = 0.9


class Estimate(NamedTuple):
    value: float
    error: float

    def __str__(self) -> str:
        if np.isnan(self.value):
            return "–"
        return f"{self.value:.3f}" + ("" if np.isnan(self.error) else f" ± {self.error:.3f}")


def ratio(numerators: Sequence[float], denominators: Sequence[float]) -> Estimate:
    """A ratio of sums with one term for each data set, since the sets of one data set are not independent."""
    top, bottom = np.asarray(numerators, float), np.asarray(denominators, float)
    if not bottom.sum():
        return Estimate(np.nan, np.nan)
    value = top.sum() / bottom.sum()
    spread = np.std(top - value * bottom, ddof=1) if np.count_nonzero(bottom) > 1 else np.nan
    return Estimate(value, spread * np.sqrt(len(top)) / abs(bottom.sum()))


def mean(values: Sequence[float]) -> Estimate:
    return ratio(values, np.ones(len(values)))


def load(jobs: list[Job], folder: Path) -> list[Record]:
    """The outcomes that exist so far."""
    return [record for job in jobs if (record := job.load(folder))]


def select(records: list[Record], method: str, **scenario: object) -> list[Record]:
    return [r for r in records if r["method"] == method and scenario.items() <= r["scenario"].items()]


def accuracies(records: list[Record], methods: list[str]) -> pd.DataFrame:
    """One row for each data set, indexed by individuals, loci and seed, and one column for each method."""
    index = ["individuals", "loci", "seed"]
    table = pd.DataFrame([{**r["scenario"], **r} for r in records], columns=[*index, "method", "accuracy"])
    return (
        table.pivot(index=index, columns="method", values="accuracy").reindex(columns=methods).astype(float)
    )


def _signals_of(record: Record, population: int) -> list[Record]:
    """The rows that speak of a true population, after the best relabelling."""
    names = {"all", *(str(k) for k, true in enumerate(record["relabelling"], 1) if true == population)}
    return [signal for signal in record["signals"] if signal["population"] in names]


class Recovery(NamedTuple):
    size: int
    loci_found: int
    exact: bool


def recoveries(record: Record) -> list[Recovery]:
    """How much of each population's true set was found.

    A method that reports sets is judged by its first one for that population. A ranking is judged by its top
    loci, as many as are causal, and is not asked which of them belong together.
    """
    true_sets = [set(loci) for loci in record["true_sets"]]
    found = []
    for population, truth in enumerate(true_sets):
        if "ranking" in record:
            picked = truth.intersection(record["ranking"][: len(set().union(*true_sets))])
        else:
            picked = next((set(signal["loci"]) for signal in _signals_of(record, population)), set())
        found.append(Recovery(len(truth), len(truth & picked), picked == truth))
    return found


def share_of_loci(records: list[Record]) -> Estimate:
    sets = [recoveries(record) for record in records]
    return ratio([sum(s.loci_found for s in own) for own in sets], [sum(s.size for s in own) for own in sets])


def share_of_sets(records: list[Record], sizes: Sequence[int] | None = None) -> Estimate:
    exact = [[s.exact for s in recoveries(record) if not sizes or s.size in sizes] for record in records]
    return ratio(list(map(sum, exact)), list(map(len, exact)))


def confident_signals(record: Record) -> list[bool]:
    """For each confident signal, whether it has a locus of its population's true set (of any, if shared)."""
    true = [
        signal
        for population, truth in enumerate(record["true_sets"])
        for signal in _signals_of(record, population)
        if set(truth) & set(signal["loci"])
    ]
    return [
        signal in true
        for signal in record["signals"]
        if signal["loci"] and signal["probability"] >= CONFIDENT
    ]


def border(loci: Sequence[float], accuracy: Sequence[float], level: float) -> float:
    """Where a curve first reaches `level`, interpolated in log loci. NaN if it never does."""
    reached = np.flatnonzero(np.asarray(accuracy) >= level)
    if not reached.size:
        return np.nan
    around = slice(max(reached[0] - 1, 0), reached[0] + 1)
    return float(np.exp(np.interp(level, np.asarray(accuracy)[around], np.log(loci)[around])))
