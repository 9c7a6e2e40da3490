"""One sweep's Metropolis-Hastings updates of the disease model: signals, their effects, and baselines."""

import math
from typing import NamedTuple

import numpy as np

from popstrata_kernels.arrays import F32, F64, I32, U64
from popstrata_kernels.baselines import BASELINE_SPREADS, baseline_log_prior, update_baselines
from popstrata_kernels.bits import wide
from popstrata_kernels.classes import Codes
from popstrata_kernels.effects import (
    Design,
    all_vary,
    draw_around,
    effect_prior,
    fit_effects,
    log_density,
    make_design,
    spread,
)
from popstrata_kernels.jit import allocating, kernel, subroutine
from popstrata_kernels.random import RISK_SITE, accept, open_stream, uniform
from popstrata_kernels.risk import Fit, Labels, apply_effect, log_likelihood, set_scope, start_fit
from popstrata_kernels.signals import KIND, SCOPE, SIZE, shared_loci

_FRESH_EFFECTS_CHANCE = 0.7
_ANCHORED_CHANCE, _LEAST_ANCHORED_SPREAD = 0.5, 0.4


class Disease(NamedTuple):
    signals: I32  # [chain, slot, field]
    effects: F64  # [chain, slot, MAX_CELLS + 1]
    n_effects: I32  # [chain, slot]
    gains: F64  # [chain, slot] the log-likelihood that each signal adds
    baselines: F64  # [chain, population]
    spread: I32  # [chain] an index into BASELINE_SPREADS
    centring: F32  # [chain, scope, individual] the weights under which effects average to zero
    spread_chances: F64  # the prior of that index


class Proposals(NamedTuple):
    signals: I32  # [chain, slot, field]
    log_ratios: F64  # [chain, slot]
    codes: Codes  # of every locus in the current and proposed signals
    row_of: I32  # [locus]


@subroutine
def _overlaps_another(signals: I32, slot: int, new: I32) -> bool:
    """Signals of one scope may not share a locus, or one cause would be split between them."""
    for other in range(signals.shape[0]):
        if other != slot and signals[other, SCOPE] == new[SCOPE] and shared_loci(signals[other], new):
            return True
    return False


@allocating
def design_of(
    proposals: Proposals, disease: Disease, chain: int, signal: I32, anchored: bool | np.bool_
) -> Design:
    """An anchored design has its score uncentred again, and a mean that says what the baselines owe it."""
    design = make_design(proposals.codes, proposals.row_of, signal, disease.centring[chain, signal[SCOPE]])
    mean = design.mean * anchored
    for n in range(design.score.size if anchored else 0):
        design.score[n] += np.float32(mean)
    return Design(design.general, design.n_effects, design.score, design.cell, design.shares, mean)


@subroutine
def apply_signal(fit: Fit, design: Design, signal: I32, effects: F64, amount: float, baselines: F64) -> None:
    spread(design, effects, fit.effect)
    set_scope(fit, wide(signal[SCOPE]), amount)
    apply_effect(fit)
    for k in range(baselines.size):
        baselines[k] += fit.scale[k] * design.mean * effects[0]


@subroutine
def _log_likelihood_with(fit: Fit, design: Design, signal: I32, effects: F64) -> float:
    spread(design, effects, fit.effect)
    set_scope(fit, wide(signal[SCOPE]), 1.0)
    return log_likelihood(fit)


