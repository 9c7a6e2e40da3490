"""Turns the sampled sets of one mode into a list of signals, and each locus's inclusion probability."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from popstrata.chunks import Genotypes
from popstrata.genotypes import offsets
from popstrata.sampler.draws import Draws
from popstrata.sampler.sets import codes_of
from popstrata.summary.modes import Alignment, Mode
from popstrata_kernels.arrays import F64, I32, I64, Array, Bool
from popstrata_kernels.classes import UNCALLED
from popstrata_kernels.signals import KIND, LOCI, SCOPE

LEAST_PROBABILITY = 0.1
LEAST_CORRELATION = 0.5
"""Loci this closely correlated, on one chromosome, are the same place."""
_FARTHEST_PROXY = 500  # loci
_RAREST_PROXY, _RAREST_SEED, _MOST_SEEDS = 0.001, 0.004, 80


@dataclass(frozen=True)
class Records:
    """One entry for each signal of each kept sweep of a mode's chains."""

    shape: tuple[int, int]  # draws, chains
    draw: I64  # flat index into `shape`
    scope: I64
    kind: I32
    loci: I32  # [record, place] padded with -1
    gain: F64
    first_effect: I64
    effects: Array

    @property
    def n_draws(self) -> int:
        return self.shape[0] * self.shape[1]


class CredibleSet(NamedTuple):
    loci: I64  # most probable first
    chances: F64  # given that there is a signal
    purity: float  # the least correlation between two of them


@dataclass(frozen=True)
class Signal:
    scope: int
    loci: list[int]
    members: I64  # the records that are this signal, at most one a draw
    exact: I64  # those of them with exactly these loci
    probability: float
    set_probability: float
    scope_probability: float
    gain: float
    error: float = math.nan  # of the probability, from Monte Carlo
    # Fine mapping sets the rest.
    credible_sets: Sequence[CredibleSet] = ()  # one for each locus
    overstatement: float = 1.0  # of the information about its effects, by the chains
    weight: float = 1.0  # of each record, now that the probability is better known
    replaced: I64 = field(
        default_factory=lambda: np.zeros(0, np.int64)
    )  # records for which `spread` stands in
    spread: Sequence[tuple[int, I64, F64]] = ()  # a scope, loci and their probabilities


def by_evidence(signals: list[Signal]) -> list[Signal]:
    return sorted(signals, key=lambda signal: (-signal.probability, -signal.gain))


def records_of(draws: Draws, alignment: Alignment, mode: Mode) -> Records:
    traces = draws.traces
    rows, counts = traces["signal_rows"], traces["signals"]
    draw, chain = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape[1])
    own = np.isin(chain, mode.chains)
    n_populations = alignment.orders.shape[1]
    numbers = np.pad(np.argsort(alignment.orders, axis=1), [(0, 0), (0, 1)], constant_values=n_populations)
    return Records(
        shape=(len(counts), len(mode.chains)),
        draw=draw[own] * len(mode.chains) + np.searchsorted(mode.chains, chain[own]),
        scope=numbers[chain[own], rows[own, SCOPE]],
        kind=rows[own, KIND],
        loci=rows[own, LOCI:],
        gain=traces["signal_gains"][own],
        first_effect=offsets(traces.get("signal_n_effects", np.zeros(len(rows), int)))[:-1][own],
        effects=traces.get("signal_effects", np.zeros(0)),
    )


def inclusion(records: Records, signals: list[Signal], n_populations: int, n_loci: int) -> F64:
    """[population, locus]: the probability that the locus is in one of the population's signals."""
    result, weights = np.zeros((n_populations, n_loci)), np.ones(len(records.draw))
    for signal in signals:
        weights[signal.members] = signal.weight
        weights[signal.replaced] = 0
        for scope, loci, chances in signal.spread:
            result[scope if scope < n_populations else slice(None), loci] += chances
    for k in range(n_populations):
        chosen = (records.loci >= 0) & np.isin(records.scope, (k, n_populations))[:, None]
        pairs, first = np.unique((records.draw[:, None] * n_loci + records.loci)[chosen], return_index=True)
        result[k] += (
            np.bincount(pairs % n_loci, weights[np.nonzero(chosen)[0][first]], n_loci) / records.n_draws
        )
    return result.clip(0, 1)


