"""Writes a run's tables, traces and summary."""

import json
import math
import platform
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numba
import numpy as np

from popstrata import __version__, result
from popstrata.driver import adjustment, quality
from popstrata.driver.choosing import evidence_columns
from popstrata.driver.folder import grid_of
from popstrata.driver.locus_tables import LocusTables
from popstrata.driver.manifest import Manifest
from popstrata.driver.overview import overview
from popstrata.driver.tables import TableBuilder, as_columns
from popstrata.files import remove_partials, written_whole
from popstrata.formats import exports
from popstrata.formats.result_tables import write_table
from popstrata.formats.traces import write_traces
from popstrata.genotypes import CASE, CONTROL
from popstrata.sampler.draws import PER_SIGNAL
from popstrata.survey import Kind

# PLINK's 25 and 26 would be read as the standard's mitochondrion, and as nothing.
_IN_STATISTICS = {Kind.PSEUDOAUTOSOMAL: "X", Kind.MITOCHONDRIAL: "MT"}


def write_results(
    builder: TableBuilder, manifest: Manifest, held_out: dict[str, float] | None, folder: Path, durable: bool
) -> None:
    """The summary goes first and comes last, so that it only ever stands beside its own tables."""
    (folder / result.SUMMARY).unlink(missing_ok=True)
    for rank in range(len(builder.outcome.findings.modes)):
        result.mode_folder(folder, rank).mkdir(exist_ok=True)
        tables = builder.tables(rank)
        for name, blocks in tables.items():
            write_table(result.mode_folder(folder, rank) / f"{name}.tsv", blocks)
    of_the_run = builder.quality_tables()
    for name, blocks in of_the_run.items():
        write_table(folder / f"{name}.tsv", blocks)
    replicates = _replicates(builder)
    of_the_fit: dict[str, Any] = {"replicates": as_columns(replicates, " ".join(replicates[0]))}
    if "K" in manifest.choice:
        values = list(range(1, len(manifest.choice["K"]["probability"]) + 1))
        of_the_fit["choice_of_K"] = iter(
            [{"K": np.array(values), **evidence_columns(manifest.choice, values)}]
        )
    for name, blocks in of_the_fit.items():
        write_table(folder / f"{name}.tsv", blocks, digits=10)
    _write_traces(builder, folder / result.TRACES)
    if durable:
        _write_exports(builder, manifest, folder)
        _write_matrices(builder, folder, grid_of(manifest, folder))
    names = {"tables": [*tables, *of_the_run, *of_the_fit], "tables_of_each_mode": list(tables)}
    fit: dict[str, Any] = {
        "replicates": replicates,
        "held_out": {name: _finite(x) for name, x in held_out.items()} if held_out else None,
    }
    write_summary(folder, _summary(builder, manifest) | fit | names)


def write_summary(folder: Path, summary: dict[str, Any]) -> None:
    with written_whole(folder / result.SUMMARY) as partial:
        partial.write_text(json.dumps(summary, indent=1) + "\n")


def _replicates(builder: TableBuilder) -> list[dict[str, Any]]:
    outcome = builder.outcome
    traces = outcome.draws.traces["log_likelihood"]
    rank = {chain: i + 1 for i, mode in enumerate(outcome.findings.alignment.modes) for chain in mode.chains}
    return [
        {
            "K": builder.settings.K,
            "replicate": chain + 1,
            # Enough of the chain's key to tell it from the others, and few enough digits for any program.
            "seed": int(key) >> 33,
            "mode": rank[chain],
            "mean_log_likelihood": float(trace.mean()),
            "log_likelihood_variance": float(trace.var()),
            "log_evidence": float(outcome.log_evidence[chain]),
        }
        for chain, (key, trace) in enumerate(zip(outcome.keys, traces.T, strict=True))
    ]


def _write_matrices(builder: TableBuilder, folder: Path, grid: Path | None) -> None:
    outcome, study = builder.outcome, builder.study
    best = outcome.findings.modes[0]
    exports.write_matrix(folder / result.Q_FILE, [best.mode.membership.T])
    frequencies = LocusTables(study.swept).commonest(study.panel.loci, builder.frequencies(best))
    exports.write_matrix(folder / result.P_FILE, frequencies)
    if grid is None:
        return
    for chain, order in enumerate(outcome.findings.alignment.orders):
        path = grid / result.REPLICATES / f"K{builder.settings.K}_r{chain + 1}.Q"
        path.parent.mkdir(exist_ok=True)
        remove_partials(path)
        exports.write_matrix(path, [outcome.draws.membership[chain, order].T])


