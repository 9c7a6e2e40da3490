"""Starting and resuming runs."""

import logging
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from popstrata.driver import budget, checkpoint, inputs
from popstrata.driver.folder import STORE, locked, remove_other_modes, run_files
from popstrata.driver.interrupts import Interrupts
from popstrata.driver.manifest import NAME, Manifest
from popstrata.driver.output import write_results
from popstrata.driver.progress import Progress, duration
from popstrata.driver.stream import ChunkStream, Layout
from popstrata.driver.tables import TableBuilder
from popstrata.errors import InputError, Interrupted
from popstrata.files import PARTIAL_SUFFIX
from popstrata.formats.labels import describe_labels
from popstrata.genotypes import UNLABELLED, Samples
from popstrata.importing import write_store
from popstrata.sampler.candidates import LARGEST_SCANNED_SET
from popstrata.sampler.chains import Chains
from popstrata.sampler.schedule import Schedule
from popstrata.sampler.sets import SetSpace
from popstrata.settings import Resources
from popstrata.store import Store
from popstrata.summary.findings import Findings, summarise
from popstrata_kernels.arrays import Array

log = logging.getLogger("popstrata")


class Run:
    """A run in a folder. One that is not `durable` lives in a temporary folder and saves no checkpoints."""

    def __init__(self, folder: Path, resources: Resources, durable: bool = True) -> None:
        self._folder, self._resources, self._durable = folder, resources, durable
        self._interrupts = Interrupts()

    def start(self, manifest: Manifest, arrays: inputs.Arrays, overwrite: bool) -> None:
        with locked(self._folder), self._interrupts:
            used = {Path(path).resolve() for path in (*manifest.inputs, *manifest.files)}
            earlier = [path for path in run_files(self._folder) if str(path.absolute()) != manifest.store]
            if clash := [path for path in earlier if path.resolve() in used]:
                raise InputError(
                    f"The input {clash[0]} would be replaced by the run's own file. Give another --out."
                )
            if earlier and not overwrite:
                raise InputError(
                    f"{self._folder} already holds {earlier[0].name}. Give another --out, continue that "
                    f"run with `popstrata resume {self._folder}`, or replace it with --overwrite."
                )
            if not earlier:
                manifest.save(self._folder)  # from here on, a killed run can be resumed
            try:
                self._prepare(manifest, arrays, earlier)
            except Exception:
                if not earlier:
                    (self._folder / NAME).unlink(missing_ok=True)
                raise
            self._sample(manifest, resuming=False)

    def resume(self, sweeps: int | None) -> None:
        Manifest.load(self._folder)  # so that a wrong path is not made into a folder
        with locked(self._folder), self._interrupts:
            manifest = Manifest.load(self._folder)
            inputs.check_sources_unchanged(manifest)
            if not manifest.digests:
                if manifest.given_in_memory:
                    raise InputError(
                        f"The run in {self._folder} was stopped before its arrays were saved. "
                        "Start it again with overwrite=True."
                    )
                self._prepare(manifest, inputs.Arrays(), [])
            self._sample(manifest, resuming=True, sweeps=sweeps)

    def _prepare(self, manifest: Manifest, arrays: inputs.Arrays, earlier: list[Path]) -> None:
        """Import and check everything. Only then is an earlier run removed."""
        staged, progress = self._folder / f".{STORE}{PARTIAL_SUFFIX}", Progress("loci read")
        labels_for = inputs.label_reader(manifest.sheets, arrays.labels)

        def show(done: int, total: int | None) -> None:
            if self._interrupts.received:
                raise self._interruption("while importing", resumable=not earlier)
            progress.show(done, total)

        def complete(samples: Samples) -> None:
            manifest.groups = inputs.groups_of(samples, manifest.sheets, arrays.groups)
            manifest.labels = samples.labels.tolist()
            inputs.check_samples(replace(samples, groups=manifest.groups), manifest)

        try:
            if manifest.store is None:
                source = [Path(path) for path in manifest.inputs] or arrays.genotypes
                block_bytes = budget.import_bytes(self._resources)
                write_store(
                    source,
                    staged,
                    manifest.read_options,
                    block_bytes=block_bytes,
                    labels_for=labels_for,
                    progress=show,
                )
            with Store(Path(manifest.store or staged)) as store:
                samples = store.samples
                if manifest.store:
                    samples = replace(samples, labels=labels_for(samples)) if labels_for else samples
                    log.info(
                        "Using %s, from %s: %s",
                        store.path,
                        store.description,
                        describe_labels(samples.labels),
                    )
                complete(samples)
                self._plan(store, manifest)
                manifest.digests = store.digests
            for path in earlier:
                path.unlink()
            if manifest.store is None:
                staged.replace(self._folder / STORE)
            manifest.save(self._folder)
        finally:
            staged.unlink(missing_ok=True)

    def _plan(self, store: Store, manifest: Manifest) -> tuple[SetSpace, Layout, budget.Budget]:
        settings, labelled = manifest.settings, any(label != UNLABELLED for label in manifest.labels)
        space = SetSpace(store.chromosome_start, settings.window, settings.max_set_size * labelled)
        inputs.check_search(store, space, settings)
        searched = space.max_size if settings.method == "paper" else min(space.max_size, LARGEST_SCANNED_SET)
        layout = Layout(store, len(store.samples), lambda stop: space.horizon(stop, searched))
        return space, layout, budget.plan(store, layout, settings, self._resources, labelled)

    def _sample(self, manifest: Manifest, resuming: bool, sweeps: int | None = None) -> None:
        # One thread for BLAS, because its sums depend on how many it has.
        with Store(Path(manifest.store or self._folder / STORE)) as store, threadpool_limits(1, "blas"):
            saved = None
            if resuming:
                inputs.check_store_unchanged(store, manifest)
                saved = checkpoint.load(self._folder, manifest.run_id)
                _extend(manifest, saved, sweeps)
            samples = replace(
                store.samples, labels=np.array(manifest.labels, np.int8), groups=manifest.groups
            )
            space, layout, plan = self._plan(store, manifest)
            with ChunkStream(store, layout, plan.threads, plan.resident_chunks) as data:
                chains = Chains(data, samples.labels, manifest.settings, space)
                chains.start(samples.groups) if saved is None else chains.restore(saved)
                del saved
                if resuming and not chains.schedule.finished:
                    manifest.resumed_at.append(chains.schedule.sweep)
                    manifest.save(self._folder)
                findings = self._advance(chains, data, manifest, plan)
                data.release()
                remove_other_modes(self._folder)
                builder = TableBuilder(store, data, samples, manifest.settings, chains, findings)
                write_results(builder, manifest, self._folder)
        if findings.problems:
            advice = (
                f" `popstrata resume {self._folder} --sweeps {2 * chains.schedule.sweep}` runs on."
                * self._durable
            )
            log.warning(
                "Not converged after %s sweeps: %s.%s",
                f"{chains.schedule.sweep:,}",
                "; ".join(findings.problems),
                advice,
            )

    def _advance(
        self, chains: Chains, data: ChunkStream, manifest: Manifest, plan: budget.Budget
    ) -> Findings:
        settings, schedule, progress = manifest.settings, chains.schedule, Progress("sweeps")
        streamed = f", reading {data.n_chunks - plan.resident_chunks} of {data.n_chunks} chunks from disk" * (
            plan.resident_chunks < data.n_chunks
        )
        log.info(
            "Sampling from sweep %d: method %s, K = %d, chains %d, seed %d, threads %d%s",
            schedule.sweep,
            settings.method,
            settings.K,
            settings.chains,
            settings.seed,
            plan.threads,
            streamed,
        )
        began = saved_at = time.monotonic()
        findings = None
        while not schedule.finished:
            chains.sweep()
            findings = summarise(data, chains.draws(), settings) if schedule.checks else None
            # Chains in a lesser mode get one more start before they are believed.
            if findings and findings.settled and not (findings.laggards and schedule.has_another_try):
                schedule.stopped = True
            elif findings and schedule.try_again():
                chains.start_over(findings.laggards, manifest.groups)
            stop = self._interrupts.received
            due = time.monotonic() - saved_at >= self._resources.checkpoint_every
            if self._durable and (stop or due or schedule.finished):
                checkpoint.save(self._folder, manifest.run_id, chains.snapshot())
                saved_at = time.monotonic()
            if stop:
                raise self._interruption(f"after sweep {schedule.sweep:,}", resumable=True)
            progress.show(schedule.sweep, schedule.limit, at_most=settings.sweeps is None)
        log.info("Reached sweep %s in %s", f"{schedule.sweep:,}", duration(time.monotonic() - began))
        return findings or summarise(data, chains.draws(), settings)

    def _interruption(self, when: str, resumable: bool) -> Interrupted:
        advice = f" Continue with `popstrata resume {self._folder}`." * (resumable and self._durable)
        return Interrupted(f"Interrupted {when}.{advice}", self._interrupts.received)


def _extend(manifest: Manifest, saved: dict[str, Array] | None, sweeps: int | None) -> None:
    """Set a new length, with the burn-in that the chains have had."""
    if sweeps is None:
        return
    schedule = Schedule(manifest.settings)
    if saved is not None:
        schedule.restore(saved["schedule"])
    settings = replace(manifest.settings, sweeps=sweeps, burn_in=schedule.burn_in)
    if sweeps < schedule.sweep:
        raise InputError(
            f"--sweeps is {sweeps}, but {schedule.sweep} are already done. "
            f"Give the total wanted, {schedule.sweep} or more."
        )
    manifest.settings = settings
