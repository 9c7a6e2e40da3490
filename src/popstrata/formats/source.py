"""What every reader takes and gives."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from popstrata.blocks import Block
from popstrata.genotypes import UNLABELLED, Loci, Samples
from popstrata_kernels.arrays import I8, I64, Array

MAX_ALLELES = 32_767
# Larger blocks are no quicker, because they leave the processor's cache.
_MAX_BLOCK_BYTES = 1 << 25
_LOCUS_BYTES = 1_000  # names as Python objects, and the tallies of packing


@dataclass(frozen=True)
class Source:
    """An opened input. Its samples are known, and `blocks(block_bytes)` reads its genotypes."""

    samples: Samples
    n_loci: int | None
    description: str
    blocks: Callable[[int], Iterator[Block]]
    label_problem: str | None = None  # why the file's own labels were left out


def loci_per_block(block_bytes: int, bytes_per_locus: int) -> int:
    """How many loci fit the budget, given what one takes at the reader's peak."""
    return max(1, min(block_bytes, _MAX_BLOCK_BYTES) // (bytes_per_locus + _LOCUS_BYTES))


def plain_samples(ids: list[str], groups: list[str] | None = None, labels: I8 | None = None) -> Samples:
    """Samples of a format that has no families."""
    unlabelled = np.full(len(ids), UNLABELLED, np.int8)
    return Samples(ids, [""] * len(ids), groups or [""] * len(ids), unlabelled if labels is None else labels)


def numbered(word: str, start: int, stop: int) -> list[str]:
    """Names for samples or loci that the input leaves unnamed, counting from 1."""
    return np.strings.add(word, np.arange(start + 1, stop + 1).astype(str)).tolist()  # type: ignore[no-any-return]


def named_loci(
    first: int, names: Array, chromosomes: Array, positions: I64, alleles: Array, allele_start: I64
) -> Loci:
    """Loci from number `first` on, where one named `.` takes its place, or else its number, as a name."""
    for i in np.flatnonzero(names == ".").tolist():
        names[i] = f"{chromosomes[i]}:{positions[i]}" if positions[i] else f"locus{first + i + 1}"
    return Loci(names, chromosomes, positions, alleles, allele_start)


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def some(names: list[str], most: int = 5) -> str:
    """The first few names, for a message."""
    return ", ".join(name[:40] for name in names[:most]) + (", ..." if len(names) > most else "")
