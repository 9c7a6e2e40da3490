"""Compares what chains average to with what they should, in units of Monte Carlo error.

POPSTRATA_EXACTNESS_LENGTH=30 makes every run 30 times as long, to look for a smaller bias.
"""

import os
from functools import cached_property

import numpy as np

LENGTH = int(os.environ.get("POPSTRATA_EXACTNESS_LENGTH", "1"))
LARGEST_Z = 5.5
"""A right sampler passes this in all of the few hundred statistics, on all but about one seed in 1,000."""

_BATCHES, _DRAWS_A_BATCH = 50, 3000
_UNSEEN_DRAWS = 3  # so that an event too rare to have been seen is not taken to have no error
# A rare state is seen in a few long visits or none, and then the chains' own spread says too little.
_RARE, _LENGTH_OF_A_VISIT = 0.002, 30


def _columns(statistics):
    """Names, and values[draw, statistic]."""
    groups = {name: values.reshape(len(values), -1) for name, values in statistics.items()}
    names = [f"{name}[{i}]" for name, values in groups.items() for i in range(values.shape[1])]
    return names, np.hstack(list(groups.values()), dtype=float)


class Experiment:
    """A problem with a known answer. A state is a dict of arrays whose first axis is the draw."""

    warm_up = 200
    sweeps_a_batch = 6

    def start(self, seed):
        """New chains."""
        raise NotImplementedError

    def observe(self, chains):
        """The state of each chain."""
        raise NotImplementedError

    def statistics(self, states):
        """Arrays by name. None may depend on how the populations are numbered."""
        raise NotImplementedError

    def draw_reference(self, rng, count):
        """States and their importance weights."""
        raise NotImplementedError

    def redraw_data(self, rng, chains):
        """What a joint-distribution test (Geweke 2004) does before each sweep."""

    def weighted_sums(self, states, weights):
        return weights @ _columns(self.statistics(states))[1]

    @cached_property
    def expected(self):
        """Each statistic's true mean, and the variance of the error in it."""
        rng, sums, totals = np.random.default_rng(0), [], []
        for _ in range(_BATCHES * LENGTH):
            states, weights = self.draw_reference(rng, _DRAWS_A_BATCH)
            sums.append(self.weighted_sums(states, weights))
            totals.append(weights.sum())
        mean = np.sum(sums, axis=0) / sum(totals)
        return mean, np.var(sums - np.outer(totals, mean), axis=0, ddof=1) * len(totals) / sum(totals) ** 2

    def _advance(self, rng, chains, sweeps):
        states = []
        for _ in range(sweeps):
            self.redraw_data(rng, chains)
            # A kept sweep may renumber the populations, and leaves label chances for the next to put right.
            kept = chains.schedule.keeps
            chains.sweep()
            if not kept:
                states.append({name: array.copy() for name, array in self.observe(chains).items()})
        return {name: np.concatenate([state[name] for state in states]) for name in states[0]}

    def z_scores(self, seed=1):
        rng, chains = np.random.default_rng(seed), self.start(seed)
        n_chains, means = len(chains.ancestry.keys), []
        # What is left of the start must stay small beside the error of a longer run.
        self._advance(rng, chains, self.warm_up * min(LENGTH, 3))
        for _ in range(_BATCHES):
            names, values = _columns(
                self.statistics(self._advance(rng, chains, self.sweeps_a_batch * LENGTH))
            )
            means.append(values.reshape(-1, n_chains, len(names)).mean(axis=0))
        # Chains are independent. Where there can be only one, its long batches nearly are.
        units = np.mean(means, axis=0 if n_chains > 1 else 1)
        mean, variance = self.expected
        least = _UNSEEN_DRAWS / (_BATCHES * len(values))
        rare = np.where((mean > 0) & (mean < _RARE), mean, 0) * _LENGTH_OF_A_VISIT / (_BATCHES * len(values))
        own = np.maximum(units.var(axis=0, ddof=1) / len(units), rare)
        errors = np.sqrt(own + variance + least**2)
        return dict(zip(names, (units.mean(axis=0) - mean) / errors, strict=True))

    def largest_z(self):
        scores = self.z_scores()
        name = max(scores, key=lambda name: np.nan_to_num(abs(scores[name]), nan=np.inf))
        print(f"largest of {len(scores)} z-scores: {scores[name]:.1f}, for {name}")
        return abs(scores[name])
