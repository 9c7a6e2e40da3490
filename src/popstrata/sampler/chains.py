"""The sweep: frequencies given memberships, the disease model, then memberships (section 5)."""

import math
from functools import partial

import numpy as np

from popstrata.chunks import Block, Genotypes, Panel, to_mask
from popstrata.genotypes import UNLABELLED
from popstrata.matching import best_match
from popstrata.sampler import start
from popstrata.sampler.advice import Adviser
from popstrata.sampler.bayes_disease import BayesDisease
from popstrata.sampler.draws import Draws, Traces
from popstrata.sampler.frequency_choice import frequency_prior
from popstrata.sampler.paper_disease import PaperDisease
from popstrata.sampler.parts import Ancestry, DiseaseModel
from popstrata.sampler.schedule import Schedule
from popstrata.sampler.sets import SetSpace
from popstrata.settings import Settings
from popstrata_kernels import membership
from popstrata_kernels.arrays import I8, I16, I64, Array
from popstrata_kernels.counts import count_alleles
from popstrata_kernels.frequencies import Visit
from popstrata_kernels.product import lane_layout

SIZE_PRIOR = np.array([(1.5, 0.1), (15.0, 0.15), (150.0, 0.75)])
"""Dirichlet pseudocounts for the populations' sizes, and their weights. Sizes stay near equal unless the data
say otherwise: where genotypes say little, one cluster would otherwise swallow the rest."""


