"""Merges two signals of one scope into one set, or splits a set in two (Richardson and Green 1997).

Signals of one scope may not share a locus, so neither half of a set could grow into the whole by itself.
"""

import math

import numpy as np

from popstrata_kernels.arrays import F32, F64, I32, U64
from popstrata_kernels.bits import wide
from popstrata_kernels.disease import Disease, Proposals, apply_signal, current_fit, design_of
from popstrata_kernels.effects import draw_around, effect_prior, fit_effects, log_density
from popstrata_kernels.jit import allocating, kernel, subroutine
from popstrata_kernels.proposals import draw_kind, insert_locus
from popstrata_kernels.random import REGROUP_SITE, accept, below, open_stream, uniform
from popstrata_kernels.risk import Fit, Labels, log_likelihood
from popstrata_kernels.signals import KIND, LOCI, SCOPE, SIZE, SignalPrior, kind_chance, log_prior

_SPLIT_CHANCE = 0.15  # most merges are impossible, and cost nothing to refuse


@subroutine
def _pick_slot(stream: U64, signals: I32, held: bool | np.bool_, other_than: int) -> int:
    chosen, seen = -1, 0
    for slot in range(signals.shape[0]):
        if (signals[slot, SIZE] > 0) == held and slot != other_than:
            seen += 1
            chosen = slot if below(stream, seen) == 0 else chosen
    return chosen


@subroutine
def _propose(stream: U64, prior: SignalPrior, signals: I32, slots: I32, new: I32) -> float:
    """Choose two slots and fill new[2, field]. Returns the prior and proposal ratio, without the effects."""
    split = uniform(stream) < _SPLIT_CHANCE
    slots[0] = _pick_slot(stream, signals, np.bool_(True), wide(-1))
    slots[1] = _pick_slot(stream, signals, not split, wide(slots[0]))
    first, second = signals[slots[0]], signals[slots[1]]
    size = first[SIZE] + second[SIZE]
    if slots[0] < 0 or slots[1] < 0 or not 1 < size <= first.size - LOCI:
        return -np.inf
    if not split and first[SCOPE] != second[SCOPE]:
        return -np.inf
    for i in range(first[SIZE]):
        insert_locus(new[below(stream, 2) if split else 0], wide(first[LOCI + i]))
    for i in range(second[SIZE]):
        insert_locus(new[0], wide(second[LOCI + i]))
    if split and not 0 < new[0, SIZE] < size:
        return -np.inf
    held = 0
    for slot in range(signals.shape[0]):
        held += signals[slot, SIZE] > 0
    # Of choosing this merge over choosing this split, when the two halves are among `held + split` signals.
    choices = (signals.shape[0] - held - split + 1) * 2.0**size / (held + split)
    log_ratio = math.log(choices * (1 - _SPLIT_CHANCE) / _SPLIT_CHANCE) * (1 if split else -1)
    for i in range(2):
        if new[i, SIZE]:
            new[i, SCOPE] = first[SCOPE]
            draw_kind(stream, new[i])
            log_ratio += log_prior(prior, new[i]) - math.log(kind_chance(new[i]))
        if signals[slots[i], SIZE]:
            log_ratio -= log_prior(prior, signals[slots[i]]) - math.log(kind_chance(signals[slots[i]]))
    return log_ratio


@allocating
def _add(
    stream: U64,
    fit: Fit,
    disease: Disease,
    proposals: Proposals,
    chain: int,
    signal: I32,
    effects: F64,
    draw: np.bool_,
) -> tuple[float, int]:
    """Add a signal to the fit. Returns its effects' prior over their proposal density, and their number."""
    if not signal[SIZE]:
        return 0.0, 0
    design = design_of(proposals, disease, chain, signal, np.bool_(False))
    if not design.n_effects:
        return -np.inf, 0
    prior = effect_prior(design, wide(signal[KIND]))
    law = fit_effects(design, signal, prior, fit)
    if draw:
        draw_around(stream, design, law.mean, law.variance, 1.0, effects)
    apply_signal(fit, design, signal, effects, 1.0, disease.baselines[chain])
    return log_density(design, prior, effects) - log_density(design, law, effects), design.n_effects


@kernel
def regroup(
    first: int,
    last: int,
    keys: U64,
    sweep: int,
    prior: SignalPrior,
    labels: Labels,
    weights: F32,
    proposals: Proposals,
    disease: Disease,
    label_chances: F32,
) -> None:
    """Try one move in each of a range of chains. Of `proposals`, only the codes are used."""
    for chain in range(first, last):
        stream, signals = open_stream(keys[chain], sweep, wide(REGROUP_SITE)), disease.signals[chain]
        slots, new = np.empty(2, np.int32), np.full((2, signals.shape[1]), -1, np.int32)
        new[:, SIZE] = 0
        log_ratio = _propose(stream, prior, signals, slots, new)
        if not log_ratio > -np.inf:
            continue
        effects, counts = np.zeros((2, disease.effects.shape[2])), np.zeros(2, np.int32)
        fit, without = current_fit(
            labels, weights, proposals, disease, chain, slots, np.empty_like(weights[chain])
        )
        for i in range(2):
            old_effects = disease.effects[chain, slots[i]]
            log_ratio -= _add(
                stream, fit, disease, proposals, chain, signals[slots[i]], old_effects, np.bool_(False)
            )[0]
        fit.scale[:] = 0
        log_ratio -= log_likelihood(fit)
        fit, _ = current_fit(labels, weights, proposals, disease, chain, slots, fit.chances)
        for i in range(2):
            own_ratio, counts[i] = _add(
                stream, fit, disease, proposals, chain, new[i], effects[i], np.bool_(True)
            )
            log_ratio += own_ratio
        fit.scale[:] = 0
        proposed = log_likelihood(fit)
        if accept(stream, log_ratio + proposed):
            for i in range(2):
                for field in range(new.shape[1]):
                    signals[slots[i], field] = new[i, field]
                for effect in range(counts[i]):
                    disease.effects[chain, slots[i], effect] = effects[i, effect]
                disease.n_effects[chain, slots[i]] = counts[i]
                disease.gains[chain, slots[i]] = (proposed - without) / (2 if new[1, SIZE] else 1)
            for k in range(weights.shape[1]):
                for n in range(weights.shape[2]):
                    label_chances[chain, k, n] = fit.chances[k, n]
