"""Starting and resuming runs."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from popstrata.driver import checkpoint, covariate_file, inputs
from popstrata.driver.analysis import analyse
from popstrata.driver.folder import STORE, locked, remove_other_modes, remove_stale_pairs, to_replace
from popstrata.driver.interrupts import Interrupts
from popstrata.driver.manifest import NAME, Manifest
from popstrata.driver.output import write_results
from popstrata.driver.sampling import advance
from popstrata.driver.study import open_study, plan
from popstrata.driver.tables import TableBuilder
from popstrata.errors import InputError
from popstrata.files import PARTIAL_SUFFIX
from popstrata.formats.labels import describe_labels
from popstrata.genotypes import UNLABELLED
from popstrata.sampler.chains import Chains
from popstrata.sampler.known import Known
from popstrata.sampler.schedule import Schedule
from popstrata.settings import Resources
from popstrata.store import Store
from popstrata.summary.findings import Findings

log = logging.getLogger("popstrata")


class Run:
    """A run in a folder. One that is not `durable` lives in a temporary folder and saves no checkpoints."""

    def __init__(self, folder: Path, resources: Resources, durable: bool = True) -> None:
        self._folder, self._resources, self._durable = folder, resources, durable
        self._interrupts = Interrupts()

    def start(self, manifest: Manifest, arrays: inputs.Arrays, overwrite: bool) -> None:
        with locked(self._folder), self._interrupts:
            earlier = to_replace(self._folder, manifest, overwrite)
            if earlier is None:
                manifest.save(self._folder)
                self._offer_resume(not manifest.given_in_memory)
            try:
                self._prepare(manifest, arrays, earlier or [])
            except Exception:
                if earlier is None:
                    (self._folder / NAME).unlink()
                raise
            self._sample(manifest, None, resuming=False)

    def resume(self, sweeps: int | None) -> None:
        Manifest.load(self._folder)  # so that a wrong path is not made into a folder
        with locked(self._folder), self._interrupts:
            manifest = Manifest.load(self._folder)
            self._offer_resume(True)
            inputs.check_sources_unchanged(manifest)
            if manifest.digests:
                inputs.check_store_unchanged(self._store_path(manifest), manifest)
            elif manifest.given_in_memory:
                raise InputError(
                    f"The run in {self._folder} was stopped before its arrays were saved. "
                    "Start it again with overwrite=True."
                )
            else:
                self._prepare(manifest, inputs.Arrays(), [])
            saved = checkpoint.find(self._folder, manifest.run_id)
            if sweeps is not None:
                _extend(manifest, saved, sweeps)
            self._sample(manifest, saved, resuming=True)

    def _offer_resume(self, possible: bool) -> None:
        if possible and self._durable:
            self._interrupts.advice = f" Continue with `popstrata resume {self._folder}`."

    def _store_path(self, manifest: Manifest) -> Path:
        return Path(manifest.store or self._folder / STORE)

    def _prepare(self, manifest: Manifest, arrays: inputs.Arrays, earlier: list[Path]) -> None:
        """Import and check everything. Only then is an earlier run removed."""
        staged = self._folder / f".{STORE}.new{PARTIAL_SUFFIX}"
        labels_for = inputs.label_reader(manifest.sheets, arrays.labels)
        try:
            if manifest.store is None:
                source = [Path(path) for path in manifest.inputs] or arrays.genotypes
                inputs.import_to(
                    staged, source, manifest.read_options, labels_for, self._resources, self._interrupts
                )
            with Store(Path(manifest.store or staged)) as store:
                samples = store.samples
                if manifest.store:
                    samples = replace(samples, labels=labels_for(samples)) if labels_for else samples
                    log.info(
                        f"Using {store.path}, from {store.description}: {describe_labels(samples.labels)}"
                    )
                samples = replace(samples, groups=inputs.groups_of(samples, manifest.sheets, arrays.groups))
                inputs.check_samples(samples, manifest)
                labels = samples.labels
                if covariates := inputs.covariates_of(samples, manifest.sheets, arrays.covariates):
                    manifest.covariates = covariates.names
                    labels = np.where(covariates.complete, labels, UNLABELLED)
                manifest.labels, manifest.groups = labels.tolist(), samples.groups
                plan(store, manifest, self._resources)
            for path in earlier:
                if path.name != STORE:
                    path.unlink()
            # Saved before the store is replaced and again after, so that a kill between them is harmless.
            manifest.save(self._folder)
            if covariates:
                covariate_file.save(self._folder, manifest.run_id, covariates.values)
            if manifest.store is None:
                staged.replace(self._folder / STORE)
            elif self._folder / STORE in earlier:
                (self._folder / STORE).unlink()
            manifest.digests = store.digests
            manifest.save(self._folder)
        finally:
            staged.unlink(missing_ok=True)

    def _sample(self, manifest: Manifest, saved: Path | None, resuming: bool) -> None:
        self._offer_resume(True)
        settings, folder = manifest.settings, self._folder
        # One thread for BLAS, because its sums depend on how many it has.
        with (
            Store(self._store_path(manifest)) as store,
            threadpool_limits(1, "blas"),
            open_study(store, manifest, self._resources, folder, self._interrupts) as study,
        ):
            chains = Chains(
                study.data,
                study.samples.labels,
                settings,
                study.space,
                study.panel,
                study.adviser,
                Known.of(study.samples.groups),
            )
            if saved is None:
                chains.start()
            else:
                chains.restored(checkpoint.read_into(saved, chains.live_arrays()))
            if resuming:
                manifest.resumed_at += [chains.schedule.sweep] * (not chains.schedule.finished)
                manifest.save(folder)

            def save() -> None:
                if self._durable:
                    checkpoint.save(folder, manifest.run_id, chains.snapshot())

            log.info(
                f"Sampling from sweep {chains.schedule.sweep}: method {settings.method}, "
                f"K = {settings.K}, chains {settings.chains}, seed {settings.seed}, {study.resources}"
            )
            findings = advance(
                chains, study.data, manifest, save, self._resources.checkpoint_every, self._interrupts
            )
            findings, analysis = analyse(study, chains, findings, self._interrupts)
            remove_stale_pairs(folder, chains.schedule.sweep)
            remove_other_modes(folder)
            write_results(
                TableBuilder(study, settings, chains, findings, analysis), manifest, folder, self._durable
            )
        self._warn(findings, chains.schedule.sweep)
        self._interrupts.advice = " The results are complete." * self._durable
        self._interrupts.check("at the very end")

    def _warn(self, findings: Findings, sweeps: int) -> None:
        if not findings.problems:
            return
        advice = " The main tables are of the best mode. Compare the others, and try another -K."
        if findings.modes[0].problems:
            advice = f" `popstrata resume {self._folder} --sweeps {2 * sweeps}` runs on." * self._durable
        log.warning(f"Not converged after {sweeps:,} sweeps: {'; '.join(findings.problems)}.{advice}")


def _extend(manifest: Manifest, saved: Path | None, sweeps: int) -> None:
    """Set a new length, with the burn-in that the chains have had."""
    schedule = Schedule(manifest.settings)
    if saved is not None:
        schedule.restore(checkpoint.read(saved, "schedule"))
    manifest.settings = replace(manifest.settings, sweeps=sweeps, burn_in=schedule.burn_in)
    if sweeps < schedule.sweep:
        raise InputError(
            f"--sweeps is {sweeps}, but {schedule.sweep} are already done. "
            f"Give the total wanted, {schedule.sweep} or more."
        )
