"""Forward selection of signals under the mixed model.

Random effects would absorb a real signal that the model lacked, and count it as structure. So signals are
found first, and the random effects are fitted beside them.
"""

import math
from typing import NamedTuple

import numpy as np

from popstrata.association.cohort import NEARBY_LOCI, Cohort, Term, scopes_of
from popstrata.association.doses import doses_of
from popstrata.association.null import Fitted, NullModel
from popstrata.chunks import Block, Genotypes
from popstrata.relatedness import as_lanes, sums_by_allele
from popstrata_kernels.arrays import F32, F64, I64, Array

_LEAST_ODDS, _SLACK, _LEAST_LEFT = 0.1, 20.0, 0.05
_ROUNDS, _WINDOW, _POOL, _POOL_VALUES = 3, 20, 60, 2**22
_SIGNALS_EXPECTED = 0.2  # at single loci, in each scope
_PROXIES, _RUNNERS_UP, _LARGEST_HANDICAP = 12, 12, 3.0


class Selection(NamedTuple):
    terms: list[Term]
    fitted: Fitted  # with the terms
    leads: list[dict[int, float]]  # for each scope, loci worth trying and how many nats they lag


def _log_bayes_factors(scores: Array, variances: Array) -> Array:
    """For an effect with a standard normal prior, which keeps rare alleles from looking strong."""
    result: Array = (scores**2 / (variances + 1) - np.log1p(variances)) / 2
    return result


def _rough_evidence(data: Genotypes, null: NullModel, weights: F64, covariates: F64) -> F32:
    """[scope, locus], with exact scores and binomial variances. It only ranks loci."""
    roots, parts = np.sqrt(null.variances), [len(weights), 2 * len(weights)]
    # What the covariates add to the memberships. A locus that they nearly determine has little variance left.
    axes = np.linalg.qr((np.vstack([weights[weights.any(axis=1)], covariates]) * roots).T)[0].T
    own = np.vstack(
        [weights * null.residuals, weights * null.variances, axes[len(axes) - len(covariates) :] * roots]
    )
    vectors = np.zeros((len(own), data.n_individuals))
    vectors[:, null.individuals] = own
    lanes, totals = as_lanes(vectors.T)
    evidence = np.full((len(scopes_of(weights)), data.n_loci), -np.inf, np.float32)

    def visit(block: Block, _: int) -> None:
        locus, (sums, called) = block.chunk.locus, sums_by_allele(block.chunk, lanes, totals)
        (scores, counts, products), (residuals, copies, totals_called) = (
            np.split(sums, parts),
            np.split(called, parts),
        )
        frequencies = (counts / copies.clip(1e-9)).clip(0, 1)
        scores, variances = scores - frequencies * residuals, copies.clip(0) * frequencies * (1 - frequencies)
        products = products - totals_called * counts.sum(axis=0) / copies.sum(axis=0).clip(1e-9)
        variances *= (1 - np.sum(products**2, axis=0) / variances.sum(axis=0).clip(1e-9)).clip(_LEAST_LEFT)
        if len(weights) > 1:
            scores, variances = (np.vstack([own, own.sum(axis=0)]) for own in (scores, variances))
        for row, own in zip(evidence, _log_bayes_factors(scores, variances), strict=True):
            np.maximum.at(row[block.start :], locus, own.astype(np.float32))

    data.each_chunk(visit, cost=20)
    return evidence


def _peaks(evidence: F32, count: int) -> I64:
    """The best loci, with at most one from each short window."""
    windows = np.pad(evidence, (0, -len(evidence) % _WINDOW), constant_values=-np.inf).reshape(-1, _WINDOW)
    best = np.argsort(-windows.max(axis=1), kind="stable")[:count]
    result: I64 = _WINDOW * best + windows[best].argmax(axis=1)
    return result


def _pool(data: Genotypes, cohort: Cohort, weights: F64, evidence: F32) -> list[Term]:
    found = [(locus, scope) for scope, own in enumerate(evidence) for locus in _peaks(own, _POOL).tolist()]
    found.sort(key=lambda pair: -evidence[pair[1], pair[0]])
    scopes, log_odds = scopes_of(weights), math.log(_SIGNALS_EXPECTED / data.n_loci)
    return [
        Term((locus,), scope, row * scopes[scope], log_odds)
        for locus, scope in found[: max(_POOL_VALUES // len(cohort.individuals), _POOL // 2)]
        if evidence[scope, locus] > 0
        for row in doses_of(data.planes(locus, locus + 1), cohort.individuals, weights).values
    ]


def _step_forward(null: NullModel, pool: list[Term], least_log_odds: float, most: int) -> list[Term]:
    """Take the best term, condition the others on it, and go on."""
    columns = np.array([term.column for term in pool], np.float32).reshape(len(pool), len(null.cases))
    scores, covariance = columns @ null.residuals, (null.project(columns) @ columns.T).astype(np.float64)
    log_odds, taken = np.array([term.log_prior_odds for term in pool]), list[Term]()
    while pool and len(taken) < most:
        posterior = log_odds + _log_bayes_factors(scores, covariance.diagonal().clip(0))
        best = int(posterior.argmax())
        if posterior[best] < least_log_odds:
            break
        taken.append(pool[best])
        slopes = covariance[best] / covariance[best, best]
        scores, covariance = scores - slopes * scores[best], covariance - np.outer(slopes, covariance[best])
        # A large effect is not linear, and its proxies would seem to add to it until it has been fitted.
        log_odds[
            np.abs(columns @ columns[best])
            > 0.3 * np.linalg.norm(columns, axis=1) * np.linalg.norm(columns[best])
        ] = -np.inf
    return taken


def next_terms(
    data: Genotypes,
    cohort: Cohort,
    weights: F64,
    null: NullModel,
    offered: list[Term],
    least_odds: float,
    most: int,
) -> tuple[list[Term], F32]:
    """Those single loci and offered terms that the model lacks, and the evidence [scope, locus] for all."""
    evidence = _rough_evidence(data, null, weights, cohort.covariates)
    return _step_forward(
        null, offered + _pool(data, cohort, weights, evidence), math.log(least_odds), most
    ), evidence


def select_terms(data: Genotypes, cohort: Cohort, weights: F64, offered: list[Term], most: int) -> Selection:
    terms: list[Term] = []
    leads: list[dict[int, float]] = [{} for _ in scopes_of(weights)]
    fitted = cohort.null(weights, sex=True, slack=_SLACK)
    for _ in range(_ROUNDS):
        taken, evidence = next_terms(
            data, cohort, weights, fitted.model, offered, _LEAST_ODDS, most - len(terms)
        )
        if not taken:
            break
        for term in taken:
            first, own = max(term.loci[0] - NEARBY_LOCI, 0), evidence[term.scope]
            near = first + np.argsort(-own[first : term.loci[0] + NEARBY_LOCI], kind="stable")[:_PROXIES]
            lags = ((own[near[0]] - own[near]) / 2).clip(0, _LARGEST_HANDICAP)
            leads[term.scope] |= dict(zip(near.tolist(), lags.tolist(), strict=True)) | {term.loci[0]: 0.0}
        terms += taken
        fitted = cohort.null(weights, terms, fitted, sex=True, slack=_SLACK)
    for own, found in zip(evidence, leads, strict=True):
        for locus in _peaks(own, _RUNNERS_UP).tolist():
            found.setdefault(locus, _LARGEST_HANDICAP)
    return Selection(terms, fitted, leads)
