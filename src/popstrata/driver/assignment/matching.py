"""Which of a run's loci and alleles those of new genotypes are."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from popstrata.gathering import ranges
from popstrata.genotypes import Loci
from popstrata_kernels.arrays import I16, I64, Array, Bool

UNSEEN = -2
"""In place of an allele's number in the run."""
_OTHER_STRAND = {"A": "T", "C": "G", "G": "C", "T": "A"}
_STRAYS = 0.002  # so small a share of SNPs may seem flipped because they have a third allele


@dataclass(frozen=True)
class Match:
    loci: I64  # the new loci that can be used, rising
    in_run: I64  # their places among the run's
    numbers: I16  # [allele of those loci] its number at the run's locus, or UNSEEN
    counts: dict[str, int]


def _pair(ours: Array, theirs: Array) -> I64:
    """Where each of our keys is among theirs, or -1. A key that is None or repeated matches nothing."""
    left, right = (
        pd.Series(keys, dtype=object).dropna().drop_duplicates(keep=False) for keys in (ours, theirs)
    )
    found = np.full(len(ours), -1)
    found[left.index] = np.append(right.index, -1)[pd.Index(right).get_indexer(pd.Index(left))]
    return found


def _places(loci: Loci, wanted: Bool) -> Array:
    keys, wanted = np.full(len(loci), None), wanted & (loci.positions > 0)
    places = zip(loci.chromosomes[wanted], loci.positions[wanted].tolist(), strict=True)
    keys[wanted] = [f"{name.upper().removeprefix('CHR')}:{position}" for name, position in places]
    return keys


def _plain(allele: str) -> str:
    return allele.lstrip("0") or "0" if allele.isdecimal() else allele.upper()


def _numbers(alleles: Array, in_run: I64, run: Loci) -> tuple[I64, I64]:
    """Each allele's number at its locus of the run, as it is written and on the other strand."""
    codes, names = pd.factorize(np.concatenate([run.alleles, alleles]))
    plain = list(map(_plain, names))
    both, kinds = pd.factorize(np.array(plain + [_OTHER_STRAND.get(name, "") for name in plain], object))
    written, flipped = both.reshape(2, -1)[:, codes]
    first = len(run.alleles)
    keys = np.repeat(np.arange(len(run)), np.diff(run.allele_start)) * len(kinds) + written[:first]
    known, slots = np.unique(keys, return_index=True)

    def look_up(kind: I64) -> I64:
        found = pd.Index(known).get_indexer(in_run * len(kinds) + kind[first:])
        return np.where(found < 0, UNSEEN, slots[found] - run.allele_start[in_run])

    return look_up(written), look_up(flipped)


def match(new: Loci, run: Loci) -> Match:
    """By name, or else by place. A SNP that fits either strand follows the others, if they agree."""
    in_run = _pair(new.names, run.names)
    named = in_run >= 0
    free = np.bincount(in_run[named], minlength=len(run)) == 0
    in_run = np.where(named, in_run, _pair(_places(new, ~named), _places(run, free)))
    loci = np.flatnonzero((in_run >= 0) & (np.diff(new.allele_start) > 0))
    sizes = np.diff(new.allele_start)[loci]
    owner, alleles = (
        np.repeat(np.arange(len(loci)), sizes),
        new.alleles[ranges(new.allele_start[loci], sizes)],
    )
    written, other = _numbers(alleles, in_run[loci][owner], run)

    def count(chosen: Bool) -> Array:
        return np.bincount(owner, chosen, len(loci))

    fits, fits_other = count(written < 0) == 0, count(other < 0) == 0
    is_snp = count(~np.isin(alleles, [*"ACGTacgt"])) == 0
    flipped, either, straight = fits_other & ~fits, fits_other & fits, fits & ~fits_other & is_snp
    share = flipped.sum() / max(flipped.sum() + straight.sum(), 1)
    flipped |= either & (share > 1 - _STRAYS)
    doubtful = either & (_STRAYS < share <= 1 - _STRAYS)
    numbers = np.where(flipped[owner], other, written)
    shares_an_allele = count(numbers >= 0) > 0
    used = shares_an_allele & ~doubtful
    counts = {
        "loci_in_run": len(run),
        "loci_in_input": len(new),
        "matched_by_name": named[loci].sum(),
        "matched_by_position": (~named[loci]).sum(),
        "strand_flipped": flipped.sum(),
        "strand_unknown": doubtful.sum(),
        "no_allele_in_common": (~shares_an_allele).sum(),
        "loci_used": used.sum(),
        "alleles_matched": (numbers[used[owner]] >= 0).sum(),
        "alleles_unseen": (numbers[used[owner]] < 0).sum(),
    }
    whole = {name: int(value) for name, value in counts.items()}
    return Match(loci[used], in_run[loci[used]], numbers[used[owner]].astype(np.int16), whole)
