"""What every reader takes and gives."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from popstrata.blocks import Block
from popstrata.genotypes import UNLABELLED, Loci, Samples
from popstrata.options import option
from popstrata_kernels.arrays import I8, I64, Array

MAX_ALLELES = 32_767
# Larger blocks are no quicker, because they leave the processor's cache.
_MAX_BLOCK_BYTES = 1 << 25
_LOCUS_BYTES = 1_000  # names as Python objects, and the tallies of packing


@dataclass(frozen=True)
class ReadOptions:
    """How to read the input. What is None is inferred from the file."""

    format: str | None = option(None, "bed, ped, vcf, structure or npy, where name and content mislead")
    mainparams: str | None = option(None, "STRUCTURE format: a mainparams file that gives the layout")
    header_rows: int | None = option(None, "STRUCTURE format: rows above the first individual, names first")
    leading_columns: int | None = option(
        None, "STRUCTURE format: columns before the first locus, the ID included"
    )
    id_column: int | None = option(
        None, "STRUCTURE format: 1 if the first column holds IDs, 0 if there are none"
    )
    population_column: int | None = option(None, "STRUCTURE format: the column of populations, or 0 for none")
    phenotype_column: int | None = option(None, "STRUCTURE format: the column of case/control labels")
    rows_per_individual: int | None = option(None, "STRUCTURE format: 1, or the ploidy")
    ploidy: int | None = option(None, "STRUCTURE format: allele copies at a locus")
    missing_code: int | None = option(None, "STRUCTURE format: the number that marks a missing allele")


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
