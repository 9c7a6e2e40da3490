"""The default model of the labels, written out as matrices, and draws from its prior."""

from functools import cache
from itertools import combinations

import numpy as np
from scipy.special import expit

from popstrata.sampler.disease_prior import (
    LARGEST_MODEST_SD,
    SHARING_OF_LARGE_EFFECTS,
    SIGNALS_OF_ITS_OWN,
    SIGNALS_SHARED,
    SPREAD_CHANCES_IF_CLEAR,
)
from popstrata_kernels.baselines import BASELINE_SPREADS, MEAN_BASELINE_SD
from popstrata_kernels.signals import ADDITIVE, CARRIER, GENERAL, KINDS, LOCI, MAX_CELLS, SCOPE, SIZE
from tests.reference.genotypes import classes_at, doses_at
from tests.reference.sets import prior_chances


def own_label_chances(risks, labels):
    return np.where(labels == 1, risks, np.where(labels == 0, 1 - risks, 1))


def label_log_likelihoods(weights, logits, labels):
    """For each individual, from weights and logits [population, individual]."""
    return np.log((weights * own_label_chances(expit(logits), labels)).sum(axis=0))


def design_matrix(calls, pattern, centring):
    """[individual, effect] for a signal at these loci, with zeros where a call is missing.

    None if the signal is impossible: it has too many cells, or treats everyone alike.
    """
    doses = np.array([doses_at(locus) for locus in calls])
    called = (doses >= 0).all(axis=0)
    if pattern == GENERAL:
        classes = np.array([classes_at(locus) for locus in calls]).clip(0)
        shape = classes.max(axis=1) + 1
        cells = np.ravel_multi_index(classes, shape)
        possible = shape.prod() <= MAX_CELLS and len(set(cells[called])) > 1
        return called[:, None] & (cells[:, None] == np.arange(shape.prod())) if possible else None
    if pattern == ADDITIVE:
        score = doses.prod(axis=0)
    else:
        least = 1 if pattern == CARRIER else np.maximum(doses.max(axis=1, keepdims=True), 2)
        score = (doses >= least).all(axis=0)
    mean = np.average(score, weights=centring * called) if (centring * called).any() else 0
    return np.where(called, score - mean, 0)[:, None] if len(set(score[called])) > 1 else None


class DiseasePrior:
    def __init__(self, calls, labels, offset, centring, sets, n_populations, n_slots, expected_size, boosts):
        """centring is [scope, individual], and boosts[kind, loci] is added to a prior weight of 1."""
        self._offset, self._centring = offset, centring
        self._n_populations, self._n_slots = n_populations, n_slots
        self.centre = np.log((np.sum(labels == 1) + 0.5) / (np.sum(labels == 0) + 0.5))
        self._design = cache(
            lambda scope, kind, loci: design_matrix(calls[list(loci)], KINDS[kind].pattern, centring[scope])
        )
        means = [SIGNALS_OF_ITS_OWN] * n_populations + [SIGNALS_SHARED]
        padding = [-1] * max(map(len, sets))
        rows, weights = [[0, -1, -1, *padding]], [1.0]
        for loci, chance in prior_chances(sets, expected_size).items():
            for number, kind in enumerate(KINDS):
                weight = kind.weight_alone if len(loci) == 1 else kind.weight_together
                weight *= 1 + boosts.get((number, loci), 0)
                if weight and self._design(0, number, loci) is not None:
                    for scope, mean in enumerate([sum(means)] if n_populations == 1 else means):
                        rows.append([len(loci), scope, number, *loci, *padding[len(loci) :]])
                        large = scope == n_populations and kind.sd > LARGEST_MODEST_SD
                        weights.append(mean / n_slots * chance * weight * SHARING_OF_LARGE_EFFECTS**large)
        self._contents, self._chances = np.array(rows), np.array(weights) / sum(weights)

    def _read(self, signal):
        """A signal's design, its kind, and which populations it acts in."""
        size, scope, kind = signal[:LOCI].tolist()
        acts = (np.arange(self._n_populations) == scope) | (scope == self._n_populations)
        return (
            self._design(scope, kind, tuple(signal[LOCI : LOCI + size].tolist())),
            KINDS[kind],
            acts[:, None],
        )

    def risks(self, signals, effects, baselines):
        """[population, individual] in one state."""
        logits = baselines[:, None] + self._offset
        for signal, own in zip(signals, effects, strict=True):
            if signal[SIZE]:
                design, _, acts = self._read(signal)
                logits += acts * (design @ own[: design.shape[1]])
        return expit(logits)

    def _draw_contents(self, rng, count):
        """[draw, slot]. Slots are independent, but for signals of one scope never sharing a locus."""
        contents = rng.choice(len(self._chances), (count, self._n_slots), p=self._chances)
        clash = np.zeros(count, bool)
        for left, right in combinations(self._contents[contents.T], 2):
            same_locus = (left[:, LOCI:, None] == right[:, None, LOCI:]) & (left[:, LOCI:, None] >= 0)
            clash |= (left[:, SCOPE] == right[:, SCOPE]) & same_locus.any(axis=(1, 2))
        if clash.any():
            contents[clash] = self._draw_contents(rng, clash.sum())
        return contents

    def draw(self, rng, count):
        spread = rng.choice(len(BASELINE_SPREADS), count, p=SPREAD_CHANCES_IF_CLEAR)
        deviations = rng.normal(size=(count, self._n_populations)) * BASELINE_SPREADS[spread, None]
        baselines = rng.normal(self.centre, MEAN_BASELINE_SD, (count, 1)) + deviations
        baselines -= deviations.mean(axis=1, keepdims=True)
        contents = self._draw_contents(rng, count)
        added = np.zeros((*contents.shape, self._n_populations, len(self._offset)))
        for content in np.unique(contents[contents > 0]):
            design, kind, acts = self._read(self._contents[content])
            effects = rng.normal(kind.mean, kind.sd, (np.sum(contents == content), design.shape[1]))
            totals = self._centring[self._contents[content, SCOPE]] @ design
            if kind.pattern == GENERAL and totals.any():
                # Conditioning equal normals on a zero average is a projection.
                effects -= np.outer(effects @ totals, totals) / (totals @ totals)
            added[contents == content] = acts * (effects @ design.T)[:, None]
        return {
            "signals": self._contents[contents],
            "baselines": baselines,
            "spread": spread,
            "risks": expit(baselines[..., None] + self._offset + added.sum(axis=1)),
        }
