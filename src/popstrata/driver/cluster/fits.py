"""Chains and maximum-likelihood fits whose state stays with the client, and whose steps are made by workers.

A task takes the state of some chains to a later one. Between tasks the state is whole, and is the one that a
local run has at that sweep, so checks and checkpoints need not know of the cluster.
"""

import contextlib
import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from popstrata.association.cohort import Cohort
from popstrata.driver.cluster.connection import Cluster, Setup
from popstrata.driver.cluster.worker import open_store
from popstrata.driver.estimation import Estimates
from popstrata.driver.interrupts import Interrupts
from popstrata.driver.manifest import Manifest
from popstrata.driver.site import Save, Site
from popstrata.driver.study import Study, open_study
from popstrata.formats.source import counted
from popstrata.sampler import groups
from popstrata.sampler.admixed import AdmixedAncestry
from popstrata.sampler.chains import Chains
from popstrata.sampler.groups import State
from popstrata.settings import Resources, Settings
from popstrata.store import Store
from popstrata.survey import Survey
from popstrata_kernels.arrays import F64

_SECONDS_A_TASK, _LONGEST_TASK, _TIMES_THE_OVERHEAD = 20.0, 300.0, 20


class _OnWorker(Site):
    """Chains take passes over the data to make, so a worker keeps the whole set and its last group."""

    def __init__(self, study: Study, settings: Settings) -> None:
        super().__init__(study, settings)
        self.made: dict[bool, tuple[slice, Chains]] = {}

    def group(self, group: slice, state: State | None = None) -> Chains:
        whole = group == slice(0, self.settings.chains)
        if whole not in self.made or self.made[whole][0] != group:
            self.made.pop(whole, None)
            self.made[whole] = group, self.make_chains(group=group)
        if state:
            groups.load(self.made[whole][1], state)
        return self.made[whole][1]


@dataclass(frozen=True)
class Recipe:
    """All that a worker needs to open the study."""

    path: Path
    survey: Survey
    covariates: F64
    manifest: Manifest
    cohort: Cohort | None = None

    @contextlib.contextmanager
    def open(self, resources: Resources) -> Iterator[_OnWorker]:
        given = (self.survey, self.covariates, self.manifest, resources, Interrupts(), self.cohort)
        with open_store(self.path, self.manifest.digests) as store, open_study(store, *given) as study:
            yield _OnWorker(study, self.manifest.settings)


def _cohort(site: _OnWorker, _: None) -> Cohort | None:
    return site.study.cohort


def _shapes(site: _OnWorker, group: slice) -> dict[str, tuple[int, ...]]:
    return groups.shapes_of(site.group(group))


def _start_chains(site: _OnWorker, part: tuple[slice, State]) -> State:
    chains = site.group(*part)
    chains.start()
    return chains.snapshot()


def _sweep(most: int, site: _OnWorker, part: tuple[slice, State]) -> tuple[State, float]:
    chains, began = site.group(*part), time.monotonic()
    groups.sweep_apart(chains, most)
    return chains.snapshot(), time.monotonic() - began


def _run_on(without: list[int], site: _OnWorker, part: tuple[slice, State]) -> F64:
    chains = site.group(*part)
    site.made.clear()  # they lose their labels
    return site.run_on(chains, without)


def _start_fits(site: _OnWorker, _: None) -> State:
    estimates = Estimates(site.study.panel.data, site.settings)
    estimates.start()
    return estimates.live_arrays()


def _step(most: int, site: _OnWorker, state: State) -> tuple[State, float]:
    estimates = Estimates(site.study.panel.data, replace(site.settings, chains=1))
    estimates.live_arrays()
    (fit,), began = estimates.fits, time.monotonic()
    _fill(fit.live_arrays(), state)
    last = fit.steps + most
    while not fit.finished and fit.steps < last:
        fit.step()
    return fit.live_arrays(), time.monotonic() - began


def _with_study[Item, Answer](
    function: Callable[[Study, Item], Answer], site: _OnWorker, item: Item
) -> Answer:
    site.made.clear()
    return function(site.study, item)


def _fill(arrays: State, state: State) -> None:
    for name, array in arrays.items():
        array[...] = state[name]


@contextlib.contextmanager
def open_remote(cluster: Cluster, store: Store, recipe: Recipe, resources: Resources) -> Iterator[Remote]:
    setup, key = None, ("cohort", recipe.manifest.settings.K)
    if key not in cluster.kept:
        setup = cluster.setup(recipe.open)
        (cluster.kept[key],) = cluster.each(setup, _cohort, [None], "before sampling")
    recipe = replace(recipe, cohort=cluster.kept[key])
    given = (recipe.survey, recipe.covariates, recipe.manifest, resources, cluster.interrupts, recipe.cohort)
    with open_study(store, *given) as study:
        study.release()  # the client reads the chunks too seldom to keep them
        setup = cluster.setup(recipe.open, like=setup)
        yield Remote(study, recipe.manifest.settings, cluster, setup, resources.checkpoint_every)


