"""The unpacked genotypes of the loci that signals use."""

import threading

import numpy as np

from popstrata.association.missingness import Balance
from popstrata.chunks import Genotypes
from popstrata.sampler.sets import empty_codes, read_codes
from popstrata_kernels.arrays import I32

POOL_BYTES = 32 << 20


def pool_rows(n_individuals: int, n_loci: int, needed_at_once: int) -> int:
    return min(n_loci, max(POOL_BYTES // (2 * n_individuals), needed_at_once))


class CodePool:
    """Holds every locus if they fit, and otherwise those used most lately. Threads may share it."""

    def __init__(self, data: Genotypes, needed_at_once: int) -> None:
        n_rows = pool_rows(data.n_individuals, data.n_loci, needed_at_once)
        self._data, self._complete = data, n_rows == data.n_loci
        self.codes = empty_codes(n_rows, data.n_individuals)
        self.row_of: I32 = np.full(data.n_loci, -1, np.int32)
        self._locus, self._last_used, self._clock = np.full(n_rows, -1), np.zeros(n_rows, np.int64), 0
        self._wanted: dict[int, I32] = {}
        self._lock = threading.Lock()
        self.reload(None)

    def reload(self, balance: Balance | None) -> None:
        data, self._balance = self._data, balance
        self.row_of[:] = self._locus[:] = -1
        if self._complete:
            for start in range(0, data.n_loci, 1024):
                read_codes(data, start, min(start + 1024, data.n_loci), self.codes, start, balance)
            self.row_of[:] = np.arange(data.n_loci)

    def fetch(self, user: int, *wanted: I32) -> None:
        """Make sure of these loci, until the same user fetches or releases. Negative numbers are padding."""
        if self._complete:
            return
        loci = np.concatenate([array[array >= 0] for array in wanted])
        with self._lock:
            self._wanted[user] = loci
            self._clock += 1
            in_use = self.row_of[np.concatenate(list(self._wanted.values()))]
            self._last_used[in_use[in_use >= 0]] = self._clock
            for locus in set(loci[self.row_of[loci] < 0].tolist()):
                row = int(self._last_used.argmin())
                if self._locus[row] >= 0:
                    self.row_of[self._locus[row]] = -1
                read_codes(self._data, locus, locus + 1, self.codes, row, self._balance)
                self.row_of[locus], self._locus[row], self._last_used[row] = row, locus, self._clock

    def release(self, user: int) -> None:
        with self._lock:
            self._wanted.pop(user, None)
