"""Turns files that have one individual after another into runs of loci, through a scratch file."""

import tempfile
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from popstrata.formats.source import loci_per_block
from popstrata_kernels.arrays import Array


def tiles_of(rows: Iterable[Array], n_codes: int, block_bytes: int) -> Iterator[Array]:
    """Stack the individuals' arrays, of `n_codes` whole numbers each."""
    rows, step = iter(rows), loci_per_block(block_bytes, 16 * n_codes)
    while len(tile := np.array(list(islice(rows, step)))):
        yield narrowed(tile)


def narrowed(tile: Array) -> Array:
    """Whole numbers in as small a type as holds them."""
    least, most = int(tile.min()), int(tile.max())
    return tile.astype(np.min_scalar_type(most if least >= 0 else min(least, -most - 1)), copy=False)


def by_locus(tiles: Iterable[Array], step: int, scratch: Path) -> Iterator[tuple[int, Array]]:
    """From tiles [individual, locus, ...] to [locus, ..., individual], `step` loci at a time.

    Each comes with the number of its first locus. A run of loci takes one read from each tile.
    """
    with tempfile.TemporaryFile(dir=scratch) as file:
        written, n_loci = [], 0
        for tile in tiles:
            turned = np.ascontiguousarray(np.moveaxis(tile, 0, -1))
            n_loci = len(turned)
            written.append((file.tell(), turned[0].nbytes, turned.shape[1:], turned.dtype))
            file.write(turned.data)
            del tile, turned
        for start in range(0, n_loci, step):
            count, parts = min(step, n_loci - start), []
            for offset, locus_bytes, shape, dtype in written:
                file.seek(offset + start * locus_bytes)
                parts.append(np.frombuffer(file.read(count * locus_bytes), dtype).reshape(count, *shape))
            yield start, np.concatenate(parts, axis=-1)