class Remote(Site):
    def __init__(
        self, study: Study, settings: Settings, cluster: Cluster, setup: Setup, save_every: float | None
    ) -> None:
        super().__init__(study, settings)
        self.cluster, self._setup = cluster, setup
        self._longest = _LONGEST_TASK if save_every is None else min(save_every, _LONGEST_TASK)
        self._steps, self._overhead = 1, math.inf

    @property
    def description(self) -> str:
        return counted(len(self.cluster.workers()), "Dask worker")

    def chains(self, save: Save) -> Chains:
        return self.make_chains(partial(_RemoteChains, self, save))

    def estimates(self, save: Save) -> Estimates:
        return _RemoteEstimates(self, save)

    def run_on(self, chains: Chains, without: list[int]) -> F64:
        # Discrete chains decide together how long to run, and cost little more together than alone.
        assert isinstance(chains, _RemoteChains)
        parts = chains.parts(together=not isinstance(chains.model, AdmixedAncestry))
        return np.concatenate(list(self.ask(partial(_run_on, without), parts, "after the last sweep")))

    def each[Item, Answer](
        self, function: Callable[[Study, Item], Answer], items: Iterable[Item]
    ) -> Iterator[Answer]:
        return self.ask(partial(_with_study, function), items, "after the last sweep")

    def ask[Item, Answer](
        self, function: Callable[[_OnWorker, Item], Answer], items: Iterable[Item], when: str
    ) -> Iterator[Answer]:
        return self.cluster.each(self._setup, function, items, when)

    def advance(
        self,
        task: Callable[..., tuple[State, float]],
        items: list[Any],
        when: str,
        done: Callable[[State], int],
    ) -> list[State]:
        """Make enough steps to pay for sending the state, and few enough that a lost task costs little."""
        began = time.monotonic()
        answers = list(self.ask(partial(task, self._steps), items, when))
        states, computing = [state for state, _ in answers], max(seconds for _, seconds in answers)
        self._overhead = min(self._overhead, time.monotonic() - began - computing)
        wanted = min(max(_SECONDS_A_TASK, _TIMES_THE_OVERHEAD * self._overhead), self._longest)
        self._steps = max(int(max(map(done, states)) * wanted / max(computing, 1e-6)), 1)
        return states


@contextlib.contextmanager
def _saved_if_stopped(save: Save, snapshot: Callable[[], State]) -> Iterator[None]:
    try:
        yield
    except BaseException:
        save(snapshot())
        raise


class _RemoteChains(Chains):
    """`advance` makes as many sweeps as suit a task."""

    def __init__(self, site: Remote, save: Save, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._site, self._save, self._by_chain = site, save, set[str]()

    def parts(self, together: bool) -> list[tuple[slice, State]]:
        site = self._site
        divided = groups.divided(site.settings.chains, 1 if together else len(site.cluster.workers()))
        if len(divided) > 1 and not self._by_chain:
            (shapes,) = site.ask(_shapes, divided[:1], f"after sweep {self.schedule.sweep:,}")
            self._by_chain = groups.by_chain(self, shapes)
        return [(group, groups.cut(self, group, self._by_chain)) for group in divided]

    def start(self) -> None:
        (state,) = self._site.ask(_start_chains, self.parts(together=True), "before sampling")
        groups.load(self, state)

    def advance(self, most: int = 2**31) -> None:
        before, meet = self.schedule.sweep, groups.must_meet(self.schedule)
        with _saved_if_stopped(self._save, self.snapshot):
            parts, when = self.parts(together=meet), f"after sweep {before:,}"
            if meet:
                states = [state for state, _ in self._site.ask(partial(_sweep, 1), parts, when)]
            else:
                states = self._site.advance(_sweep, parts, when, lambda state: state["schedule"][0] - before)
        groups.join(self, [group for group, _ in parts], states, self._by_chain)


class _RemoteEstimates(Estimates):
    def __init__(self, site: Remote, save: Save) -> None:
        super().__init__(site.study.panel.data, site.settings)
        self._site, self._save = site, save

    def start(self) -> None:
        _fill(self.live_arrays(), *self._site.ask(_start_fits, [None], "before fitting"))

    def step(self) -> None:
        arrays = [fit.live_arrays() for fit in self.fits if not fit.finished]
        before = min(fit.steps for fit in self.fits if not fit.finished)
        with _saved_if_stopped(self._save, self.live_arrays):
            when = f"after step {self.steps:,}"
            states = self._site.advance(_step, arrays, when, lambda state: state["steps"][0] - before)
        for own, state in zip(arrays, states, strict=True):
            _fill(own, state)
