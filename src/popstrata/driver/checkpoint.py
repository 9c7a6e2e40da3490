"""Checkpoints: named arrays in an HDF5 file, written whole, with the one before kept as a fallback."""

import logging
import zlib
from pathlib import Path

import h5py
import numpy as np

from popstrata.errors import InputError
from popstrata.files import written_whole
from popstrata_kernels.arrays import Array

VERSION = 1
NEWEST, PREVIOUS = "checkpoint.h5", "checkpoint.previous.h5"

log = logging.getLogger("popstrata")


def _checksum(arrays: dict[str, Array]) -> int:
    total = 0
    for name in sorted(arrays):
        array = np.ascontiguousarray(arrays[name])
        total = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), total)
        total = zlib.crc32(array.reshape(-1).view(np.uint8).data, total)
    return total


def save(folder: Path, run_id: str, arrays: dict[str, Array]) -> None:
    with written_whole(folder / NEWEST) as partial:
        with h5py.File(partial, "w", locking=False) as file:
            for name, array in arrays.items():
                file[name] = array
            file.attrs.update(version=VERSION, run_id=np.bytes_(run_id), checksum=_checksum(arrays))
        if (folder / NEWEST).exists():
            (folder / NEWEST).replace(folder / PREVIOUS)


def _read(path: Path, run_id: str) -> dict[str, Array] | None:
    """None if the file is damaged."""
    arrays: dict[str, Array] = {}

    def collect(name: str, item: object) -> None:
        if isinstance(item, h5py.Dataset):
            arrays[name] = item[...]

    try:
        with h5py.File(path, "r", locking=False) as file:
            version, owner, checksum = (file.attrs[name] for name in ("version", "run_id", "checksum"))
            file.visititems(collect)
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, MemoryError):
        return None
    if version > VERSION:
        raise InputError(f"{path} is from a newer popstrata. Upgrade popstrata to resume it.")
    if checksum != _checksum(arrays):
        return None
    if owner != run_id.encode():
        raise InputError(f"{path} belongs to another run. Move it out of the folder.")
    return arrays


def load(folder: Path, run_id: str) -> dict[str, Array] | None:
    """The newest sound checkpoint, or None if the chains have to start from the beginning."""
    for path in filter(Path.exists, (folder / NEWEST, folder / PREVIOUS)):
        if (arrays := _read(path, run_id)) is not None:
            return arrays
        log.warning("%s is damaged, so the sweeps that it held will be done again.", path)
        # Out of the way, or the next save would put it in place of the sound one.
        path.replace(path.with_suffix(".damaged"))
    return None
