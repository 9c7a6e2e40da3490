"""The labelled individuals, and all that their tests are adjusted for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from popstrata.association.null import Block, Fitted, Structure, fit_null
from popstrata_kernels.arrays import F64, I64, Array, Bool

_LEAST_MEMBERSHIP, _MOST_SLOPES = 1e-3, 120
NEARBY_LOCI = 500
_MOST_NEARBY_LOCI = 5000


class Term(NamedTuple):
    """A signal as one column of a regression."""

    loci: tuple[int, ...]
    scope: int  # a population, or K for all
    column: F64  # [labelled individual]
    log_prior_odds: float


def scopes_of(weights: F64) -> F64:
    """Each population's weights, and then everyone's."""
    return weights if len(weights) == 1 else np.vstack([weights, np.ones(weights.shape[1])])


@dataclass(frozen=True)
class Genome:
    chromosome_start: I64
    positions: I64  # [locus] 0 where unknown
    sex_linked: Bool  # [locus]

    def around(self, loci: Sequence[int], base_pairs: int) -> tuple[int, int]:
        """The range of a chromosome that is within this distance, or else within NEARBY_LOCI."""
        chromosome = np.searchsorted(self.chromosome_start, loci[0], side="right")
        low = max(self.chromosome_start[chromosome - 1], loci[0] - _MOST_NEARBY_LOCI)
        high = min(self.chromosome_start[chromosome], loci[-1] + 1 + _MOST_NEARBY_LOCI)
        start, stop = max(low, loci[0] - NEARBY_LOCI), min(high, loci[-1] + 1 + NEARBY_LOCI)
        if self.positions[loci[0]]:
            ends = self.positions[loci[0]] - base_pairs, self.positions[loci[-1]] + base_pairs
            first, last = low + np.searchsorted(self.positions[low:high], ends)
            start, stop = min(start, first), max(stop, last)
        return int(start), int(stop)


@dataclass(frozen=True)
class Cohort:
    """Arrays run over the labelled individuals alone."""

    individuals: I64
    cases: F64
    covariates: F64  # [column, individual] standardised
    sex: F64  # [row, individual] one row where it is known and varies, else none
    components: F64  # [component, individual]
    blocks: list[Block]
    x_blocks: list[Block]  # those for sex-linked loci, if they differ
    incomplete: bool  # whether calls are missing, and that is to be guarded against
    genome: Genome

    @property
    def adjusts(self) -> bool:
        """Whether there is anything beside the populations."""
        return bool(len(self.covariates) + len(self.sex) + len(self.components) + len(self.blocks))

    def on_x(self) -> Cohort:
        return replace(self, blocks=self.x_blocks or self.blocks)

    def weights(self, memberships: Array) -> F64:
        """[population, labelled individual]. Negligible memberships become 0, which saves their cost."""
        own = memberships[:, self.individuals].astype(np.float64)
        own[own < _LEAST_MEMBERSHIP * own.max(axis=0)] = 0
        own /= own.sum(axis=0)
        return own

    def null(
        self,
        weights: F64,
        terms: Sequence[Term] = (),
        start: Fitted | None = None,
        *,
        sex: bool = False,
        estimate: bool = True,
        slack: float = 1.0,
    ) -> Fitted:
        """Its fixed columns are the terms, then the memberships, then the covariates."""
        fixed = np.vstack([*(term.column for term in terms), weights, self.covariates, self.sex[: int(sex)]])
        varied = self.covariates[: _MOST_SLOPES // len(weights) * (len(weights) > 1)]
        slopes = (varied[:, None] * weights).reshape(-1, len(self.cases)) / math.sqrt(max(len(varied), 1))
        return fit_null(
            self.individuals,
            self.cases,
            fixed,
            Structure(self.components, slopes, self.blocks),
            scopes_of(weights),
            start,
            estimate=estimate,
            slack=slack,
        )
