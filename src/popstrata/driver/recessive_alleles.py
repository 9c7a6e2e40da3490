"""Finds the users' recessive alleles in a store, and makes room for those that nobody shows."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from popstrata.errors import InputError
from popstrata.formats.labels import as_number
from popstrata.formats.source import counted, some
from popstrata.genotypes import Loci
from popstrata.store import Store
from popstrata_kernels.arrays import I16, I64, Array
from popstrata_kernels.completion import DOSAGE_ONLY, NONE
from popstrata_kernels.planes import Planes

log = logging.getLogger("popstrata")
_LOCI_AT_ONCE = 8192


class Hidden(NamedTuple):
    """With loci in the store's order."""

    numbers: I16  # [locus] the recessive allele's number, or NONE or DOSAGE_ONLY
    unseen: I64  # the loci whose recessive allele is in no call
    names: Array  # of those alleles


def _number_of(name: str, alleles: list[str]) -> int:
    """By name, or as a spreadsheet may have changed it. An unknown allele comes after the others."""
    for fold in (str, str.upper, as_number):
        folded: list[object] = list(map(fold, alleles))
        if fold(name) is not None and fold(name) in folded:
            return folded.index(fold(name))
    return len(alleles)


def recessive_names(given: Sequence[object], n_loci: int) -> list[str]:
    if not hasattr(given, "__len__") or isinstance(given, Mapping) or len(given) != n_loci:
        raise InputError(
            f"recessive= must name an allele for each of the {n_loci:,} loci, in the input's order. "
            'Give "" where a locus has none.'
        )
    # NaN, which is how pandas reads an empty cell, differs from itself.
    return ["" if x is None or x != x else str(x).strip() for x in given]


def find_hidden(recessive: Sequence[str], store: Store) -> Hidden:
    """From a name for each locus in the input's order: an allele, "" for none, or "*" for unknown dosage."""
    names, numbers = np.array(recessive, object)[store.input_index], np.full(store.n_loci, NONE, np.int16)
    for start in range(0, store.n_loci, _LOCI_AT_ONCE):
        loci = store.read_loci(start, min(start + _LOCI_AT_ONCE, store.n_loci))
        for locus, name in enumerate(names[start : start + len(loci)]):
            if name and (alleles := loci.alleles[slice(*loci.allele_start[locus : locus + 2])].tolist()):
                numbers[start + locus] = DOSAGE_ONLY if name == "*" else _number_of(name, alleles)
    unseen = np.flatnonzero(numbers == np.diff(store.allele_start))
    ambiguous = counted(int(np.sum(numbers != NONE)), "locus", "loci")
    log.info("Genotypes are ambiguous at %s", ambiguous)
    if len(unseen):
        shown = some(list(dict.fromkeys(names[unseen])))
        log.info("At %d of them the recessive allele is in no call, and is a null: %s", len(unseen), shown)
    return Hidden(numbers, unseen, names[unseen])


class WithUnseen:
    """A store as a PlaneSource, with one more allele, which has no copies, at the end of some rising loci.

    That allele has an empty plane, since a locus with two alleles is expected to have one.
    """

    def __init__(self, store: Store, loci: I64, names: Array) -> None:
        self._store, self._unseen, self._names = store, loci, names
        self.n_loci, self.chromosome_start = store.n_loci, store.chromosome_start
        self.input_index, self.samples = store.input_index, store.samples
        added = np.searchsorted(loci, np.arange(store.n_loci + 1))
        self.plane_start: I64 = store.plane_start + added
        self.allele_start: I64 = store.allele_start + added

    def _within(self, start: int, stop: int) -> slice:
        return slice(*np.searchsorted(self._unseen, [start, stop]))

    def read_planes(self, start: int, stop: int) -> Planes:
        planes, loci = self._store.read_planes(start, stop), self._unseen[self._within(start, stop)] - start
        ends = planes.plane_start[loci + 1]
        return Planes(
            np.insert(planes.bits, ends, 0, axis=0),
            np.insert(planes.allele, ends, np.diff(planes.allele_start)[loci]),
            np.insert(planes.copies, ends, 1),
            self.plane_start[start : stop + 1] - self.plane_start[start],
            self.allele_start[start : stop + 1] - self.allele_start[start],
            planes.ploidy,
        )

    def read_loci(self, start: int, stop: int) -> Loci:
        loci, own = self._store.read_loci(start, stop), self._within(start, stop)
        ends = loci.allele_start[self._unseen[own] - start + 1]
        return replace(
            loci,
            alleles=np.insert(loci.alleles, ends, self._names[own]),
            allele_start=self.allele_start[start : stop + 1] - self.allele_start[start],
        )
