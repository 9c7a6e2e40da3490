"""Assigns new individuals to a finished run's populations. The run's folder is only read."""

import contextlib
import json
import logging
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from popstrata import __version__, result
from popstrata.driver import budget, inputs
from popstrata.driver.assignment.matching import Match, match
from popstrata.driver.assignment.reference import FREQUENCIES, Reference, read_reference
from popstrata.driver.assignment.tables import interval_table, judge, membership_table
from popstrata.driver.assignment.translation import Translation
from popstrata.driver.folder import STORE, locked
from popstrata.driver.interrupts import Interrupts
from popstrata.driver.manifest import NAME
from popstrata.driver.progress import Progress
from popstrata.driver.recessive_alleles import WithUnseen
from popstrata.driver.stream import ChunkStream, Layout
from popstrata.errors import InputError
from popstrata.files import PARTIAL_SUFFIX, remove_partials, written_whole
from popstrata.formats import ReadOptions
from popstrata.formats.arrays import of_chosen
from popstrata.formats.result_tables import write_table
from popstrata.formats.source import counted, numbered, some
from popstrata.genotypes import Loci
from popstrata.importing import input_files, own_store
from popstrata.sampler.assigning import assign_memberships
from popstrata.sampler.draws import Thinned
from popstrata.settings import AssignOptions, Resources, Sheets
from popstrata.store import Store
from popstrata_kernels.arrays import F64, Array

log = logging.getLogger("popstrata")

_FILES = (result.ASSIGNMENT, "membership.tsv", "membership_intervals.tsv")
_ENOUGH_LOCI, _MANY_UNSEEN = 200, 0.25


