"""What the kept sweeps leave behind."""

import math
from dataclasses import dataclass, field

import numpy as np

from popstrata_kernels.arrays import F64, Array

PER_SIGNAL = "signal_"
"""Traces named so have one row for each signal (or effect) of each draw and chain, in that order."""
UNITS = 2**16 - 1
_VALUES_WANTED, _FEWEST_DRAWS, _MOST_DRAWS, _FEWEST_DRAWS_A_CHAIN = 2**24, 400, 2000, 32


class Traces:
    """Arrays that grow along their first axis."""

    def __init__(self, arrays: dict[str, Array] | None = None) -> None:
        self._arrays = dict(arrays or {})
        self._lengths = {name: len(array) for name, array in self._arrays.items()}

    def append(self, values: dict[str, Array]) -> None:
        """The values of one draw."""
        for name, own in values.items():
            if name.startswith(PER_SIGNAL):
                self._add(name, own)
            elif (length := self._lengths.get(name, 0)) and length < len(array := self._arrays[name]):
                array[length], self._lengths[name] = own, length + 1
            else:
                self._add(name, own[None])

    def extend(self, values: dict[str, Array]) -> None:
        for name, rows in values.items():
            self._add(name, rows)

    def _add(self, name: str, rows: Array) -> None:
        if name not in self._arrays:
            self._arrays[name], self._lengths[name] = rows[:0].copy(), 0
        array, start = self._arrays[name], self._lengths[name]
        stop = self._lengths[name] = start + len(rows)
        if stop > len(array):
            array = self._arrays[name] = np.resize(array[:start], (stop + stop // 2 + 64, *rows.shape[1:]))
        array[start:stop] = rows

    def arrays(self) -> dict[str, Array]:
        return {name: array[: self._lengths[name]] for name, array in self._arrays.items()}


class Thinned:
    """Evenly spaced draws of shares [chain, ...] in a fixed space. When it is full, every other one goes."""

    def __init__(self, shape: tuple[int, ...], chains_in_run: int) -> None:
        self.values = np.zeros((*shape[:2], self.slots((chains_in_run, *shape[1:])), *shape[2:]), np.uint16)
        """[chain, population, draw, individual], in units of 1 / UNITS"""

    @staticmethod
    def slots(shape: tuple[int, ...]) -> int:
        in_all = np.clip(_VALUES_WANTED // math.prod(shape[1:]), _FEWEST_DRAWS, _MOST_DRAWS)
        return 2 * max(int(in_all) // (2 * shape[0]), _FEWEST_DRAWS_A_CHAIN // 2)

    def _stride(self, count: int) -> int:
        return 1 << (max(count - 1, 0) // self.values.shape[2]).bit_length()

    def add(self, number: int, shares: Array) -> None:
        """Draws are numbered from 0."""
        stride, values = self._stride(number + 1), self.values
        if stride > self._stride(number):
            values[:, :, : values.shape[2] // 2] = values[:, :, ::2]
        if number % stride == 0:
            values[:, :, number // stride] = np.rint(shares * UNITS)

    def filled(self, count: int) -> Array:
        return self.values[:, :, : -(-count // self._stride(count))]


@dataclass(frozen=True)
class Draws:
    """Each chain's posterior, with the populations numbered as that chain numbers them."""

    membership: F64  # [chain, population, individual]
    traces: dict[str, Array]  # [draw, chain, ...], or see PER_SIGNAL
    details: dict[str, Array] = field(default_factory=dict)  # [chain, population, ...]
