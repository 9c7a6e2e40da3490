"""Blocks from formats that name alleles by numbers, such as the lengths of microsatellites."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from popstrata.errors import InputError
from popstrata.formats.source import MAX_ALLELES, loci_per_block, unplaced_loci
from popstrata.formats.transposing import by_locus, tiles_of
from popstrata.genotypes import CallBlock, offsets
from popstrata_kernels.arrays import I8, I32, Array, Bool
from popstrata_kernels.planes import ABSENT
from popstrata_kernels.repacking import number_codes
from popstrata_kernels.scanning import DECLINED, scan_integers

BYTES_A_CODE = 24
"""At the peak of `code_block` and packing."""


@cache
def _marked(separators: bytes) -> Bool:
    return np.isin(np.arange(256), list(separators))


def integers(line: str, separators: bytes) -> tuple[I32, I8] | None:
    """The values and the lengths of a line's cells, unless one is not an integer of up to 9 digits."""
    text = np.frombuffer(f"{line}\n".encode(), np.uint8)
    values, lengths = np.empty(len(text) // 2, np.int32), np.empty(len(text) // 2, np.int8)
    count = scan_integers(text, _marked(separators), values, lengths)
    return None if count == DECLINED else (values[:count], lengths[:count])


def code_block(codes: Array, start: int, names: Sequence[str], source: str) -> CallBlock:
    """A block from codes[locus, copy, individual]: numbers that name alleles, or MISSING or ABSENT."""
    flat = np.ascontiguousarray(codes, np.int32).reshape(len(codes), -1)
    values = np.arange(ABSENT, min(int(flat.max()), flat.size) + 1)
    if flat.max() > flat.size:  # a table of every possible code would outgrow the block
        values = np.union1d(np.arange(ABSENT, 0), flat)
        flat = (np.searchsorted(values, flat) + ABSENT).astype(np.int32)
    calls = np.empty(flat.shape, np.int16)
    seen, counts = number_codes(flat, len(values), calls)
    if counts.max() > MAX_ALLELES:
        raise InputError(
            f"{source} has {counts.max():,} alleles at {names[int(counts.argmax())]}, and the limit is "
            f"{MAX_ALLELES:,}. Check that this column is a locus."
        )
    loci = unplaced_loci(start, names, values[seen - ABSENT].astype(str).astype(object), offsets(counts))
    return CallBlock(loci, (calls.astype(np.int8) if counts.max() <= 127 else calls).reshape(codes.shape))


def blocks_of_rows(
    rows: Iterable[Array],
    shape: tuple[int, int],
    names: list[str],
    path: Path,
    scratch: Path,
    block_bytes: int,
) -> Iterator[tuple[int, CallBlock]]:
    """From each individual's codes[locus, copy], to blocks and their first loci. `shape` is (n, ploidy)."""
    n, ploidy = shape
    step = loci_per_block(block_bytes, BYTES_A_CODE * n * ploidy)
    for start, codes in by_locus(tiles_of(rows, len(names) * ploidy, block_bytes), step, scratch):
        yield start, code_block(codes, start, names[start : start + step], str(path))