def _write_exports(builder: TableBuilder, manifest: Manifest, folder: Path) -> None:
    """For other programs and later commands. Their tests too need memberships that ignore the labels."""
    study, analysis = builder.study, builder.analysis
    memberships = analysis.memberships if analysis else builder.outcome.findings.modes[0].mode.membership
    if len(memberships) > 1:
        exports.write_plink_covariates(folder / result.PLINK_COVARIATES, study.samples, memberships)
    if analysis:
        labels, path = study.samples.labels, folder / result.STATISTICS
        names = np.array(
            [
                _IN_STATISTICS.get(kind, name)
                for kind, name in zip(study.survey.chromosome_kinds, study.store.chromosomes, strict=True)
            ],
            object,
        )
        blocks = LocusTables(study.store).summary_statistics(analysis.alleles, names)
        is_sorted = exports.write_summary_statistics(path, blocks, names)
        cases, controls = (int(np.sum(labels == label)) for label in (CASE, CONTROL))
        exports.write_summary_metadata(
            path,
            cases,
            controls,
            is_sorted=is_sorted,
            trait=manifest.sheets.pheno_name,
            covariates=manifest.covariates,
        )
        null = analysis.marginal.model
        adjusts = bool(manifest.covariates or analysis.marginal.spreads.any())
        adjustment.save(folder, manifest.run_id, labels, memberships, null, adjusts)


def _write_traces(builder: TableBuilder, path: Path) -> None:
    outcome, alignment = builder.outcome, builder.outcome.findings.alignment
    traces = {
        name: alignment.renumber(name, trace)
        for name, trace in outcome.draws.traces.items()
        if not name.startswith(PER_SIGNAL)
    }
    if "moved" in traces:
        traces["moved"] = traces["moved"].astype(np.int64)
    traces["mode"] = np.zeros(traces["log_likelihood"].shape, np.int64)
    for rank, mode in enumerate(alignment.modes):
        traces["mode"][:, mode.chains] = rank + 1
    write_traces(path, traces, outcome.kept)


def _summary(builder: TableBuilder, manifest: Manifest) -> dict[str, Any]:
    outcome, findings = builder.outcome, builder.outcome.findings
    traces, chains = outcome.draws.traces, findings.modes[0].mode.chains
    alphas = findings.alignment.renumber("alpha", traces["alpha"])[:, chains] if "alpha" in traces else None
    best, labels = findings.modes[0], builder.study.samples.labels
    errors = [{"probability_error": _finite(signal.error)} for signal in best.listed]
    left_out = Counter(filter(None, builder.left_out().tolist()))
    return {
        "version": result.VERSION,
        "K": manifest.settings.K,
        "ancestry": manifest.settings.ancestry,
        "choice": manifest.choice,
        "converged": not findings.problems,
        "problems": findings.problems,
        "individuals": len(labels),
        "loci": builder.study.store.n_loci,
        "cases": int(np.sum(labels == CASE)),
        "controls": int(np.sum(labels == CONTROL)),
        "sweeps": outcome.sweeps,
        "burn_in": outcome.burn_in,
        "resumed_at": manifest.resumed_at,
        "seed": manifest.settings.seed,
        "population_shares": best.mode.membership.mean(axis=1).tolist(),
        "alpha": None if alphas is None else alphas.mean(axis=(0, 1)).tolist(),
        "log_likelihood": float(traces["log_likelihood"][:, chains].mean()),
        "log_evidence": float(outcome.log_evidence[chains].mean()),
        "signals": [row | error for row, error in zip(builder.signal_rows(best), errors, strict=True)],
        "modes": [
            {"chains": mode.chains, "mean_log_likelihood": mode.log_likelihood}
            for mode in findings.alignment.modes
        ],
        "diagnostics": {
            name: {key: _finite(value) for key, value in asdict(mixing).items()}
            for name, mixing in best.mixing.items()
        },
        "association": builder.analysis and overview(builder, builder.analysis, manifest.covariates),
        "quality": quality.summary(builder.study.survey) | {"left_out_of_tests": left_out},
        "settings": asdict(manifest.settings),
        "input": {
            "description": builder.study.store.description,
            "loci": builder.study.store.n_loci_in_input,
            "files": manifest.files,
            "fingerprint": manifest.digests,
        },
        "versions": {
            "popstrata": __version__,
            "python": platform.python_version(),
            "numpy": np.__version__,
            "numba": numba.__version__,
        },
    }


def _finite(value: float) -> float | None:
    """JSON has no infinity."""
    return value if math.isfinite(value) else None
