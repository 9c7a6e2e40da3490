"""Scans tiles of pairs on this process's threads."""

from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from popstrata.association.pair_hits import HIT, Shortlist
from popstrata.association.pair_scan import PairScan, Strata
from popstrata.driver import budget
from popstrata.settings import Resources
from popstrata.store import Store
from popstrata_kernels.arrays import F64


@dataclass(frozen=True)
class ScanPlan:
    """All of a scan but its genotypes."""

    strata: Strata
    max_p: float
    room: int
    odds: F64 | None

    def scan_of(self, store: Store) -> PairScan:
        return PairScan(store.read_planes, store.n_loci, self.strata, self.max_p, self.room, self.odds)


class Scanner:
    def __init__(self, store: Store, plan: ScanPlan, resources: Resources) -> None:
        self._scan, self._room = plan.scan_of(store), plan.room
        each_thread = self._scan.thread_bytes(store.plane_start[-1] / store.n_loci)
        work = f"scan of pairs ({store.description})"
        self.threads = budget.divide(resources, 8 * plan.room * HIT.itemsize, each_thread, work, "").threads

    def each(self, tiles: range) -> Generator[tuple[range, Shortlist]]:
        """In order, a tile at a time."""
        pool, running = ThreadPoolExecutor(self.threads, "popstrata"), deque[Future[Shortlist]]()
        try:
            for tile in tiles:
                while len(running) < 2 * self.threads and tile + len(running) < tiles.stop:
                    running.append(pool.submit(self._scan.scan, tile + len(running)))
                yield range(tile, tile + 1), running.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    def together(self, tiles: range) -> tuple[range, Shortlist]:
        shortlist = Shortlist(self._room)
        for _, found in self.each(tiles):
            shortlist.add(found.best(), found.found)
        shortlist.best()  # so that no more than those are sent
        return tiles, shortlist
