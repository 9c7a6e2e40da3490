"""New genotypes in terms of a run's loci and alleles."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from popstrata import store as stores
from popstrata.driver.assignment.matching import UNSEEN, Match
from popstrata.driver.assignment.reference import Reference
from popstrata.driver.panel import Selection
from popstrata.gathering import ranges
from popstrata.genotypes import CallBlock, Loci, offsets, pack
from popstrata.store import Store
from popstrata_kernels import fit
from popstrata_kernels.arrays import F32, F64, I16, I64
from popstrata_kernels.calls import unpack_calls
from popstrata_kernels.counts import index_planes
from popstrata_kernels.planes import MISSING, Planes

_BYTES_A_GENOTYPE, _BYTES_A_LOCUS = 64, 1000


@dataclass(frozen=True)
class Translation:
    store: Store
    reference: Reference
    match: Match
    block_bytes: int

    def _blocks(self) -> Iterator[tuple[I16, I64, I64]]:
        """Calls with the run's numbers, where each locus's alleles start, and their slots in the run."""
        source, n_individuals = Selection(self.store, self.match.loci), len(self.store.samples)
        step = max(self.block_bytes // (_BYTES_A_GENOTYPE * n_individuals + _BYTES_A_LOCUS), 1)
        run_start = self.reference.loci.allele_start
        for start in range(0, source.n_loci, step):
            stop = min(start + step, source.n_loci)
            slots = unpack_calls(index_planes(source.read_planes(start, stop), stop - start), n_individuals)
            numbers = self.match.numbers[source.allele_start[start] : source.allele_start[stop]]
            loci = self.match.in_run[start:stop]
            counts = run_start[loci + 1] - run_start[loci]
            yield (
                np.append(numbers, np.int16(MISSING))[slots],
                offsets(counts),
                ranges(run_start[loci], counts),
            )

    def write(self, path: Path) -> tuple[I64, F32]:
        """Write a store without the alleles that the run never saw.

        Frequencies must sum to 1, so the run's alleles that nobody here has become one more, at the end of
        their locus. Returns the loci that need it, and the frequencies [population, allele] with it.
        """
        present: list[I64] = []

        def packed() -> Iterator[tuple[Loci, Planes]]:
            for calls, allele_start, slots in self._blocks():
                blank, names = np.full(len(calls), "", object), slots.astype(str).astype(object)
                loci = Loci(blank, blank, np.zeros(len(calls), np.int64), names, allele_start)
                loci, planes = pack(CallBlock(loci, calls.clip(MISSING)))
                present.append(loci.alleles.astype(np.int64))
                yield loci, planes

        stores.write(path, self.store.samples, packed(), self.store.description, self.block_bytes)
        slots, run_start = np.concatenate(present), self.reference.loci.allele_start
        run_counts, in_run = np.diff(run_start), self.match.in_run
        counts = np.bincount(np.repeat(np.arange(len(run_counts)), run_counts)[slots])[in_run]
        lacking = np.flatnonzero(counts < run_counts[in_run])
        frequencies = self.reference.populations.frequencies
        others = frequencies.copy()
        others[:, slots] = 0
        rest = np.add.reduceat(others, run_start[:-1], axis=1)[:, in_run[lacking]]
        return lacking, np.insert(frequencies[:, slots], offsets(counts)[lacking + 1], rest, axis=1)

    def weigh(self, memberships: F64) -> tuple[F64, I64]:
        """The totals of `add_fit`, and each individual's copies of alleles that the run never saw."""
        totals, unseen = np.zeros((4, memberships.shape[1])), np.zeros(memberships.shape[1], np.int64)
        own = np.ascontiguousarray(memberships, np.float32)
        for calls, allele_start, slots in self._blocks():
            frequencies = np.ascontiguousarray(self.reference.populations.frequencies[:, slots])
            fit.add_fit(calls, allele_start, own, frequencies, totals)
            unseen += (calls == UNSEEN).sum(axis=(0, 1))
        return totals, unseen
