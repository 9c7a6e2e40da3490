"""The default disease model: any number of sampled signals, each in one population or shared by all."""

import math
from collections import Counter
from functools import partial
from itertools import combinations

import numpy as np

from popstrata.association.missingness import balance, no_balance
from popstrata.chunks import Genotypes
from popstrata.genotypes import CASE, CONTROL
from popstrata.sampler.advice import Adviser
from popstrata.sampler.candidates import Shortlist
from popstrata.sampler.code_pool import CodePool
from popstrata.sampler.disease_prior import signal_prior, spread_chances, uncertainty, vagueness
from popstrata.sampler.favoured import favoured_sets
from popstrata.sampler.parts import Ancestry, DiseaseModel, named_signals
from popstrata.sampler.sets import SetSpace
from popstrata_kernels.arrays import I8, I32, I64, Array
from popstrata_kernels.baselines import BASELINE_SPREADS
from popstrata_kernels.disease import Disease, Proposals, update_disease
from popstrata_kernels.proposals import propose_signals
from popstrata_kernels.recording import list_effects
from popstrata_kernels.regrouping import regroup
from popstrata_kernels.risk import Labels
from popstrata_kernels.signals import (
    CARRIER,
    KIND,
    KINDS,
    LOCI,
    MAX_CELLS,
    SCOPE,
    SIZE,
    SignalPrior,
    log_prior,
)

_MERGED_GAIN, _HELD_GAIN, _STRONG_EFFECT = 5.0, 15.0, 1.5
_NEGLIGIBLE_UNCERTAINTY, _PLAUSIBLE, _PROVEN = 0.01, 0.01, 10.0
_LOCI_A_ROUND, _MOST_ROUNDS, _STEPS_A_REGROUPING = 2000, 12, 2


def as_labels(labels: I8) -> Labels:
    sign = (labels == CASE).astype(np.float32) - (labels == CONTROL)
    return Labels(sign, np.zeros_like(sign), int(np.count_nonzero(sign)))


def _loci(signal: I32) -> tuple[int, ...]:
    return tuple(signal[LOCI : LOCI + signal[SIZE]].tolist())


def _case_log_odds(labels: I8) -> float:
    return math.log((np.sum(labels == CASE) + 0.5) / (np.sum(labels == CONTROL) + 0.5))


