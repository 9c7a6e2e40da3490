"""Writes the table of pairs and its summary."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from popstrata import result
from popstrata.files import written_whole
from popstrata.formats.result_tables import Columns, write_table
from popstrata.store import Store
from popstrata_kernels.arrays import Array

VERSION = 1
_AT_ONCE, _BEST_IN_SUMMARY, _LEVEL = 16_384, 10, 0.05


def _describe(store: Store, loci: Array) -> dict[str, Array]:
    """The name, chromosome and position of each of these loci, which rise."""
    described = {"locus": np.empty(len(loci), object), "chromosome": np.empty(len(loci), object)}
    described["position"] = np.empty(len(loci), np.int64)
    for start in (np.unique(loci // _AT_ONCE) * _AT_ONCE).tolist():
        read = store.read_loci(start, min(start + _AT_ONCE, store.n_loci))
        here = slice(*np.searchsorted(loci, [start, start + _AT_ONCE]))
        for name, values in zip(described, (read.names, read.chromosomes, read.positions), strict=True):
            described[name][here] = values[loci[here] - start]
    return described


def write_pairs(
    folder: Path, store: Store, hits: Array, test_names: list[str], summary: dict[str, Any]
) -> None:
    """The summary goes first and comes last, so that it only ever stands beside its own table."""
    loci = np.union1d(hits["first"], hits["second"])
    described = _describe(store, loci)

    def columns(some: Array) -> Columns:
        ends = {1: np.searchsorted(loci, some["first"]), 2: np.searchsorted(loci, some["second"])}
        p = np.exp(some["log_p"])
        return {
            "population": np.array(test_names, object)[some["test"]],
            **{f"locus{end}": described["locus"][at] for end, at in ends.items()},
            "p": p,
            "p_bonferroni": np.minimum(p * summary["tests"], 1),
            **{name: some[name] for name in ("statistic", "scale", "df")},
            **{
                f"{name}{end}": described[name][at]
                for end, at in ends.items()
                for name in ("chromosome", "position")
            },
        }

    def blocks() -> Iterator[Columns]:
        for start in range(0, max(len(hits), 1), _AT_ONCE):
            yield columns(hits[start : start + _AT_ONCE])

    best = columns(hits[:_BEST_IN_SUMMARY])
    shown = ("population", "locus1", "locus2", "p", "p_bonferroni")
    findings = {
        "listed": len(hits),
        "significant": int(np.sum(np.exp(hits["log_p"]) * summary["tests"] <= _LEVEL)),
        "best": [
            dict(zip(shown, row, strict=True)) for row in zip(*(best[name] for name in shown), strict=True)
        ],
    }
    (folder / result.PAIR_SUMMARY).unlink(missing_ok=True)
    write_table(folder / result.PAIRS, blocks())
    with written_whole(folder / result.PAIR_SUMMARY) as partial:
        partial.write_text(json.dumps({"version": VERSION} | summary | findings, indent=1) + "\n")
