"""Doors from Python to functions that only kernels call. They share the kernels' cache."""

import numpy as np

from popstrata_kernels import maths, random, risk
from popstrata_kernels.jit import kernel


@kernel
def elementary(singles, doubles):
    """log, exp and sine of float32 values, then log and log_gamma of float64 ones."""
    result = np.empty((5, singles.size))
    for i in range(singles.size):
        result[0, i], result[1, i] = maths.log(singles[i]), maths.exp(singles[i])
        result[2, i], result[3, i] = maths.sine(singles[i]), maths.log(doubles[i])
        result[4, i] = maths.log_gamma(doubles[i])
    return result


@kernel
def single_draws(stream, count, chances, log_ratio):
    """Rows of uniform, normal, below, pick and accept."""
    result = np.empty((5, count))
    for i in range(count):
        result[0, i], result[1, i] = random.uniform(stream), random.normal(stream)
        result[2, i], result[3, i] = random.below(stream, chances.size), random.pick(stream, chances)
        result[4, i] = random.accept(stream, log_ratio)
    return result


@kernel
def try_effect(labels, weights, baselines, scope, effect):
    """The log-likelihood with an effect on trial, and the fit once it is differentiated and applied."""
    fit = risk.start_fit(labels, weights, baselines, np.empty_like(weights))
    for n in range(effect.size):
        fit.effect[n] = effect[n]
    risk.set_scope(fit, scope, 1.0)
    log_likelihood = risk.log_likelihood(fit)
    risk.differentiate(fit)
    risk.apply_effect(fit)
    return log_likelihood, fit
