"""Slow, obvious regressions with whole matrices."""

import itertools

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit


def centred_doses(calls, allele, weights):
    """Of one locus's calls[copy, individual], with the populations' frequencies."""
    present = (calls != -2).sum(axis=0)
    ploidy, called = max(present.max(), 1), (calls >= 0).sum(axis=0)
    doses = ploidy * (calls == allele).sum(axis=0) / called.clip(1)
    frequencies = weights @ doses / (ploidy * (weights @ (called > 0)).clip(1e-9))
    return (doses - ploidy * frequencies @ weights) * (called > 0), frequencies


def logistic(columns, cases, firth=False):
    """Effects, their errors and the log-likelihood, with an intercept after the columns."""
    x = np.vstack([columns, np.ones(len(cases))])

    def information(effects):
        means = expit(effects @ x)
        return (x * means * (1 - means)) @ x.T

    def loss(effects):
        penalty = np.linalg.slogdet(information(effects))[1] / 2 if firth else 0
        return -log_expit((2 * cases - 1) * (effects @ x)).sum() - penalty

    fit = minimize(loss, np.zeros(len(x)))
    return fit.x, np.sqrt(np.linalg.inv(information(fit.x)).diagonal()), -fit.fun


def projection(variances, fixed, covariance):
    """P, for fixed effects with no prior."""
    x, inverse = (
        np.vstack([fixed, np.ones(len(variances))]),
        np.linalg.inv(np.diag(1 / variances) + covariance),
    )
    return inverse - inverse @ x.T @ np.linalg.pinv(x @ inverse @ x.T, 1e-10) @ x @ inverse


def restricted_log_likelihood(working, variances, fixed, covariance):
    x, total = np.vstack([fixed, np.ones(len(variances))]), np.diag(1 / variances) + covariance
    logs = np.linalg.slogdet(total)[1] + np.linalg.slogdet(x @ np.linalg.solve(total, x.T))[1]
    return -(logs + working @ projection(variances, fixed, covariance) @ working) / 2


def exact_tails(column, means, score):
    """The chance of a score as far from zero, over all labels."""
    labels = np.array(list(itertools.product([0, 1], repeat=len(column))))
    chances = np.where(labels, means, 1 - means).prod(axis=1)
    return chances[np.abs((labels - means) @ column) >= abs(score)].sum()
