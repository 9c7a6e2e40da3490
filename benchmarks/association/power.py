"""Power for planted loci, at one false-positive rate for all tests.

A locus is found when its own p-value passes. False positives are counted among the common loci of autosomes
that have no causal locus, and each test has a threshold for each source of genotypes, pooled over its traits.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from benchmarks.association import scores
from benchmarks.association.experiments import POOLED_RIVALS, WITHIN_RIVALS
from benchmarks.association.methods import METHODS, OURS, Outcome
from benchmarks.paper.scores import Estimate
from popstrata_kernels.arrays import F64, I64

FALSE_POSITIVE_RATE = 1e-4
ANCHOR_POWER = 0.3
KINDS = {"specific": "Effect in one population", "shared": "Shared effect"}
TAIL = 1000  # of a trait's smallest null p-values; enough while all traits have under 10 million null loci


class Test(NamedTuple):
    method: str
    statistic: str

    @property
    def title(self) -> str:
        detail = f", {self.statistic.replace('p_pop', 'smallest p_pop')}" if self.method == OURS else ""
        return METHODS[self.method].title + detail


TESTS = {
    **{statistic: Test(OURS, statistic) for statistic in ("p", "p_any", "p_pop")},
    **{method: Test(method, "p") for method in POOLED_RIVALS},
    **{method: Test(method, "p_pop") for method in WITHIN_RIVALS},
}
# For each kind of effect: our test, and the rivals whose best it is set against.
COMPARISONS = {
    "specific": [(ours, rivals) for rivals in (POOLED_RIVALS, WITHIN_RIVALS) for ours in ("p_any", "p_pop")],
    "shared": [("p", POOLED_RIVALS)],
}


def probit(sizes: F64, found: F64) -> F64:
    """Intercept and slope. A slight ridge keeps them finite where the sizes separate hits from misses."""
    design, ridge, line = np.column_stack([np.ones(len(sizes)), sizes]), 0.01 * np.eye(2), np.zeros(2)
    for _ in range(50):
        z = (design @ line).clip(-6, 6)
        density, variance = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi), ndtr(z) * ndtr(-z)
        score = design.T @ (density / variance * (found - ndtr(z))) - ridge @ line
        step = np.linalg.solve(design.T * (density**2 / variance) @ design + ridge, score)
        line += step
        if np.abs(step).max() < 1e-4:
            break
    return line


class Traits:
    """The traits that every method with any outcome has finished, so that comparisons are paired."""

    def __init__(self, outcomes: list[Outcome]) -> None:
        by_trait: dict[tuple[str, int], dict[str, Outcome]] = {}
        for outcome in outcomes:
            by_trait.setdefault((outcome["name"], outcome["seed"]), {})[outcome["method"]] = outcome
        methods = {outcome["method"] for outcome in outcomes}
        traits = {key: trait for key, trait in by_trait.items() if set(trait) == methods}
        self.tests = [name for name, test in TESTS.items() if test.method in methods]
        self.sources = np.array([source for source, _ in traits])
        planted, at_causal, tails, null_loci = [], [], [], []
        for trait in traits.values():
            loci, causal = (next(iter(trait.values()))[name] for name in ("association", "causal"))
            causal = causal[causal.kind.isin(KINDS)]
            null = loci.chromosome.str.isdigit() & ~loci.chromosome.isin(causal.chromosome)
            null &= loci.frequency >= scores.COMMON
            tables = (
                (trait[TESTS[name].method]["association"], TESTS[name].statistic) for name in self.tests
            )
            p = np.column_stack([scores.p_values(*table).min(axis=1).fillna(1) for table in tables])
            planted.append(causal)
            at_causal.append(p[causal.row])
            tails.append(np.sort(p[null], axis=0)[:TAIL])
            null_loci.append(null.sum())
        self.kinds, self.sizes = (np.array([c[name] for c in planted]) for name in ("kind", "size"))
        self.p = np.array(at_causal)  # [trait, planted locus, test]
        self.tails = np.array(tails)  # [trait, rank, test]
        self.null_loci = np.array(null_loci)

    def groups(self) -> dict[str, I64]:
        groups = {source: np.flatnonzero(self.sources == source) for source in dict.fromkeys(self.sources)}
        return groups | ({"all": np.arange(len(self.sources))} if len(groups) > 1 else {})

    def thresholds(self, traits: I64) -> F64:
        """[test], for traits of one source."""
        allowed = int(FALSE_POSITIVE_RATE * self.null_loci[traits].sum())
        return np.partition(np.vstack(self.tails[traits, : allowed + 1]), allowed, axis=0)[allowed]

    def found(self, traits: I64, kind: str, *, nominal: bool = False) -> tuple[F64, F64]:
        """sizes[locus] and hits[locus, test]."""
        thresholds = np.full((len(traits), 1, len(self.tests)), scores.SIGNIFICANT)
        for source in () if nominal else np.unique(self.sources[traits]):
            own = self.sources[traits] == source
            thresholds[own] = self.thresholds(traits[own])
        chosen = self.kinds[traits] == kind
        return self.sizes[traits][chosen], (self.p[traits] < thresholds)[chosen].astype(float)

    def _measure(self, traits: I64, kind: str) -> pd.Series:
        sizes, hits = self.found(traits, kind)
        lines = {name: probit(sizes, column) for name, column in zip(self.tests, hits.T, strict=True)}
        rising = [lines[name] for name in POOLED_RIVALS if name in lines and lines[name][1] > 0]
        anchor = min(((ndtri(ANCHOR_POWER) - start) / slope for start, slope in rising), default=np.nan)
        powers = {
            "anchor": {name: ndtr(start + slope * anchor) for name, (start, slope) in lines.items()},
            "mean": dict(zip(self.tests, hits.mean(axis=0), strict=True)),
            "nominal": dict(zip(self.tests, self.found(traits, kind, nominal=True)[1].mean(0), strict=True)),
        }
        values = {"size": anchor}
        for where, power in powers.items():
            values |= {f"{where} {name}": value for name, value in power.items()}
            for ours, rivals in COMPARISONS[kind]:
                best = max((power[name] for name in rivals if name in power), default=np.nan)
                own = power.get(ours, np.nan)
                contrast = own - best if kind == "specific" else own / (best or np.nan)
                values[f"{where} {ours} {rivals}"] = contrast
        return pd.Series(values)

    def estimates(self, traits: I64, kind: str) -> dict[object, Estimate]:
        """Thresholds, curves and the choice of the better rival are all made again in each resample."""
        return scores.bootstrap(lambda chosen: self._measure(traits[chosen], kind), self.sources[traits])
