"""The tests in a few figures, and the cautions that they call for."""

import logging
import math
from typing import Any

import numpy as np

from popstrata.association import summaries
from popstrata.association.loci import OWN_BASE_PAIRS
from popstrata.association.null import RELATIVES
from popstrata.association.scores import testable
from popstrata.driver.analysis import Analysis
from popstrata.driver.tables import TableBuilder
from popstrata.formats.source import some
from popstrata_kernels.arrays import F64

log = logging.getLogger("popstrata")

_FAMILY_WISE_ERROR, _HIGH_INFLATION, _WEAK_STRUCTURE = 0.05, 1.2, 0.4
_SURELY_A_SIGNAL = 1e-4  # a family-wise error too


def _unexplained(builder: TableBuilder, analysis: Analysis, log_p: F64, limit: float) -> list[str]:
    """The strongest of the loci that pass the limit and are near no signal."""
    free = np.nan_to_num(log_p)
    for signal in builder.outcome.findings.modes[0].listed:
        free[slice(*analysis.cohort.genome.around(signal.loci, OWN_BASE_PAIRS))] = 0
    loci = [locus for locus in np.argsort(free, kind="stable")[:6].tolist() if free[locus] < limit]
    return [builder.study.store.read_loci(locus, locus + 1).names[0] for locus in loci]


def overview(builder: TableBuilder, analysis: Analysis, covariates: list[str]) -> dict[str, Any]:
    """Cautions are also logged."""
    cohort, alleles, spreads = analysis.cohort, analysis.alleles, analysis.marginal.spreads
    log_p = summaries.combined(alleles)
    tested, inflation = int(np.sum(~np.isnan(log_p))), summaries.inflation(alleles)
    threshold, vague = _FAMILY_WISE_ERROR / max(tested, 1), round(analysis.uncertainty, 4)

    cautions = []
    if (lacking := np.flatnonzero(~testable(cohort.weights(analysis.memberships), cohort.cases)) + 1).size:
        cautions.append(
            f"Populations that lack cases or controls have no tests: {some(list(map(str, lacking)), 20)}."
        )
    if inflation and inflation > _HIGH_INFLATION + 5 / math.sqrt(tested):
        cautions.append(
            f"Genomic inflation is {inflation:.2f}. Many small effects can do that, or a confounder."
        )
    if (
        builder.settings.method == "bayes"
        and builder.settings.max_set_size
        and (names := _unexplained(builder, analysis, log_p, math.log(_SURELY_A_SIGNAL / max(tested, 1))))
    ):
        cautions.append(
            f"Some loci in association.tsv are highly significant but near no signal: {some(names)}."
        )
    for caution in cautions:
        log.warning(caution)
    if vague > _WEAK_STRUCTURE:
        cautions.append(
            "The genotypes tell the populations apart only weakly. "
            "If these differ in prevalence, ancestry loci can be significant."
        )
        log.info(cautions[-1])

    scopes = [*(f"relatives_pop{k}" for k in range(1, len(spreads[RELATIVES]))), "relatives"]
    return {
        "loci_tested": tested,
        "threshold": threshold,
        "significant_loci": int(np.sum(log_p < math.log(threshold))),
        "inflation": inflation,
        "cautions": cautions,
        "covariates": covariates,
        "sex_on_x": bool(len(cohort.sex)),
        "components": len(cohort.components),
        "individuals_in_blocks": sum(len(block.members) for block in cohort.blocks),
        "variances": dict(zip(["components", "slopes", *scopes], spreads.round(4).tolist(), strict=True)),
        "membership_uncertainty": vague,
    }
