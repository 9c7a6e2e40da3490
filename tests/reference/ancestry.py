"""The model of the genotypes: its prior by simulation, and its posterior by enumeration and quadrature."""

from itertools import product

import numpy as np
from scipy.special import gammaln, poch, roots_jacobi, softmax

from popstrata.sampler.discrete import SIZE_PRIOR
from popstrata.sampler.frequencies import DRIFT_PRIOR
from tests.reference.genotypes import allele_loci, copies_at, doses_at

# ln θ in prior standard deviations. An even grid resolves a narrow posterior better than Gauss-Hermite nodes.
_SCORES = np.linspace(-5.5, 5.5, 34)


def _log_sequence_chance(counts, pseudocounts):
    """Of one particular sequence with these counts[..., category], under a Dirichlet prior."""
    pseudocounts = np.broadcast_to(pseudocounts, counts.shape[-1])
    each = gammaln(counts + pseudocounts) - gammaln(pseudocounts)
    return each.sum(axis=-1) + gammaln(pseudocounts.sum()) - gammaln(counts.sum(axis=-1) + pseudocounts.sum())


def _assignments(n_individuals, n_populations):
    """populations[assignment, individual], and the same as members[assignment, population, individual]."""
    populations = np.array(list(product(range(n_populations), repeat=n_individuals)))
    return populations, (populations[:, None] == np.arange(n_populations)[:, None]).astype(int)


def paper_posterior(calls, n_populations, pseudocount):
    """Every assignment and its probability."""
    populations, members = _assignments(calls.shape[2], n_populations)
    logs = sum(_log_sequence_chance(members @ copies_at(locus).T, pseudocount).sum(axis=1) for locus in calls)
    return {"populations": populations}, softmax(logs)


