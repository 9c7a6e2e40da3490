"""How many loci K populations need, judged by the weakest of the K - 1 axes that they span.

If that axis has θ times the variance of noise, m loci place N individuals on it with a ratio of signal to
noise of (θ² m / N - 1) / (1 + θ) (Paul 2007). Any two populations are then at least twice its root apart, in
standard errors of one individual. So structure that barely shows keeps every locus.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from popstrata.choice.spectrum import shared_widely
from popstrata.chunks import Genotypes, Opener
from popstrata.relatedness import component_bytes, principal_components, relative_variances
from popstrata.survey.reading import evenly
from popstrata_kernels.arrays import F32, I64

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


def _excess(data: Genotypes, K: int) -> float:
    """θ, or the least that could show. An outlier or a pair of relatives is no axis."""
    aspect = data.n_individuals / data.n_loci
    vectors = principal_components(data, _components(K), np.random.default_rng(0))[1]
    vectors = vectors[:, shared_widely(vectors)][:, K - 2 : K - 1]
    middle = (float(relative_variances(data, vectors)[0]) - 1 - aspect) / 2 if vectors.size else 0
    return max(middle + math.sqrt(max(middle**2 - aspect, 0)), math.sqrt(aspect))


@dataclass(frozen=True, eq=False)
class Sufficiency:
    opened: Opener
    loci: I64  # unlinked
    K: int
    called: F32  # [individual] its share of the loci

    def _needed(self, excess: float, ratio: float) -> float:
        return len(self.called) * (1 + ratio * (1 + excess)) / excess**2

    @cached_property
    def _measured(self) -> tuple[int, float] | None:
        """A number of loci that was seen to be enough for discrete ancestry, and θ there."""
        count = _FEWEST_LOCI
        while _may_cut(len(self.called), len(self.loci), self.K) and len(self.loci) >= _LEAST_CUT * count:
            with self.opened(self.loci[evenly(len(self.loci), count)]) as data:
                excess = _excess(data, self.K)
            if count >= self._needed(excess, DISCRETE):
                return count, excess
            clear = count >= self._needed(excess, _CLEAR)
            count = math.ceil(_MARGIN * self._needed(excess, DISCRETE)) if clear else 4 * count
        return None

    def enough(self, ratio: float) -> I64:
        """Evenly spaced loci that give this ratio, or all if little would be saved."""
        if self._measured is None:
            return self.loci
        count, excess = self._measured
        # The ratios leave room for some missing calls, but not for an individual who lacks most.
        more = max(_CALLS_ALLOWED_FOR / float(self.called[self.called > 0].min(initial=1)), 1)
        count = math.ceil(more * max(count, self._needed(excess, ratio)))
        return self.loci[evenly(len(self.loci), count)] if _LEAST_CUT * count <= len(self.loci) else self.loci
