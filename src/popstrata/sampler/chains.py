"""The sweep: frequencies given memberships, the disease model, then memberships (section 5)."""

import math
from dataclasses import replace

import numpy as np

from popstrata.chunks import Genotypes, Panel
from popstrata.genotypes import UNLABELLED
from popstrata.matching import best_match
from popstrata.sampler.admixed import AdmixedAncestry
from popstrata.sampler.advice import Adviser
from popstrata.sampler.ancestry import AncestryModel
from popstrata.sampler.batches import Batches, can_batch
from popstrata.sampler.bayes_disease import BayesDisease
from popstrata.sampler.discrete import DiscreteAncestry
from popstrata.sampler.draws import Draws, Traces
from popstrata.sampler.frequency_choice import frequency_prior
from popstrata.sampler.known import Known
from popstrata.sampler.migrants import KnownPopulations
from popstrata.sampler.paper_disease import PaperDisease
from popstrata.sampler.parts import Ancestry, DiseaseModel
from popstrata.sampler.schedule import Schedule
from popstrata.sampler.sets import SetSpace
from popstrata.settings import Settings
from popstrata_kernels import membership
from popstrata_kernels.arrays import I8, Array

_ADMIXED_COST = 8  # of a locus in a sweep, against its cost under discrete ancestry
_SWEEPS_SHARE = 8  # however small the panel, signals are updated as if one locus in so many were swept


def _model_of(settings: Settings) -> type[AncestryModel]:
    if settings.K > 1 and settings.use_populations == "known":
        return KnownPopulations
    return AdmixedAncestry if settings.K > 1 and settings.ancestry == "admixed" else DiscreteAncestry


class Chains:
    """All chains of a run, or a group of them. They advance together, so that a chunk is read once a sweep.

    Except in the sweeps that adapt, no bit of a chain may depend on the others, or on how many there are:
    on a cluster they advance apart (tests/sampler/test_groups.py).
    """

    def __init__(
        self,
        data: Genotypes,
        labels: I8,
        settings: Settings,
        space: SetSpace,
        panel: Panel | None = None,
        adviser: Adviser | None = None,
        known: Known | None = None,
        group: slice = slice(None),
    ) -> None:
        """Sweeps read only the panel, which under the paper's method must be every locus."""
        panel = panel or Panel(data, np.arange(data.n_loci))
        self.ancestry = Ancestry.of(settings, data.n_individuals, group)
        settings = replace(settings, chains=len(self.ancestry.keys))
        self._data, self._settings = panel.data, settings
        self.schedule = Schedule(settings)
        n_chains, n_populations = settings.chains, settings.K
        shape = (n_chains, n_populations, data.n_individuals)
        known = known or Known.of([""] * data.n_individuals)
        self.frequencies = frequency_prior(settings, data, panel, self.ancestry, known.hidden is not None)
        self.model = _model_of(settings)(
            self._data, self.ancestry, self.frequencies, settings, self.schedule, known
        )
        self.disease = self._disease_model(data, labels, space, adviser)
        self._unrecorded = 0
        self.traces = Traces()
        self._membership_sums = np.zeros(shape)
        self._overlap = np.zeros((n_chains, n_populations, n_populations))
        self._batches = None
        if can_batch(self._data, self.model, self.frequencies, self.disease):
            self._batches = Batches(
                self._data, settings, self.ancestry, self.model, self.frequencies, self._membership_sums
            )

    def _disease_model(
        self, data: Genotypes, labels: I8, space: SetSpace, adviser: Adviser | None
    ) -> DiseaseModel:
        settings = self._settings
        expected_sizes = np.broadcast_to(settings.expected_set_size, settings.K).tolist()
        if (labels == UNLABELLED).all():
            return DiseaseModel(self.ancestry)
        if settings.method == "paper":
            return PaperDisease(data, self.ancestry, labels, space, expected_sizes)
        swept = self._data.n_loci * (_ADMIXED_COST if isinstance(self.model, AdmixedAncestry) else 1)
        return BayesDisease(
            data,
            self.ancestry,
            labels,
            space,
            expected_sizes,
            settings.max_signals,
            self.schedule.shared_from,
            max(swept, data.n_loci // _SWEEPS_SHARE),
            adviser,
        )

    def _start(self, chains: list[int]) -> None:
        self.model.start(chains, np.random.default_rng([self._settings.seed, 1, self.schedule.sweep]))

    def start(self) -> None:
        self._start(list(range(self._settings.chains)))

    def start_over(self, laggards: list[int]) -> None:
        """Forget the kept sweeps, and give some chains a new start of their own."""
        self.traces = Traces()
        for sums in (self._membership_sums, *self.frequencies.sums.values(), *self.model.sums.values()):
            sums.fill(0)
        self.ancestry.log_sizes.fill(-math.log(self._settings.K))
        if laggards:
            self.frequencies.restart(laggards)
            self._start(laggards)

    def advance(self, most: int = 2**31) -> None:
        """One sweep, or up to `most` where they are very short. It never passes a check or the last sweep."""
        if self._batches is None:
            return self.sweep()
        self.traces.extend(self._batches.run(self.schedule, most, self._renumber))

    def sweep(self) -> None:
        schedule = self.schedule
        if schedule.consults:
            self.disease.consult()
        if schedule.adapts:
            self.ancestry.uncertainty[0] = self.model.uncertainty()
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
        self.model.weigh(sweep, keep, self.disease)
        self.disease.update(sweep)
        self.model.draw(sweep, keep, self.disease.label_chances)

    def _may_have_switched(self, chains: slice) -> bool:
        return membership.overlap_with_past(
            self.model.memberships[chains], self._membership_sums[chains], self._overlap[chains]
        )

    def _renumber(self, chains: range) -> None:
        """Chains are renumbered in their very state, which is valid because the posterior is symmetric."""
        for chain in chains:
            if self._may_have_switched(slice(chain, chain + 1)):
                order = best_match(self._overlap[chain])
                if (order[1:] < order[:-1]).any():
                    for part in (self.model, self.frequencies, self.disease):
                        part.relabel(chain, order)

    def _record(self) -> None:
        if self._settings.exchangeable and self._may_have_switched(slice(None)):
            self._renumber(range(len(self._overlap)))
        self._membership_sums += self.model.memberships
        self.model.record()
        self.traces.append(self.model.observe() | self.frequencies.observe() | self.disease.observe())

    def draws(self) -> Draws:
        return Draws(self._membership_sums / self.schedule.kept, self.traces.arrays(), self.model.details())

    def live_arrays(self) -> dict[str, Array]:
        """The state that has a fixed size, to be saved or filled in place."""
        arrays: dict[str, Array] = {
            "populations": self.ancestry.populations,
            "membership_sums": self._membership_sums,
            "weights": self.ancestry.weights,
            "log_sizes": self.ancestry.log_sizes,
        }
        for prefix, part in (
            ("ancestry", self.model),
            ("frequencies", self.frequencies),
            ("disease", self.disease),
        ):
            arrays |= {f"{prefix}/{name}": array for name, array in (part.state | part.sums).items()}
        return arrays

    def snapshot(self) -> dict[str, Array]:
        """All that a resumed run needs. The arrays are not copies."""
        traces = {f"traces/{name}": array for name, array in self.traces.arrays().items()}
        return self.live_arrays() | traces | {"schedule": self.schedule.snapshot()}

    def restored(self, saved: dict[str, Array]) -> None:
        """Once the live arrays have been filled from a snapshot, take the rest of it."""
        self.model.restored()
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
