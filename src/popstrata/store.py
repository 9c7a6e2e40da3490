"""The store: packed genotypes in one HDF5 file, from which any range of loci is quick to read.

docs/formats.md gives the layout. Text is kept as UTF-8 with a NUL after each item, which is much quicker to
write and to hash than HDF5's variable-length strings.
"""

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self

import h5py
import numpy as np
import xxhash

from popstrata import hdf5
from popstrata.errors import InputError
from popstrata.files import synced_meanwhile, written_whole
from popstrata.genotypes import Loci, Samples, offsets
from popstrata_kernels.arrays import I16, I64, Array, Bool
from popstrata_kernels.planes import Planes

FORMAT = "popstrata store"
VERSION = 2
BYTES_A_LOCUS = 110
"""At the peak of `write`, if it has to sort."""
_CHUNK_BYTES = 1 << 18
_HASH_BYTES = 1 << 20

# Every dataset belongs to the part that names its group, and each part has a digest.
_PARTS = {
    "samples": ("ids", "families", "groups"),
    "loci": ("names", "name_start", "positions", "chromosomes", "chromosome_start", "input_index"),
    "genotypes": (
        *("bits", "allele", "copies", "plane_start", "allele_start", "ploidy"),
        *("allele_names", "allele_name_start"),
    ),
    "labels": ("status",),
}
# Version 2 added these. Each is empty where it has nothing to say.
_ADDED = {"samples": ("sexes", "chosen"), "loci": ("chosen",)}
# Datasets with several rows a locus, and the dataset that says where each locus's rows start.
_RAGGED = {
    "loci/names": "loci/name_start",
    "genotypes/allele_names": "genotypes/allele_name_start",
    "genotypes/bits": "genotypes/plane_start",
}


