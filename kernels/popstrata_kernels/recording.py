"""What a kept sweep adds to the results. On small data NumPy would take as long over it as the sweep does."""

import numpy as np

from popstrata_kernels.arrays import F32, F64, I32, I64
from popstrata_kernels.jit import kernel
from popstrata_kernels.signals import SIZE


@kernel
def add_memberships(memberships: F32, sums: F64) -> None:
    n_chains, n_populations, n_individuals = memberships.shape
    for chain in range(n_chains):
        for k in range(n_populations):
            for n in range(n_individuals):
                sums[chain, k, n] += memberships[chain, k, n]


@kernel
def list_signals(signals: I32, gains: F64) -> tuple[I64, I32, F64]:
    """Of signals[chain, slot, field]: how many each chain holds, and those alone, with their gains."""
    n_chains, n_slots, n_fields = signals.shape
    counts, rows = np.empty(n_chains, np.int64), np.empty((gains.size, n_fields), np.int32)
    own_gains, held = np.empty(gains.size), 0
    for chain in range(n_chains):
        before = held
        for slot in range(n_slots):
            for field in range(n_fields):
                rows[held, field] = signals[chain, slot, field]
            own_gains[held] = gains[chain, slot]
            held += signals[chain, slot, SIZE] > 0
        counts[chain] = held - before
    return counts, rows[:held], own_gains[:held]


@kernel
def list_effects(signals: I32, n_effects: I32, effects: F64) -> tuple[I32, F32]:
    """For each of the signals listed: how many effects it has, and then all their effects in a row."""
    counts, values = np.empty(n_effects.size, np.int32), np.empty(effects.size, np.float32)
    held, n_values = 0, 0
    for chain in range(signals.shape[0]):
        for slot in range(signals.shape[1]):
            if signals[chain, slot, SIZE]:
                counts[held], held = n_effects[chain, slot], held + 1
                for i in range(n_effects[chain, slot]):
                    values[n_values], n_values = effects[chain, slot, i], n_values + 1
    return counts[:held], values[:n_values]
