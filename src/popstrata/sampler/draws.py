"""What the kept sweeps leave behind."""

from dataclasses import dataclass

import numpy as np

from popstrata_kernels.arrays import F64, Array

PER_SIGNAL = "signal_"
"""Traces named so have one row for each signal (or effect) of each draw and chain, in that order."""


class Traces:
    """Arrays that grow along their first axis."""

    def __init__(self, arrays: dict[str, Array] | None = None) -> None:
        self._arrays = dict(arrays or {})
        self._lengths = {name: len(array) for name, array in self._arrays.items()}

    def append(self, values: dict[str, Array]) -> None:
        for name, value in values.items():
            rows = value if name.startswith(PER_SIGNAL) else value[None]
            if name not in self._arrays:
                self._arrays[name], self._lengths[name] = rows[:0].copy(), 0
            array, start = self._arrays[name], self._lengths[name]
            stop = self._lengths[name] = start + len(rows)
            if stop > len(array):
                array = self._arrays[name] = np.resize(
                    array[:start], (stop + stop // 2 + 64, *rows.shape[1:])
                )
            array[start:stop] = rows

    def arrays(self) -> dict[str, Array]:
        return {name: array[: self._lengths[name]] for name, array in self._arrays.items()}


@dataclass(frozen=True)
class Draws:
    """Each chain's posterior, with the populations numbered as that chain numbers them."""

    membership: F64  # [chain, population, individual]
    traces: dict[str, Array]  # [draw, chain, ...], or see PER_SIGNAL