def _dirichlet_rule(pseudocounts, degree):
    """nodes[category, node] and weights, exact for polynomials up to this degree. By stick breaking."""
    if len(pseudocounts) == 1:
        return np.ones((1, 1)), np.ones(1)
    x, weights = roots_jacobi(degree // 2 + 1, sum(pseudocounts[1:]) - 1, pseudocounts[0] - 1)
    rest, rest_weights = _dirichlet_rule(pseudocounts[1:], degree)
    first = np.repeat((1 + x) / 2, len(rest_weights))
    nodes = np.vstack([first, (1 - first) * np.tile(rest, len(x))])
    return nodes, np.outer(weights / weights.sum(), rest_weights).ravel()


def _drifted(counts, pseudocounts, concentrations):
    """The Bayes factor [assignment, θ] against shared frequencies, and the mean of q [assignment, θ, allele].

    counts is [assignment, population, allele].
    """
    ancestral, weights = _dirichlet_rule(pseudocounts, counts[0].sum() + 1)
    shapes = ancestral[:, None] * concentrations[:, None]
    rising = np.array([poch(shapes, count) for count in range(counts.max() + 1)])
    distinct, inverse = np.unique(counts, axis=0, return_inverse=True)
    evidence, means = [], []
    for own in distinct:
        terms = rising[own, np.arange(len(pseudocounts))].prod(axis=(0, 1)) * weights
        evidence.append(terms.sum(axis=1) / poch(concentrations[:, None], own.sum(axis=1)).prod(axis=1))
        means.append(terms @ ancestral.T / terms.sum(axis=1, keepdims=True))
    shared = np.exp(_log_sequence_chance(counts[0].sum(axis=0), pseudocounts))
    return np.array(evidence)[inverse.ravel()] / shared, np.array(means)[inverse.ravel()]


def size_mixture(counts):
    """For each Dirichlet in the sizes' prior: its joint chance with an assignment, and posterior shapes."""
    parts = [weight * np.exp(_log_sequence_chance(counts, pseudocount)) for pseudocount, weight in SIZE_PRIOR]
    return np.array(parts), np.array([counts + pseudocount for pseudocount, _ in SIZE_PRIOR])


def _marker_chance(calls, members):
    """[assignment] for who has a minor allele at all these loci, with a flat prior in each population."""
    doses = np.array([doses_at(locus) for locus in calls])
    carries, called = (doses > 0).all(axis=0), (doses >= 0).all(axis=0)
    return np.exp(_log_sequence_chance(members @ np.array([carries, called & ~carries]).T, 1.0).sum(axis=1))


def drift_posterior(calls, n_populations, pseudocounts, joined=()):
    """States on a grid of assignment × θ × share, and their probabilities.

    Sizes, indicators and ancestral frequencies are means given the rest: statistics must be linear in each.
    """
    populations, members = _assignments(calls.shape[2], n_populations)
    log_concentrations = DRIFT_PRIOR.log_concentration_mean + DRIFT_PRIOR.log_concentration_sd * _SCORES
    (shares, _), share_weights = _dirichlet_rule([DRIFT_PRIOR.share_a, DRIFT_PRIOR.share_b], len(calls) + 2)
    parts, shapes = size_mixture(members.sum(axis=2))
    sizes = (parts[..., None] * shapes / shapes.sum(axis=2, keepdims=True)).sum(axis=0)
    weights = np.einsum("z,t,s->zts", parts.sum(axis=0), np.exp(-(_SCORES**2) / 2), share_weights)
    if joined:
        weights *= _marker_chance(calls[joined], members)[:, None, None]
    informative, loci = np.zeros((*weights.shape, len(calls))), allele_loci(calls)
    ancestral = np.ones((*weights.shape[:2], len(loci)))
    for number, copies in enumerate(map(copies_at, calls)):
        if len(copies) > 1 and number not in joined:
            own = pseudocounts[loci == number].astype(float)
            factors, ancestral[..., loci == number] = _drifted(
                members @ copies.T, own, np.exp(log_concentrations)
            )
            slab = shares * factors[..., None]
            weights *= slab + 1 - shares
            informative[..., number] = slab / (slab + 1 - shares)
    z, t, s = np.indices(weights.shape).reshape(3, -1)
    states = {
        "populations": populations[z],
        "sizes": sizes[z] / sizes[z].sum(axis=1, keepdims=True),
        "log_concentration": log_concentrations[t],
        "share": shares[s],
        "informative": informative.reshape(-1, len(calls)),
        "ancestral": ancestral[z, t],
    }
    return states, weights.ravel() / weights.sum()


def draw_drift_prior(rng, count, n_individuals, n_populations, alleles, pseudocount):
    sizes = rng.gamma(
        rng.choice(SIZE_PRIOR[:, 0], (count, 1), p=SIZE_PRIOR[:, 1]), size=(count, n_populations)
    )
    sizes /= sizes.sum(axis=1, keepdims=True)
    share = rng.beta(DRIFT_PRIOR.share_a, DRIFT_PRIOR.share_b, count)
    return {
        "populations": rng.multinomial(1, sizes[:, None], (count, n_individuals)).argmax(axis=2),
        "sizes": sizes,
        "log_concentration": rng.normal(
            DRIFT_PRIOR.log_concentration_mean, DRIFT_PRIOR.log_concentration_sd, count
        ),
        "share": share,
        "informative": rng.random((count, len(alleles))) < share[:, None],
        "ancestral": np.hstack([rng.dirichlet([pseudocount] * n, count) for n in alleles]),
    }


def draw_calls(rng, state, n_populations, alleles, pseudocount, ploidy):
    """Genotypes given one state. The frequencies, which the sampler does not keep, are drawn on the way."""
    calls, first = np.empty((len(alleles), ploidy, len(state["populations"])), int), 0
    for locus, n_alleles in enumerate(alleles):
        if state["informative"][locus]:
            shapes = np.exp(state["log_concentration"]) * state["ancestral"][first : first + n_alleles]
            frequencies = rng.dirichlet(shapes, n_populations)[state["populations"]]
        else:
            frequencies = rng.dirichlet([pseudocount] * n_alleles)
        calls[locus] = rng.multinomial(1, frequencies, calls.shape[1:]).argmax(axis=2)
        first += n_alleles
    return calls