class BayesDisease(DiseaseModel):
    """No signal is proposed before the first adaptation, which finds the candidates."""

    def __init__(
        self,
        data: Genotypes,
        ancestry: Ancestry,
        labels: I8,
        space: SetSpace,
        expected_sizes: list[float],
        n_slots: int,
        shared_from: int,
        loci_swept: int,
        adviser: Adviser | None,
    ) -> None:
        super().__init__(ancestry)
        n_chains, self._n_populations = ancestry.log_sizes.shape
        self._data, self._status, self._shared_from = data, labels, shared_from
        self.n_slots, self._adviser = n_slots, adviser
        # Where a sweep is spent mostly on the genotypes, more updates of the signals come almost free.
        self._rounds = min(1 + loci_swept // _LOCI_A_ROUND, _MOST_ROUNDS) if self._n_populations > 1 else 1
        self.labels, self.centre = as_labels(labels), _case_log_odds(labels)
        favoured = favoured_sets(data, space, self.labels.sign != 0)
        self.prior = signal_prior(space, expected_sizes, n_slots, favoured) if space.max_size else None
        slots = (n_chains, n_slots)
        self.disease = Disease(
            signals=np.full((*slots, LOCI + space.max_size), -1, np.int32),
            effects=np.zeros((*slots, MAX_CELLS + 1)),
            n_effects=np.zeros(slots, np.int32),
            gains=np.zeros(slots),
            baselines=np.full(ancestry.log_sizes.shape, self.centre),
            spread=np.zeros(n_chains, np.int32),
            centring=np.tile(np.abs(self.labels.sign), (n_chains, self._n_populations + 1, 1)),
            spread_chances=spread_chances(1),
        )
        self.disease.signals[..., SIZE] = 0
        self._pool = CodePool(data, 2 * n_chains * n_slots * space.max_size)
        nothing = np.full(slots, -np.inf)
        self.proposals = Proposals(self.disease.signals.copy(), nothing, self._pool.codes, self._pool.row_of)
        self._shortlist = Shortlist(
            data, space, labels, ancestry, favoured, bool(adviser), bool(adviser and adviser.linked)
        )
        self.state = self.disease._asdict() | self._shortlist.state
        if adviser:
            self.state |= {"offset": self.labels.offset, "label_chances": self.label_chances}
        self._balance = no_balance(len(labels)) if adviser and adviser.cohort.incomplete else None
        self.state |= self._balance._asdict() if self._balance else {}
        self.by_population = [self.disease.baselines, self.disease.centring, *self._shortlist.state.values()]

    def update(self, sweep: int) -> None:
        prior = self.prior
        if prior is not None and sweep < self._shared_from:
            # Once the baselines have adapted to a wrongly shared signal, it can hardly be taken back.
            prior = prior._replace(log_odds=prior.log_odds.copy())
            prior.log_odds[self._n_populations :] = -np.inf
        steps = range(self._rounds * sweep, self._rounds * (sweep + 1))
        self._data.split(
            len(self.ancestry.keys),
            partial(self._update_chains, steps, prior if self._shortlist.ready else None),
            seconds_each=5e-8 * len(steps) * self.ancestry.weights[0].size,
        )

    def _update_chains(self, steps: range, prior: SignalPrior | None, first: int, last: int) -> None:
        """A thread takes its chains through all steps, so threads meet only once a sweep."""
        own, disease, proposals = self.ancestry, self.disease, self.proposals
        held, new = disease.signals[first:last, :, LOCI:], proposals.signals[first:last, :, LOCI:]
        for step in steps:
            given = first, last, own.keys, step
            if prior is not None:
                propose_signals(
                    *given,
                    prior,
                    self._shortlist.candidates,
                    disease.signals,
                    proposals.signals,
                    proposals.log_ratios,
                )
                self._pool.fetch(first, held, new)
            update_disease(
                *given,
                self.labels,
                self.centre,
                own.weights,
                own.log_sizes,
                proposals,
                disease,
                self.label_chances,
            )
            if prior is not None and step % _STEPS_A_REGROUPING == 0:
                regroup(*given, prior, self.labels, own.weights, proposals, disease, self.label_chances)
        self._pool.release(first)

    def consult(self) -> None:
        """On the memberships and signals of the chain whose signals explain most."""
        if self._adviser is None:
            return
        disease, own = self.disease, self.ancestry
        present = (disease.signals[..., SIZE] > 0) & (disease.gains > _MERGED_GAIN)
        chain = int(np.sum(disease.gains, axis=1, where=present).argmax())
        members = own.populations[:, None] == np.arange(self._n_populations)[:, None]
        # Without the individual's own label, once there has been a sweep.
        weights = own.weights[chain] / self.label_chances[chain] if own.weights.any() else members[chain]
        held = [
            (signal, effects, log_prior(self.prior, signal) + math.log(self.n_slots))
            for signal, effects in zip(
                disease.signals[chain, present[chain]], disease.effects[chain, present[chain]], strict=True
            )
            if self.prior
        ]
        cohort = self._adviser.cohort
        # Only once, while there is no signal whose calls would change under it.
        if self._balance and not self._balance.variances.any():
            for array, values in zip(
                self._balance, balance(cohort, cohort.weights(weights), len(self._status)), strict=True
            ):
                array[:] = values
            self.restored()
        offset, leads = self._adviser.advise(cohort.weights(weights), self._balance, held, self.n_slots)
        self.labels.offset[cohort.individuals] = offset
        if self.prior:
            self._shortlist.set_leads(leads, (members @ weights.T.astype(np.float64)).argmax(axis=2))

    def restored(self) -> None:
        if self._balance:
            self._pool.reload(self._balance)

    def adapt(self, may_disturb: bool) -> None:
        disease = self.disease
        if may_disturb and self._n_populations > 1:
            vague = vagueness(self.ancestry.uncertainty[0])
            disease.spread_chances[:] = spread_chances(vague)
            # A population's signals are centred on its members, as far as those are known.
            disease.centring[:, :-1] = disease.centring[:, -1:] * (
                vague + (1 - vague) * self.ancestry.weights
            )
            for chain in range(len(disease.signals)):
                self._merge_copies(chain)
                if not disease.signals[chain, :, SIZE].any():
                    self._fit_baselines(chain)
        if self.prior is not None:
            held = np.where((disease.gains > _HELD_GAIN)[..., None], disease.signals[..., LOCI:], -1)
            present = (disease.signals[..., SIZE] > 0) & (disease.gains > _MERGED_GAIN)
            found = disease.signals[present]
            log_odds = disease.gains[present] + [log_prior(self.prior, signal) for signal in found]
            self._shortlist.refresh(held, found[log_odds < _PROVEN, LOCI:])

    def _fit_baselines(self, chain: int) -> None:
        """Jump to the clusters' own case shares, where they may differ, before a signal mimics them."""
        if self.disease.spread_chances[-1] > _PLAUSIBLE:
            members = self.ancestry.populations[chain] == np.arange(self._n_populations)[:, None]
            self.disease.baselines[chain] = [_case_log_odds(self._status[inside]) for inside in members]
            self.disease.baselines[chain] -= members @ self.labels.offset / members.sum(axis=1).clip(1)
            self.disease.spread[chain] = len(BASELINE_SPREADS) - 1

    def _merge_copies(self, chain: int) -> None:
        """Share a signal that populations found apart. The chain can undo this, but could hardly do it."""
        signals, gains = self.disease.signals[chain], self.disease.gains[chain]
        for pair in combinations(np.flatnonzero(gains > _MERGED_GAIN), 2):
            weaker, stronger = (signals[slot] for slot in sorted(pair, key=lambda slot: gains[slot]))
            if set(_loci(weaker)) & set(_loci(stronger)):
                stronger[SCOPE], weaker[SIZE], weaker[SCOPE:] = self._n_populations, 0, -1

    def strong_sets(self) -> list[list[int]]:
        # Where memberships are certain anyway, the loci are left as they are.
        if self.prior is None or uncertainty(self.ancestry.weights) < _NEGLIGIBLE_UNCERTAINTY:
            return []
        disease, votes = self.disease, Counter[tuple[int, ...]]()
        for chain, slot in np.argwhere(disease.signals[..., SIZE]):
            signal = disease.signals[chain, slot]
            raises_risk = (
                KINDS[signal[KIND]].pattern == CARRIER and disease.effects[chain, slot, 0] > _STRONG_EFFECT
            )
            if raises_risk and disease.gains[chain, slot] + log_prior(self.prior, signal) > 0:
                votes[_loci(signal)] += 1
        sets: list[list[int]] = []
        for loci in sorted(votes, key=lambda loci: (-votes[loci], len(loci), loci)):
            if 2 * votes[loci] < len(disease.signals):
                break
            # A locus with many alleles knows more about ancestry than a yes or no could keep.
            snps = all(self._data.planes(locus, locus + 1).allele_start[1] == 2 for locus in loci)
            if snps and all(set(loci).isdisjoint(other) for other in sets):
                sets.append(list(loci))
        return sets

    def relabel(self, chain: int, order: I64) -> None:
        super().relabel(chain, order)
        self._shortlist.number_scopes()
        signals = self.disease.signals[chain]
        present = signals[:, SIZE] > 0
        signals[present, SCOPE] = np.append(np.argsort(order), len(order))[signals[present, SCOPE]]

    def observe(self) -> dict[str, Array]:
        disease = self.disease
        n_effects, effects = list_effects(disease.signals, disease.n_effects, disease.effects)
        return {
            "baseline": disease.baselines,
            **named_signals(disease.signals, disease.gains),
            "signal_n_effects": n_effects,
            "signal_effects": effects,
        }
