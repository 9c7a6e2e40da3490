"""Memberships of new individuals, with frequencies and the prior of ancestry held at a run's estimates."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from popstrata.chunks import Block, Genotypes
from popstrata.point.given import best_proportions
from popstrata.sampler.admixed import AdmixedAncestry
from popstrata.sampler.discrete import DiscreteAncestry
from popstrata.sampler.known import Known
from popstrata.sampler.parts import Ancestry, DiseaseModel, FrequencyPrior
from popstrata.sampler.schedule import Schedule
from popstrata.settings import Settings
from popstrata_kernels.arrays import F32, F64, Array
from popstrata_kernels.frequencies import Visit

_BURN_IN, _FIRST_BLUR = 64, 0.01


class Populations(NamedTuple):
    frequencies: F32  # [population, allele]
    shares: F64  # [population]
    admixed: bool
    alphas: F64 | None  # [population]; without them, proportions are at the maximum of the likelihood


class FixedFrequencies(FrequencyPrior):
    def __init__(self, frequencies: F32) -> None:
        super().__init__()
        self._logs, self.log_likelihood = np.log(frequencies)[None], np.zeros(1)

    def draw(self, block: Block, counts: Array, visit: Visit) -> F32:
        return self._logs[..., block.first_allele :][..., : block.chunk.locus.size].copy()


def assign_memberships(
    data: Genotypes, populations: Populations, kept: int, seed: int, progress: Callable[[int, int], None]
) -> tuple[F64, Array | None]:
    """Memberships [population, individual], and if sampled, some draws [population, draw, individual]."""
    n_populations, sweeps = len(populations.shares), _BURN_IN + kept
    settings = Settings(
        n_populations, chains=1, sizes="equal", infer_alpha="no", sweeps=sweeps, burn_in=_BURN_IN, seed=seed
    )
    schedule, shape = Schedule(settings), (1, n_populations, data.n_individuals)
    ancestry = Ancestry.of(settings, data.n_individuals)
    ancestry.log_sizes[:] = np.log(populations.shares.clip(1e-30))
    fixed, no_disease = FixedFrequencies(populations.frequencies), DiseaseModel(ancestry)
    parts = data, ancestry, fixed, settings, schedule, Known.of([""] * data.n_individuals)
    if not populations.admixed:
        DiscreteAncestry(*parts).weigh(0, False, no_disease)
        return ancestry.weights[0].astype(np.float64), None
    best = best_proportions(data, populations.frequencies)
    if populations.alphas is None:
        return best, None
    model, sums = AdmixedAncestry(*parts), np.zeros(shape)
    model.state["alphas/alphas"][:] = populations.alphas
    # From far away the sampler's long steps are all refused, and its short ones take thousands of sweeps.
    model.state["proportions"][:] = model.state["anchors"][:] = best + _FIRST_BLUR * (1 / len(best) - best)
    model.state["frequencies"][:] = populations.frequencies
    while not schedule.finished:
        model.weigh(schedule.sweep, schedule.keeps, no_disease)
        model.draw(schedule.sweep, schedule.keeps, no_disease.label_chances)
        if schedule.keeps:
            sums += model.memberships
            model.record()
        schedule.sweep += 1
        progress(schedule.sweep, sweeps)
    return sums[0] / kept, model.details()["proportions"][0]
