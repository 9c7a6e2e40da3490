"""Each method maps a data set to a raw outcome, which is scored later.

An outcome's `association` has one row a locus, in the input's order, with the columns of association.tsv that
the method can give. Effects are those of the bim file's first allele.
"""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import popstrata
from benchmarks.association.designs import DataSet
from benchmarks.peers import gemma, plink

Outcome = dict[str, Any]


def _aligned(table: pd.DataFrame, data: DataSet) -> pd.DataFrame:
    """Methods share one description of the loci, so that they are scored on the same ones."""
    if data.cohort is None:
        return table.reset_index(names="locus")
    loci = data.cohort.loci
    table = table.reindex(loci.index)
    statistics = table.filter(regex=r"^(beta|se|p|pip)(_|$)").astype(float)
    effects = statistics.filter(regex="^beta").columns
    statistics[effects] = statistics[effects].mul(np.where(table.effect_allele == loci.allele, 1, -1), axis=0)
    return loci.join(statistics).reset_index(names="locus")


def joint_model(data: DataSet, *, K: int, seed: int) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        options = {}
        if len(data.covariates.columns):
            options = {"covar": Path(folder, "covariates.csv"), "covar_name": ",".join(data.covariates)}
            data.covariates.to_csv(options["covar"], index_label="id")
        result = popstrata.run(
            data.genotypes, labels=data.labels, K=K, seed=seed, threads=1, quiet=True, **options
        )
    return {
        "association": _aligned(result.association.set_index("locus"), data),
        "sets": result.sets,
        "credible_sets": result.credible_sets,
        "membership": result.membership.filter(regex=r"^pop\d"),
        **{name: result.summary[name] for name in ("converged", "sweeps", "ancestry")},
    }


def mixed_model(data: DataSet) -> Outcome:
    return {"association": _aligned(gemma.mixed_model(data.genotypes, data.labels, data.cohort.cache), data)}


def pooled(data: DataSet, *, components: bool) -> Outcome:
    covariates = data.covariates.reset_index(drop=True).reindex(range(len(data.labels)))
    if components:
        covariates = covariates.join(data.cohort.components())
    return {"association": _aligned(plink.logistic(data.genotypes, data.labels, covariates), data)}


def within_populations(data: DataSet, *, components: bool) -> Outcome:
    """It is told the true populations."""
    table = data.cohort.loci.reset_index(names="locus")
    for k, members in enumerate(data.cohort.members()):
        covariates = data.cohort.components(k) if components else pd.DataFrame(index=members)
        own = _aligned(plink.logistic(data.genotypes, data.labels, covariates), data)
        table = table.join(own[["beta", "se", "p"]].add_suffix(f"_pop{k + 1}"))
    return {"association": table}


class Method(NamedTuple):
    title: str
    run: Callable[..., Outcome]


OURS = "popstrata"
METHODS = {
    OURS: Method("popstrata", joint_model),
    "gemma": Method("GEMMA", mixed_model),
    "plink": Method("PLINK 2, 10 components", partial(pooled, components=True)),
    "plink-plain": Method("PLINK 2", partial(pooled, components=False)),
    "plink-within": Method("PLINK 2 within true populations", partial(within_populations, components=False)),
    "plink-within-components": Method(
        "PLINK 2 within true populations, 10 components", partial(within_populations, components=True)
    ),
}
