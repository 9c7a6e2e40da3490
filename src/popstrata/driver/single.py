"""A run at one K, from its surveyed genotypes to its results."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from popstrata.driver import checkpoint
from popstrata.driver.analysis import analyse, believed_loci
from popstrata.driver.estimation import estimate
from popstrata.driver.folder import LAST_STEPS, grid_of, remove_other_modes, remove_stale_pairs
from popstrata.driver.last_steps import LastSteps
from popstrata.driver.manifest import Manifest
from popstrata.driver.outcome import Outcome
from popstrata.driver.output import write_results
from popstrata.driver.pacing import Pacer, Saver
from popstrata.driver.sampling import sample
from popstrata.driver.site import Site
from popstrata.driver.study import open_study
from popstrata.driver.tables import TableBuilder
from popstrata.driver.work import Work
from popstrata.errors import InputError
from popstrata.formats.result_tables import parse_table
from popstrata.sampler.chains import Chains
from popstrata.sampler.schedule import Schedule
from popstrata.summary.divergence import fst
from popstrata.summary.findings import summarise
from popstrata_kernels.arrays import F64, Array

log = logging.getLogger("popstrata")

_MOSTLY_DOUBT = 0.5


class Single:
    def __init__(self, work: Work, manifest: Manifest, folder: Path) -> None:
        self._work, self._manifest, self._settings, self._folder = work, manifest, manifest.settings, folder

    def finish(self, resuming: bool) -> None:
        work, manifest, folder, settings = self._work, self._manifest, self._folder, self._settings
        with self._site() as site:
            study, admixed = site.study, settings.ancestry == "admixed"
            chains, outcome = self._fit(site, resuming)
            with self._last_steps(site, outcome) as steps, work.interrupts.at_once("after the last sweep"):
                # Mixtures that are mostly doubt would be extrapolated to populations that are not there.
                known = not (admixed and chains and chains.model.uncertainty() > _MOSTLY_DOUBT)
                with study.autosomal() as data:
                    divergences = [
                        fst(data, found.mode.membership * known, admixed) for found in outcome.findings.modes
                    ]
                findings, analysis = analyse(
                    study, chains, outcome.findings, admixed, steps.run_on, steps.scan_loci
                )
                held_out = steps.held_out() if manifest.in_grid else None
            remove_stale_pairs(folder, outcome.sweeps)
            remove_other_modes(folder)
            builder = TableBuilder(
                study, settings, replace(outcome, findings=findings), analysis, divergences
            )
            write_results(builder, manifest, held_out, folder, work.durable)
            (folder / LAST_STEPS).unlink(missing_ok=True)
        self._warn(outcome)

    def work_ahead(self, resuming: bool) -> None:
        """Do and save all of a grid's K that need not wait for the K before it to number its populations."""
        with self._site() as site:
            chains, outcome = self._fit(site, resuming)
            with self._last_steps(site, outcome) as steps:
                if chains and site.study.cohort:
                    steps.run_on(chains, believed_loci(outcome.findings))
                steps.held_out()
                steps.save()

    @contextlib.contextmanager
    def _site(self) -> Iterator[Site]:
        work = self._work
        given = (work.survey, work.covariates, self._manifest)
        if work.cluster is None:
            with open_study(work.store, *given, work.resources, work.interrupts) as study:
                yield Site(study, self._settings)
        else:
            from popstrata.driver.cluster.fits import Recipe, open_remote

            recipe = Recipe(work.store.path.absolute(), *given)
            with open_remote(work.cluster, work.store, recipe, work.resources) as site:
                yield site

    def _last_steps(self, site: Site, outcome: Outcome) -> LastSteps:
        return LastSteps(site, self._work, self._folder, self._manifest.run_id, outcome.sweeps)

    def _fit(self, site: Site, resuming: bool) -> tuple[Chains | None, Outcome]:
        if self._settings.method == "point":
            return None, self._estimate(site, resuming)
        chains = site.chains(self._save)
        return chains, self._sample(site, chains, resuming)

    def _sample(self, site: Site, chains: Chains, resuming: bool) -> Outcome:
        study = site.study
        if saved := checkpoint.find(self._folder, self._manifest.run_id):
            chains.restored(checkpoint.read_into(saved, chains.live_arrays()))
        else:
            with self._work.interrupts.at_once("before sampling"):
                chains.start()
        self._announce("Sampling from sweep", chains.schedule.sweep, chains.schedule.finished, resuming, site)
        findings = partial(summarise, study.data, settings=self._settings, numbered_as=self._numbering())
        freedom = (np.diff(study.swept.allele_start)[study.panel.loci] - 1).clip(0)
        return sample(chains, freedom, findings, self._pacer("sweep", chains.snapshot))

    def _estimate(self, site: Site, resuming: bool) -> Outcome:
        estimates = site.estimates(self._save)
        if saved := checkpoint.find(self._folder, self._manifest.run_id):
            checkpoint.read_into(saved, estimates.live_arrays())
        else:
            with self._work.interrupts.at_once("before fitting"):
                estimates.start()
        self._announce("Fitting from step", estimates.steps, estimates.finished, resuming, site)
        return estimate(
            estimates, self._settings, self._numbering(), self._pacer("step", estimates.live_arrays)
        )

    def _announce(self, doing: str, done: int, finished: bool, resuming: bool, site: Site) -> None:
        settings = self._settings
        if resuming and not finished:
            self._manifest.resumed_at.append(done)
            self._manifest.save(self._folder)
        log.info(
            f"{doing} {done}: method {settings.method}, K = {settings.K}, {settings.ancestry} ancestry, "
            f"chains {settings.chains}, seed {settings.seed}, {site.description}"
        )

    def _save(self, arrays: dict[str, Array]) -> None:
        if self._work.durable:
            checkpoint.save(self._folder, self._manifest.run_id, arrays)

    def _pacer(self, step: str, snapshot: Callable[[], dict[str, Array]]) -> Pacer:
        saver = Saver(lambda: self._save(snapshot()), self._work.resources.checkpoint_every)
        return Pacer(step, self._settings.sweeps is None, saver, self._work.interrupts)

    def _numbering(self) -> F64 | None:
        """The memberships at the grid's K before this one."""
        grid, before = grid_of(self._manifest, self._folder), self._manifest.follows
        if not grid or not before or not (path := grid / before / "membership.tsv").exists():
            return None
        memberships: F64 = parse_table(path.read_bytes()).filter(regex=r"^pop\d+$").to_numpy(float).T
        return memberships

    def _warn(self, outcome: Outcome) -> None:
        findings, sweeps = outcome.findings, outcome.sweeps
        if not findings.problems:
            return
        advice = " The main tables are of the best mode. Compare the others, and try another -K."
        if findings.modes[0].problems:
            folder = grid_of(self._manifest, self._folder) or self._folder
            advice = f" `popstrata resume {folder} --sweeps {2 * sweeps}` runs on."
            advice *= self._work.durable and self._settings.method != "point"
        # A grid is meant to hold values of K that do not fit, and its table says which.
        say = log.info if self._manifest.in_grid else log.warning
        steps = "steps" if self._settings.method == "point" else "sweeps"
        say(f"Not converged after {sweeps:,} {steps}: {'; '.join(findings.problems)}.{advice}")


def progress_of(manifest: Manifest, folder: Path) -> Schedule:
    schedule = Schedule(manifest.settings)
    if saved := checkpoint.find(folder, manifest.run_id):
        schedule.restore(checkpoint.read(saved, "schedule"))
    return schedule


def extended(manifest: Manifest, folder: Path, sweeps: int) -> Manifest:
    """With a new length, and the burn-in that the chains have had."""
    if manifest.settings.method == "point":
        raise InputError(
            f"The run in {folder} is of --method point, which has no sweeps. Leave out --sweeps."
        )
    schedule = progress_of(manifest, folder)
    settings = replace(manifest.settings, sweeps=sweeps, burn_in=schedule.burn_in)
    if sweeps < schedule.sweep:
        raise InputError(
            f"--sweeps is {sweeps}, but {schedule.sweep} are already done in {folder}. "
            f"Give the total wanted, {schedule.sweep} or more."
        )
    return replace(manifest, settings=settings)