class Store:
    """A store, open for reading. Several threads may read from it at once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            # No chunk cache, so a read goes straight to its array. No locks, which fail on NFS.
            self._file = h5py.File(path, "r", locking=False, rdcc_nbytes=0)
        except OSError as error:
            raise self._damaged(error) from error
        try:
            self._load_index()
        except InputError:
            self.close()
            raise
        except (OSError, KeyError, ValueError, RuntimeError) as error:
            self.close()
            raise self._damaged(error) from error

    def _load_index(self) -> None:
        file = self._file
        if str(file.attrs.get("format")) != FORMAT:
            raise InputError(
                f"{self.path} is an HDF5 file, but not a popstrata store. "
                "Nor does it have scikit-allel's calldata/GT. Give the files that it was made from."
            )
        if file.attrs["version"] > VERSION:
            raise InputError(
                f"{self.path} is a store of version {file.attrs['version']}, and this popstrata reads up to "
                f"version {VERSION}. Upgrade popstrata, or import the data again."
            )
        self.description: str = file.attrs["description"]
        self._first_version = file.attrs["version"] == 1
        digest = "sha256" if self._first_version else "xxh3"
        self.digests: dict[str, str] = {part: file[part].attrs[digest] for part in _PARTS}
        ids, families, groups = (_decode(file["samples"][name][:]).tolist() for name in _PARTS["samples"])
        sexes, chosen, chosen_loci = (
            file[f"{part}/{name}"][:] if len(file[part].get(name, ())) else None
            for part, names in _ADDED.items()
            for name in names
        )
        self.samples = Samples(ids, families, groups, file["labels/status"][:], sexes, chosen)
        self.chosen_loci: Bool | None = chosen_loci  # [the input's locus], where some were left out
        self.input_index: I64 = file["loci/input_index"][:]
        self.chromosome_start: I64 = file["loci/chromosome_start"][:]
        self.plane_start: I64 = file["genotypes/plane_start"][:]
        self.allele_start: I64 = file["genotypes/allele_start"][:]
        self.n_loci = len(self.input_index)
        self.n_loci_in_input = self.n_loci if chosen_loci is None else len(chosen_loci)
        self.chromosomes = _decode(file["loci/chromosomes"][:])
        self._allele: I16 = file["genotypes/allele"][:]
        self._copies: I16 = file["genotypes/copies"][:]
        self.ploidy: I16 = file["genotypes/ploidy"][:]
        self._datasets = {name: file[name] for name in (*_RAGGED, *_RAGGED.values(), "loci/positions")}

    def _damaged(self, error: Exception) -> InputError:
        if isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError) and error.errno:
            return InputError(f"Cannot read {self.path}: {os.strerror(error.errno)}. Check the path.")
        return InputError(
            f"{self.path} is cut short, damaged or not a store ({error}). Copy it or import the data again."
        )

    def _read(self, name: str, start: int, stop: int) -> Array:
        try:
            rows: Array = self._datasets[name][start:stop]
        except OSError as error:
            raise self._damaged(error) from error
        return rows

    def read_planes(self, start: int, stop: int) -> Planes:
        """The genotypes of a range of loci, in new arrays whose offsets start at 0."""
        plane_start, allele_start = self.plane_start[start : stop + 1], self.allele_start[start : stop + 1]
        first, last = int(plane_start[0]), int(plane_start[-1])
        return Planes(
            bits=self._read("genotypes/bits", first, last),
            allele=self._allele[first:last].copy(),
            copies=self._copies[first:last].copy(),
            plane_start=plane_start - first,
            allele_start=allele_start - allele_start[0],
            ploidy=self.ploidy[start:stop].copy(),
        )

    def read_loci(self, start: int, stop: int) -> Loci:
        """The names, places and alleles of a range of loci."""

        def text(name: str) -> Array:
            bounds = self._read(_RAGGED[name], start, stop + 1)
            return _decode(self._read(name, int(bounds[0]), int(bounds[-1])))

        allele_start = self.allele_start[start : stop + 1]
        return Loci(
            names=text("loci/names"),
            chromosomes=np.repeat(self.chromosomes, np.diff(self.chromosome_start.clip(start, stop))),
            positions=self._read("loci/positions", start, stop),
            alleles=text("genotypes/allele_names"),
            allele_start=allele_start - allele_start[0],
        )

    def positions(self) -> I64:
        return self._read("loci/positions", 0, self.n_loci)

    def changed_parts(self, expected: dict[str, str]) -> list[str]:
        """The parts in `expected` whose content, hashed again now, has another digest."""
        digest = _version_1_digest if self._first_version else _digest
        try:
            return [
                part for part in _PARTS if part in expected and digest(self._file, part) != expected[part]
            ]
        except (OSError, KeyError) as error:
            raise self._damaged(error) from error

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Provenance(NamedTuple):
    description: str
    places: I64  # [locus, as it was written] in the input
    n_loci: int  # in the input


def write(
    path: Path,
    samples: Samples,
    blocks: Iterable[tuple[Loci, Planes]],
    source: str | Callable[[], Provenance],
    block_bytes: int,
) -> None:
    """Write a store from one or more blocks, which hold the loci in any order.

    `source` is their description, or is called once they have been read.
    """
    with written_whole(path) as partial:
        with _created(partial) as writer:
            index, chromosomes = _write_blocks(writer, blocks)
        chromosome = index.pop("chromosome")
        order = np.lexsort((index["loci/positions"], chromosome))
        if (order[1:] < order[:-1]).any():
            with written_whole(partial) as ordered, _created(ordered) as writer:
                with h5py.File(partial, "r", locking=False, rdcc_nbytes=0) as unordered:
                    for name, counts in _RAGGED.items():
                        _copy_in_order(unordered[name], writer, offsets(index[counts]), order, block_bytes)
                index = _index_in_order(index, order)
        description, in_input, n_in_input = (
            (source, np.arange(len(order)), len(order)) if isinstance(source, str) else source()
        )
        chosen = np.zeros(n_in_input, np.bool_)
        chosen[in_input] = True
        with hdf5.writing(partial, "r+") as file:
            for name in list(index):
                file[name] = offsets(index.pop(name)) if name.endswith("_start") else index.pop(name)
            file["loci/input_index"] = offsets(chosen)[in_input[order]]
            file["loci/chosen"] = chosen[:0] if chosen.all() else chosen
            file["loci/chromosomes"] = _encode(chromosomes)
            file["loci/chromosome_start"] = offsets(np.bincount(chromosome))
            for name in _PARTS["samples"]:
                file[f"samples/{name}"] = _encode(getattr(samples, name))
            file["samples/sexes"] = np.zeros(0, np.int8) if samples.sexes is None else samples.sexes
            file["samples/chosen"] = np.zeros(0, np.bool_) if samples.chosen is None else samples.chosen
            file["labels/status"] = samples.labels.astype(np.int8)
            for part in _PARTS:
                file[part].attrs["xxh3"] = _digest(file, part, writer.hashes)
            file.attrs.update(format=FORMAT, version=VERSION, description=description)


class _Writer:
    """Appends to the large datasets, and hashes them on the way."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self._datasets: dict[str, Any] = {}
        self.hashes: dict[str, xxhash.xxh3_128] = {}

    def append(self, name: str, rows: Array) -> None:
        if name not in self._datasets:
            row = rows.shape[1:]
            # Text gets smaller chunks, since a chunk takes its whole size on disk however little it holds.
            chunk = (max(1, _CHUNK_BYTES // (rows.itemsize * row[0])), *row) if row else (_CHUNK_BYTES // 8,)
            self._datasets[name] = self._file.create_dataset(
                name, (0, *row), rows.dtype, maxshape=(None, *row), chunks=chunk, fill_time="never"
            )
            self.hashes[name] = xxhash.xxh3_128()
        dataset = self._datasets[name]
        end = len(dataset)
        dataset.resize(end + len(rows), axis=0)
        dataset[end:] = rows
        self._file.check_written()
        self.hashes[name].update(rows.ravel().data)


@contextlib.contextmanager
def _created(path: Path) -> Iterator[_Writer]:
    """With no chunk cache and no fill values, rows go straight from their array to the file."""
    with hdf5.writing(path, rdcc_nbytes=0) as file, synced_meanwhile(path):
        yield _Writer(file)


def _write_blocks(
    writer: _Writer, blocks: Iterable[tuple[Loci, Planes]]
) -> tuple[dict[str, Array], list[str]]:
    """Append the large datasets. Return the small ones, with counts for offsets, and the chromosomes."""
    numbers: dict[str, int] = {}
    pieces: list[dict[str, Array]] = []
    for loci, planes in blocks:
        names, alleles = _encode(loci.names.tolist()), _encode(loci.alleles.tolist())
        for name, rows in zip(_RAGGED, (names, alleles, planes.bits), strict=True):
            writer.append(name, rows)
        runs = _run_start(loci.chromosomes[1:] != loci.chromosomes[:-1])
        run_numbers = [numbers.setdefault(name, len(numbers)) for name in loci.chromosomes[runs[:-1]]]
        pieces.append(
            {
                "chromosome": np.repeat(np.array(run_numbers, np.int32), np.diff(runs)),
                "loci/positions": loci.positions.astype(np.int64),
                "loci/name_start": _counts(_item_start(names)),
                "genotypes/allele_name_start": _counts(_item_start(alleles)[loci.allele_start]),
                "genotypes/plane_start": _counts(planes.plane_start),
                "genotypes/allele_start": _counts(planes.allele_start),
                "genotypes/ploidy": planes.ploidy,
                "genotypes/allele": planes.allele,
                "genotypes/copies": planes.copies,
            }
        )
    return {name: np.concatenate([p.pop(name) for p in pieces]) for name in list(pieces[0])}, list(numbers)


def _counts(starts: I64) -> Array:
    """In the smallest signed type, since every locus's is held until the end."""
    counts = np.diff(starts)
    return counts.astype(np.min_scalar_type(-1 - counts.max(initial=0)))


def _copy_in_order(source: Any, writer: _Writer, start: I64, order: I64, block_bytes: int) -> None:
    """Copy each locus's rows in the given order, reading loci that stay neighbours together."""
    row_bytes = source.dtype.itemsize * int(np.prod(source.shape[1:]))
    # Each run is an array of its own, about 200 bytes beside its content, until the block is joined.
    block = np.cumsum(2 * row_bytes * np.diff(start)[order] + 200) // max(block_bytes, 1)
    for loci in np.split(order, _run_start(np.diff(block) != 0)[1:-1]):
        runs = pairwise(_run_start(np.diff(loci) != 1))
        rows = [source[int(start[loci[first]]) : int(start[loci[end - 1] + 1])] for first, end in runs]
        writer.append(source.name.lstrip("/"), np.concatenate(rows))


def _index_in_order(index: dict[str, Array], order: I64) -> dict[str, Array]:
    counts = index["genotypes/plane_start"]
    shift = offsets(counts)[order] - offsets(counts[order])[:-1]
    planes = np.repeat(shift, counts[order]) + np.arange(counts.sum())
    by_plane = ("genotypes/allele", "genotypes/copies")
    return {name: values[planes if name in by_plane else order] for name, values in index.items()}


def _run_start(differs: Array) -> I64:
    """Where each run starts, and the last one ends, given whether each item differs from the one before."""
    return np.flatnonzero(np.concatenate([[True], differs, [True]]))


def _encode(items: list[str]) -> Array:
    encoded = "\0".join([*items, ""]).encode(errors="replace")
    if encoded.count(0) != len(items):
        name = next(item for item in items if "\0" in item)
        raise InputError(f"The name {name[:40]!r} holds a NUL character. Remove it from the input.")
    return np.frombuffer(encoded, np.uint8)


def _item_start(encoded: Array) -> I64:
    return np.concatenate([[0], np.flatnonzero(encoded == 0) + 1])


def _decode(encoded: Array) -> Array:
    return np.array(encoded.tobytes().decode(errors="replace").split("\0")[:-1], dtype=object)


def _hashed(dataset: Any, digest: Any) -> Any:
    step = max(1, _HASH_BYTES * len(dataset) // max(dataset.nbytes, 1))
    for start in range(0, len(dataset), step):
        digest.update(dataset[start : start + step].ravel().data)
    return digest


def _digest(file: Any, part: str, known: dict[str, Any] | None = None) -> str:
    """Of the hashes of a part's datasets. The `known` ones need not be read again."""
    digest = xxhash.xxh3_128()
    for name in (*_PARTS[part], *_ADDED.get(part, ())):
        dataset = file[part][name]
        own = (known or {}).get(f"{part}/{name}") or _hashed(dataset, xxhash.xxh3_128())
        digest.update(f"{name} {dataset.shape} {own.hexdigest()}".encode())
    return digest.hexdigest()


def _version_1_digest(file: Any, part: str) -> str:
    digest = hashlib.sha256()
    for name in _PARTS[part]:
        digest.update(f"{name} {file[part][name].shape}".encode())
        _hashed(file[part][name], digest)
    return digest.hexdigest()
