"""Opens streams over all or some of a store's loci, which share one budget."""

import contextlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

import numpy as np

from popstrata.driver.budget import Budget
from popstrata.driver.panel import Selection
from popstrata.driver.stream import ChunkStream, Layout, PlaneSource
from popstrata.store import Store
from popstrata_kernels.arrays import I64

_COPIES = 2  # four bits a call, where a rare allele has one plane in each of two orders


class Streams:
    """A stream that is opened earlier has the first claim on memory."""

    def __init__(self, store: Store, budget: Budget) -> None:
        self._store, self._threads, self._spare = store, budget.threads, budget.spare_bytes

    def opened(
        self,
        loci: I64 | None = None,
        horizon: Callable[[int], int] = int,
        *,
        keep: bool = True,
        copies: bool = False,
    ) -> AbstractContextManager[ChunkStream]:
        source: PlaneSource = self._store if loci is None else Selection(self._store, loci)
        return self.of(source, horizon, keep=keep, copies=copies)

    @contextlib.contextmanager
    def of(
        self,
        source: PlaneSource,
        horizon: Callable[[int], int] = int,
        *,
        keep: bool = True,
        copies: bool = False,
    ) -> Iterator[ChunkStream]:
        """Without `keep`, no chunk stays in memory. `copies` leaves room to list their copies too."""
        layout = Layout(source, len(self._store.samples), horizon)
        sizes = layout.sizes * (1 + _COPIES * copies)
        resident = keep * int(np.searchsorted(np.cumsum(sizes), self._spare, side="right"))
        claimed = int(sizes[:resident].sum())
        self._spare -= claimed
        try:
            with ChunkStream(source, layout, self._threads, resident) as stream:
                yield stream
        finally:
            self._spare += claimed
