"""Each population's baseline log odds: their prior, and their updates."""

import math

import numpy as np

from popstrata_kernels.arrays import F32, F64, U64
from popstrata_kernels.jit import subroutine
from popstrata_kernels.random import accept, below, gumbel, normal, uniform
from popstrata_kernels.risk import Fit, Labels, apply_effect, log_likelihood, set_scope

MEAN_BASELINE_SD = 1.5
BASELINE_SPREADS = np.array([0.05, 0.15, 0.45, 1.35])
"""The standard deviations that baselines may have around their mean."""


@subroutine
def baseline_log_prior(baselines: F64, shifts: F64, amount: float, centre: float, sd: float) -> float:
    """Of baselines + amount · shifts."""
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
def update_baselines(
    stream: U64,
    labels: Labels,
    fit: Fit,
    centre: float,
    log_sizes: F32,
    baselines: F64,
    level: int,
    spread_chances: F64,
    current: float,
) -> int:
    """Random walks on the baselines, then centred and rescaling moves on their spread, which is returned."""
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
        log_ratio = baseline_log_prior(baselines, fit.scale, 1.0, centre, sd)
        log_ratio -= baseline_log_prior(baselines, fit.scale, 0.0, centre, sd)
        current = _shift_baselines(stream, fit, baselines, log_ratio, current)[1]
    if n_populations == 1:
        return level

    best = -np.inf
    for other in range(BASELINE_SPREADS.size):
        score = baseline_log_prior(baselines, fit.scale, 0.0, centre, BASELINE_SPREADS[other])
        score += math.log(spread_chances[other]) + gumbel(stream)
        if score > best:
            best, level = score, other
    other = level + 2 * below(stream, 2) - 1
    if not 0 <= other < BASELINE_SPREADS.size:
        return level
    mean = baselines.mean()
    for k in range(n_populations):
        fit.scale[k] = (baselines[k] - mean) * (BASELINE_SPREADS[other] / BASELINE_SPREADS[level] - 1)
    log_ratio = math.log(spread_chances[other] / spread_chances[level])
    return other if _shift_baselines(stream, fit, baselines, log_ratio, current)[0] else level
