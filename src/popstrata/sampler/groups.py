"""Cuts the state of a run's chains into groups that advance apart, and joins it again."""

from collections.abc import Collection, Mapping
from itertools import pairwise

import numpy as np

from popstrata.sampler.chains import Chains
from popstrata.sampler.draws import PER_SIGNAL, Traces
from popstrata.sampler.schedule import Schedule
from popstrata_kernels.arrays import Array

State = dict[str, Array]
"""Named as in a snapshot."""
_TRACES = "traces/"


def divided(n_chains: int, most: int) -> list[slice]:
    count = max(min(n_chains, most), 1)
    return [slice(*ends) for ends in pairwise(n_chains * i // count for i in range(count + 1))]


def must_meet(schedule: Schedule) -> bool:
    """Whether the next sweep learns from all chains together."""
    return schedule.adapts or schedule.consults


def shapes_of(chains: Chains) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in chains.live_arrays().items()}


def by_chain(whole: Chains, of_a_group: Mapping[str, tuple[int, ...]]) -> set[str]:
    """The arrays whose first axis is the chain. The others are shared, and change only where chains meet."""
    return {name for name, shape in shapes_of(whole).items() if shape != of_a_group[name]}


def cut(whole: Chains, group: slice, own: Collection[str]) -> State:
    """All that a group needs. Traces are only ever added to, so they stay behind."""
    arrays = {name: array[group] if name in own else array for name, array in whole.live_arrays().items()}
    return arrays | {"schedule": whole.schedule.snapshot()}


def load(chains: Chains, state: State) -> None:
    for name, array in chains.live_arrays().items():
        array[...] = state[name]
    chains.restored(state)


def sweep_apart(chains: Chains, most: int) -> None:
    """One sweep, and more up to `most`, until all chains are needed for an adaptation or a check."""
    schedule = chains.schedule
    last = min(schedule.sweep + most, schedule.limit)
    chains.advance(most)
    # Batches have nothing to adapt. They must not stop for it, as their lengths differ between groups.
    while schedule.sweep < last and not schedule.checks and (chains.batched or not must_meet(schedule)):
        chains.advance(last - schedule.sweep)


def join(whole: Chains, groups: list[slice], states: list[State], own: Collection[str]) -> None:
    """Take the snapshots of groups that have made the same sweeps since they were cut."""
    for name, array in whole.live_arrays().items():
        for group, state in zip(groups, states, strict=True):
            array[group if name in own else ...] = state[name]
    traces = whole.traces
    whole.restored({"schedule": states[0]["schedule"]})
    whole.traces = _extended(traces, states)


def _extended(traces: Traces, states: list[State]) -> Traces:
    arrays = traces.arrays()
    for name in (name.removeprefix(_TRACES) for name in states[0] if name.startswith(_TRACES)):
        pieces = [state[_TRACES + name] for state in states]
        if name.startswith(PER_SIGNAL):
            draws = np.concatenate([_draw_of_each_row(name, state) for state in states])
            new = np.concatenate(pieces)[np.argsort(draws, kind="stable")]
        else:
            new = np.concatenate(pieces, axis=1)
        arrays[name] = np.concatenate([arrays.get(name, new[:0]), new])
    return Traces(arrays)


def _draw_of_each_row(name: str, state: State) -> Array:
    counts = state[_TRACES + "signals"].sum(axis=1)
    draws = np.repeat(np.arange(len(counts)), counts)
    return np.repeat(draws, state[_TRACES + "signal_n_effects"]) if name == "signal_effects" else draws
