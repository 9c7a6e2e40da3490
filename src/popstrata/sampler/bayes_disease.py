"""The default disease model: any number of sampled signals, each in one population or shared by all."""

import math
from collections import Counter
from itertools import combinations

import numpy as np

from popstrata.chunks import Genotypes
from popstrata.genotypes import CASE, CONTROL
from popstrata.sampler.candidates import PER_SCAN, scan
from popstrata.sampler.code_pool import CodePool
from popstrata.sampler.favoured import Favoured, favoured_sets
from popstrata.sampler.parts import Ancestry, DiseaseModel
from popstrata.sampler.sets import SetSpace
from popstrata_kernels.arrays import F32, I8, I64, Array, Bool
from popstrata_kernels.disease import Disease, Proposals, update_disease
from popstrata_kernels.proposals import Candidates, propose_signals
from popstrata_kernels.risk import Labels
from popstrata_kernels.signals import (
    CARRIER,
    KIND,
    KIND_SD,
    KINDS,
    LOCI,
    MAX_CELLS,
    SCOPE,
    SIZE,
    SignalPrior,
    log_prior,
)

SIGNALS_OF_ITS_OWN, SIGNALS_SHARED = 0.5, 0.5
"""The prior mean number of signals of each population, and of shared ones."""
SHARING_OF_LARGE_EFFECTS, LARGEST_MODEST_SD = 0.01, 1.0
"""Modest effects are often shared, and need the whole sample to be seen. Large ones are taken to be a
population's own until the others show them too, which they easily can. So they help to find weak structure."""
_ALIKE = 0.9  # groups that overlap this much share a scan
_HELD_WEIGHT = 0.2  # of a candidate that overlaps a signal which the chain already holds
_STRONG_GAIN, _STRONG_EFFECT = 15.0, 1.5


def signal_prior(
    space: SetSpace, expected_sizes: list[float], n_slots: int, favoured: Favoured
) -> SignalPrior:
    """The number of signals in a scope is nearly Poisson."""
    n_populations = len(expected_sizes)
    means, sizes = [SIGNALS_OF_ITS_OWN] * n_populations, list(expected_sizes)
    if n_populations == 1:
        means[0] += SIGNALS_SHARED
    else:
        means.append(SIGNALS_SHARED)
        sizes.append(sum(expected_sizes) / n_populations)
    log_odds = [
        math.log(mean / n_slots) + space.log_prior(size, 1) for mean, size in zip(means, sizes, strict=True)
    ]
    log_kind_odds = np.zeros((len(means), len(KINDS)))
    log_kind_odds[n_populations:, KIND_SD > LARGEST_MODEST_SD] = math.log(SHARING_OF_LARGE_EFFECTS)
    return SignalPrior(np.array(log_odds), log_kind_odds, space.reach, space.window, *favoured)


def as_labels(labels: I8, offset: F32 | None = None) -> Labels:
    sign = (labels == CASE).astype(np.float32) - (labels == CONTROL)
    return Labels(sign, np.zeros_like(sign) if offset is None else offset, int(np.count_nonzero(sign)))


def _alike(left: Bool, right: Bool) -> bool:
    return bool((left & right).sum() >= _ALIKE * (left | right).sum())