@dataclass(frozen=True)
class Assigner:
    folder: Path
    out: Path
    options: AssignOptions
    resources: Resources

    def assign(self, genotypes: Any, read_options: ReadOptions, overwrite: bool) -> None:
        reference = read_reference(self.folder)
        self._check_out(overwrite)
        with (
            locked(self.out),
            Interrupts() as interrupts,
            interrupts.at_once("before anyone was assigned"),
            threadpool_limits(1, "blas"),
            self._imported(genotypes, read_options, interrupts) as store,
        ):
            found = self._match(store, reference)
            translation = Translation(store, reference, found, budget.import_bytes(self.resources))
            memberships, draws = self._memberships(translation)
            self._write(translation, memberships, draws)

    def _check_out(self, overwrite: bool) -> None:
        if any((self.out / name).exists() for name in (NAME, result.SUMMARY, FREQUENCIES)):
            raise InputError(f"{self.out} holds a run, whose tables would be lost. Give another --out.")
        for path in (self.out / name for name in _FILES):
            if path.exists() and not overwrite:
                raise InputError(
                    f"{path} already exists. Give another --out, or replace it with --overwrite."
                )

    @contextlib.contextmanager
    def _scratch(self, word: str) -> Iterator[Path]:
        """If the process is killed, the next to lock the folder removes a file with such a name."""
        path = self.out / f".{STORE}.{word}{PARTIAL_SUFFIX}"
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    @contextlib.contextmanager
    def _imported(self, genotypes: Any, options: ReadOptions, interrupts: Interrupts) -> Iterator[Store]:
        given = own_store(input_files(genotypes), options)
        with self._scratch("new") as path:
            if not given:
                no_labels = inputs.label_reader(Sheets(no_labels=True))
                inputs.import_to(path, genotypes, options, no_labels, self.resources, interrupts)
            with Store(given or path) as store:
                if given:
                    store.check_whole()
                yield store

    def _match(self, store: Store, reference: Reference) -> Match:
        new, run, n_new = store.read_loci(0, store.n_loci), reference.loci, store.n_loci_in_input
        n_in_run = reference.summary["input"].get("loci", reference.summary["loci"])
        first_names = of_chosen(numbered("locus", 0, n_new), store.chosen_loci)[:100]
        if set(first_names) <= set(new.names[:100]) and not new.positions.any() and n_new != n_in_run:
            raise InputError(
                f"The new loci have no names, so they must be the run's {n_in_run:,} in the same order, but "
                f"there are {n_new:,}. Give all of them, as missing if need be, or name them."
            )
        found = match(new, run)
        counts = found.counts
        least = self.options.min_loci or min(-(-len(run) // 2), _ENOUGH_LOCI)
        shared = counts["matched_by_name"] + counts["matched_by_position"]
        if 2 * counts["no_allele_in_common"] > shared:
            raise InputError(
                f"{counts['no_allele_in_common']:,} of the {shared:,} shared loci have no allele in common "
                f"with the run, whose alleles are like {_examples(run)}. New ones: {_examples(new)}. "
                "Name the alleles as the run's genotypes did."
            )
        if counts["loci_used"] < least <= shared:
            raise InputError(
                f"{shared:,} loci are shared, but only {counts['loci_used']:,} of them have calls "
                f"that can be used, and {least:,} are needed. Check the input's calls, or lower --min-loci."
            )
        if counts["loci_used"] < least:
            raise InputError(
                f"Only {counts['loci_used']:,} of the run's {len(run):,} ancestry loci can be used, and "
                f"{least:,} are needed. The run has {some(list(run.names[:4]), 3)} and the input has "
                f"{some(list(new.names[:4]), 3)}. Give loci the same names or positions, make the run "
                "with more loci (--ancestry-loci thinned or all), or lower --min-loci."
            )
        log.info(
            "Using {loci_used:,} of the run's {loci_in_run:,} ancestry loci. Matched by name: "
            "{matched_by_name:,}; by position: {matched_by_position:,}; on the other strand: "
            "{strand_flipped:,}. Left out for an unknown strand: {strand_unknown:,}; for no allele in "
            "common: {no_allele_in_common:,}. Alleles matched: {alleles_matched:,}; new to the run, and so "
            "missing: {alleles_unseen:,}".format(**counts)
        )
        if counts["alleles_unseen"] > _MANY_UNSEEN * counts["alleles_matched"]:
            log.warning("Many alleles are new to the run. Check that they were called in the same way.")
        return found

    def _memberships(self, translation: Translation) -> tuple[F64, Array | None]:
        reference, n_individuals = translation.reference, len(translation.store.samples)
        with self._scratch("matched") as path:
            lacking, frequencies = translation.write(path)
            populations = reference.populations._replace(frequencies=frequencies)
            with Store(path) as store:
                source = WithUnseen(store, lacking, np.full(len(lacking), "", object))
                layout = Layout(source, n_individuals, int)
                with ChunkStream(source, layout, *self._plan(layout, source, reference)) as data:
                    seed, show = reference.summary["seed"], Progress("sweeps").show
                    return assign_memberships(data, populations, self.options.draws, seed, show)

    def _plan(self, layout: Layout, source: WithUnseen, reference: Reference) -> tuple[int, int]:
        """The threads, and how many chunks stay in memory."""
        K, n_individuals = len(reference.populations.shares), layout.n_individuals
        admixed = reference.populations.admixed
        n_alleles = np.array([source.allele_start[b] - source.allele_start[a] for a, b, _ in layout.spans])
        # Under admixture each chunk is also held as copies: half a byte for an allele and an individual.
        sizes = layout.sizes + admixed * n_alleles * (n_individuals // 2 + 64)
        each_pair = 100 + admixed * (2 * Thinned.slots((1, K, n_individuals)) + 24 * K)
        shared = K * (8 * int(n_alleles.sum()) + n_individuals * each_pair)
        each_thread = int(4 * sizes.max() + 48 * K * n_alleles.max() + 24 * K * (K + 4) * n_individuals)
        allowed = budget.divide(self.resources, shared, each_thread, "assignment", ", or fewer individuals")
        resident = np.searchsorted(np.cumsum(sizes), allowed.spare_bytes * admixed, side="right")
        return allowed.threads, int(resident)

    def _write(self, translation: Translation, memberships: F64, draws: Array | None) -> None:
        """The summary goes first and comes last, so that it only ever stands beside its own tables."""
        samples, run = translation.store.samples, translation.reference.summary
        *_, admixed, alphas = translation.reference.populations
        best = np.arange(len(memberships))[:, None] == memberships.argmax(axis=0)
        fits = judge(*translation.weigh(memberships if admixed else best * 1.0))
        tables = {"membership": [membership_table(samples, memberships, fits)]}
        if draws is not None:
            tables["membership_intervals"] = interval_table(samples, draws, self.options.interval)
        summary = {
            "version": result.ASSIGNMENT_VERSION,
            "K": run["K"],
            "ancestry": "admixed" if admixed else "discrete",
            "alpha": None if alphas is None else alphas.tolist(),
            "individuals": len(samples),
            "outliers": int(fits["outlier"].sum()),
            "population_shares": memberships.mean(axis=1).tolist(),
            "match": translation.match.counts,
            "run": {"folder": str(self.folder.resolve()), "seed": run["seed"], "sweeps": run["sweeps"]},
            "input": {"description": translation.store.description, "fingerprint": translation.store.digests},
            "settings": asdict(self.options),
            "versions": {"popstrata": __version__},
            "tables": list(tables),
        }
        for path in (self.out / name for name in _FILES):
            path.unlink(missing_ok=True)
            remove_partials(path)
        for name, blocks in tables.items():
            write_table(self.out / f"{name}.tsv", blocks)
        with written_whole(self.out / result.ASSIGNMENT) as partial:
            partial.write_text(json.dumps(summary, indent=1) + "\n")
        if empty := [name for name, n in zip(samples.ids, fits["loci_used"], strict=True) if not n]:
            found = counted(len(empty), "individual")
            log.warning("The memberships of %s with no calls are only the prior's: %s", found, some(empty))
        if 2 * summary["outliers"] > len(samples) > 2:
            log.warning("Most individuals fit none of the populations. Check that alleles are named alike.")


def _examples(loci: Loci) -> str:
    return some(list(dict.fromkeys(loci.alleles[:20])), 4)
