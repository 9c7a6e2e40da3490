"""Starting and resuming runs."""

import contextlib
import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import threadpool_limits

from popstrata.driver import choosing, covariate_file, inputs, quality, survey_file
from popstrata.driver.cluster import connected
from popstrata.driver.folder import (
    STORE,
    before_extending,
    check_new_names_free,
    grid_of,
    locked,
    remove,
    to_replace,
)
from popstrata.driver.grid import extend_members, finish_grid
from popstrata.driver.interrupts import Interrupts
from popstrata.driver.knowledge import add_knowledge
from popstrata.driver.manifest import NAME, Manifest
from popstrata.driver.single import Single, extended
from popstrata.driver.study import Planner, settle
from popstrata.driver.work import Work
from popstrata.errors import InputError
from popstrata.files import PARTIAL_SUFFIX, is_full
from popstrata.formats.labels import describe_labels
from popstrata.genotypes import UNLABELLED
from popstrata.settings import Resources
from popstrata.store import Store

if TYPE_CHECKING:
    from popstrata.driver.cluster.connection import Cluster

log = logging.getLogger("popstrata")


class Run:
    """A run in a folder. One that is not `durable` lives in a temporary folder and saves no checkpoints."""

    def __init__(self, folder: Path, resources: Resources, durable: bool = True) -> None:
        self._folder, self._resources, self._durable = folder, resources, durable
        self._interrupts = Interrupts()
        self._cluster: Cluster | None = None

    @contextlib.contextmanager
    def _begun(self, store: str | None) -> Iterator[None]:
        # One thread for BLAS, because its sums depend on how many it has.
        with (
            self._interrupts,
            connected(self._resources, self._interrupts) as self._cluster,
            locked(self._folder),
            threadpool_limits(1, "blas"),
        ):
            if self._cluster:
                self._cluster.check_workers_see(
                    Path(store) if store and Path(store).exists() else self._folder
                )
            yield

    def start(self, manifest: Manifest, arrays: inputs.Arrays, overwrite: bool) -> None:
        with self._begun(manifest.store):
            earlier = to_replace(self._folder, manifest, overwrite)
            if earlier is None:
                manifest.save(self._folder)
                self._offer_resume(not manifest.given_in_memory)
            try:
                self._prepare(manifest, arrays, earlier or [])
            except Exception as error:
                # Once there is room, `resume` can import the files again.
                if earlier is None and (manifest.given_in_memory or not is_full(error)):
                    (self._folder / NAME).unlink()
                    self._interrupts.advice = ""
                raise
            self._finish(manifest, resuming=False)

    def resume(self, sweeps: int | None) -> None:
        # It is read before the lock too, so that a wrong path is not made into a folder.
        with self._begun(Manifest.load(self._folder).store):
            manifest = Manifest.load(self._folder)
            check_new_names_free(self._folder)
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
            if sweeps is not None:
                longer = extended(manifest, self._folder, sweeps)
                if manifest.candidates.is_grid:
                    extend_members(longer, self._folder, sweeps)
                before_extending(manifest, self._folder, sweeps)
                manifest = longer
            self._finish(manifest, resuming=True)
        if grid := grid_of(manifest, self._folder):
            log.warning(f"This is one K of a grid. `popstrata resume {grid}` brings its tables up to date.")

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
                    store.check_whole()
                    samples = replace(samples, labels=labels_for(samples)) if labels_for else samples
                    log.info(
                        f"Using {store.path}, from {store.description}: {describe_labels(samples.labels)}"
                    )
                samples = replace(samples, groups=inputs.groups_of(samples, manifest.sheets, arrays.groups))
                samples = inputs.without_placeholders(samples, manifest, arrays.labels)
                inputs.check_samples(samples, manifest)
                add_knowledge(manifest, store, samples, arrays)
                labels = samples.labels
                if covariates := inputs.covariates_of(samples, manifest.sheets, arrays.covariates):
                    manifest.covariates = covariates.names
                    labels = np.where(covariates.complete, labels, UNLABELLED)
                manifest.labels = labels.tolist()
                Planner(store, manifest, self._resources).budget(manifest.settings)
                survey = None
                if earlier:  # what the data choose may yet be refused, which must not cost that run
                    with self._interrupts.at_once("before sampling"):
                        survey = settle(store, manifest, self._resources, None)
            for path in earlier:
                if path != self._folder / STORE:
                    remove(path, self._folder)
            # Saved before the store is replaced and again after, so that a kill between them is harmless.
            manifest.save(self._folder)
            if survey:
                survey_file.save(self._folder, manifest.run_id, survey)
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

    def _finish(self, manifest: Manifest, resuming: bool) -> None:
        self._offer_resume(True)
        folder, resources = self._folder, self._resources
        with Store(self._store_path(manifest)) as store:
            covariates = covariate_file.load(folder, manifest)
            with self._interrupts.at_once("before sampling"):
                saved = survey_file.load(folder, manifest.run_id)
                survey = settle(store, manifest, resources, saved)
            if saved is None:
                survey_file.save(folder, manifest.run_id, survey)
            manifest.save(folder)
            quality.describe(survey)
            choosing.describe(manifest)
            work = Work(store, survey, covariates, resources, self._interrupts, self._durable, self._cluster)
            if manifest.candidates.is_grid:
                finish_grid(work, manifest, folder, resuming)
            else:
                Single(work, manifest, folder).finish(resuming)
        self._interrupts.advice = " The results are complete." * self._durable
        self._interrupts.check("at the very end")