class BayesDisease(DiseaseModel):
    def __init__(
        self,
        data: Genotypes,
        ancestry: Ancestry,
        labels: I8,
        space: SetSpace,
        expected_sizes: list[float],
        n_slots: int,
        unshared_until: int,
        offset: F32 | None = None,
    ) -> None:
        super().__init__(ancestry)
        n_chains, self._n_populations = ancestry.log_sizes.shape
        self._data, self._space, self._status = data, space, labels
        self.labels = as_labels(labels, offset)
        self.centre = math.log((np.sum(labels == CASE) + 0.5) / (np.sum(labels == CONTROL) + 0.5))
        favoured = favoured_sets(data, space, self.labels.sign != 0)
        self.prior = signal_prior(space, expected_sizes, n_slots, favoured) if space.max_size else None
        self._unshared_until = unshared_until
        slots, n_fields = (n_chains, n_slots), LOCI + space.max_size
        self.disease = Disease(
            signals=np.full((*slots, n_fields), -1, np.int32),
            effects=np.zeros((*slots, MAX_CELLS + 1)),
            n_effects=np.zeros(slots, np.int32),
            gains=np.zeros(slots),
            baselines=np.full(ancestry.log_sizes.shape, self.centre),
            spread=np.zeros(n_chains, np.int32),
        )
        self.disease.signals[..., SIZE] = 0
        self._pool = CodePool(data, 2 * n_chains * n_slots * space.max_size)
        self.proposals = Proposals(
            self.disease.signals.copy(), np.zeros(slots), self._pool.codes, self._pool.row_of
        )

        scopes = (n_chains, self._n_populations + (self._n_populations > 1))
        n_candidates = PER_SCAN + len(favoured.boosts)
        self._found = np.zeros((*scopes, n_candidates, n_fields), np.int32)
        self._found_weights, self._chances = np.zeros((2, *scopes, n_candidates))
        self._found[:, :, PER_SCAN:], self._found_weights[..., PER_SCAN:] = (
            favoured.signals,
            np.sqrt(favoured.boosts.clip(0, 1e4)),
        )
        self._scanned = np.zeros((*scopes, len(labels)), bool)
        self._candidates = Candidates(
            self._found.reshape(n_chains, -1, n_fields), self._chances.reshape(n_chains, -1)
        )
        search = {
            "found": self._found,
            "found_weights": self._found_weights,
            "chances": self._chances,
            "scanned": self._scanned,
        }
        self.state = self.disease._asdict() | search
        self.by_population = [self.disease.baselines, *search.values()]

    def update(self, sweep: int) -> None:
        ancestry, disease, proposals = self.ancestry, self.disease, self.proposals
        if (prior := self.prior) is not None:
            if sweep < self._unshared_until:
                # A signal that must belong to one population pulls weak clusters towards the real ones.
                prior = prior._replace(log_odds=prior.log_odds.copy())
                prior.log_odds[self._n_populations :] = -np.inf
            propose_signals(
                ancestry.keys,
                sweep,
                prior,
                self._candidates,
                disease.signals,
                proposals.signals,
                proposals.log_ratios,
            )
            self._pool.fetch(disease.signals[..., LOCI:], proposals.signals[..., LOCI:])

        def update_chains(first: int, last: int) -> None:
            update_disease(
                first,
                last,
                ancestry.keys,
                sweep,
                self.labels,
                self.centre,
                ancestry.weights,
                ancestry.log_sizes,
                proposals,
                disease,
                self.label_chances,
            )

        self._data.split(len(ancestry.keys), update_chains, seconds_each=3e-8 * ancestry.weights[0].size)

    def adapt(self, sweep: int, may_disturb: bool) -> None:
        if self.prior is None:
            return
        self._rescan(first_time=sweep == 0)
        for chain, signals in enumerate(self.disease.signals):
            if may_disturb and self._n_populations > 1:
                self._merge_copies(chain)
            held = signals[self.disease.gains[chain] > _STRONG_GAIN, LOCI:]
            overlaps = np.isin(self._found[chain, ..., LOCI:], held[held >= 0]).any(axis=-1)
            weights = self._found_weights[chain] * np.where(overlaps, _HELD_WEIGHT, 1)
            self._chances[chain] = weights / weights.sum()

    def strong_sets(self) -> list[list[int]]:
        if self.prior is None:
            return []
        disease, votes = self.disease, Counter[tuple[int, ...]]()
        for chain, slot in np.argwhere(disease.signals[..., SIZE]):
            signal = disease.signals[chain, slot]
            evidence = disease.gains[chain, slot] + log_prior(self.prior, signal)
            if (
                KINDS[signal[KIND]].pattern == CARRIER
                and disease.effects[chain, slot, 0] > _STRONG_EFFECT
                and evidence > 0
            ):
                votes[tuple(signal[LOCI : LOCI + signal[SIZE]].tolist())] += 1
        sets: list[list[int]] = []
        for loci in sorted(votes, key=lambda loci: (-votes[loci], len(loci), loci)):
            # A locus with many alleles knows more about ancestry than a yes or no could keep.
            snps = all(self._data.planes(locus, locus + 1).allele_start[1] == 2 for locus in loci)
            if (
                snps
                and 2 * votes[loci] >= len(disease.signals)
                and all(set(loci).isdisjoint(other) for other in sets)
            ):
                sets.append(list(loci))
        return sets

    def _rescan(self, first_time: bool) -> None:
        """Scan the whole sample once, and each population whenever its members have changed."""
        groups: list[Bool] = []
        group_of = {}
        for chain, scope in np.ndindex(*self._scanned.shape[:2]):
            members = (self.ancestry.populations[chain] == scope) | (scope == self._n_populations)
            if first_time or not _alike(members, self._scanned[chain, scope]):
                self._scanned[chain, scope] = members
                group_of[chain, scope] = next(
                    (i for i, group in enumerate(groups) if _alike(group, members)), len(groups)
                )
                if group_of[chain, scope] == len(groups):
                    groups.append(members)
        found = scan(self._data, self._space, self._status, groups) if groups else []
        for place, group in group_of.items():
            self._found[place][:PER_SCAN], self._found_weights[place][:PER_SCAN] = found[group]
        self._number_candidates()

    def _number_candidates(self) -> None:
        self._found[..., SCOPE] = np.arange(self._found.shape[1])[:, None]

    def _merge_copies(self, chain: int) -> None:
        """Share a signal that two populations found apart. The chain can undo this, but could not do it."""
        signals, gains = self.disease.signals[chain], self.disease.gains[chain]
        for pair in combinations(np.flatnonzero(signals[:, SIZE]), 2):
            weaker, stronger = sorted(pair, key=lambda slot: gains[slot])
            loci = [set(signals[slot, LOCI : LOCI + signals[slot, SIZE]].tolist()) for slot in pair]
            scopes = {signals[slot, SCOPE] for slot in pair} - {self._n_populations}
            if len(scopes) == 2 and loci[0] & loci[1]:
                signals[stronger, SCOPE], signals[weaker], signals[weaker, SIZE] = self._n_populations, -1, 0

    def relabel(self, chain: int, order: I64) -> None:
        super().relabel(chain, order)
        self._number_candidates()
        signals = self.disease.signals[chain]
        present = signals[:, SIZE] > 0
        signals[present, SCOPE] = np.append(np.argsort(order), len(order))[signals[present, SCOPE]]

    def observe(self) -> dict[str, Array]:
        disease = self.disease
        present = disease.signals[..., SIZE] > 0
        n_effects = disease.n_effects[present]
        return {
            "baseline": disease.baselines,
            "signals": present.sum(axis=1),
            "signal_rows": disease.signals[present],
            "signal_gains": disease.gains[present],
            "signal_n_effects": n_effects,
            "signal_effects": disease.effects[present][n_effects[:, None] > _EFFECT_NUMBERS].astype(
                np.float32
            ),
        }


_EFFECT_NUMBERS = np.arange(MAX_CELLS + 1)
