"""What the sampler asks of a model of ancestry, and what all such models share."""

from functools import partial

import numpy as np

from popstrata.chunks import Block, Genotypes, to_mask
from popstrata.sampler import start
from popstrata.sampler.known import Known
from popstrata.sampler.parts import Ancestry, DiseaseModel, FrequencyPrior, Part
from popstrata.sampler.recessives import Recessives
from popstrata.sampler.schedule import Schedule
from popstrata.settings import Settings
from popstrata_kernels import membership
from popstrata_kernels.arrays import F32, F64, I16, I32, I64, Array
from popstrata_kernels.frequencies import Visit
from popstrata_kernels.product import lane_layout

Versions = list[tuple[slice, Block]]
"""A chunk's genotypes for some chains each. Chains differ only where calls are ambiguous."""


def joined(by_version: list[I32]) -> I32:
    return by_version[0] if len(by_version) == 1 else np.concatenate(by_version)


def as_frequencies(logs: F32) -> F32:
    """None is so small as to be subnormal, and slow."""
    return np.exp(np.maximum(logs, np.float32(-60)))


def named_statistics(log_likelihood: F64, statistics: F64) -> dict[str, Array]:
    """As traces. The last axis of `statistics` is as `draw_populations` fills it."""
    values: dict[str, Array] = {"log_likelihood": log_likelihood, "label_log_likelihood": statistics[..., 0]}
    return values | {"moved": statistics[..., 1], "share": statistics[..., 2:]}


class AncestryModel(Part):
    """A sweep calls `weigh`, updates the disease model, and calls `draw`.

    The disease model sees each individual in one population, whatever the model of ancestry.
    """

    memberships: F32  # [chain, population, individual] what a kept sweep adds to the result
    log_likelihood: F64  # [chain]

    def __init__(
        self,
        data: Genotypes,
        ancestry: Ancestry,
        frequencies: FrequencyPrior,
        settings: Settings,
        schedule: Schedule,
        known: Known,
    ) -> None:
        super().__init__()
        self._data, self._ancestry, self._frequencies = data, ancestry, frequencies
        self._settings, self._schedule, self._known = settings, schedule, known
        self._statistics = np.zeros((settings.chains, 2 + settings.K))
        self.by_population = [ancestry.masks, ancestry.log_sizes, ancestry.weights, self._statistics[:, 2:]]
        self._parts: dict[str, Part] = {}
        self._recessives = None if known.hidden is None else Recessives(data, known.hidden)
        self._current = np.empty((*ancestry.log_sizes.shape, 0), np.float32)
        if self._recessives:
            self._remember_frequencies()

    def _room_for_log_odds(self, n_threads: int) -> tuple[F64, F64]:
        """As the membership kernels take them."""
        n_vectors, width = lane_layout(self._settings.chains * (self._settings.K - 1))
        return np.zeros((n_threads, n_vectors, self._data.n_individuals, width)), np.zeros(
            (n_threads, n_vectors * width)
        )

    def _remember_frequencies(self) -> None:
        """For a model whose next sweep starts from them."""
        if "frequencies" not in self.state:
            shape = (*self._ancestry.log_sizes.shape, self._data.n_alleles)
            self._current = self.state["frequencies"] = np.full(shape, 0.5, np.float32)
            self.by_population.append(self._current)

    def _frequencies_of(self, block: Block) -> F32:
        """A view, as [chain, population, allele]."""
        return self._current[..., block.first_allele :][..., : block.chunk.locus.size]

    def _versions(self, block: Block, visit: Visit, memberships: F32) -> Versions:
        if self._recessives is None:
            return [(slice(None), block)]
        chunks = self._recessives.complete(block, visit, memberships, self._frequencies_of(block))
        return [(slice(i, i + 1), block._replace(chunk=chunk, derived={})) for i, chunk in enumerate(chunks)]

    def _include(self, name: str, part: Part) -> None:
        self._parts[name] = part
        self.state |= {f"{name}/{own}": array for own, array in part.state.items()}
        self.sums |= {f"{name}/{own}": array for own, array in part.sums.items()}

    def _first_populations(self, count: int, rng: np.random.Generator) -> I16:
        settings, data = self._settings, self._data
        if settings.numbered_by_groups:
            return start.known_start(count, settings.K, self._known.homes(settings), rng)
        if settings.start == "pca" and settings.K > 1:
            return start.component_start(data, count, settings.K, rng)
        return start.random_start(count, settings.K, data.n_individuals, rng)

    def start(self, chains: list[int], rng: np.random.Generator) -> None:
        self._ancestry.populations[chains] = self._first_populations(len(chains), rng)
        self.restored()

    def restored(self) -> None:
        own = self._ancestry
        own.masks[:] = to_mask(own.populations[:, None] == np.arange(self._settings.K)[:, None])

    def _visit(self, block: Block, sweep: int, keep: bool) -> Visit:
        return Visit(self._ancestry.keys, sweep, keep, block.number, block.start, block.first_allele)

    def weigh(self, sweep: int, keep: bool, disease: DiseaseModel) -> None:
        """Show the genotypes to the disease model too, draw the frequencies, and set the weights."""
        raise NotImplementedError

    def draw(self, sweep: int, keep: bool, label_chances: F32) -> None:
        """Draw memberships, given the labels too."""
        own = self._ancestry
        self._data.split(
            len(own.keys),
            partial(self._draw_populations, sweep, label_chances),
            seconds_each=3e-9 * own.weights[0].size,
        )

    def _draw_populations(self, sweep: int, label_chances: F32, first: int, last: int) -> None:
        own = self._ancestry
        membership.draw_populations(
            first,
            last,
            own.keys,
            sweep,
            own.weights,
            label_chances,
            own.populations,
            own.masks,
            self._statistics,
        )

    def uncertainty(self) -> float:
        """0 if the genotypes leave no doubt about anyone's ancestry, and 1 if they say nothing."""
        raise NotImplementedError

    def record(self) -> None:
        """Add to the sums, on a kept sweep, once the populations have their final numbers."""

    def relabel(self, chain: int, order: I64) -> None:
        self._ancestry.populations[chain] = np.argsort(order)[self._ancestry.populations[chain]]
        super().relabel(chain, order)
        for part in self._parts.values():
            part.relabel(chain, order)

    def observe(self) -> dict[str, Array]:
        values = named_statistics((self._recessives or self).log_likelihood, self._statistics)
        for part in self._parts.values():
            values |= part.observe()
        return values

    def details(self) -> dict[str, Array]:
        """Posterior summaries beside the mean memberships, each as [chain, population, ...]."""
        return {name: array / self._schedule.kept for name, array in self.sums.items()}
