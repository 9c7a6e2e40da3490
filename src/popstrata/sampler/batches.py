"""Runs many sweeps in one kernel call, where the model is plain and the genotypes are few."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from popstrata.chunks import Block, Genotypes
from popstrata.sampler.ancestry import AncestryModel, named_statistics
from popstrata.sampler.discrete import SIZE_PRIOR, DiscreteAncestry
from popstrata.sampler.frequencies import IndependentFrequencies
from popstrata.sampler.parts import Ancestry, DiseaseModel, FrequencyPrior
from popstrata.sampler.schedule import Schedule
from popstrata.settings import Settings
from popstrata_kernels.arrays import F64, Array
from popstrata_kernels.counts import Chunk
from popstrata_kernels.plain_sweeps import Group, Plan, append_chunk, list_chunk, run_sweeps
from popstrata_kernels.product import lane_layout

_MOST_BITS = 2**25  # alleles times individuals, the latter in whole words; all stay in memory
_SECONDS_A_CALL = 0.02  # for which a signal may have to wait


def can_batch(data: Genotypes, model: AncestryModel, prior: FrequencyPrior, disease: DiseaseModel) -> bool:
    return (
        isinstance(model, DiscreteAncestry)
        and model.plain
        and type(prior) is IndependentFrequencies
        and type(disease) is DiseaseModel
        and data.n_alleles * (data.n_individuals + 256) <= _MOST_BITS
    )


class Batches:
    """Threads take whole chains, and so need not meet after each sweep."""

    def __init__(
        self, data: Genotypes, settings: Settings, ancestry: Ancestry, model: Any, prior: Any, sums: F64
    ) -> None:
        self._data, self._settings, self._pseudocount = data, settings, float(prior.pseudocount)
        n_chains, n_populations, n_individuals = ancestry.weights.shape
        self._chains = Group(
            keys=ancestry.keys,
            populations=ancestry.populations,
            masks=ancestry.masks,
            log_sizes=ancestry.log_sizes,
            weights=ancestry.weights,
            label_chances=np.ones_like(ancestry.weights),
            statistics=model.statistics,
            log_likelihood=np.zeros(n_chains),
            frequency_sums=prior.sums["frequencies"],
            membership_sums=sums,
            overlap=np.zeros((n_chains, n_populations, n_populations)),
            records=np.zeros((n_chains, 0, 0)),
        )
        each_population = data.n_alleles * (4e-9 + 5e-12 * n_individuals) + 3e-9 * n_individuals
        self._seconds_a_sweep = 2e-6 + n_populations * each_population  # of one chain

    @cached_property
    def _chunks(self) -> Any:
        found: dict[int, Chunk] = {}

        def keep(block: Block, _: int) -> None:
            found[block.number] = block.chunk

        self._data.each_chunk(keep)
        chunks = list_chunk(found[0])
        for number in range(1, len(found)):
            append_chunk(chunks, found[number])
        return chunks

    def run(self, schedule: Schedule, most: int, renumber: Callable[[range], None]) -> dict[str, Array]:
        """Advance the schedule, and return the traces of the kept sweeps."""
        settings, chunks = self._settings, self._chunks
        n_chains, n_populations, n_individuals = self._chains.weights.shape
        keeps = schedule.stretch(min(most, 1 + int(_SECONDS_A_CALL / (n_chains * self._seconds_a_sweep))))
        size_prior = SIZE_PRIOR if settings.sizes == "learned" and not schedule.forming else SIZE_PRIOR[:0]
        plan = Plan(schedule.sweep, keeps, self._pseudocount, size_prior, settings.exchangeable)
        chains = self._chains._replace(records=np.empty((n_chains, len(keeps), 3 + n_populations)))

        def sweep(first: int, last: int) -> None:
            group, paused_at = Group(*(array[first:last] for array in chains)), -1  # type: ignore[arg-type]
            n_vectors, width = lane_layout((last - first) * (n_populations - 1))
            room = np.empty((1, n_vectors, n_individuals, width)), np.empty((1, n_vectors * width))
            while (paused_at := run_sweeps(chunks, plan, group, *room, paused_at)) >= 0:
                renumber(range(first, last))

        self._data.split(n_chains, sweep, len(keeps) * self._seconds_a_sweep)
        schedule.sweep += len(keeps)
        kept = chains.records[:, keeps].swapaxes(0, 1)
        return named_statistics(kept[..., 0], kept[..., 1:]) if len(kept) else {}
