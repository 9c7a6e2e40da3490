"""The test of one pair of loci, as a logistic regression with one row an individual."""

import numpy as np
from scipy.special import expit

ABSENT, MISSING = -2, -1


def three_classes(calls):
    """From calls[copy, individual], in which 0 is the commonest allele. -1 is a missing call."""
    dose, ploidy = (calls > 0).sum(axis=0), max((calls != ABSENT).sum(axis=0).max(), 1)
    return np.where((calls == MISSING).any(axis=0), -1, (dose > 0) * 1 + (2 * dose > ploidy))


def indicators(*factors):
    _, level = np.unique(np.column_stack(factors), axis=0, return_inverse=True)
    return np.eye(level.max() + 1)[level]


def best_log_likelihood(design, labels, offset):
    def log_likelihood(predictor):
        return np.sum(labels * predictor - np.logaddexp(0, predictor))

    predictor = offset
    for _ in range(100):
        risk = expit(predictor)
        information = design.T @ (design * (risk * (1 - risk))[:, None]) + 1e-9 * np.eye(design.shape[1])
        step = design @ np.linalg.solve(information, design.T @ (labels - risk))
        if step @ (labels - risk) < 1e-7:
            break
        while log_likelihood(predictor + step) < log_likelihood(predictor):
            step /= 2
        predictor = predictor + step
    return log_likelihood(predictor)


def interaction_test(first, second, labels, population, offset=0.0):
    """The likelihood-ratio statistic and its degrees of freedom. Each population has its own main effects."""
    kept = (first >= 0) & (second >= 0) & (labels >= 0)
    if not kept.any():
        return 0.0, 0
    offset = np.broadcast_to(offset, kept.shape)[kept]
    first, second, labels, population = first[kept], second[kept], labels[kept], population[kept]
    main = np.hstack([indicators(population, first), indicators(population, second)])
    full = np.hstack([main, indicators(first, second)])
    gain = best_log_likelihood(full, labels, offset) - best_log_likelihood(main, labels, offset)
    return 2 * gain, int(np.linalg.matrix_rank(full) - np.linalg.matrix_rank(main))
