"""What the regressions tell the default disease model during burn-in: its offset, and loci to try."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from popstrata.association.cohort import Cohort, Term, scopes_of
from popstrata.association.leads import select_terms
from popstrata.association.missingness import Balance
from popstrata.chunks import Genotypes
from popstrata.sampler.sets import codes_of
from popstrata_kernels.arrays import F64, I32, Array
from popstrata_kernels.classes import Codes
from popstrata_kernels.effects import make_design
from popstrata_kernels.signals import KIND, LOCI, MAX_CELLS, SCOPE, SIZE

_LARGEST_OFFSET = 20.0


class Advice(NamedTuple):
    offset: F64  # [labelled individual]
    leads: list[dict[int, float]]  # see Selection


def pattern_columns(codes: Codes, rows: list[int], kind: int, cohort: Cohort, scope: F64) -> F64:
    """[effect, labelled individual]: the regression that a kind of signal makes of these rows of codes.

    `scope` has each individual's weight. There is no column if the signal is impossible.
    """
    weights, places = np.zeros(codes.doses.shape[1], np.float32), np.arange(len(rows))
    weights[cohort.individuals] = scope
    design = make_design(
        codes, np.array(rows, np.int32), np.array([len(rows), 0, kind, *places], np.int32), weights
    )
    if not design.general:
        return (design.score[cohort.individuals] * scope)[None][: design.n_effects]
    cells, shares = design.cell[cohort.individuals], design.shares[: design.n_effects, None]
    inside = np.arange(design.n_effects)[:, None] == cells
    result: F64 = (inside - shares / max(shares.sum(), 1e-9) * (cells != MAX_CELLS)) * scope
    return result


def as_term(
    data: Genotypes,
    cohort: Cohort,
    weights: F64,
    balance: Balance | None,
    signal: I32,
    effects: Array,
    log_prior_odds: float,
) -> Term:
    """A signal with its effects fixed up to their scale. Each further effect that was fitted costs a nat."""
    loci, scope = signal[LOCI : LOCI + signal[SIZE]].tolist(), int(signal[SCOPE])
    columns = pattern_columns(
        codes_of(data, loci, balance),
        list(range(len(loci))),
        int(signal[KIND]),
        cohort,
        scopes_of(weights)[scope],
    )
    used = int(np.count_nonzero(columns.any(axis=1)))
    return Term(tuple(loci), scope, effects[: len(columns)] @ columns, log_prior_odds - max(used - 1, 0))


@dataclass(frozen=True)
class Adviser:
    data: Genotypes
    cohort: Cohort
    linked: bool  # whether the loci are in linkage

    def advise(
        self, weights: F64, balance: Balance | None, held: list[tuple[I32, F64, float]], most: int
    ) -> Advice:
        """`held` are a chain's signals, with their effects and log prior odds."""
        cohort = self.cohort
        offered = [as_term(self.data, cohort, weights, balance, *signal) for signal in held]
        terms, fitted, leads = select_terms(self.data, cohort, weights, offered, most)
        # Chains may cluster relatives in different ways, so there the offset holds the populations too.
        own = len(terms) + len(weights) * (not fitted.has_relatives)
        offset = fitted.model.predictor + fitted.model.step - fitted.fixed_effects[:own].sum(axis=0)
        return Advice((offset - offset.mean()).clip(-_LARGEST_OFFSET, _LARGEST_OFFSET), leads)
