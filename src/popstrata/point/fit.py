"""The climb to the maximum: a Newton step for each individual, with momentum that a fall restarts.

The frequencies follow from the proportions, so only the proportions need momentum. It carries them along the
ridges on which proportions and frequencies make up for each other, where plain steps crawl.
"""

import numpy as np

from popstrata.chunks import Genotypes
from popstrata.point.guesses import component_count
from popstrata.point.profile import Profile, pooled_frequencies, profile
from popstrata_kernels.arrays import F32, F64, Array
from popstrata_kernels.newton import FLOOR, step_proportions

MOST_STEPS = 1000
_ROUGH_STEPS = 6
_WINDOW, _RELATIVE_GAIN, _LEAST_GAIN = 3, 3e-8, 0.01
_GAIN_AN_INDIVIDUAL = 5e-4  # more loci make ln L larger, but its ridges no steeper
_CURVATURES_LAST = 8

# A step's length as a share of Newton's, by how many steps in a row have fallen. Curvatures hold the
# frequencies still, so they are too high, and the first length makes up for some of that.
_LENGTHS = (1.2, 1.0, 1 / 4, 1 / 16, 1 / 64)


class PointFit:
    """Starts from proportions[population, individual]. After any step, it holds the best point so far."""

    def __init__(self, data: Genotypes, proportions: F64) -> None:
        K, n_individuals = proportions.shape
        self._data = data
        self._proportions = np.maximum(proportions.T, FLOOR, dtype=np.float64, order="C")
        self._proportions /= self._proportions.sum(axis=1, keepdims=True)
        self._frequencies = np.zeros((K, data.n_alleles), np.float32)
        self._slopes = np.zeros((n_individuals, K))
        self._curvatures = np.zeros((n_individuals, K, K), np.float32)
        self._aims = self._proportions.copy()
        self._recent = np.full(_WINDOW + 1, -np.inf)  # the last log-likelihoods that were kept
        # All steps; those that rose and those that fell, in a row; moves since the curvatures were taken.
        self._steps, self._rises, self._falls, self._age = (np.zeros(1, np.int64) for _ in range(4))

    def live_arrays(self) -> dict[str, Array]:
        """The whole state. The arrays are changed in place, never replaced."""
        return {name[1:]: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    @property
    def steps(self) -> int:
        return int(self._steps[0])

    @property
    def log_likelihood(self) -> float:
        """Of the allele copies in the order given, so without multinomial coefficients."""
        return float(self._recent[-1])

    @property
    def proportions(self) -> F64:
        """[population, individual]"""
        return self._proportions.T.copy()

    @property
    def frequencies(self) -> F32:
        """[population, allele]. It is large, so this is no copy, and the next step changes it."""
        return self._frequencies

    @property
    def converged(self) -> bool:
        if not self.steps:
            return False
        if len(self._frequencies) == 1 or self._falls[0] == len(_LENGTHS):
            return True
        gain = self.log_likelihood - float(self._recent[0])
        small = min(_RELATIVE_GAIN * -self.log_likelihood, _GAIN_AN_INDIVIDUAL * len(self._proportions))
        return gain < max(small, _LEAST_GAIN)

    @property
    def finished(self) -> bool:
        return self.converged or self.steps >= MOST_STEPS

    def step(self) -> None:
        """One pass over the chunks, and a quick one before the first. A finished fit stays as it is."""
        if self.finished:
            return
        if not self.steps:
            self._frequencies[:] = pooled_frequencies(self._data)
        if not self.steps or (self._falls[0] and self._age[0]):  # old curvatures may be to blame
            self._keep(profile(self._data, self._proportions, self._frequencies, with_curvatures=True))
        else:
            self._try_a_move()
        self._steps += 1

    def _try_a_move(self) -> None:
        aims, trials = self._aims.copy(), np.empty_like(self._aims)
        slopes, momentum = self._slopes * _LENGTHS[self._falls[0]], self._rises[0] / (self._rises[0] + 1)

        def move(first: int, last: int) -> None:
            some = slice(first, last)
            here = self._proportions[some], slopes[some], self._curvatures[some]
            step_proportions(*here, momentum, aims[some], trials[some])

        self._data.split(len(trials), move, seconds_each=1e-8 * trials.shape[1] ** 2)
        stale = self._age[0] >= min(self.steps // 2, _CURVATURES_LAST - 1)
        found = profile(self._data, trials, self._frequencies, with_curvatures=bool(stale))
        if found.log_likelihood >= self.log_likelihood:
            self._proportions[:], self._aims[:], self._recent[:-1] = trials, aims, self._recent[1:]
            self._rises += 1
            self._falls[:] = 0
            self._age += 1
            self._keep(found)
        else:
            self._rises[:] = 0
            self._falls += 1

    def _keep(self, found: Profile) -> None:
        self._frequencies[:], self._slopes[:] = found.frequencies, found.slopes
        self._recent[-1] = found.log_likelihood
        if found.curvatures is not None:
            self._curvatures[:], self._age[:] = found.curvatures, 0


def rough_fit(data: Genotypes, proportions: F64) -> PointFit:
    """A few steps, which come near enough to the maximum for a sampler to start from."""
    fit = PointFit(data, proportions)
    for _ in range(_ROUGH_STEPS):
        fit.step()
    return fit


def bytes_needed(n_individuals: int, n_alleles: int, K: int, n_threads: int, alleles_a_chunk: int) -> int:
    """At the peak of the first guesses or of one fit, apart from the chunks and their copies."""
    padded, components = n_individuals + -n_individuals % 512, component_count(K)
    guessing = components * (padded * (250 + 12 * n_threads) + 40 * alleles_a_chunk * n_threads)
    individual = 8 * (12 + n_threads) * (K + 1) + (22 + 8 * n_threads) * K * K
    in_chunk = alleles_a_chunk * (4 * K * (K + 10) + 64) + 2**17
    return max(guessing, padded * individual + n_alleles * (12 * K + 4) + in_chunk * n_threads)
