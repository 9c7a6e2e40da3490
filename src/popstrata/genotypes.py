"""Samples, loci and calls as every reader delivers them, and their packing into bit planes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from popstrata_kernels.arrays import I8, I64, Array, Bool
from popstrata_kernels.planes import ABSENT, Planes, pack_planes, tally_symbols

CASE, CONTROL, UNLABELLED = 1, 0, -1
MALE, FEMALE, UNKNOWN_SEX = 1, 2, 0


@dataclass(frozen=True)
class Samples:
    """Individuals in the input's order. Text is "" where the input gives none."""

    ids: list[str]
    families: list[str]
    groups: list[str]
    labels: I8
    sexes: I8 | None = None  # as the input states them
    chosen: Bool | None = None  # [the input's individual], where some were left out

    def __len__(self) -> int:
        return len(self.ids)

    def only(self, kept: Bool) -> Samples:
        if kept.all():
            return self
        chosen = np.ones(len(self), np.bool_) if self.chosen is None else self.chosen.copy()
        chosen[np.flatnonzero(chosen)] = kept
        ids, families, groups = (
            list(compress(text, kept)) for text in (self.ids, self.families, self.groups)
        )
        sexes = None if self.sexes is None else self.sexes[kept]
        return Samples(ids, families, groups, self.labels[kept], sexes, chosen)

    @property
    def family_column(self) -> dict[str, list[str]]:
        """What a table needs beside the IDs, where those repeat."""
        return {"family": self.families} if len(set(self.ids)) < len(self) and any(self.families) else {}


@dataclass(frozen=True)
class Loci:
    """A run of loci. Text arrays hold str objects, and an unknown position is 0."""

    names: Array
    chromosomes: Array
    positions: I64
    alleles: Array  # every locus's allele names, one locus after another
    allele_start: I64  # [locus + 1]

    def __len__(self) -> int:
        return len(self.names)


@dataclass(frozen=True)
class CallBlock:
    """calls[locus, copy, individual] is an index into the locus's alleles, MISSING or ABSENT."""

    loci: Loci
    calls: Array  # int8, or int16 where a locus has more than 127 alleles


def offsets(counts: Array | Sequence[int]) -> I64:
    """Where each of several consecutive runs starts, and where the last one ends."""
    starts = np.zeros(np.size(counts) + 1, np.int64)
    starts[1:] = counts
    return np.cumsum(starts, out=starts)


def pack(block: CallBlock) -> tuple[Loci, Planes]:
    """Pack calls, keeping only the alleles that were observed.

    Alleles are ordered by falling count and then by name, so the result does not depend on the order in
    which a file lists them, nor on how far its calls are padded with ABSENT.
    """
    loci, calls = block.loci, np.ascontiguousarray(block.calls)
    n_loci, width, n_individuals = calls.shape
    symbols_per_locus = np.diff(loci.allele_start) - ABSENT
    symbol_start = offsets(symbols_per_locus)
    locus = np.repeat(np.arange(n_loci), symbols_per_locus)
    symbol = np.arange(len(locus)) - symbol_start[locus] + ABSENT
    totals, digits = tally_symbols(calls, symbol_start)

    ploidy = np.full(n_loci, width, np.int16)
    padded = np.flatnonzero(totals[symbol_start[:-1]] >= n_individuals)
    if padded.size:
        present = np.sort(calls[padded], axis=1)[:, ::-1]
        ploidy[padded] = np.maximum((present != ABSENT).sum(axis=1).max(axis=1), 1)
        # Surplus copies become a value that no symbol matches.
        present[np.arange(width) >= ploidy[padded, None]] = ABSENT - 1
        calls = calls.copy()
        calls[padded] = present
        totals, digits = tally_symbols(calls, symbol_start)

    name_rank = np.zeros(len(locus), np.int64)
    name_rank[symbol >= 0] = np.unique(loci.alleles.astype(np.dtypes.StringDType()), return_inverse=True)[1]
    order = np.lexsort((name_rank, -totals, np.minimum(symbol, 0), locus))
    number, symbol, totals, digits = symbol, symbol[order], totals[order], digits[order]
    observed = (number >= 0) & (totals > 0)
    allele_start = offsets(np.bincount(locus[observed], minlength=n_loci))
    alleles = loci.alleles[(loci.allele_start[locus] + symbol)[observed]]

    used = (digits[:, None] >> np.arange(width.bit_length())) & 1
    owner, digit = (np.ascontiguousarray(axis) for axis in np.nonzero(used * (number != 0)[:, None]))
    bits = np.empty((len(owner), -(-n_individuals // 64)), np.uint64)
    pack_planes(calls, locus[owner], symbol[owner], digit, bits)
    planes = Planes(
        bits=bits,
        allele=number[owner].astype(np.int16),
        copies=(1 << digit).astype(np.int16),
        plane_start=offsets(np.bincount(locus[owner], minlength=n_loci)),
        allele_start=allele_start,
        ploidy=ploidy,
    )
    return Loci(loci.names, loci.chromosomes, loci.positions, alleles, allele_start), planes
