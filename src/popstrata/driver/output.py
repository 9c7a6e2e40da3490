"""Writes a run's tables, traces and summary."""

import json
import math
import platform
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numba
import numpy as np

from popstrata import __version__, result
from popstrata.driver.manifest import Manifest
from popstrata.driver.tables import TableBuilder
from popstrata.files import written_whole
from popstrata.formats.result_tables import write_table
from popstrata.formats.traces import write_traces
from popstrata.genotypes import CASE, CONTROL
from popstrata.sampler.draws import PER_SIGNAL


def write_results(builder: TableBuilder, manifest: Manifest, folder: Path) -> None:
    """The summary goes first and comes last, so that it only ever stands beside its own tables."""
    (folder / result.SUMMARY).unlink(missing_ok=True)
    for rank, found in enumerate(builder.findings.modes):
        result.mode_folder(folder, rank).mkdir(exist_ok=True)
        tables = builder.tables(found)
        for name, blocks in tables.items():
            write_table(result.mode_folder(folder, rank) / f"{name}.tsv", blocks)
    _write_traces(builder, folder / result.TRACES)
    with written_whole(folder / result.SUMMARY) as partial:
        partial.write_text(json.dumps(_summary(builder, manifest, list(tables)), indent=1) + "\n")


def _write_traces(builder: TableBuilder, path: Path) -> None:
    schedule, alignment = builder.chains.schedule, builder.findings.alignment
    traces = {
        name: alignment.renumber(name, trace)
        for name, trace in builder.chains.traces.arrays().items()
        if not name.startswith(PER_SIGNAL)
    }
    traces["moved"] = traces["moved"].astype(np.int64)
    traces["mode"] = np.zeros_like(traces["moved"])
    for rank, mode in enumerate(alignment.modes):
        traces["mode"][:, mode.chains] = rank + 1
    write_traces(path, traces, schedule.burn_in + builder.settings.thin * np.arange(1, schedule.kept + 1))


def _summary(builder: TableBuilder, manifest: Manifest, tables: list[str]) -> dict[str, Any]:
    findings, schedule = builder.findings, builder.chains.schedule
    best, labels = findings.modes[0], builder.samples.labels
    errors = [{"probability_error": _finite(error)} for error in best.probability_errors]
    return {
        "version": result.VERSION,
        "K": manifest.settings.K,
        "converged": not findings.problems,
        "problems": findings.problems,
        "individuals": len(labels),
        "loci": builder.store.n_loci,
        "cases": int(np.sum(labels == CASE)),
        "controls": int(np.sum(labels == CONTROL)),
        "sweeps": schedule.sweep,
        "burn_in": schedule.burn_in,
        "resumed_at": manifest.resumed_at,
        "seed": manifest.settings.seed,
        "population_shares": best.mode.membership.mean(axis=1).tolist(),
        "signals": [row | error for row, error in zip(builder.signal_rows(best), errors, strict=True)],
        "modes": [
            {"chains": mode.chains, "mean_log_likelihood": mode.log_likelihood}
            for mode in findings.alignment.modes
        ],
        "diagnostics": {
            name: {key: _finite(value) for key, value in asdict(mixing).items()}
            for name, mixing in best.mixing.items()
        },
        "settings": asdict(manifest.settings),
        "input": {
            "description": builder.store.description,
            "files": manifest.files,
            "fingerprint": manifest.digests,
        },
        "versions": {
            "popstrata": __version__,
            "python": platform.python_version(),
            "numpy": np.__version__,
            "numba": numba.__version__,
        },
        "tables": tables,
    }


def _finite(value: float) -> float | None:
    """JSON has no infinity."""
    return value if math.isfinite(value) else None