class _Linkage:
    """Correlations among the loci that the chains visited."""

    def __init__(self, data: Genotypes, records: Records) -> None:
        loci, visits = np.unique(records.loci[records.loci >= 0], return_counts=True)
        self._data, self._loci = data, loci[visits >= _RAREST_PROXY * records.n_draws]
        self._standardised = cache(self._read)

    def _read(self, locus: int) -> Array:
        doses = codes_of(self._data, [locus]).doses[0]
        called = doses != UNCALLED
        centred = np.where(called, doses - doses[called].sum() / max(called.sum(), 1), 0)
        result: Array = (centred / max(float(np.linalg.norm(centred)), 1e-9)).astype(np.float32)
        return result

    def proxies(self, loci: list[int]) -> list[int]:
        bounds = self._data.chromosome_start
        chromosome = np.searchsorted(bounds, loci[0], side="right")
        low, high = (
            max(bounds[chromosome - 1], loci[0] - _FARTHEST_PROXY),
            min(bounds[chromosome], loci[-1] + _FARTHEST_PROXY),
        )
        own = np.array([self._standardised(locus) for locus in loci])
        near = self._loci[(low <= self._loci) & (self._loci < high)].tolist()
        return [locus for locus in near if np.abs(own @ self._standardised(locus)).max() >= LEAST_CORRELATION]


def find_signals(data: Genotypes, records: Records, n_populations: int, by_population: bool) -> list[Signal]:
    """Signals by falling evidence. With by_population, each population's commonest set is always one."""
    if not records.draw.size:
        return []
    linkage = _Linkage(data, records)
    sets, set_of = np.unique(records.loci, axis=0, return_inverse=True)
    pools = [records.scope == k for k in range(n_populations)] if by_population else [records.scope >= 0]
    found = [
        signal
        for free in pools
        for signal in _claim(records, sets, set_of.ravel(), free, linkage, by_population)
    ]
    return by_evidence(found)


def _claim(
    records: Records, sets: I32, set_of: I64, free: Bool, linkage: _Linkage, keep_first: bool
) -> list[Signal]:
    """Take the commonest set, and with it one record from each draw that has a signal in the same place."""
    found: list[Signal] = []
    untried = np.ones(len(sets), bool)
    for _ in range(_MOST_SEEDS):
        counts = np.bincount(set_of[free], minlength=len(sets)) * untried
        seed, required = int(counts.argmax()), keep_first and not found
        if counts[seed] <= (0 if required else _RAREST_SEED * records.n_draws):
            break
        loci = [locus for locus in sets[seed].tolist() if locus >= 0]
        closeness = np.isin(sets, linkage.proxies(loci)).any(axis=1) + np.isin(sets, loci).sum(axis=1)
        closeness[seed] += 1
        here = np.flatnonzero(free & (closeness[set_of] > 0))
        here = here[np.lexsort((-records.gain[here], -closeness[set_of[here]], records.draw[here]))]
        members = here[np.unique(records.draw[here], return_index=True)[1]]
        if len(members) < LEAST_PROBABILITY * records.n_draws and not required:
            untried[seed] = False
            continue
        free[members] = False
        exact, scopes = members[set_of[members] == seed], np.bincount(records.scope[members])
        found.append(
            Signal(
                scope=int(scopes.argmax()),
                loci=loci,
                members=members,
                exact=exact,
                probability=_share(len(members), records.n_draws),
                set_probability=_share(len(exact), records.n_draws),
                scope_probability=_share(int(scopes.max()), len(members)),
                gain=float(records.gain[members].mean()),
            )
        )
    return found


def _share(count: int, total: int) -> float:
    """Further digits are Monte Carlo noise, and would keep the gain from ranking certain signals."""
    return round(count / total, 3)
