"""Each method maps a study and its settings to a raw outcome, which is scored later.

An outcome has some of: `accuracy`, `relabelling` and `label_gap` (it clusters), `signals` (it reports sets)
and `ranking` (it ranks loci). Loci count from 0.
"""

import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import popstrata
from benchmarks.peers import plink
from benchmarks.peers.structure import alleles_of, run_structure
from popstrata.simulation import Study, accuracy, best_relabelling, write_study
from popstrata_kernels.arrays import Array

Outcome = dict[str, Any]
RANKED_LOCI = 30


def _clustering(membership: Array, study: Study, chosen: Array | slice = slice(None)) -> Outcome:
    populations, labels = study.populations[chosen], study.labels[chosen]
    outcome = {
        "accuracy": accuracy(membership, populations),
        "relabelling": best_relabelling(membership, populations).tolist(),
        "cluster_shares": membership.mean(axis=0).tolist(),
    }
    if np.ptp(labels):
        gaps = membership[labels == 1].mean(axis=0) - membership[labels == 0].mean(axis=0)
        outcome["label_gap"] = float(np.abs(gaps).mean())
    return outcome


def _locus_index(name: str) -> int:
    return int(name.removeprefix("snp").removeprefix("locus")) - 1


def _pca_clusters(genotypes: Array, K: int) -> Array:
    """k-means on the K - 1 leading components of the standardised genotypes."""
    standardised = StandardScaler().fit_transform(genotypes)
    components = PCA(K - 1, svd_solver="arpack", random_state=0).fit_transform(standardised)
    return KMeans(K, n_init=10, random_state=0).fit_predict(components)


def oracle(study: Study) -> Outcome:
    return _clustering(study.oracle(), study)


def pca(study: Study) -> Outcome:
    K = study.scenario.populations
    return _clustering(np.eye(K)[_pca_clusters(study.genotypes, K)], study)


def structure(
    study: Study, *, sweeps: int, start: str, correlated: bool, cases_only: bool = False
) -> Outcome:
    """With `cases_only` it sees the cases alone, and is scored on them alone."""
    K, chosen = study.scenario.populations, study.labels >= cases_only
    genotypes = study.genotypes[chosen]
    first = _pca_clusters(genotypes, K) if start == "pca" else None
    first = study.populations[chosen] if start == "truth" else first
    fit = run_structure(
        alleles_of(genotypes), K, sweeps=sweeps, seed=study.seed, correlated=correlated, start=first
    )
    return {**_clustering(fit.membership, study, chosen), "log_likelihood": fit.mean_log_likelihood}


def joint_model(study: Study, **settings: Any) -> Outcome:
    K = study.scenario.populations
    result = popstrata.run(
        study.genotypes, labels=study.labels, K=K, seed=study.seed, threads=1, quiet=True, **settings
    )
    signals = [
        {
            "population": str(row.population),
            "loci": [_locus_index(name) for name in row.loci.split(",") if name]
            if type(row.loci) is str
            else [],
            "probability": float(row.probability),
            "set_probability": float(row.set_probability),
        }
        for row in result.sets.itertuples()
    ]
    membership = result.membership[[f"pop{k + 1}" for k in range(K)]].to_numpy(float)
    summary = {name: result.summary.get(name) for name in ("converged", "sweeps", "ancestry")}
    return {**_clustering(membership, study), "signals": signals, **summary}


def plink_ranking(test: Callable[..., list[list[str]]], study: Study, **settings: Any) -> Outcome:
    """A locus ranks where its best hit does."""
    with tempfile.TemporaryDirectory() as folder:
        hits = test(write_study(study, folder), **settings)
    loci = dict.fromkeys(_locus_index(name) for hit in hits for name in hit)
    return {"ranking": list(loci)[:RANKED_LOCI]}


def svm_ranking(study: Study, *, C: float) -> Outcome:
    weights = LinearSVC(C=C, dual=False).fit(study.genotypes, study.labels).coef_[0]
    return {"ranking": np.argsort(-np.abs(weights), kind="stable")[:RANKED_LOCI].tolist()}


class Method(NamedTuple):
    title: str
    run: Callable[..., Outcome]


METHODS = {
    "oracle": Method("Oracle", oracle),
    "bayes": Method("popstrata, bayes", partial(joint_model, method="bayes")),
    "paper": Method("popstrata, paper", partial(joint_model, method="paper")),
    "structure": Method("STRUCTURE, independent", partial(structure, correlated=False)),
    "structure-correlated": Method("STRUCTURE, correlated", partial(structure, correlated=True)),
    "structure-cases": Method("STRUCTURE, cases only", partial(structure, correlated=False, cases_only=True)),
    "pca": Method("PCA", pca),
    "plink-assoc": Method("PLINK I (--assoc)", partial(plink_ranking, plink.single_loci)),
    "plink-epistasis": Method("PLINK II (--epistasis)", partial(plink_ranking, plink.logistic_pairs)),
    "boost": Method("BOOST", partial(plink_ranking, plink.boost_pairs)),
    "pca-corrected": Method("PCA-corrected tests", partial(plink_ranking, plink.pca_corrected_loci)),
    "svm": Method("Linear SVM", svm_ranking),
}
