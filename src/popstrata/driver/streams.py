"""Opens streams over all or some of a store's loci, which share one budget."""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np

from popstrata.driver.budget import Budget
from popstrata.driver.panel import Selection
from popstrata.driver.stream import ChunkStream, Layout, PlaneSource
from popstrata.store import Store
from popstrata_kernels.arrays import I64


class Streams:
    """A stream that is opened earlier has the first claim on memory."""

    def __init__(self, store: Store, budget: Budget) -> None:
        self._store, self._threads, self._spare = store, budget.threads, budget.spare_bytes

    @contextlib.contextmanager
    def opened(
        self, loci: I64 | None = None, horizon: Callable[[int], int] = int, *, keep: bool = True
    ) -> Iterator[ChunkStream]:
        """Without `keep`, no chunk stays in memory."""
        source: PlaneSource = self._store if loci is None else Selection(self._store, loci)
        layout = Layout(source, len(self._store.samples), horizon)
        resident = keep * int(np.searchsorted(np.cumsum(layout.sizes), self._spare, side="right"))
        claimed = int(layout.sizes[:resident].sum())
        self._spare -= claimed
        try:
            with ChunkStream(source, layout, self._threads, resident) as stream:
                yield stream
        finally:
            self._spare += claimed
