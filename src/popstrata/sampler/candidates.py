"""Scans that find promising signals for the default method to propose."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from popstrata.association.cohort import NEARBY_LOCI
from popstrata.chunks import Block, Genotypes
from popstrata.sampler.favoured import Favoured
from popstrata.sampler.parts import Ancestry
from popstrata.sampler.set_scans import SetScanner
from popstrata.sampler.sets import SetSpace
from popstrata_kernels import signals
from popstrata_kernels.arrays import F64, I8, I32, I64, Array, Bool
from popstrata_kernels.entropy import UNITS_PER_NAT
from popstrata_kernels.proposals import Candidates
from popstrata_kernels.search import CARRIERS, NO_SET, TABLE

LARGEST_SCANNED_SET = 3
"""Larger sets are reached by adding loci to these."""
PER_SCAN, _LEADS = 48, 64
_SHORTLIST, _PER_LIST, _TIMES_A_LOCUS = 256, 16, 3
_MOST_EXCESS, _TEMPERING, _HELD_WEIGHT = 6.0, 0.7, 0.2
_DOUBTFUL_WEIGHT, _FEWEST_LOCI_TO_LOSE_ONE = 300.0, 8192
_ALIKE = 0.9  # groups that overlap this much share a scan


class Found(NamedTuple):
    signals: I32  # [candidate, field]
    weights: F64  # [candidate], 0 in unused rows


class Shortlist:
    """Each chain's candidates, from a scan of each of its populations and one of the whole sample."""

    def __init__(
        self,
        data: Genotypes,
        space: SetSpace,
        labels: I8,
        ancestry: Ancestry,
        favoured: Favoured,
        takes_leads: bool,
        linked: bool,
    ) -> None:
        self._data, self._space, self._labels, self._populations = data, space, labels, ancestry.populations
        n_chains, self._n_populations = ancestry.log_sizes.shape
        self._first_lead = PER_SCAN + len(favoured.boosts)
        shape = (
            n_chains,
            self._n_populations + (self._n_populations > 1),
            self._first_lead + _LEADS * takes_leads,
        )
        self._signals = np.zeros((*shape, signals.LOCI + space.max_size), np.int32)
        self._weights, self._chances = np.zeros((2, *shape))
        self._signals[:, :, PER_SCAN : self._first_lead] = favoured.signals
        self._weights[:, :, PER_SCAN : self._first_lead] = np.sqrt(favoured.boosts).clip(
            0, np.exp(_TEMPERING * _MOST_EXCESS)
        )
        self._scanned = np.zeros((*shape[:2], len(labels)), bool)
        self.candidates = Candidates(
            self._signals.reshape(n_chains, -1, self._signals.shape[3]),
            self._chances.reshape(n_chains, -1),
            NEARBY_LOCI * linked,
        )
        self.state: dict[str, Array] = {
            "candidates": self._signals,
            "weights": self._weights,
            "chances": self._chances,
            "scanned": self._scanned,
        }

    @property
    def ready(self) -> bool:
        return bool(self._chances[0, 0, 0])

    def refresh(self, held: I32, doubtful: I32) -> None:
        """Scan each group whose members have changed. held[chain] are loci that need no proposing.

        `doubtful` are loci of signals that the data neither prove nor rule out. Those must come and go often
        for the chains to converge, and in a large study are otherwise lost among the candidates.
        """
        groups: list[Bool] = []
        group_of = {}
        for chain, scope in np.ndindex(*self._scanned.shape[:2]):
            members = (self._populations[chain] == scope) | (scope == self._n_populations)
            if not self.ready or not _alike(members, self._scanned[chain, scope]):
                self._scanned[chain, scope] = members
                group = next((i for i, group in enumerate(groups) if _alike(group, members)), len(groups))
                groups += [members] * (group == len(groups))
                group_of[chain, scope] = group
        found = scan(self._data, self._space, self._labels, groups) if groups else []
        for place, group in group_of.items():
            self._signals[place][:PER_SCAN], self._weights[place][:PER_SCAN] = found[group]
        self.number_scopes()
        if self._data.n_loci >= _FEWEST_LOCI_TO_LOSE_ONE:
            self._weights[_overlapping(self._signals, doubtful) & (self._weights > 0)] = _DOUBTFUL_WEIGHT
        for chain, loci in enumerate(held):
            needless = _overlapping(self._signals[chain], loci) & (self._weights[chain] < _DOUBTFUL_WEIGHT)
            weights = self._weights[chain] * np.where(needless, _HELD_WEIGHT, 1)
            self._chances[chain] = weights / weights.sum()

    def set_leads(self, leads: list[dict[int, float]], like: I64) -> None:
        """Add single loci, with their lags in each scope. like[chain, population] is one of those scopes.

        Scans of counts know nothing of the offset, and the proxies of one strong signal can fill their lists.
        """
        self._weights[:, :, self._first_lead :] = 0
        for chain, scope in np.ndindex(*self._weights.shape[:2]):
            lags = leads[like[chain, scope] if scope < self._n_populations else scope]
            for row, locus in enumerate(sorted(lags, key=lags.__getitem__)[:_LEADS], self._first_lead):
                self._signals[chain, scope, row] = -1
                self._signals[chain, scope, row, : signals.LOCI + 1] = (
                    1,
                    scope,
                    _likeliest_kind(TABLE, 1),
                    locus,
                )
                self._weights[chain, scope, row] = np.exp(_TEMPERING * _MOST_EXCESS - lags[locus])

    def number_scopes(self) -> None:
        self._signals[..., signals.SCOPE] = np.arange(self._signals.shape[1])[:, None]


