"""The tables of an assignment."""

import numpy as np

from popstrata.driver.locus_tables import by_population
from popstrata.formats.result_tables import Columns
from popstrata.genotypes import Samples
from popstrata.summary.intervals import interval_columns
from popstrata_kernels import fit
from popstrata_kernels.arrays import F64, I64, Array

_WORST_FIT, _SMALLEST_SHORTFALL = -3.5, 0.02


def judge(totals: F64, unseen: I64) -> dict[str, Array]:
    """With thousands of loci the least difference is significant, so an outlier must also be far short."""
    excess = totals[fit.OBSERVED] - totals[fit.EXPECTED]
    with np.errstate(divide="ignore", invalid="ignore"):
        scores, shortfalls = excess / np.sqrt(totals[fit.VARIANCE].clip(1e-6)), excess / totals[fit.EXPECTED]
    return {
        "loci_used": totals[fit.LOCI].astype(np.int64),
        "unseen_alleles": unseen,
        "fit": np.where(totals[fit.LOCI] > 0, scores, np.nan).round(3),
        "shortfall": shortfalls.round(5),
        "outlier": ((scores < _WORST_FIT) & (shortfalls > _SMALLEST_SHORTFALL)).astype(np.int8),
    }


def membership_table(samples: Samples, memberships: F64, fits: dict[str, Array]) -> Columns:
    return {"sample": samples.ids, **by_population("pop", memberships), **fits, **samples.family_column}


def interval_table(samples: Samples, draws: Array, level: float) -> list[Columns]:
    """From draws[population, draw, individual]."""
    return [{"sample": samples.ids, **interval_columns(draws[:, None], level), **samples.family_column}]
