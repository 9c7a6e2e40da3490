"""How well each chain fits, and the statistics by which STRUCTURE's users compare values of K."""

import numpy as np

from popstrata_kernels.arrays import F64


def log_evidence(log_likelihoods: F64, undrawn: F64) -> F64:
    """STRUCTURE's Ln P(D) of each chain, from [draw, chain] (Pritchard et al. 2000).

    `undrawn` counts the free frequencies that were held at their means. Drawing one would have lowered ln L
    by a half on average, with a variance of a half.
    """
    result: F64 = log_likelihoods.mean(axis=0) - log_likelihoods.var(axis=0) / 2 - 0.75 * undrawn
    return result


def spread(values: F64) -> float:
    return float(np.std(values, ddof=1)) if len(values) > 1 else np.nan


def delta_k(evidence: dict[int, F64]) -> F64:
    """The second difference of the mean Ln P(D) over its standard deviation (Evanno et al. 2005).

    It needs both neighbours of a K, and replicates that differ.
    """
    mean = {K: float(np.mean(values)) for K, values in evidence.items()}
    bends = [abs(mean.get(K + 1, np.nan) - 2 * mean[K] + mean.get(K - 1, np.nan)) for K in evidence]
    return np.array(
        [bend / (spread(own) or np.nan) for bend, own in zip(bends, evidence.values(), strict=True)]
    )
