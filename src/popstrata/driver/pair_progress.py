"""The saved progress of a scan of pairs."""

import logging
from pathlib import Path

import numpy as np

from popstrata.association.pair_hits import Shortlist
from popstrata.driver import array_file
from popstrata_kernels.arrays import Array

VERSION = 1

log = logging.getLogger("popstrata")


class SavedProgress:
    """`values` and `arrays` are all that decides the hits."""

    def __init__(self, path: Path, values: list[object], arrays: list[Array]) -> None:
        self._path, self._owner = path, array_file.owner_of(values, arrays)

    def save(self, tiles: int, shortlist: Shortlist) -> None:
        """`shortlist` holds the hits of the first `tiles` tiles."""
        arrays = {"counts": np.array([tiles, shortlist.found]), "hits": shortlist.best()}
        array_file.save(self._path, self._owner, VERSION, arrays)

    def restore(self, shortlist: Shortlist) -> int:
        """Add the saved hits to `shortlist`, and return how many tiles are done."""
        saved = array_file.load(self._path, self._owner, VERSION)
        if saved is None:
            if self._path.exists():
                log.warning(f"{self._path} is damaged, or is of other options. The scan starts again.")
            return 0
        tiles, found = map(int, saved["counts"])
        shortlist.add(saved["hits"], found)
        return tiles
