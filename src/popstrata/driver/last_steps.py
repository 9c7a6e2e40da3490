"""The long steps after the last sweep. Their progress is saved, so that a short job gets through them."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from popstrata import __version__
from popstrata.association.cohort import Cohort
from popstrata.association.doses import row_starts
from popstrata.association.loci import Alleles, all_models, batches_of, scan_loci
from popstrata.association.null import Fitted, NullModel
from popstrata.association.scores import Tests
from popstrata.chunks import Genotypes
from popstrata.driver import array_file
from popstrata.driver.folder import LAST_STEPS
from popstrata.driver.held_out import held_out_fit
from popstrata.driver.pacing import Saver
from popstrata.driver.site import Site
from popstrata.driver.study import Study
from popstrata.driver.work import Work
from popstrata.genotypes import offsets
from popstrata.sampler.chains import Chains
from popstrata.settings import Settings
from popstrata_kernels.arrays import F64, I64, Array, Bool

VERSION = 1
# A block of tests is long enough to pay for making its tester.
_GENOTYPES_A_BLOCK, _FEWEST_LOCI_A_BLOCK = 2**29, 2**14

Spans = list[tuple[int, int]]


class LastSteps:
    """While it is entered, a stop saves what has been done."""

    def __init__(self, site: Site, work: Work, folder: Path, run_id: str, sweeps: int) -> None:
        self._site, self._work, self._path = site, work, folder / LAST_STEPS
        self._owner = array_file.owner_of([__version__, run_id, sweeps, asdict(site.settings)])
        self._arrays = array_file.load(self._path, self._owner, VERSION) or {}
        self._saver, self._unsaved = Saver(self.save, work.resources.checkpoint_every), False

    def save(self) -> None:
        if self._work.durable and self._unsaved:
            with self._work.interrupts.patiently():
                array_file.save(self._path, self._owner, VERSION, self._arrays)
                self._unsaved = False

    def _keep(self, arrays: dict[str, Array]) -> None:
        self._arrays, self._unsaved = self._arrays | arrays, True
        self._saver.save_if_due()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind and issubclass(kind, KeyboardInterrupt | ConnectionError | ChildProcessError):
            self.save()

    def run_on(self, chains: Chains, without: list[int]) -> F64:
        if "memberships" not in self._arrays:
            self._keep({"memberships": self._site.run_on(chains, without)})
        return self._arrays["memberships"]

    def held_out(self) -> dict[str, float]:
        if "held_out" not in self._arrays:
            (found,) = self._site.each(_held_out, [self._site.settings])
            self._keep({"held_out": np.array([found["fit"], found["error"]])})
        return dict(zip(("fit", "error"), self._arrays["held_out"].tolist(), strict=True))

    def scan_loci(
        self,
        data: Genotypes,
        cohort: Cohort,
        weights: F64,
        marginal: Fitted,
        row_start: I64,
        admixed: bool,
        progress: Callable[[int], None],
    ) -> Alleles:
        """In blocks that depend on the data alone, so that one number says which are done."""
        size = max(_GENOTYPES_A_BLOCK // len(cohort.individuals), _FEWEST_LOCI_A_BLOCK)
        if data.n_loci <= size:
            return scan_loci(data, cohort, weights, marginal, row_start, admixed, progress)
        # In a grid, the populations may since have got other numbers.
        prefix = f"tests {zlib.crc32(weights.tobytes())} {size}"
        saved = int(self._arrays.get(f"{prefix}/done", [0])[0])
        columns = {name: self._arrays[name] for name in sorted(self._arrays) if f"{prefix}/column" in name}
        done = 0
        for null, loci in all_models(data, cohort, weights, marginal):
            left = []
            for spans in _blocks(loci, len(cohort.individuals), size):
                if done < saved:
                    done += _count(spans)
                else:
                    left.append(spans)
            test = partial(_test, weights, marginal, null, admixed)
            for spans, found in zip(left, self._site.each(test, left), strict=True):
                columns = columns or {
                    f"{prefix}/column {i:02}": np.zeros((row_start[-1], *own.shape[1:]), own.dtype)
                    for i, own in enumerate(found)
                }
                for column, own in zip(columns.values(), found, strict=True):
                    column[_rows(row_start, spans)] = own
                done += _count(spans)
                self._keep(columns | {f"{prefix}/done": np.array([done])})
                progress(done)
        *tests, frequencies, sizes = columns.values()
        return Alleles(row_start, Tests(*tests), frequencies, sizes)


def _held_out(study: Study, settings: Settings) -> dict[str, float]:
    study.release()
    with study.masked() as (shown, hidden):
        return held_out_fit(shown, hidden, settings, study.known)


def _count(spans: Spans) -> int:
    return sum(stop - start for start, stop in spans)


def _blocks(loci: Bool, n_individuals: int, size: int) -> Iterator[Spans]:
    """Of whole batches, because a test's last bits can depend on its batch."""
    spans: Spans = []
    count = 0
    for start, stop in batches_of(loci, n_individuals):
        spans.append((start, stop))
        if (count := count + stop - start) >= size:
            yield spans
            spans, count = [], 0
    if spans:
        yield spans


def _rows(row_start: I64, spans: Spans) -> I64:
    return np.concatenate([np.arange(row_start[start], row_start[stop]) for start, stop in spans])


def _test(
    weights: F64, marginal: Fitted, null: NullModel, admixed: bool, study: Study, spans: Spans
) -> list[Array]:
    assert study.cohort
    loci = np.zeros(study.data.n_loci, bool)
    for start, stop in spans:
        loci[start:stop] = True
    row_start = offsets(np.diff(row_starts(study.store.allele_start)) * loci)
    given = (study.data, study.cohort, weights, marginal, row_start, admixed)
    found = scan_loci(*given, lambda _: None, [(null, loci)])
    return [*found.tests, found.frequencies, found.sizes]
