"""A signal's risk table: one row for each combination of genotypes that anyone has."""

from dataclasses import dataclass

import numpy as np

from popstrata.chunks import Genotypes
from popstrata.genotypes import CASE, CONTROL
from popstrata.sampler.sets import cells_of, codes_of
from popstrata.summary.signals import Records, Signal
from popstrata_kernels.arrays import F64, I8, I64
from popstrata_kernels.classes import Codes, classify
from popstrata_kernels.effects import make_design

_TAILS = (0.5, 0.025, 0.975)
_NORMAL_TAILS = np.array([0, -1.959964, 1.959964])


@dataclass(frozen=True)
class RiskTable:
    examples: I64  # [cell] an individual who has the cell's genotypes
    cases: F64  # [cell] expected numbers in the signal's population
    controls: F64
    odds_ratios: F64  # [cell, 3] against the first cell: the estimate and a 95% interval

    def case_shares(self, weight_of_a_case: float = 1.0) -> F64:
        """Not a number where the population has nobody in the cell."""
        with np.errstate(invalid="ignore"):
            return weight_of_a_case * self.cases / (weight_of_a_case * self.cases + self.controls)


def risk_table(data: Genotypes, labels: I8, membership: F64, records: Records, signal: Signal) -> RiskTable:
    codes = codes_of(data, signal.loci)
    cells, examples = cells_of(codes)
    weight = membership[signal.scope] if signal.scope < len(membership) else np.ones(len(labels))
    cases, controls = (
        np.bincount(cells, weight * (labels == label))[: len(examples)].astype(float)
        for label in (CASE, CONTROL)
    )
    if records.effects.size:
        log_odds = _sampled_log_odds(codes, records, signal, examples)
        log_ratios = np.quantile(log_odds - log_odds[:, :1], _TAILS, axis=0).T
        log_ratios = log_ratios[:, :1] + np.sqrt(signal.overstatement) * (log_ratios - log_ratios[:, :1])
    else:
        # The paper's method samples no risks: Woolf's interval, with a half added to every count.
        log_odds, variance = (
            np.log((cases + 0.5) / (controls + 0.5)),
            1 / (cases + 0.5) + 1 / (controls + 0.5),
        )
        log_ratios = (log_odds - log_odds[:1])[:, None] + np.sqrt(variance + variance[:1])[
            :, None
        ] * _NORMAL_TAILS
        log_ratios[:1] = 0
    return RiskTable(examples, cases, controls, np.exp(log_ratios))


def _sampled_log_odds(codes: Codes, records: Records, signal: Signal, examples: I64) -> F64:
    """[draw, cell], over the draws with exactly this set, and with this scope if any has it."""
    same_scope = signal.exact[records.scope[signal.exact] == signal.scope]
    chosen, rows = (
        same_scope if same_scope.size else signal.exact,
        np.arange(len(signal.loci), dtype=np.int32),
    )
    parts, everyone = [], np.ones(codes.classes.shape[1], np.float32)  # centring cancels in a ratio
    for kind in np.unique(records.kind[chosen]).tolist():
        design = make_design(codes, rows, np.array([len(rows), 0, kind, *rows], np.int32), everyone)
        first = records.first_effect[chosen[records.kind[chosen] == kind], None]
        parts.append(
            records.effects[first + design.cell[examples]]
            if design.general
            else records.effects[first] * design.score[examples]
        )
    return np.concatenate(parts, dtype=np.float64)


def genotype_names(data: Genotypes, locus: int, alleles: list[str], individuals: I64) -> list[str]:
    """Such as "A/G". Pooled alleles are all called "rare"."""
    planes = data.planes(locus, locus + 1)
    common = int(classify(planes, data.n_individuals).common_alleles[0])
    names = alleles if len(alleles) <= common + 1 else alleles[:common] + ["rare"] * (len(alleles) - common)
    result = []
    for n in individuals.tolist():
        has = (planes.bits[:, n // 64] >> np.uint64(n % 64) & np.uint64(1)).astype(bool)
        minor = np.repeat(planes.allele[has], planes.copies[has]).tolist()
        copies = [0] * (int(planes.ploidy[0]) - len(minor)) + [allele for allele in minor if allele > 0]
        result.append("/".join(names[allele] for allele in copies))
    return result