class Chains:
    """All chains of a run. They advance together, so that a chunk is read once a sweep."""

    def __init__(
        self,
        data: Genotypes,
        labels: I8,
        settings: Settings,
        space: SetSpace,
        panel: Panel | None = None,
        adviser: Adviser | None = None,
    ) -> None:
        """Sweeps read only the panel, which under the paper's method must be every locus."""
        panel = panel or Panel(data, np.arange(data.n_loci))
        self._data, self._settings = panel.data, settings
        self.schedule = Schedule(settings)
        n_chains, n_populations = settings.chains, settings.K
        shape = (n_chains, n_populations, data.n_individuals)
        self.ancestry = Ancestry(
            keys=np.random.SeedSequence(settings.seed).generate_state(n_chains, np.uint64).astype(np.uint64),
            populations=np.zeros((n_chains, data.n_individuals), np.int16),
            masks=to_mask(np.broadcast_to(np.arange(n_populations)[:, None] == 0, shape)),
            log_sizes=np.full(shape[:2], -math.log(n_populations), np.float32),
            weights=np.zeros(shape, np.float32),
        )
        self.frequencies = frequency_prior(settings, data, panel, self.ancestry)
        self.disease = self._disease_model(data, labels, space, adviser)
        self._unrecorded = 0
        self.traces = Traces()
        self._membership_sums = np.zeros(shape)
        n_vectors, width = lane_layout(n_chains * (n_populations - 1))
        self._log_odds = np.zeros((data.n_threads, n_vectors, data.n_individuals, width))
        self._common = np.zeros((data.n_threads, n_vectors * width))
        self._statistics = np.zeros((n_chains, 2 + n_populations))
        self._overlap = np.zeros((n_chains, n_populations, n_populations))

    def _disease_model(
        self, data: Genotypes, labels: I8, space: SetSpace, adviser: Adviser | None
    ) -> DiseaseModel:
        settings = self._settings
        expected_sizes = np.broadcast_to(settings.expected_set_size, settings.K).tolist()
        if (labels == UNLABELLED).all():
            return DiseaseModel(self.ancestry)
        if settings.method == "paper":
            return PaperDisease(data, self.ancestry, labels, space, expected_sizes)
        return BayesDisease(
            data,
            self.ancestry,
            labels,
            space,
            expected_sizes,
            settings.max_signals,
            self.schedule.shared_from,
            self._data.n_loci,
            adviser,
        )

    def _first_populations(self, n_chains: int, groups: list[str]) -> I16:
        settings, data = self._settings, self._data
        rng = np.random.default_rng([settings.seed, 1, self.schedule.sweep])
        if settings.start == "populations":
            return start.known_start(n_chains, settings.K, groups, rng)
        if settings.start == "pca" and settings.K > 1:
            return start.component_start(data, n_chains, settings.K, rng)
        return start.random_start(n_chains, settings.K, data.n_individuals, rng)

    def start(self, groups: list[str]) -> None:
        self.set_populations(self._first_populations(self._settings.chains, groups))

    def start_over(self, laggards: list[int], groups: list[str]) -> None:
        """Forget the kept sweeps, and give some chains a new start of their own."""
        self.traces = Traces()
        for sums in (self._membership_sums, *self.frequencies.sums.values()):
            sums.fill(0)
        self.ancestry.log_sizes.fill(-math.log(self._settings.K))
        if laggards:
            self.ancestry.populations[laggards] = self._first_populations(len(laggards), groups)
            self.set_populations(self.ancestry.populations)
            self.frequencies.restart(laggards)

    def set_populations(self, populations: I16) -> None:
        self.ancestry.populations[:] = populations
        self.ancestry.masks[:] = to_mask(populations[:, None] == np.arange(self._settings.K)[:, None])

    def sweep(self) -> None:
        schedule = self.schedule
        if schedule.consults:
            self.disease.consult()
        if schedule.adapts:
            self.disease.adapt(schedule.may_disturb)
            if schedule.may_disturb:
                self.frequencies.join_loci(self.disease.strong_sets())
        self._update(schedule.sweep, schedule.keeps)
        if schedule.keeps:
            self._record()
        schedule.sweep += 1

    def drop_labels(self, ignored_loci: list[int]) -> None:
        """From here on only `sweep_unrecorded` makes sense. What has been recorded stays as it is."""
        self.disease = DiseaseModel(self.ancestry)
        self.frequencies.ignore_loci(ignored_loci)

    def sweep_unrecorded(self) -> None:
        self._update(self.schedule.sweep + self._unrecorded, keep=False)
        self._unrecorded += 1

    def _update(self, sweep: int, keep: bool) -> None:
        ancestry = self.ancestry
        self._read_genotypes(sweep, keep)
        if self._settings.method == "bayes" and not self.schedule.forming:
            membership.draw_sizes(ancestry.keys, sweep, SIZE_PRIOR, ancestry.masks, ancestry.log_sizes)
        self._data.split(len(ancestry.keys), self._weigh, seconds_each=4e-9 * ancestry.weights[0].size)
        self.disease.update(sweep)
        self._data.split(
            len(ancestry.keys), partial(self._draw, sweep), seconds_each=3e-9 * ancestry.weights[0].size
        )

    def _read_genotypes(self, sweep: int, keep: bool) -> None:
        ancestry, frequencies, disease = self.ancestry, self.frequencies, self.disease
        search_cost = disease.begin()

        def visit(block: Block, thread: int) -> None:
            if frequencies.varies:
                counts = count_alleles(block.chunk, ancestry.masks)
                place = Visit(ancestry.keys, sweep, keep, block.number, block.start, block.first_allele)
                drawn = frequencies.draw(block, counts, place)
                membership.add_log_odds(block.chunk, drawn, self._log_odds[thread], self._common[thread])
            if search_cost:
                disease.visit(block)

        self._log_odds.fill(0)
        self._common.fill(0)
        if frequencies.varies or search_cost:
            self._data.each_chunk(visit, cost=5 + 2 * ancestry.log_sizes.size + search_cost)
        frequencies.finish(sweep, self.schedule.forming, self._log_odds[0], self._common[0])

    def _weigh(self, first: int, last: int) -> None:
        membership.weigh_populations(
            first, last, self._log_odds, self._common, self.ancestry.log_sizes, self.ancestry.weights
        )

    def _draw(self, sweep: int, first: int, last: int) -> None:
        own = self.ancestry
        membership.draw_populations(
            first,
            last,
            own.keys,
            sweep,
            own.weights,
            self.disease.label_chances,
            own.populations,
            own.masks,
            self._statistics,
        )

    def _record(self) -> None:
        weights, statistics = self.ancestry.weights, self._statistics
        if self._settings.exchangeable and membership.overlap_with_past(
            weights, self._membership_sums, self._overlap
        ):
            for chain, overlap in enumerate(self._overlap):
                order = best_match(overlap)
                if (np.diff(order) < 0).any():
                    self._relabel(chain, order)
        self._membership_sums += weights
        values = {"log_likelihood": self.frequencies.log_likelihood, "label_log_likelihood": statistics[:, 0]}
        values |= {"moved": statistics[:, 1], "share": statistics[:, 2:]}
        self.traces.append(values | self.frequencies.observe() | self.disease.observe())

    def _relabel(self, chain: int, order: I64) -> None:
        """Renumber the state itself, which is valid because the posterior is symmetric."""
        own = self.ancestry
        own.populations[chain] = np.argsort(order)[own.populations[chain]]
        for array in (own.masks, own.log_sizes, own.weights, self._statistics[:, 2:]):
            array[chain] = array[chain, order]
        self.frequencies.relabel(chain, order)
        self.disease.relabel(chain, order)

    def draws(self) -> Draws:
        return Draws(self._membership_sums / self.schedule.kept, self.traces.arrays())

    def live_arrays(self) -> dict[str, Array]:
        """The state that has a fixed size, to be saved or filled in place."""
        arrays: dict[str, Array] = {
            "populations": self.ancestry.populations,
            "membership_sums": self._membership_sums,
            "weights": self.ancestry.weights,
            "log_sizes": self.ancestry.log_sizes,
        }
        for prefix, part in (("frequencies", self.frequencies), ("disease", self.disease)):
            arrays |= {f"{prefix}/{name}": array for name, array in (part.state | part.sums).items()}
        return arrays

    def snapshot(self) -> dict[str, Array]:
        """All that a resumed run needs. The arrays are not copies."""
        traces = {f"traces/{name}": array for name, array in self.traces.arrays().items()}
        return self.live_arrays() | traces | {"schedule": self.schedule.snapshot()}

    def restored(self, saved: dict[str, Array]) -> None:
        """Once the live arrays have been filled from a snapshot, take the rest of it."""
        self.set_populations(self.ancestry.populations)
        self.frequencies.restored()
        self.disease.restored()
        self.traces = Traces(
            {
                name.removeprefix("traces/"): array
                for name, array in saved.items()
                if name.startswith("traces/")
            }
        )
        self.schedule.restore(saved["schedule"])
