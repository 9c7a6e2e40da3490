"""scikit-allel's HDF5 files, as its vcf_to_hdf5 writes them: whole, or in one group a chromosome."""

import contextlib
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from popstrata.errors import InputError
from popstrata.formats.source import (
    Source,
    dimensions,
    loci_per_block,
    named_loci,
    numbered,
    plain_samples,
)
from popstrata.formats.transposing import by_locus
from popstrata.genotypes import CallBlock, Loci, offsets
from popstrata_kernels.arrays import I64, Array
from popstrata_kernels.planes import MAX_PLOIDY, MISSING

_CALLS = "calldata/GT"
_AGAIN = "Write it again with allel.vcf_to_hdf5, or give the VCF."


def holds_calls(path: Path) -> bool:
    with contextlib.suppress(InputError), _opened(path) as groups:
        return bool(groups)
    return False


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[list[Any]]:
    """The groups that have calls."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            groups = [file] if _CALLS in file else list(file.values())
            yield [group for group in groups if isinstance(group, h5py.Group) and _CALLS in group]
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} is cut short or damaged ({error}). {_AGAIN}") from error


def open_allel(path: Path, scratch: Path) -> Source:
    with _opened(path) as groups:
        if not groups:
            raise InputError(f"{path} has no dataset {_CALLS}. {_AGAIN}")
        ids, *others = (_checked_ids(path, group) for group in groups)
        if any(other != ids for other in others):
            raise InputError(f"The groups in {path} do not list the same individuals in one order. {_AGAIN}")
        n_loci = sum(len(group[_CALLS]) for group in groups)

    def blocks(block_bytes: int) -> Iterator[CallBlock]:
        done = 0
        with _opened(path) as groups:
            for group in groups:
                for start, calls in _calls(group[_CALLS], block_bytes, scratch):
                    loci = _loci(group, start, done, calls.max(axis=(1, 2)).astype(np.int64) + 1)
                    yield CallBlock(loci, calls)
                    done += len(loci)

    return Source(
        plain_samples(ids), n_loci, f"{path}: scikit-allel HDF5, {dimensions(len(ids), n_loci)}", blocks
    )


def _checked_ids(path: Path, group: Any) -> list[str]:
    calls = group[_CALLS]
    shape = (*calls.shape, 1)[:3]
    if (
        calls.ndim not in (2, 3)
        or calls.dtype not in (np.int8, np.int16, np.int32)
        or not all(shape[1:])
        or shape[2] > MAX_PLOIDY
    ):
        raise InputError(
            f"{calls.name} in {path} has shape {calls.shape} and type {calls.dtype}, where whole numbers of "
            f"loci × individuals × ploidy were expected. {_AGAIN}"
        )
    samples = group.get("samples", group.file.get("samples"))
    sizes = {f"variants/{name}": shape[0] for name in ("CHROM", "POS", "ID", "REF", "ALT")}
    for dataset, size in [(samples, shape[1]), *((group.get(name), size) for name, size in sizes.items())]:
        if dataset is not None and len(dataset) != size:
            raise InputError(
                f"{dataset.name} in {path} has {len(dataset):,} items, and {calls.name} needs {size:,}. "
                + _AGAIN
            )
    return (
        numbered("sample", 0, shape[1])
        if samples is None
        else [unicodedata.normalize("NFC", name) for name in _text(samples, slice(None))]
    )


def _text(dataset: Any, rows: slice) -> Array:
    is_text = h5py.check_string_dtype(dataset.dtype)
    text: Array = dataset.asstr("utf-8", "replace")[rows] if is_text else dataset[rows].astype(str)
    return text.astype(object)


def _calls(dataset: Any, block_bytes: int, scratch: Path) -> Iterator[tuple[int, Array]]:
    """Runs of calls[locus, copy, individual], and where each starts.

    A compressed chunk is tens of thousands of loci for a few individuals, and is unpacked only once.
    """
    n_loci, n, ploidy = (*dataset.shape, 1)[:3]
    step = loci_per_block(block_bytes, 4 * dataset.dtype.itemsize * n * ploidy)
    height, width = (dataset.chunks or (1, n))[:2]
    height *= max(step // height, 1)
    width *= max(step * n // (height * width), 1)

    def tiles(first: int) -> Iterator[Array]:
        for column in range(0, n, width):
            tile = dataset[first : first + height, column : column + width]
            if tile.max() >= np.iinfo(np.int16).max:
                raise ValueError(f"a call names allele {tile.max():,}")
            tile = np.maximum(tile, MISSING).astype(np.int8 if tile.max() < 127 else np.int16, copy=False)
            yield tile.reshape(len(tile), -1, ploidy).swapaxes(0, 1)

    for first in range(0, n_loci, height):
        for start, calls in by_locus(tiles(first), step, scratch):
            yield first + start, calls


def _loci(group: Any, start: int, number: int, counts: I64) -> Loci:
    """`counts` alleles each. Those that the file does not name, as when ALT was cut, get their numbers."""
    n_loci = len(counts)
    rows, variants = slice(start, start + n_loci), group.get("variants", {})

    def column(name: str, absent: str) -> Array:
        return _text(variants[name], rows) if name in variants else np.full(n_loci, absent, object)

    named = np.column_stack([column("REF", ""), column("ALT", "")])
    locus = np.repeat(np.arange(n_loci), counts)
    allele = np.arange(len(locus)) - offsets(counts)[locus]
    alleles = named[locus, np.minimum(allele, named.shape[1] - 1)]
    unnamed = (allele >= named.shape[1]) | (alleles == "")
    alleles[unnamed] = allele[unnamed].astype(str)
    positions = variants["POS"][rows].astype(np.int64).clip(0) if "POS" in variants else np.zeros_like(counts)
    names = column("ID", ".")
    names[names == ""] = "."
    return named_loci(number, names, column("CHROM", group.name[1:]), positions, alleles, offsets(counts))
