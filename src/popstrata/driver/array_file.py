"""Named arrays in an HDF5 file that is written whole, and that knows its run, version and checksum."""

import contextlib
import hashlib
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from popstrata import hdf5
from popstrata.errors import InputError
from popstrata.files import written_whole
from popstrata_kernels.arrays import Array

_BYTES_AT_ONCE = 1 << 23


def owner_of(values: list[object], arrays: Iterable[Array] = ()) -> str:
    """In place of a run's ID: a digest of all that decides the content, so that nothing else can claim it."""
    digest = hashlib.sha256(repr(values).encode())
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()[:15]


def _checksum(arrays: Mapping[str, Any]) -> int:
    """Of arrays or of datasets, a piece at a time."""
    total = 0
    for name, array in sorted(arrays.items()):
        total = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), total)
        step = max(1, _BYTES_AT_ONCE * len(array) // max(array.nbytes, 1))
        for start in range(0, len(array), step):
            total = zlib.crc32(np.ascontiguousarray(array[start : start + step]).data, total)
    return total


def save(
    path: Path, run_id: str, version: int, arrays: Mapping[str, Array], keep_as: Path | None = None
) -> None:
    """The file that this replaces can be kept under another name."""
    with written_whole(path) as partial:
        with hdf5.writing(partial) as file:
            for name, array in arrays.items():
                file[name] = array
            file.attrs.update(version=version, run_id=int(run_id, 16), checksum=_checksum(arrays))
        if keep_as and path.exists():
            path.replace(keep_as)


@contextlib.contextmanager
def datasets_of(path: Path) -> Iterator[dict[str, Any]]:
    with h5py.File(path, "r", locking=False) as file:
        yield _datasets(file)


def _datasets(file: Any) -> dict[str, Any]:
    names: list[str] = []
    file.visit(names.append)
    return {name: file[name] for name in names if isinstance(file[name], h5py.Dataset)}


def belongs(path: Path, run_id: str, version: int) -> bool | None:
    """Whether the file is this run's. None if it is missing or damaged."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            own_version, owner = file.attrs["version"], file.attrs["run_id"]
            whole = own_version == version and file.attrs["checksum"] == _checksum(_datasets(file))
    except OSError, KeyError, ValueError, TypeError, RuntimeError, MemoryError:
        return None
    if own_version > version:
        raise InputError(f"{path} is from a newer popstrata. Upgrade popstrata to resume it.")
    return bool(owner == int(run_id, 16)) if whole else None


def load(path: Path, run_id: str, version: int) -> dict[str, Array] | None:
    """None if the file is missing, damaged or another run's."""
    if not belongs(path, run_id, version):
        return None
    with datasets_of(path) as datasets:
        return {name: dataset[...] for name, dataset in datasets.items()}
