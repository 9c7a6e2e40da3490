"""Memberships of new individuals, with frequencies and the prior of ancestry held at a run's estimates."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from popstrata.chunks import Block, Genotypes, to_mask
from popstrata.sampler.admixed import AdmixedAncestry
from popstrata.sampler.discrete import DiscreteAncestry
from popstrata.sampler.known import Known
from popstrata.sampler.parts import Ancestry, DiseaseModel, FrequencyPrior
from popstrata.sampler.schedule import Schedule
from popstrata.settings import Settings
from popstrata_kernels.arrays import F32, F64, Array
from popstrata_kernels.frequencies import Visit

BURN_IN = 64


class Populations(NamedTuple):
    frequencies: F32  # [population, allele]
    shares: F64  # [population]
    alphas: F64 | None  # [population], or None if ancestry is discrete


class FixedFrequencies(FrequencyPrior):
    def __init__(self, frequencies: F32) -> None:
        super().__init__()
        self._logs, self.log_likelihood = np.log(frequencies)[None], np.zeros(1)

    def draw(self, block: Block, counts: Array, visit: Visit) -> F32:
        return self._logs[..., block.first_allele :][..., : block.chunk.locus.size].copy()


def assign_memberships(
    data: Genotypes, populations: Populations, kept: int, seed: int, progress: Callable[[int, int], None]
) -> tuple[F64, Array | None]:
    """Memberships [population, individual], and under admixture some draws [population, draw, individual]."""
    n_populations, sweeps = len(populations.shares), BURN_IN + kept
    settings = Settings(
        n_populations, chains=1, sizes="equal", infer_alpha="no", sweeps=sweeps, burn_in=BURN_IN
    )
    schedule, shape = Schedule(settings), (1, n_populations, data.n_individuals)
    ancestry = Ancestry(
        keys=np.random.SeedSequence(seed).generate_state(1, np.uint64).astype(np.uint64),
        populations=np.zeros((1, data.n_individuals), np.int16),
        masks=to_mask(np.broadcast_to(np.arange(n_populations)[:, None] == 0, shape)),
        log_sizes=np.log(populations.shares[None].clip(1e-30), dtype=np.float32),
        weights=np.zeros(shape, np.float32),
        uncertainty=np.ones(1),
    )
    fixed, no_disease = FixedFrequencies(populations.frequencies), DiseaseModel(ancestry)
    parts = data, ancestry, fixed, settings, schedule, Known.of([""] * data.n_individuals)
    if populations.alphas is None:
        DiscreteAncestry(*parts).weigh(0, False, no_disease)
        return ancestry.weights[0].astype(np.float64), None
    model, sums = AdmixedAncestry(*parts), np.zeros(shape)
    model.state["alphas/alphas"][:] = populations.alphas
    while not schedule.finished:
        model.weigh(schedule.sweep, schedule.keeps, no_disease)
        model.draw(schedule.sweep, schedule.keeps, no_disease.label_chances)
        if schedule.keeps:
            sums += model.memberships
            model.record()
        schedule.sweep += 1
        progress(schedule.sweep, sweeps)
    return sums[0] / kept, model.details()["proportions"][0]
