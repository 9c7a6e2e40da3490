"""One method on one data set, and the file that keeps its outcome."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.association.cohorts import Folders
from benchmarks.association.designs import Design
from benchmarks.association.methods import METHODS, Outcome
from benchmarks.paper.jobs import digest, timed
from popstrata.files import written_whole
from popstrata_kernels.arrays import Array


@dataclass(frozen=True)
class Job:
    name: str  # of the design, for people
    design: Design
    seed: int
    method: str
    K: int | None = None  # for popstrata alone

    def path(self, work: Path) -> Path:
        key = digest({"design": repr(self.design), "K": self.K})
        return work / self.method / f"{type(self.design).__name__.lower()}-{key}-{self.seed}.npz"

    def run(self, folders: Folders) -> Outcome:
        settings = {"K": self.K, "seed": self.seed} if self.K else {}
        with tempfile.TemporaryDirectory() as scratch:
            data = self.design.draw(self.seed, folders, Path(scratch))
            outcome = {**timed(METHODS[self.method].run, data, **settings), "causal": data.causal}
        if data.cohort:
            outcome["individuals"] = pd.DataFrame(
                {"population": data.cohort.populations, "label": data.labels}
            )
        _save(outcome, self.path(folders.work))
        return outcome

    def load(self, work: Path) -> Outcome:
        with np.load(self.path(work)) as arrays:
            outcome = json.loads(arrays["index"].item())
            for name, columns in outcome.pop("tables").items():
                outcome[name] = pd.DataFrame({column: arrays[f"{name}/{column}"] for column in columns})
        return {**outcome, "name": self.name, "seed": self.seed, "method": self.method, "K": self.K}


def _plain(column: pd.Series) -> Array:
    """Numbers or text, which load without pickling."""
    if column.dtype.kind in "iubf":
        return column.to_numpy(float, na_value=np.nan) if column.hasnans else column.to_numpy()
    return np.array(["" if pd.isna(value) else str(value) for value in column], str)


def _save(outcome: Outcome, path: Path) -> None:
    """Each column of each table is an array, and the rest is JSON."""
    tables = {name: value for name, value in outcome.items() if isinstance(value, pd.DataFrame)}
    index = {name: value for name, value in outcome.items() if name not in tables}
    index["tables"] = {name: list(table) for name, table in tables.items()}
    arrays = {
        f"{name}/{column}": _plain(values)
        for name, table in tables.items()
        for column, values in table.items()
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    with written_whole(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, index=json.dumps(index), **arrays)
