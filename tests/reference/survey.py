"""Slow, obvious twins of the survey, on calls[locus, copy, individual] or doses[locus, individual]."""

import numpy as np

MISSING, ABSENT = -1, -2


def zygosity(calls):
    """[locus, individual]: dose class (-1 for no call), whether heterozygous, and whether haploid."""
    classes, mixed, haploid = np.zeros((3, len(calls), calls.shape[2]), int)
    for locus, own in enumerate(calls):
        ploidy = max((own != ABSENT).sum(axis=0).max(), 1)
        called = (own != MISSING).all(axis=0) & (own >= 0).any(axis=0)
        minor_copies = (own > 0).sum() / max(called.sum(), 1)
        middle = min(max(int(minor_copies + 0.5), 1), ploidy - 1) if ploidy > 2 else 1
        for n, call in enumerate(own.T):
            alleles = call[call >= 0]
            dose = ploidy - np.sum(alleles == 0) if alleles.any() else 0
            high = dose > middle or dose == ploidy
            classes[locus, n] = (2 if high else int(dose == middle)) if called[n] else -1
            mixed[locus, n], haploid[locus, n] = called[n] and len(set(alleles)) > 1, len(alleles) == 1
    return classes, mixed, haploid


def dependence(left, right):
    """r² and the log-likelihood ratio of the table of doses."""
    both = (left >= 0) & (right >= 0)
    table = np.histogram2d(left[both], right[both], [np.arange(4)] * 2)[0]
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / both.sum()
    evidence = np.sum(table[table > 0] * np.log(table[table > 0] / expected[table > 0]))
    return np.corrcoef(left[both], right[both])[0, 1] ** 2, evidence


def linked(doses, least_r2, least_evidence):
    """With no window, and no allowance for structure."""
    kept, entropy = [], [dependence(row, row)[1] for row in doses]
    for locus, row in enumerate(doses):
        tests = {other: dependence(row, doses[other]) for other in kept}
        matches = [other for other, (r2, size) in tests.items() if r2 > least_r2 and size >= least_evidence]
        if len(matches) == 1 and entropy[locus] > entropy[matches[0]]:
            kept.remove(matches.pop())
        if not matches:
            kept.append(locus)
    return ~np.isin(np.arange(len(doses)), kept)


def king(first, second):
    """Robust kinship from the squared distance, and the share of opposite homozygotes."""
    both = (first >= 0) & (second >= 0)
    first, second = first[both].astype(int), second[both].astype(int)
    fewer = min(np.sum(first == 1), np.sum(second == 1))
    return 0.5 - np.sum((first - second) ** 2) / (4 * fewer), np.mean(abs(first - second) == 2)
