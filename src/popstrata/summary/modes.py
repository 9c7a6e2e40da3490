"""Gives all chains the same population numbers, and groups those that agree into modes."""

from dataclasses import dataclass

import numpy as np

from popstrata.matching import best_match
from popstrata.sampler.draws import Draws
from popstrata.settings import Settings
from popstrata_kernels.arrays import F64, I64, Array

BY_POPULATION = ("share", "baseline", "alpha", "lambda", "population_drift", "location_mean")
"""The traces whose last axis is the population."""

# Chains are in different modes if they differ this much on average, or firmly for this share of individuals.
_LIMITS, _ADMIXED_LIMITS, _MOST_FIRM_SHARE = (0.2, 0.8), (0.1, 0.3), 0.02


@dataclass(frozen=True)
class Mode:
    chains: list[int]
    membership: F64  # [population, individual]
    log_likelihood: float


@dataclass(frozen=True)
class Alignment:
    modes: list[Mode]  # best first
    orders: I64  # [chain, population] the chain's own number for each population

    def renumber(self, name: str, trace: Array) -> Array:
        return np.take_along_axis(trace, self.orders[None], axis=2) if name in BY_POPULATION else trace


def pool(values: Array, orders: I64, chains: list[int]) -> F64:
    """The mean over some chains of values[chain, population, ...], renumbered."""
    result: F64 = np.mean([values[chain, orders[chain]] for chain in chains], axis=0)
    return result


def _agree(left: F64, right: F64, settings: Settings) -> bool:
    distance = np.abs(left - right).sum(axis=0) / 2
    mean, firm = _ADMIXED_LIMITS if settings.ancestry == "admixed" else _LIMITS
    return bool(distance.mean() <= mean and np.mean(distance > firm) <= _MOST_FIRM_SHARE)


def _numbering(membership: F64, numbered_as: F64 | None) -> I64:
    """Populations that go on from a smaller K keep their numbers. The others follow by falling size."""
    by_size = np.argsort(-membership.sum(axis=1), kind="stable")
    kept = by_size[:0] if numbered_as is None else best_match(membership @ numbered_as.T)
    return np.concatenate([kept, by_size[~np.isin(by_size, kept)]])


def align(draws: Draws, settings: Settings, numbered_as: F64 | None = None) -> Alignment:
    """Populations are numbered anew, unless the known groups or the prior have numbered them."""
    fit = (draws.traces["log_likelihood"] + draws.traces.get("label_log_likelihood", 0)).mean(axis=0)
    membership, ranking = draws.membership, np.argsort(-fit, kind="stable").tolist()
    orders = np.tile(np.arange(settings.K), (settings.chains, 1))
    if settings.exchangeable and not settings.numbered_by_groups:
        orders[ranking[0]] = _numbering(membership[ranking[0]], numbered_as)

    def mean(chains: list[int]) -> F64:
        return pool(membership, orders, chains)

    def match(chain: int, reference: F64) -> F64:
        if settings.exchangeable:
            orders[chain] = best_match(membership[chain] @ reference.T)
        return mean([chain])

    groups = [ranking[:1]]
    for chain in ranking[1:]:
        home = next(
            (group for group in groups if _agree(match(chain, mean(group)), mean(group), settings)), None
        )
        if home is None:
            match(chain, mean(groups[0]))
            groups.append([chain])
        else:
            home.append(chain)
    return Alignment([Mode(sorted(group), mean(group), float(fit[group].mean())) for group in groups], orders)
