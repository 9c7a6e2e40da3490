"""Checkpoints of the chains, with the one before kept as a fallback."""

import logging
from collections.abc import Mapping
from pathlib import Path

from popstrata.driver import array_file
from popstrata.errors import InputError
from popstrata_kernels.arrays import Array

VERSION = 1
NEWEST, PREVIOUS = "checkpoint.h5", "checkpoint.previous.h5"
DAMAGED = {NEWEST: "checkpoint.damaged", PREVIOUS: "checkpoint.previous.damaged"}

log = logging.getLogger("popstrata")


def save(folder: Path, run_id: str, arrays: Mapping[str, Array]) -> None:
    array_file.save(folder / NEWEST, run_id, VERSION, arrays, keep_as=folder / PREVIOUS)


def find(folder: Path, run_id: str) -> Path | None:
    """The newest sound checkpoint, or None if the chains have to start from the beginning."""
    for path in filter(Path.exists, (folder / NEWEST, folder / PREVIOUS)):
        ours = array_file.belongs(path, run_id, VERSION)
        if ours:
            return path
        if ours is not None:
            raise InputError(f"{path} belongs to another run. Move it out of the folder.")
        log.warning("%s is damaged, so the sweeps that it held will be done again.", path)
        # Out of the way, or the next save would put it in place of the sound one.
        path.replace(folder / DAMAGED[path.name])
    return None


def read(path: Path, name: str) -> Array:
    with array_file.datasets_of(path) as datasets:
        array: Array = datasets[name][...]
    return array


def read_into(path: Path, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Fill the given arrays with no second copy in memory, and return the checkpoint's others."""
    with array_file.datasets_of(path) as datasets:
        for name, array in arrays.items():
            dataset = datasets.pop(name)
            if array.size:
                dataset.read_direct(array)
        return {name: dataset[...] for name, dataset in datasets.items()}
