"""The default method's priors on signals and baselines. The kinds of signal are in the kernels."""

import math

import numpy as np

from popstrata.sampler.favoured import Favoured
from popstrata.sampler.sets import SetSpace
from popstrata_kernels.arrays import F64, Array
from popstrata_kernels.signals import KIND_SD, KINDS, SignalPrior

SIGNALS_OF_ITS_OWN, SIGNALS_SHARED = 0.5, 0.5
"""The prior mean number of signals of each population, and of shared ones."""

SHARING_OF_LARGE_EFFECTS, LARGEST_MODEST_SD = 0.01, 1.0
"""Modest effects are often shared, and need the whole sample to be seen. Large ones are taken to be one
population's own until the others show them too, which they easily can. So they help to find weak structure.
"""

SPREAD_CHANCES_IF_CLEAR, SPREAD_CHANCES_IF_UNCLEAR = (0.4, 0.2, 0.2, 0.2), (0.85, 0.15, 2e-4, 1e-6)
"""Of each spread of the baselines. Where genotypes say little, clusters could follow the labels and explain
a real signal away, so baselines are nearly equal. Where they are clear, prevalence is free to differ."""
_CLEAR, _UNCLEAR = 0.1, 0.4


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


def uncertainty(probabilities: Array) -> float:
    """0 if every membership in [chain, population, individual] is certain, and 1 if nothing is known."""
    n_populations = probabilities.shape[1]
    repeats = float(np.square(probabilities, dtype=np.float64).sum(axis=1).mean())
    return float((1 - repeats) * n_populations / max(n_populations - 1, 1))


def vagueness(uncertain: float) -> float:
    """0 for clear clusters, and 1 for unclear ones."""
    return float(np.clip((uncertain - _CLEAR) / (_UNCLEAR - _CLEAR), 0, 1))


def spread_chances(vague: float) -> F64:
    chances: F64 = np.power(SPREAD_CHANCES_IF_CLEAR, 1 - vague) * np.power(SPREAD_CHANCES_IF_UNCLEAR, vague)
    chances /= chances.sum()
    return chances
