"""What the first columns of a STRUCTURE file say about which of them are loci.

`codes[row, column]` holds the numbers in those columns, with -1 for anything negative or not a number.
"""

import re

import numpy as np

from popstrata.formats.labels import MISSING_WORDS
from popstrata_kernels.arrays import I64, Bool

MAX_LEADING = 8
"""More leading columns than this are never inferred."""
SHORTEST_FRAGMENT = 40
"""Where no allele is below this, alleles are the lengths of microsatellites."""
NO_NUMBER = -(10**9)
_ALLELE = re.compile(r"[-−]?[0-9]{1,9}(\.0)?")


def allele_code(cell: str) -> int | None:
    """The number in a cell, NO_NUMBER for a word such as NA, and None for other text."""
    if _ALLELE.fullmatch(cell):
        return int(cell.removesuffix(".0").replace("−", "-"))
    return NO_NUMBER if cell.casefold() in MISSING_WORDS else None


def foreign(codes: I64, first_locus: int) -> Bool:
    """The columns before `first_locus` whose numbers are not of the kind that the loci hold."""
    before, loci = codes[:, :first_locus], codes[:, first_locus:]
    largest, alleles = before.max(axis=0), loci[loci > 0]
    if alleles.size and alleles.min() >= SHORTEST_FRAGMENT:
        return np.asarray((largest > 0) & (largest < min(SHORTEST_FRAGMENT, alleles.min() / 2)))
    if alleles.size and alleles.max() <= 4 and loci.shape[1] >= 6:
        # Bases go up to 4, but among many loci with only 1 and 2, a 3 is not a base.
        limit = 2 if alleles.max() <= 2 and loci.shape[1] >= 20 else 4
        zeros = ((before == 0).mean(axis=0) > 0.5) & ~(loci == 0).any()
        return np.asarray((largest > limit) | zeros)
    return np.zeros(before.shape[1], np.bool_)


def in_blocks(column: I64, length: int = 5) -> bool:
    """Whether each of several values comes in one long run, as populations do and alleles seldom do."""
    counts = np.unique(column, return_counts=True)[1]
    return bool(len(counts) == 1 + np.count_nonzero(np.diff(column)) > 1 and np.sort(counts)[-2] >= length)


def leading_in_rows(codes: I64, rows: int, least: int) -> tuple[int, int]:
    """The fewest and the most leading columns there can be, where an individual has several rows.

    Leading columns are the same in all of an individual's rows, but so is a locus without heterozygotes.
    """
    copies = codes.reshape(-1, rows, codes.shape[1])
    mixed = (copies != copies[:, :1]).any(axis=(0, 1))
    most = least + int(mixed[least:].argmax()) if mixed[least:].any() else codes.shape[1] - 1
    # A slip in one row makes a leading column look like a locus with a heterozygote.
    unlike = np.flatnonzero(foreign(codes, min(MAX_LEADING, codes.shape[1] // 2)))
    if (unlike >= most).any():
        return most, int(unlike[-1]) + 1
    if most <= least or most > MAX_LEADING:
        return least, most
    # How many individuals lack the commonest value: with a dozen, a locus would have heterozygotes.
    varied = np.array([_minor_count(column) >= 12 for column in copies[:, 0].T])
    leading = foreign(codes, most)
    if mixed[most:][varied[most:]].all() and varied[most:].any():
        leading |= varied[:most]
    least = max(least, *(np.flatnonzero(leading) + 1).tolist(), 0)
    # The chance that a locus has no heterozygote. Six leading columns are fastStructure's custom.
    chance = (np.count_nonzero(~mixed[most:]) + 1) / (len(mixed[most:]) + 1)
    return (most if chance ** (most - least if most == 6 else 1) < 0.02 else least), most


def _minor_count(column: I64) -> int:
    counts = np.unique(column[column >= 0], return_counts=True)[1]
    return int(counts.sum() - counts.max(initial=0))


def leading_in_one_row(codes: I64, ploidy: int, least: int) -> tuple[int, int]:
    """The fewest and the most leading columns there can be, given that `least` leaves whole loci."""
    reference = min(least + 2 * ploidy, MAX_LEADING)
    odd = foreign(codes, reference)
    while least + ploidy <= min(reference, codes.shape[1] - ploidy):
        group = codes[:, least : least + ploidy]
        alike = ploidy > 1 and (group == group[:, :1]).all()
        signs = [odd[least + j] or (in_blocks(column) and not alike) for j, column in enumerate(group.T)]
        if not any(signs):
            # Weaker signs: short runs, or a locus with one allele where hardly any other has.
            runs = not alike and any(in_blocks(column, 2) for column in group.T)
            constant = np.ptp(group) == 0 and (np.ptp(codes[:, least + ploidy :], axis=0) == 0).mean() < 0.2
            return least, least + ploidy * bool(runs or constant)
        if not all(sign or np.ptp(column) == 0 for sign, column in zip(signs, group.T, strict=True)):
            return least, least + ploidy
        least += ploidy
    return least, least


def like_a_locus(codes: I64, start: int) -> bool:
    """Whether two columns vary as the alleles of one diploid locus would."""
    pair = codes[:, start : start + 2]
    plain = not foreign(codes, start + 2)[start:].any() and not any(map(in_blocks, pair.T))
    return plain and bool(np.ptp(pair, axis=0).all()) and not unpaired(pair)


def unpaired(codes: I64) -> bool:
    """Whether neighbouring columns are too unlike to be the two alleles of one locus."""
    pairs = codes[:, : codes.shape[1] // 2 * 2].reshape(len(codes), -1, 2)
    missing = (pairs < 0).sum(axis=2)
    if (missing == 1).sum() > max(4, (missing == 2).sum()):
        return True
    # A locus's two columns share alleles, and unless each pair is sorted, their frequencies too.
    loci = pairs.transpose(1, 2, 0)
    shared = [max(np.isin(first, second).mean(), np.isin(second, first).mean()) for first, second in loci]
    difference = np.sign(pairs[..., 0] - pairs[..., 1])
    lopsided = difference.sum(axis=0) ** 2 > 16 * np.abs(difference).sum(axis=0)
    both_ways = (difference > 0).any(axis=0) & (difference < 0).any(axis=0)
    return bool((len(codes) >= 10 and np.mean(shared) < 0.6) or (lopsided & both_ways).mean() > 0.2)
