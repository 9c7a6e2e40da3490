"""STRUCTURE's priors on frequencies: draws from them, and the likelihood with frequencies summed out."""

import numpy as np
from scipy.special import gammaln
from scipy.stats import gamma

from tests.reference.genotypes import copies_at


def draw_prior(rng, count, calls, settings):
    """Memberships, λ [draw, population], F, and ancestral frequencies, which independent priors ignore."""
    K, (mean, deviation) = settings.K, settings.drift_prior
    lambdas = np.full((count, K), settings.lambda_ or 1.0)
    if settings.infer_lambda != "no":
        lambdas[:] = rng.uniform(0, 10, (count, K if settings.infer_lambda == "each" else 1))
    law = gamma((mean / deviation) ** 2, scale=deviation**2 / mean)
    drifts = law.ppf(law.cdf(1) * rng.random((count, 1 if settings.one_drift else K)))
    gammas = [rng.gamma(lambdas[:, :1], size=(count, locus.max() + 1)) + 1e-100 for locus in calls]
    return {
        "populations": rng.integers(K, size=(count, calls.shape[2])),
        "lambda": lambdas,
        "drift": np.broadcast_to(drifts, (count, K)),
        "ancestral": np.hstack([own / own.sum(axis=1, keepdims=True) for own in gammas]),
    }


def posterior_shapes(states, calls, correlated):
    """For each locus, the Dirichlet prior's shapes and the counts, as [draw, population, allele]."""
    members = states["populations"][:, None] == np.arange(states["lambda"].shape[1])[:, None]
    first = 0
    for copies in map(copies_at, calls):
        base = states["ancestral"][:, None, first : first + len(copies)]
        first += len(copies)
        if correlated:
            shapes = (1 / states["drift"].clip(1e-9) - 1)[..., None] * base
        else:
            shapes = states["lambda"][..., None] * np.ones_like(base)
        if len(copies):
            yield shapes, members @ copies.T


def likelihoods(states, calls, correlated):
    logs = 0
    for shapes, counts in posterior_shapes(states, calls, correlated):
        logs += (gammaln(shapes + counts) - gammaln(shapes)).sum(axis=(1, 2))
        logs += (gammaln(shapes.sum(axis=2)) - gammaln((shapes + counts).sum(axis=2))).sum(axis=1)
    return np.exp(logs)
