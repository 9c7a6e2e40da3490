"""Blocks of the scan of pairs, on workers."""

import contextlib
from collections.abc import Generator, Iterator
from functools import partial
from pathlib import Path

from popstrata.association.pair_hits import Shortlist
from popstrata.driver.cluster.connection import Cluster
from popstrata.driver.cluster.worker import open_store
from popstrata.driver.pair_tiles import Scanner, ScanPlan
from popstrata.settings import Resources
from popstrata.store import Store

_MOST_TILES_A_BLOCK, _BLOCKS_A_WORKER = 64, 4


@contextlib.contextmanager
def _open(path: Path, digests: dict[str, str], plan: ScanPlan, resources: Resources) -> Iterator[Scanner]:
    with open_store(path, digests) as store:
        yield Scanner(store, plan, resources)


def scan_on(
    cluster: Cluster, store: Store, plan: ScanPlan, tiles: range
) -> Generator[tuple[range, Shortlist]]:
    size = min(len(tiles) // (_BLOCKS_A_WORKER * len(cluster.workers())) + 1, _MOST_TILES_A_BLOCK)
    setup = cluster.setup(partial(_open, store.path.absolute(), store.digests, plan))
    blocks = (tiles[start : start + size] for start in range(0, len(tiles), size))
    yield from cluster.each(setup, Scanner.together, blocks, "in the midst of the pairs")
