"""A run over several values of K. Each is a whole run in a folder of its own, and resumes like one."""

import filecmp
import json
import logging
import shutil
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from popstrata import result
from popstrata.candidates import Candidates
from popstrata.driver import covariate_file, survey_file
from popstrata.driver.choosing import evidence_columns
from popstrata.driver.folder import (
    LAST_STEPS,
    before_extending,
    locked,
    outputs,
    remove_other_modes,
    remove_pairs,
    remove_stale_pairs,
)
from popstrata.driver.manifest import NAME, Manifest
from popstrata.driver.output import write_summary
from popstrata.driver.single import Single, extended
from popstrata.driver.work import Work
from popstrata.errors import InputError
from popstrata.files import written_whole
from popstrata.formats.result_tables import Columns, write_table
from popstrata.summary.replicates import delta_k, spread

if TYPE_CHECKING:
    from popstrata.driver.cluster.connection import Cluster

log = logging.getLogger("popstrata")


def _load_member(manifest: Manifest, folder: Path) -> Manifest:
    member = Manifest.load(folder)
    if member.run_id != manifest.run_id:
        raise InputError(f"{folder} holds another run. Move it aside, and the grid will run that K again.")
    return member


def _member(manifest: Manifest, folder: Path, K: int, store: Path) -> Manifest:
    """The manifest of one K. Its seed follows from the grid's, and differs from the others'."""
    if (result.folder_of_K(folder, K) / NAME).exists():
        return replace(_load_member(manifest, result.folder_of_K(folder, K)), store=str(store.resolve()))
    seed = int(np.random.SeedSequence([manifest.settings.seed, K]).generate_state(1)[0] >> 1)
    before = [smaller for smaller in manifest.candidates.values if smaller < K]
    return replace(
        manifest,
        settings=replace(manifest.settings, K=K, seed=seed),
        candidates=Candidates(str(K)),
        store=str(store.resolve()),
        resumed_at=[],
        choice={},
        in_grid=True,
        follows=result.folder_of_K(folder, before[-1]).name if before else "",
    )


def _summary(folder: Path) -> dict[str, Any]:
    path = folder / result.SUMMARY
    summary: dict[str, Any] = json.loads(path.read_bytes()) if path.exists() else {}
    return summary


def extend_members(manifest: Manifest, folder: Path, sweeps: int) -> None:
    """All are checked before any is changed."""
    begun = [
        own for K in manifest.candidates.values if ((own := result.folder_of_K(folder, K)) / NAME).exists()
    ]
    for own, member in [(own, extended(_load_member(manifest, own), own, sweeps)) for own in begun]:
        before_extending(_load_member(manifest, own), own, sweeps)
        member.save(own)


def _advance(
    step: Callable[[Single, bool], None], work: Work, manifest: Manifest, folder: Path, resuming: bool, K: int
) -> None:
    """Take the step at this K, unless its results stand."""
    own = result.folder_of_K(folder, K)
    with locked(own):
        begun, member = (own / NAME).exists(), _member(manifest, folder, K, work.store.path)
        done = _summary(own).get("sweeps")
        if done is not None and member.settings.sweeps in (None, done):
            (own / LAST_STEPS).unlink(missing_ok=True)
            return
        # The next K may then have to number its populations anew.
        for later in [larger for larger in manifest.candidates.values if larger > K][:1]:
            remove_pairs(result.folder_of_K(folder, later))
            (result.folder_of_K(folder, later) / result.SUMMARY).unlink(missing_ok=True)
        member.save(own)
        survey_file.save(own, member.run_id, work.survey)
        if member.covariates:
            covariate_file.save(own, member.run_id, work.covariates)
        step(Single(work, member, own), resuming and begun)


def finish_grid(work: Work, manifest: Manifest, folder: Path, resuming: bool) -> None:
    """On a cluster the values of K are first fitted side by side, the slowest first."""

    def ahead(share: Cluster, K: int) -> None:
        own = replace(work, cluster=share, interrupts=share.interrupts, durable=True)
        _advance(Single.work_ahead, own, manifest, folder, resuming, K)

    values = manifest.candidates.values
    if work.cluster:
        work.cluster.side_by_side(ahead, reversed(values))
    for K in values:
        _advance(Single.finish, work, manifest, folder, resuming, K)
    _gather(manifest, {K: _summary(result.folder_of_K(folder, K)) for K in values}, folder)


def _comparison(manifest: Manifest, summaries: dict[int, dict[str, Any]]) -> Columns:
    def column(values: Any) -> np.ndarray:
        return np.array(list(values), float)

    runs = summaries.values()
    evidence = {K: column(row["log_evidence"] for row in run["replicates"]) for K, run in summaries.items()}
    return {
        "K": np.array(list(summaries)),
        "replicates": np.array([len(run["replicates"]) for run in runs]),
        "modes": np.array([len(run["modes"]) for run in runs]),
        "in_best_mode": np.array([len(run["modes"][0]["chains"]) for run in runs]),
        "converged": np.array([int(run["converged"]) for run in runs]),
        "log_evidence": column(map(np.mean, evidence.values())),
        "log_evidence_sd": column(map(spread, evidence.values())),
        "delta_K": delta_k(evidence),
        "held_out_fit": column(run["held_out"]["fit"] for run in runs),
        "held_out_error": column(run["held_out"]["error"] for run in runs),
        **evidence_columns(manifest.choice, list(summaries)),
    }


def _best(table: Columns, name: str) -> int | None:
    values = np.asarray(table[name], float)
    return None if np.isnan(values).all() else int(table["K"][int(np.nanargmax(values))])


def _gather(manifest: Manifest, summaries: dict[int, dict[str, Any]], folder: Path) -> None:
    """The top of the folder gets the chosen K's results, and the tables that compare all."""
    K = manifest.settings.K
    chosen, summary = result.folder_of_K(folder, K), summaries[K]
    before = folder / "membership.tsv"
    if not before.exists() or not filecmp.cmp(before, chosen / before.name, shallow=False):
        remove_pairs(folder)
    remove_stale_pairs(folder, summary["sweeps"])
    (folder / result.SUMMARY).unlink(missing_ok=True)
    remove_other_modes(folder)
    for path in outputs(chosen):
        (folder / path.relative_to(chosen)).parent.mkdir(exist_ok=True)
        with written_whole(folder / path.relative_to(chosen)) as partial:
            shutil.copyfile(path, partial)
    table = _comparison(manifest, summaries)
    write_table(folder / "choice_of_K.tsv", [table], digits=10)
    rows = [row for run in summaries.values() for row in run["replicates"]]
    write_table(
        folder / "replicates.tsv",
        [{name: np.array([row[name] for row in rows]) for name in rows[0]}],
        digits=10,
    )
    # A maximum of the likelihood only rises with K.
    criteria = ["log_evidence", "delta_K"] * (manifest.settings.method != "point") + ["held_out_fit"]
    best = {name: _best(table, name) for name in criteria}
    resumed = [sweep for run in summaries.values() for sweep in run["resumed_at"]]
    whole: dict[str, Any] = {
        "grid": list(summaries),
        "choice": manifest.choice,
        "best_K_by": best,
        "resumed_at": resumed,
        "seed": manifest.settings.seed,
        "settings": asdict(manifest.settings) | {"K": manifest.candidates.K},
    }
    write_summary(folder, summary | whole | {"tables": [*summary["tables"], "choice_of_K"]})
    if summary["problems"]:
        log.warning(
            f"K = {K} has not converged: {'; '.join(summary['problems'])}. "
            "Resume with more --sweeps, or compare its modes."
        )
