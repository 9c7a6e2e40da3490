"""Opens all that a run computes on: its genotypes, its ancestry loci and its cohort."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from popstrata.association import structure
from popstrata.association.cohort import Cohort
from popstrata.chunks import Genotypes, Panel
from popstrata.driver import budget, choosing, inputs
from popstrata.driver.cohorts import find_groups, make_cohort
from popstrata.driver.interrupts import Interrupts
from popstrata.driver.manifest import Manifest
from popstrata.driver.masking import Masked
from popstrata.driver.panel import Selection
from popstrata.driver.recessive_alleles import WithUnseen, find_hidden
from popstrata.driver.stream import ChunkStream, Layout
from popstrata.driver.streams import Streams
from popstrata.genotypes import UNLABELLED, Samples
from popstrata.sampler.advice import Adviser
from popstrata.sampler.candidates import LARGEST_SCANNED_SET
from popstrata.sampler.known import Known
from popstrata.sampler.sets import SetSpace
from popstrata.settings import Resources, Settings
from popstrata.store import Store
from popstrata.survey import Reason, Survey, survey
from popstrata.survey.relatives import search_bytes
from popstrata_kernels.arrays import F64, I64, Bool

_SHARE_THAT_IS_LINKAGE, _TYPICAL_LOCI = 0.01, 50_000


@dataclass(frozen=True)
class Study:
    store: Store
    swept: Store | WithUnseen  # the same loci, with the alleles that sweeps know
    samples: Samples  # with the labels that are used
    known: Known
    lacks_covariates: Bool
    survey: Survey
    space: SetSpace
    cohort: Cohort | None  # None without labels
    _streams: tuple[ChunkStream, ChunkStream]  # of all loci and of the panel, which may be the same
    _budget: budget.Budget

    @property
    def data(self) -> Genotypes:
        return self._streams[0]

    @property
    def panel(self) -> Panel:
        return Panel(self._streams[1], self.survey.panel)

    @property
    def adviser(self) -> Adviser | None:
        """Complete calls at independent loci in unrelated individuals need none."""
        linked = bool(np.mean(self.survey.reasons == Reason.LINKED) > _SHARE_THAT_IS_LINKAGE)
        return (
            Adviser(self.data, self.cohort, linked)
            if self.cohort and (linked or self.cohort.adjusts or self.cohort.incomplete)
            else None
        )

    @property
    def resources(self) -> str:
        swept = self._streams[1]
        return f"threads {swept.n_threads}, {swept.n_resident} of {swept.n_chunks} chunks in memory"

    def release(self) -> None:
        for stream in self._streams:
            stream.release()

    def autosomal(self) -> contextlib.AbstractContextManager[Genotypes]:
        """Loci that are typical of the genome. Thinning favours those that are not, and is undone."""
        loci = np.flatnonzero(np.isin(self.survey.reasons, (Reason.KEPT, Reason.LINKED, Reason.NOT_NEEDED)))
        if len(loci) == len(self.survey.panel) <= _TYPICAL_LOCI:
            return contextlib.nullcontext(self.panel.data)
        return Streams(self.store, self._budget).opened(loci[:: -(-len(loci) // _TYPICAL_LOCI)], keep=False)

    @contextlib.contextmanager
    def masked(self) -> Iterator[tuple[Genotypes, Genotypes]]:
        """The ancestry loci without some calls, and those calls. They take the memory that was released."""
        streams, count = Streams(self.store, self._budget), len(self.samples)
        panel = Selection(self.swept, self.survey.panel)
        with (
            streams.of(Masked(panel, count), copies=True) as shown,
            streams.of(Masked(panel, count, only_hidden=True), keep=False) as hidden,
        ):
            yield shown, hidden


def _horizon(space: SetSpace, settings: Settings) -> Callable[[int], int]:
    searched = space.max_size if settings.method == "paper" else min(space.max_size, LARGEST_SCANNED_SET)
    return lambda stop: space.horizon(stop, searched)


class Planner:
    """Refuses a run that would never finish or cannot fit."""

    def __init__(self, store: Store, manifest: Manifest, resources: Resources) -> None:
        self._store, self._resources, settings = store, resources, manifest.settings
        self._labelled = any(label != UNLABELLED for label in manifest.labels)
        size = settings.max_set_size * self._labelled * (settings.method != "point")
        self.space = SetSpace(store.chromosome_start, settings.window, size)
        self._layout = Layout(store, len(store.samples), _horizon(self.space, settings))
        # Each chain has genotypes of its own, in three forms.
        self._own_bytes = 3 * settings.chains * int(self._layout.sizes.sum()) * bool(manifest.recessive)

    def budget(self, settings: Settings, model_bytes: int = 0, panel: I64 | None = None) -> budget.Budget:
        inputs.check_search(self._store, self.space, settings)
        model_bytes += self._own_bytes
        return budget.plan(
            self._store, self._layout, settings, self._resources, self._labelled, model_bytes, panel
        )

    def streams(self, step_bytes: int) -> Streams:
        """For a step before sampling."""
        return Streams(
            self._store, budget.plan_preparing(self._store, self._layout, self._resources, step_bytes)
        )


def settle(store: Store, manifest: Manifest, resources: Resources, found: Survey | None) -> Survey:
    """Survey the genotypes if need be, make the manifest's open choices, and refuse what cannot run."""
    settings, planner = manifest.settings, Planner(store, manifest, resources)
    if found is None or choosing.is_open(manifest):
        planner.budget(settings)
        steps = choosing.working_bytes(manifest, store.n_loci), search_bytes(len(store.samples), store.n_loci)
        streams = planner.streams(max(steps))
        if found is None:
            with streams.opened(keep=False) as data:
                thin = settings.ancestry_loci != "all"
                found = survey(data, store.chromosomes.tolist(), thin=thin, autosomes=settings.autosomes)
        found = choosing.decide(streams, found, manifest)
    largest = replace(manifest.settings, K=max([manifest.settings.K, *manifest.candidates.values]))
    planner.budget(largest, 0, found.panel)
    return found


