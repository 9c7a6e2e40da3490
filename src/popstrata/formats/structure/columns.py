"""What the first columns of a STRUCTURE file say about which of them are loci.

`codes[row, column]` holds the numbers in those columns, with -1 for anything negative or not a number.
"""

import re

import numpy as np

from popstrata.formats.labels import MISSING_WORDS
from popstrata_kernels.arrays import F64, I64, Bool

MAX_LEADING = 8
"""More leading columns than this are never inferred."""
SHORTEST_FRAGMENT = 40
"""Where no allele is below this, alleles are the lengths of microsatellites."""
NO_NUMBER = -(10**9)
_UNLIKELY, _FEW_LOCI = 0.02, 5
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
    leading, chances = foreign(codes, most), _chances_as_loci(copies, most)
    # The second column is the population far more often than it is a locus with no heterozygote.
    leading |= chances < np.where(np.arange(most) == 1, 2.5 * _UNLIKELY, _UNLIKELY)
    least = max(least, *(np.flatnonzero(leading) + 1).tolist(), 0)
    if most == 6 and chances[least:].prod() < _UNLIKELY:  # fastStructure's custom
        return most, most
    return least, next((j for j in range(least, most) if _plain_locus(copies[:, 0, j])), most)


def _chances_as_loci(copies: I64, first_locus: int) -> F64:
    """For each column before `first_locus`, the chance that a locus has no heterozygote and varies like it.

    That is the share of such loci, or what the heterozygosity of the others implies, if that is more.
    """
    columns, heterozygotes = copies[:, 0].T, (copies != copies[:, :1]).any(axis=1).sum(axis=0)[first_locus:]
    minor, expected = (np.array(list(map(measure, columns))) for measure in (_minor_count, _heterozygotes))
    outbred = min(int(heterozygotes.sum()) / max(float(expected[first_locus:].sum()), 1), 1)
    return np.array(
        [
            max(
                np.mean((heterozygotes == 0) & (2 * minor[first_locus:] >= minor[j])),
                np.exp(-outbred * expected[j]),
            )
            if minor[j]
            else _share_fixed(copies[:, :, j : j + 1], copies[:, :, first_locus:])
            for j in range(first_locus)
        ]
    )


def _share_fixed(like: I64, loci: I64) -> float:
    """Of loci[individual, copy, locus], those that have only the alleles of `like`, in the same copies."""
    alleles = like.max(axis=0)
    return float(
        ((loci.max(axis=0) == alleles) & ((loci == alleles) | (loci < 0)).all(axis=0)).all(axis=0).mean()
    )


def _plain_locus(column: I64) -> bool:
    """Whether one with no heterozygote is unlike populations, and unlike flags, which are 0 or 1 for all."""
    patchy = 0 < np.count_nonzero(column < 0) < len(column)
    return _minor_count(column) <= 2 and not in_blocks(column, 2) and bool(patchy or np.median(column) > 1)


def _heterozygotes(column: I64) -> float:
    """As many as random mating would give."""
    counts = np.unique(column[column >= 0], return_counts=True)[1]
    return float(counts.sum() - (counts**2).sum() / max(int(counts.sum()), 1))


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
        if not any(signs) and np.ptp(group, axis=0).any():
            return least, least + ploidy * (not alike and any(in_blocks(column, 2) for column in group.T))
        if not any(signs):
            # Constant columns are populations and flags, unless other loci have just that one genotype.
            rest = codes[:, least + ploidy :]
            loci = rest[:, : rest.shape[1] // ploidy * ploidy].reshape(len(codes), -1, ploidy).swapaxes(1, 2)
            if (
                ploidy == 1
                or loci.shape[2] < _FEW_LOCI
                or len(codes) < 5
                or _share_fixed(group[..., None], loci) >= _UNLIKELY
            ):
                return least, least + ploidy * bool(group.min() <= 1 or not (np.ptp(rest, axis=0) == 0).any())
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
