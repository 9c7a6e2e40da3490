"""Checkpoints: named arrays in an HDF5 file, written whole, with the one before kept as a fallback."""

import contextlib
import logging
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py

from popstrata.errors import InputError
from popstrata.files import written_whole
from popstrata_kernels.arrays import Array

VERSION = 1
NEWEST, PREVIOUS = "checkpoint.h5", "checkpoint.previous.h5"
_BYTES_AT_ONCE = 1 << 23

log = logging.getLogger("popstrata")


def _checksum(arrays: Mapping[str, Any]) -> int:
    """Of arrays or of datasets, a piece at a time."""
    total = 0
    for name, array in sorted(arrays.items()):
        total = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), total)
        step = max(1, _BYTES_AT_ONCE * len(array) // max(array.nbytes, 1))
        for start in range(0, len(array), step):
            total = zlib.crc32(array[start : start + step].tobytes(), total)
    return total


def save(folder: Path, run_id: str, arrays: Mapping[str, Array]) -> None:
    with written_whole(folder / NEWEST) as partial:
        with h5py.File(partial, "w", locking=False) as file:
            for name, array in arrays.items():
                file[name] = array
            file.attrs.update(version=VERSION, run_id=int(run_id, 16), checksum=_checksum(arrays))
        if (folder / NEWEST).exists():
            (folder / NEWEST).replace(folder / PREVIOUS)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The file's attributes and its datasets."""
    with h5py.File(path, "r", locking=False) as file:
        names: list[str] = []
        file.visit(names.append)
        yield file.attrs, {name: file[name] for name in names if isinstance(file[name], h5py.Dataset)}


def _is_sound(path: Path, run_id: str) -> bool:
    try:
        with _opened(path) as (attributes, datasets):
            version, owner = attributes["version"], attributes["run_id"]
            whole = version == VERSION and attributes["checksum"] == _checksum(datasets)
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, MemoryError):
        return False
    if version > VERSION:
        raise InputError(f"{path} is from a newer popstrata. Upgrade popstrata to resume it.")
    if whole and owner != int(run_id, 16):
        raise InputError(f"{path} belongs to another run. Move it out of the folder.")
    return bool(whole)


def find(folder: Path, run_id: str) -> Path | None:
    """The newest sound checkpoint, or None if the chains have to start from the beginning."""
    for path in filter(Path.exists, (folder / NEWEST, folder / PREVIOUS)):
        if _is_sound(path, run_id):
            return path
        log.warning("%s is damaged, so the sweeps that it held will be done again.", path)
        # Out of the way, or the next save would put it in place of the sound one.
        path.replace(path.with_suffix(".damaged"))
    return None


def read(path: Path, name: str) -> Array:
    with _opened(path) as (_, datasets):
        array: Array = datasets[name][...]
    return array


def read_into(path: Path, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Fill the given arrays with no second copy in memory, and return the checkpoint's others."""
    with _opened(path) as (_, datasets):
        for name, array in arrays.items():
            dataset = datasets.pop(name)
            if array.size:
                dataset.read_direct(array)
        return {name: dataset[...] for name, dataset in datasets.items()}