@allocating
def _update_slot(
    stream: U64,
    fit: Fit,
    disease: Disease,
    proposals: Proposals,
    centre: float,
    chain: int,
    slot: int,
    current: float,
) -> float:
    """Update the slot's effects, then decide on its proposal. Takes and returns the log-likelihood.

    A plain update holds the baselines still. An anchored one holds the risk of non-carriers still, and moves
    the baselines to suit. Strong signals need that, but it can succeed only where baselines are free to move.
    """
    old, new = disease.signals[chain, slot], proposals.signals[chain, slot]
    effects, log_ratio = disease.effects[chain, slot], proposals.log_ratios[chain, slot]
    baselines, sd = disease.baselines[chain], BASELINE_SPREADS[disease.spread[chain]]
    anchored = (baselines.size == 1 or sd > _LEAST_ANCHORED_SPREAD) and uniform(stream) < _ANCHORED_CHANCE
    trial, without = np.zeros(effects.size), current
    own_prior = baseline_log_prior(baselines, fit.scale, 0.0, centre, sd)
    design = design_of(proposals, disease, chain, old if old[SIZE] else new, anchored)
    if old[SIZE]:
        apply_signal(fit, design, old, effects, -1.0, baselines)
        fit.scale[:] = 0
        without = log_likelihood(fit)
        prior = effect_prior(design, wide(old[KIND]))
        law = fit_effects(design, old, prior, fit)
        # Fresh draws mix best. Short steps reach the tails, where the normal fit is too light.
        walk_ratio = 0.0
        if uniform(stream) < _FRESH_EFFECTS_CHANCE:
            draw_around(stream, design, law.mean, law.variance, 1.0, trial)
            walk_ratio = log_density(design, law, effects) - log_density(design, law, trial)
        else:
            step = 4 * uniform(stream) / math.sqrt(design.n_effects)
            draw_around(stream, design, effects, law.variance, step, trial)
        walk_ratio += log_density(design, prior, trial) - log_density(design, prior, effects)
        walked = _log_likelihood_with(fit, design, old, trial)
        walked_prior = baseline_log_prior(baselines, fit.scale, design.mean * trial[0], centre, sd)
        if accept(stream, walk_ratio + walked + walked_prior - current - own_prior):
            current, own_prior = walked, walked_prior
            for i in range(design.n_effects):
                effects[i] = trial[i]
        log_ratio -= log_density(design, prior, effects) - log_density(design, law, effects)

    proposed, new_design, owed = without, design, 0.0
    if new[SIZE]:
        if old[SIZE]:
            new_design = design_of(proposals, disease, chain, new, anchored)
        if new_design.n_effects and all_vary(proposals.codes, proposals.row_of, new):
            prior = effect_prior(new_design, wide(new[KIND]))
            law = fit_effects(new_design, new, prior, fit)
            draw_around(stream, new_design, law.mean, law.variance, 1.0, trial)
            proposed, owed = _log_likelihood_with(fit, new_design, new, trial), new_design.mean * trial[0]
            log_ratio += log_density(new_design, prior, trial) - log_density(new_design, law, trial)
        else:
            log_ratio = -np.inf
    log_ratio += baseline_log_prior(baselines, fit.scale, owed, centre, sd) - own_prior
    changed = accept(stream, log_ratio + proposed - current)
    if changed:
        current, design = proposed, new_design
        for field in range(old.size):
            old[field] = new[field]
        for i in range(design.n_effects):
            effects[i] = trial[i]
    if old[SIZE]:
        apply_signal(fit, design, old, effects, 1.0, baselines)
    disease.n_effects[chain, slot] = design.n_effects if old[SIZE] else 0
    if changed or not anchored:
        disease.gains[chain, slot] = current - without
    return current


@allocating
def current_fit(
    labels: Labels,
    weights: F32,
    proposals: Proposals,
    disease: Disease,
    chain: int,
    without: I32,
    chances: F32,
) -> tuple[Fit, float]:
    """A chain's fit and its log-likelihood, leaving out two slots, which may be -1."""
    signals, baselines = disease.signals[chain], disease.baselines[chain]
    fit = start_fit(labels, weights[chain], baselines, chances)
    for slot in range(signals.shape[0]):
        if signals[slot, SIZE] and slot != without[0] and slot != without[1]:
            design = design_of(proposals, disease, chain, signals[slot], np.bool_(False))
            apply_signal(fit, design, signals[slot], disease.effects[chain, slot], 1.0, baselines)
    fit.scale[:] = 0
    return fit, log_likelihood(fit)


@kernel
def update_disease(
    first: int,
    last: int,
    keys: U64,
    sweep: int,
    labels: Labels,
    centre: float,
    weights: F32,
    log_sizes: F32,
    proposals: Proposals,
    disease: Disease,
    label_chances: F32,
) -> None:
    """Update a range of chains, and set label_chances[chain, population, individual] to P(own label).

    weights are P(population | genotypes), and centre is the prior mean of the baselines.
    """
    for chain in range(first, last):
        stream, signals = open_stream(keys[chain], sweep, wide(RISK_SITE)), disease.signals[chain]
        fit, current = current_fit(
            labels, weights, proposals, disease, chain, np.full(2, -1, np.int32), label_chances[chain]
        )
        for slot in range(signals.shape[0]):
            possible = proposals.log_ratios[chain, slot] > -np.inf
            if possible and not _overlaps_another(signals, slot, proposals.signals[chain, slot]):
                current = _update_slot(stream, fit, disease, proposals, centre, chain, slot, current)
        baselines, level, chances = (
            disease.baselines[chain],
            wide(disease.spread[chain]),
            disease.spread_chances,
        )
        disease.spread[chain] = update_baselines(
            stream, labels, fit, centre, log_sizes[chain], baselines, level, chances, current
        )