@contextlib.contextmanager
def open_study(
    store: Store,
    found: Survey,
    covariates: F64,
    manifest: Manifest,
    resources: Resources,
    interrupts: Interrupts,
    cohort: Cohort | None = None,
) -> Iterator[Study]:
    """The cohort is made here, unless another process has made it."""
    settings, labels = manifest.settings, np.array(manifest.labels, np.int8)
    step_bytes = structure.working_bytes(len(labels)) * (settings.correction != "none")
    planner = Planner(store, manifest, resources)
    allowed = planner.budget(settings, 0, found.panel)
    if (labels != UNLABELLED).any():
        with interrupts.at_once("before sampling"):
            components, groups = (
                (cohort.components, [block.members for block in cohort.blocks])
                if cohort
                else find_groups(planner.streams(step_bytes), found, labels, settings)
            )
            # Two kinds of block, three models of each and room to work. The design has more copies.
            columns = (
                settings.K + len(components) + (1 + settings.K) * covariates.shape[1] + settings.max_signals
            )
            model_bytes = 24 * sum(len(group) ** 2 for group in groups) + 64 * columns * len(labels)
            allowed = planner.budget(settings, model_bytes, found.panel)
            cohort = cohort or make_cohort(
                store, Streams(store, allowed), found, labels, covariates, settings, components, groups
            )
    streams = Streams(store, allowed)
    swept: Store | WithUnseen = store
    numbers = None
    if manifest.recessive:
        hidden = find_hidden(manifest.recessive, store)
        swept, numbers = WithUnseen(store, hidden.unseen, hidden.names), hidden.numbers[found.panel]
    thinned = len(found.panel) < store.n_loci or swept is not store
    copies = budget.lists_copies(settings)
    with contextlib.ExitStack() as stack:
        panel = (
            stack.enter_context(streams.of(Selection(swept, found.panel), copies=copies)) if thinned else None
        )
        keep = bool(cohort) or not thinned
        data = stack.enter_context(
            streams.opened(None, _horizon(planner.space, settings), keep=keep, copies=copies and not thinned)
        )
        samples = replace(store.samples, labels=labels, groups=manifest.groups)
        known = Known.of(manifest.groups, manifest.reference, numbers)
        lacks_covariates = np.isnan(covariates.sum(axis=1))
        yield Study(
            store,
            swept,
            samples,
            known,
            lacks_covariates,
            found,
            planner.space,
            cohort,
            (data, panel or data),
            allowed,
        )
