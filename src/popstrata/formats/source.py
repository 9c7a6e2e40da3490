"""What every reader takes and gives."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from popstrata.blocks import Block
from popstrata.errors import InputError
from popstrata.genotypes import UNLABELLED, Loci, Samples
from popstrata_kernels.arrays import I8, I64, Array

MAX_ALLELES = 32_767
MAX_INDIVIDUALS = 10_000_000
MAX_LOCI = 500_000_000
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
    remarks: Mapping[Path, str] = field(default_factory=dict)  # to be said once the blocks have been read
    input_index: I64 | None = None  # each locus's place, where blocks do not come in the input's order


def check_size(source: object, count: int, limit: int, things: str) -> None:
    if count > limit:
        raise InputError(f"{source} has more than {limit:,} {things}, which is the limit. Give a part of it.")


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


def unplaced_loci(first: int, names: Sequence[str], alleles: Array, allele_start: I64) -> Loci:
    chromosomes, positions = np.full(len(names), "", object), np.zeros(len(names), np.int64)
    return named_loci(first, np.array(names, object), chromosomes, positions, alleles, allele_start)


def dimensions(n: int, n_loci: int) -> str:
    return f"{counted(n, 'individual')} × {counted(n_loci, 'locus', 'loci')}"


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def some(names: list[str], most: int = 5) -> str:
    """The first few names, for a message."""
    return ", ".join(name[:40] for name in names[:most]) + (", ..." if len(names) > most else "")
