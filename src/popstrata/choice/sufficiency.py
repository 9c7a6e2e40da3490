"""How many loci K populations need, judged by the weakest of the K - 1 axes that they span.

If that axis has θ times the variance of noise, m loci place N individuals on it with a ratio of signal to
noise of (θ² m / N - 1) / (1 + θ) (Paul 2007). Any two populations are then at least twice its root apart, in
standard errors of one individual. So structure that barely shows keeps every locus. A locus counts towards m
by its variance, so a singleton counts for little and a monomorphic locus for nothing.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from popstrata.choice.spectrum import shared_widely
from popstrata.chunks import Block, Genotypes, Opener, to_mask
from popstrata.relatedness import (
    SINGLETON_SOFTENING,
    component_bytes,
    principal_components,
    relative_variances,
)
from popstrata.survey.reading import evenly
from popstrata_kernels.arrays import F32, I64
from popstrata_kernels.counts import count_alleles

DISCRETE, TO_CHOOSE, ADMIXED = 50.0, 200.0, 2500.0
"""The ratios that settle every membership, that show admixture of a tenth, and that measure it to 0.01."""
_FEWEST_LOCI, _LEAST_CUT = 2048, 1.5
_FEWEST_TO_CUT, _FEWEST_GENOTYPES = 8192, 2**25  # smaller panels cost too little to be worth cutting
_CLEAR, _MARGIN, _SPARE_COMPONENTS = 3.0, 1.15, 2
_CALLS_ALLOWED_FOR = 0.5


def _components(K: int) -> int:
    return 8 * -(-(K - 1 + _SPARE_COMPONENTS) // 8)


def _may_cut(n_individuals: int, n_loci: int, K: int) -> bool:
    return K > 1 and n_loci >= _FEWEST_TO_CUT and n_individuals * n_loci >= _FEWEST_GENOTYPES


def working_bytes(n_individuals: int, n_loci: int, K: int) -> int:
    return component_bytes(n_individuals, _components(K)) * _may_cut(n_individuals, n_loci, K)


class _Axis(NamedTuple):
    excess: float  # θ, or the least that could show
    worth: float  # what the average locus adds to m


def _worth(data: Genotypes) -> float:
    """The mean variance of the standardised loci, over that of common SNPs. It is never 0."""
    everyone, sums = to_mask(np.ones((1, 1, data.n_individuals), bool)), np.zeros(data.n_chunks)

    def add(block: Block, _: int) -> None:
        counts = count_alleles(block.chunk, everyone)[0, 0, :-1]
        minor = np.bincount(block.chunk.locus, counts * (block.chunk.implied == 0))
        sums[block.number] = np.sum(minor / (minor + SINGLETON_SOFTENING))

    data.each_chunk(add)
    return max(float(sums.sum()), 1) / data.n_loci


def _weakest_axis(data: Genotypes, K: int) -> _Axis:
    """An outlier or a pair of relatives is no axis."""
    worth = _worth(data)
    aspect = data.n_individuals / (worth * data.n_loci)
    vectors = principal_components(data, _components(K), np.random.default_rng(0))[1]
    vectors = vectors[:, shared_widely(vectors)][:, K - 2 : K - 1]
    middle = (float(relative_variances(data, vectors)[0]) - 1 - aspect) / 2 if vectors.size else 0
    return _Axis(max(middle + math.sqrt(max(middle**2 - aspect, 0)), math.sqrt(aspect)), worth)


@dataclass(frozen=True, eq=False)
class Sufficiency:
    opened: Opener
    loci: I64  # unlinked
    K: int
    called: F32  # [individual] its share of the loci

    def _needed(self, axis: _Axis, ratio: float) -> float:
        return len(self.called) * (1 + ratio * (1 + axis.excess)) / axis.excess**2 / axis.worth

    @cached_property
    def _measured(self) -> tuple[int, _Axis] | None:
        """A number of loci that was seen to be enough for discrete ancestry, and the axis there."""
        count = _FEWEST_LOCI
        while _may_cut(len(self.called), len(self.loci), self.K) and len(self.loci) >= _LEAST_CUT * count:
            with self.opened(self.loci[evenly(len(self.loci), count)]) as data:
                axis = _weakest_axis(data, self.K)
            if count >= self._needed(axis, DISCRETE):
                return count, axis
            clear = count >= self._needed(axis, _CLEAR)
            count = math.ceil(_MARGIN * self._needed(axis, DISCRETE)) if clear else 4 * count
        return None

    def enough(self, ratio: float) -> I64:
        """Evenly spaced loci that give this ratio, or all if little would be saved."""
        if self._measured is None:
            return self.loci
        count, axis = self._measured
        # The ratios leave room for some missing calls, but not for an individual who lacks most.
        more = max(_CALLS_ALLOWED_FOR / float(self.called[self.called > 0].min(initial=1)), 1)
        count = math.ceil(more * max(count, self._needed(axis, ratio)))
        return self.loci[evenly(len(self.loci), count)] if _LEAST_CUT * count <= len(self.loci) else self.loci