def _overlapping(candidates: I32, loci: I32) -> Bool:
    """Negative loci are padding."""
    result: Bool = np.isin(candidates[..., signals.LOCI :], loci[loci >= 0]).any(axis=-1)
    return result


def _alike(left: Bool, right: Bool) -> bool:
    return bool((left & right).sum() >= _ALIKE * (left | right).sum())


def _likeliest_kind(pattern: int, size: int) -> int:
    wanted = signals.CARRIER if pattern == CARRIERS else signals.GENERAL if size > 1 else signals.ADDITIVE
    return int(np.argmax(signals.KIND_WEIGHT[min(size, 2) - 1] * (wanted == signals.KIND_PATTERN)))


def scan(data: Genotypes, space: SetSpace, labels: I8, groups: list[Bool]) -> list[Found]:
    """Search every group of individuals in one pass over the chunks."""
    scanner = SetScanner(data, space, labels, groups, min(space.max_size, LARGEST_SCANNED_SET))
    shortlists: list[dict[int, tuple[Array, Array]]] = [{} for _ in groups]

    def visit(block: Block, _: int) -> None:
        count = 2 * _SHORTLIST * (block.stop - block.start) // data.n_loci + _PER_LIST
        for shortlist, gains, sets in zip(shortlists, *scanner.best(block), strict=True):
            shortlist[block.number] = _best(gains, sets + block.start, count)

    data.each_chunk(visit, cost=200 * len(groups))
    results = []
    for shortlist in shortlists:
        gains, sets = (
            np.concatenate(part) for part in zip(*(shortlist[i] for i in sorted(shortlist)), strict=True)
        )
        results.append(_choose(*_best(gains, sets, _SHORTLIST), signals.LOCI + space.max_size))
    return results


def _best(gains: Array, sets: Array, count: int) -> tuple[Array, Array]:
    """The best anchors of each pattern and size."""
    order = np.argsort(-gains, axis=0, kind="stable")[:count]
    return np.take_along_axis(gains, order, axis=0), np.take_along_axis(sets, order[..., None], axis=0)


def _choose(gains: Array, sets: Array, n_fields: int) -> Found:
    """Weigh sets by how far they stand out in their own list, which needs no model of the noise."""
    rows, weights = [], []
    for pattern in (TABLE, CARRIERS):
        for size in range(1, gains.shape[2] + 1):
            uses: Counter[int] = Counter()
            kept: list[float] = []
            for gain, loci in zip(
                gains[:, pattern, size - 1].tolist(), sets[:, pattern, size - 1, :size].tolist(), strict=True
            ):
                # One strong locus would otherwise fill the list with its neighbours.
                if (
                    gain > NO_SET
                    and len(kept) < _PER_LIST
                    and all(uses[locus] < _TIMES_A_LOCUS for locus in loci)
                ):
                    uses.update(loci)
                    kept.append(gain / UNITS_PER_NAT)
                    rows.append(
                        [
                            size,
                            0,
                            _likeliest_kind(pattern, size),
                            *loci,
                            *[-1] * (n_fields - signals.LOCI - size),
                        ]
                    )
            weights += [np.exp(_TEMPERING * min(gain - kept[-1], _MOST_EXCESS)) for gain in kept]
    order = np.argsort(-np.array(weights), kind="stable")[:PER_SCAN]
    padded = np.resize(order, PER_SCAN)
    return Found(
        np.array(rows, np.int32)[padded], np.array(weights)[padded] * (np.arange(PER_SCAN) < len(order))
    )
