"""One sweep's Metropolis-Hastings updates of the disease model: signals, their effects, and baselines."""

import math
from typing import NamedTuple

import numpy as np

from popstrata_kernels.arrays import F32, F64, I32, U64
from popstrata_kernels.bits import wide
from popstrata_kernels.classes import Codes
from popstrata_kernels.effects import (
    Design,
    draw_around,
    effect_prior,
    fit_effects,
    log_density,
    make_design,
    spread,
)
from popstrata_kernels.jit import allocating, kernel, subroutine
from popstrata_kernels.random import RISK_SITE, accept, below, gumbel, normal, open_stream, uniform
from popstrata_kernels.risk import Fit, Labels, apply_effect, log_likelihood, set_scope, start_fit
from popstrata_kernels.signals import KIND, SCOPE, SIZE, shared_loci

_FRESH_EFFECTS_CHANCE = 0.7
MEAN_BASELINE_SD = 1.5
BASELINE_SPREADS = np.array([0.05, 0.15, 0.45, 1.35])
"""The standard deviations that baselines may have around their mean."""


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
def _design(proposals: Proposals, disease: Disease, chain: int, signal: I32) -> Design:
    return make_design(proposals.codes, proposals.row_of, signal, disease.centring[chain, signal[SCOPE]])


@subroutine
def _apply(fit: Fit, design: Design, signal: I32, effects: F64, amount: float) -> None:
    spread(design, effects, fit.effect)
    set_scope(fit, wide(signal[SCOPE]), amount)
    apply_effect(fit)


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
    chain: int,
    slot: int,
    current: float,
) -> float:
    """Update the slot's effects, then decide on its proposal. Takes and returns the log-likelihood."""
    old, new = disease.signals[chain, slot], proposals.signals[chain, slot]
    effects, log_ratio = disease.effects[chain, slot], proposals.log_ratios[chain, slot]
    trial, without = np.zeros(effects.size), current
    design = _design(proposals, disease, chain, old if old[SIZE] else new)
    if old[SIZE]:
        _apply(fit, design, old, effects, -1.0)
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
            draw_around(
                stream,
                design,
                effects,
                law.variance,
                4 * uniform(stream) / math.sqrt(design.n_effects),
                trial,
            )
        walk_ratio += log_density(design, prior, trial) - log_density(design, prior, effects)
        walked = _log_likelihood_with(fit, design, old, trial)
        if accept(stream, walk_ratio + walked - current):
            current = walked
            for i in range(design.n_effects):
                effects[i] = trial[i]
        log_ratio -= log_density(design, prior, effects) - log_density(design, law, effects)

    proposed, new_design = without, design
    if new[SIZE]:
        if old[SIZE]:
            new_design = _design(proposals, disease, chain, new)
        if new_design.n_effects:
            prior = effect_prior(new_design, wide(new[KIND]))
            law = fit_effects(new_design, new, prior, fit)
            draw_around(stream, new_design, law.mean, law.variance, 1.0, trial)
            proposed = _log_likelihood_with(fit, new_design, new, trial)
            log_ratio += log_density(new_design, prior, trial) - log_density(new_design, law, trial)
        else:
            log_ratio = -np.inf
    if accept(stream, log_ratio + proposed - current):
        current, design = proposed, new_design
        for field in range(old.size):
            old[field] = new[field]
        for i in range(design.n_effects):
            effects[i] = trial[i]
    if old[SIZE]:
        _apply(fit, design, old, effects, 1.0)
    disease.n_effects[chain, slot] = design.n_effects if old[SIZE] else 0
    disease.gains[chain, slot] = current - without
    return current


@subroutine
def _baseline_log_prior(baselines: F64, shifts: F64, amount: float, centre: float, sd: float) -> float:
    total, squares = 0.0, 0.0
    for k in range(baselines.size):
        total += baselines[k] + amount * shifts[k]
        squares += (baselines[k] + amount * shifts[k]) ** 2
    mean = total / baselines.size
    deviations = (squares - total * mean) / sd**2
    return -(((mean - centre) / MEAN_BASELINE_SD) ** 2 + deviations) / 2 - (baselines.size - 1) * math.log(sd)


@subroutine
def _shift_baselines(
    stream: U64, fit: Fit, baselines: F64, log_ratio: float, current: float
) -> tuple[bool, float]:
    """Try adding fit.scale to the baselines."""
    proposed = log_likelihood(fit)
    if not accept(stream, log_ratio + proposed - current):
        return False, current
    apply_effect(fit)
    for k in range(baselines.size):
        baselines[k] += fit.scale[k]
    return True, proposed


@subroutine
def _update_baselines(
    stream: U64,
    labels: Labels,
    fit: Fit,
    centre: float,
    log_sizes: F32,
    disease: Disease,
    chain: int,
    current: float,
) -> int:
    """Random walks on the baselines, then centred and rescaling moves on their spread, which is returned."""
    baselines = disease.baselines[chain]
    level: int = wide(disease.spread[chain])
    n_populations, sd = baselines.size, BASELINE_SPREADS[level]
    information = labels.n_labelled / (2 + 2 * math.cosh(centre))
    fit.effect[:] = 1
    # Steps: all together, one against the rest, then each alone.
    for step in range(n_populations + 2 if n_populations > 1 else 1):
        k = step - 2 if step > 1 else below(stream, n_populations)
        size = math.exp(log_sizes[k])
        precision = information + MEAN_BASELINE_SD**-2
        if step:
            precision = information * size * uniform(stream) ** 2 + sd**-2
        shift = 2.4 * normal(stream) / math.sqrt(precision)
        set_scope(fit, k if step else n_populations, shift)
        for other in range(n_populations if step == 1 else 0):
            fit.scale[other] -= shift * size
        log_ratio = _baseline_log_prior(baselines, fit.scale, 1.0, centre, sd)
        log_ratio -= _baseline_log_prior(baselines, fit.scale, 0.0, centre, sd)
        current = _shift_baselines(stream, fit, baselines, log_ratio, current)[1]
    if n_populations == 1:
        return level

    best = -np.inf
    for other in range(BASELINE_SPREADS.size):
        score = _baseline_log_prior(baselines, fit.scale, 0.0, centre, BASELINE_SPREADS[other])
        score += math.log(disease.spread_chances[other]) + gumbel(stream)
        if score > best:
            best, level = score, other
    other = level + 2 * below(stream, 2) - 1
    if not 0 <= other < BASELINE_SPREADS.size:
        return level
    mean = baselines.mean()
    for k in range(n_populations):
        fit.scale[k] = (baselines[k] - mean) * (BASELINE_SPREADS[other] / BASELINE_SPREADS[level] - 1)
    log_ratio = math.log(disease.spread_chances[other] / disease.spread_chances[level])
    return other if _shift_baselines(stream, fit, baselines, log_ratio, current)[0] else level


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
        fit = start_fit(labels, weights[chain], disease.baselines[chain], label_chances[chain])
        for slot in range(signals.shape[0]):
            if signals[slot, SIZE]:
                design = _design(proposals, disease, chain, signals[slot])
                _apply(fit, design, signals[slot], disease.effects[chain, slot], 1.0)
        fit.scale[:] = 0
        current = log_likelihood(fit)
        for slot in range(signals.shape[0]):
            possible = proposals.log_ratios[chain, slot] > -np.inf
            if possible and not _overlaps_another(signals, slot, proposals.signals[chain, slot]):
                current = _update_slot(stream, fit, disease, proposals, chain, slot, current)
        disease.spread[chain] = _update_baselines(
            stream, labels, fit, centre, log_sizes[chain], disease, chain, current
        )
