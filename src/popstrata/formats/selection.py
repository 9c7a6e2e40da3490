"""Selecting samples and loci as they are read, in PLINK's order: by name and place, --mind, --geno, --maf."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from popstrata.blocks import PackedBlock, of_individuals, of_loci, packed
from popstrata.errors import InputError
from popstrata.formats.lists import listed_loci, listed_samples
from popstrata.formats.read_options import ReadOptions
from popstrata.formats.regions import Regions, plink_numbers, read_chromosomes, read_regions
from popstrata.formats.source import MAX_LOCI, Source, check_size, counted, some
from popstrata.genotypes import Loci, Samples
from popstrata_kernels.arrays import F64, I64, Bool
from popstrata_kernels.planes import MISSING, Planes
from popstrata_kernels.repacking import add_uncalled

log = logging.getLogger("popstrata")

_LEAVING_OUT = ("--exclude", "--not-chr", "--not-region")
_SLACK = 1e-12  # a share that equals its threshold passes


class Selection:
    """`progress` gets the loci read and, where it is known, their total."""

    def __init__(
        self,
        source: Source,
        options: ReadOptions,
        block_bytes: int,
        progress: Callable[[int, int | None], None],
    ) -> None:
        self._source, self._options, self._block_bytes, self._progress = (
            source,
            options,
            block_bytes,
            progress,
        )
        self._lists = {
            flag: listed_loci(given)
            for flag, given in (("--extract", options.extract), ("--exclude", options.exclude))
            if given is not None
        }
        self._regions: dict[str, Regions] = {
            flag: read(text, flag)
            for flag, read, text in (
                ("--chr", read_chromosomes, options.chr),
                ("--not-chr", read_chromosomes, options.not_chr),
                ("--region", read_regions, options.region),
                ("--not-region", read_regions, options.not_region),
            )
            if text is not None
        }
        self._individuals = np.arange(len(source.samples))
        self._lost_individuals: dict[str, int] = {}
        self._lost_loci: Counter[str] = Counter()
        self._matched: Counter[str] = Counter()
        self._chromosomes: dict[str, None] = {}
        self._places: list[I64] = []
        self._n_read = self.n_passed = 0

    def listed_samples(self) -> Samples:
        """After --keep and --remove."""
        everyone = samples = self._source.samples
        for flag, given in (("--keep", self._options.keep), ("--remove", self._options.remove)):
            if given is not None:
                listed = listed_samples(given, everyone, flag)[self._individuals]
                samples = self._only(samples, listed == (flag == "--keep"), flag)
        return samples

    def called_samples(self, samples: Samples) -> Samples:
        """After --mind, which takes a pass of its own over the genotypes."""
        if self._options.mind is None:
            return samples
        (missing, absent), copies = np.zeros((2, len(samples)), np.int64), 0
        for block, _ in self._named_blocks():
            add_uncalled(block.planes, missing, absent)
            copies += int(block.planes.ploidy.sum())
        return self._only(samples, missing <= (self._options.mind + _SLACK) * (copies - absent), "--mind")

    def _only(self, samples: Samples, kept: Bool, flag: str) -> Samples:
        if not kept.any():
            raise InputError(f"{flag} leaves none of the {counted(len(samples), 'individual')}. Loosen it.")
        self._lost_individuals[flag], self._individuals = int((~kept).sum()), self._individuals[kept]
        return samples.only(kept)

    def blocks(self) -> Iterator[PackedBlock]:
        """The loci that pass, for the individuals who did."""
        geno, maf = self._options.geno, self._options.maf
        for block, places in self._named_blocks():
            if geno is not None or maf is not None:
                missing, minor = _shares(block.planes, len(self._individuals))
                kept = np.ones(len(places), np.bool_)
                if geno is not None:
                    self._narrow(kept, missing <= geno + _SLACK, "--geno")
                if maf is not None:
                    self._narrow(kept, minor >= maf - _SLACK, "--maf")
                block, places = of_loci(block, np.flatnonzero(kept)), places[kept]
            if len(places):
                self._places.append(places)
                self.n_passed += len(places)
                yield block
        self._check()

    def places(self) -> tuple[I64, int]:
        """Where in the input each of the loci that passed is, and how many the input has."""
        places, order = np.concatenate(self._places), self._source.input_index
        return places if order is None else order[places], self._n_read

    def _named_blocks(self) -> Iterator[tuple[PackedBlock, I64]]:
        """The loci that pass by name and place, and their numbers."""
        self._n_read, self._lost_loci, self._matched = 0, Counter(), Counter()
        for block in self._source.blocks(self._block_bytes):
            first, self._n_read = self._n_read, self._n_read + len(block.loci)
            check_size(self._source.description, self._n_read, MAX_LOCI, "loci")
            chosen = np.flatnonzero(self._named(block.loci))
            if len(chosen):
                whole = len(self._individuals) == len(self._source.samples)
                result = packed(block if whole else of_individuals(block, self._individuals))
                yield (result if len(chosen) == len(block.loci) else of_loci(result, chosen)), first + chosen
            self._progress(self._n_read, self._source.n_loci)

    def _named(self, loci: Loci) -> Bool:
        kept = np.ones(len(loci), np.bool_)
        for flag, (names, _) in self._lists.items():
            listed = np.fromiter(map(names.__contains__, loci.names), np.bool_, len(loci))
            self._matched[flag] += int(listed.sum())
            self._narrow(kept, listed != (flag in _LEAVING_OUT), flag)
        for flag, regions in self._regions.items():
            self._chromosomes |= dict.fromkeys(loci.chromosomes)
            if regions.may_mean(set(loci.chromosomes)):
                regions.rename(self._plink_numbers)
            self._narrow(kept, regions.holds(loci) != (flag in _LEAVING_OUT), flag)
        return kept

    @cached_property
    def _plink_numbers(self) -> dict[str, str]:
        """23 is X in human files and an autosome in cattle, so this takes a pass over all the names."""
        sizes: Counter[str] = Counter()
        for block in self._source.blocks(self._block_bytes):
            sizes.update(block.loci.chromosomes)
            self._progress(self._n_read, self._source.n_loci)
        if numbers := plink_numbers(sizes):
            log.info("X, Y, XY and MT are selected as chromosomes 23 to 26. If that is wrong, give numbers.")
        return numbers

    def _narrow(self, kept: Bool, passes: Bool, flag: str) -> None:
        self._lost_loci[flag] += int((kept & ~passes).sum())
        kept &= passes

    def _check(self) -> None:
        description = self._source.description
        if not self._n_read:
            raise InputError(f"There are no loci in {description}. Check the filters that made it.")
        for flag, (_, count) in self._lists.items():
            if self._matched[flag] < count:
                log.warning(
                    f"The genotypes have {self._matched[flag]:,} of the {count:,} loci that {flag} lists"
                )
        for flag, regions in self._regions.items():
            if unmet := [name for name in regions.spans if name not in regions.met]:
                own = some([name for name in self._chromosomes if name], 30) or "no chromosomes"
                log.warning(f"{flag} names {some(unmet).upper()}, which the genotypes lack. They have {own}.")
        if not self._places:
            raise InputError(f"No locus is left of {description}. {self.in_words()}. Loosen these.")

    def in_words(self) -> str:
        lost = [f"{counted(count, 'individual')} by {flag}" for flag, count in self._lost_individuals.items()]
        lost += [f"{counted(count, 'locus', 'loci')} by {flag}" for flag, count in self._lost_loci.items()]
        return f"Left out: {', '.join(lost)}" * bool(lost)


def _shares(planes: Planes, n: int) -> tuple[F64, F64]:
    """Each locus's share of copies that are missing, and of called ones that are not the commonest allele."""
    locus = np.repeat(np.arange(len(planes.ploidy)), np.diff(planes.plane_start))
    copies = np.bitwise_count(planes.bits).sum(axis=1, dtype=np.int64) * planes.copies
    missing, minor, absent = (
        np.bincount(locus, copies * kind, len(planes.ploidy))
        for kind in (planes.allele == MISSING, planes.allele > 0, planes.allele < MISSING)
    )
    present = n * planes.ploidy.astype(np.int64) - absent
    return missing / present.clip(1), minor / (present - missing).clip(1)
