"""Labels from causal loci planted in a cohort of three populations.

An effect's size is its non-centrality: the expected z of a score test that knows the populations, made in
the one population that has the effect or stratified over all. Power depends on little else.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from benchmarks.association.cohorts import Cohort
from popstrata_kernels.arrays import F64, I8, Array

PREVALENCES = 0.3, 0.4, 0.5  # dealt to the populations at random
SIZES = {"specific": (2.0, 9.0), "shared": (2.0, 6.5), "second": (5.0, 7.0)}
EVERYONE = -1
RAREST_CAUSAL = 0.1  # in every population
LARGEST_EFFECT = 4.0  # log odds; a locus that would need more keeps the size that this gives
SECOND_WITHIN, SECOND_R2 = 200_000, 0.1


def _choose(cohort: Cohort, rng: np.random.Generator, second: bool) -> pd.DataFrame:
    loci, K = cohort.loci.reset_index(names="locus"), len(PREVALENCES)
    eligible = loci[(cohort.frequencies.min(axis=0) >= RAREST_CAUSAL) & loci.chromosome.str.isdigit()]
    chromosomes = rng.choice(sorted(set(eligible.chromosome)), 2 * K, replace=False)
    rows = [rng.choice(eligible.index[eligible.chromosome == chromosome]) for chromosome in chromosomes]
    kinds, populations = ["specific"] * K + ["shared"] * K, [*range(K), *[EVERYONE] * K]
    # One size from each third of the range spreads them evenly.
    quantiles = [(third + rng.random()) / K for _ in range(2) for third in rng.permutation(K)]
    if second:
        first = rng.choice(rows)
        distance = (eligible.position - loci.position[first]).abs()
        beside = eligible.index[eligible.chromosome == loci.chromosome[first]]
        r2 = np.corrcoef(cohort.dosages([first, *beside]).T)[0, 1:] ** 2
        unlinked = distance[beside[r2 < SECOND_R2]]
        rows.append(rng.choice(unlinked.index[unlinked <= max(SECOND_WITHIN, unlinked.min())]))
        kinds, populations, quantiles = (
            [*kinds, "second"],
            [*populations, EVERYONE],
            [*quantiles, rng.random()],
        )
    sizes = [np.interp(at, (0, 1), SIZES[kind]) for at, kind in zip(quantiles, kinds, strict=True)]
    causal = loci.loc[rows, ["locus", "chromosome"]].reset_index(names="row")
    return causal.assign(kind=kinds, population=populations, size=sizes)


def _risks(liability: F64, populations: Array, prevalences: F64) -> F64:
    """Logistic risks, with the baselines that give each population its prevalence."""
    baselines = logit(prevalences)
    for _ in range(20):
        risks = expit(liability + baselines[populations])
        baselines += logit(prevalences) - logit(np.bincount(populations, risks) / np.bincount(populations))
    return risks


def plant(cohort: Cohort, rng: np.random.Generator, *, second: bool) -> tuple[I8, pd.DataFrame]:
    """Labels, and their causal loci: one for each population and three shared, on different chromosomes.

    With `second`, one of them has another shared locus nearby, in weak linkage with it.
    """
    causal, populations = _choose(cohort, rng, second), cohort.populations
    prevalences = rng.permutation(PREVALENCES)
    scope = causal.population.to_numpy()
    dosages = cohort.dosages(causal.row) * ((scope == EVERYONE) | (scope == populations[:, None]))
    dosages *= (signs := rng.choice([-1, 1], len(causal)))
    spread = np.sqrt((prevalences * (1 - prevalences))[populations] @ dosages**2)
    wanted, effects = causal["size"].to_numpy(), np.zeros(len(causal))
    for _ in range(100):  # large effects saturate, and each dilutes the others
        risks = _risks(dosages @ effects, populations, prevalences)
        sizes = risks @ dosages / spread
        effects = np.clip(effects + (wanted - sizes) / spread, 0, LARGEST_EFFECT)
    labels = (rng.random(len(risks)) < risks).astype(np.int8)
    return labels, causal.assign(size=sizes, beta=signs * effects)
