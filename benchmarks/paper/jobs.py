"""One method on one data set, and the file that keeps its outcome."""

import dataclasses
import hashlib
import json
import time
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from benchmarks.paper.methods import METHODS, Method
from benchmarks.peers import cpu_seconds
from popstrata.files import written_whole
from popstrata.simulation import Scenario, simulate_study

FIRST_SEED = 1000  # lower seeds are kept for tuning


def describe(scenario: Scenario) -> str:
    """Where a scenario departs from the paper's."""
    changed = (f.name for f in dataclasses.fields(scenario) if getattr(scenario, f.name) != f.default)
    return " ".join(f"{name}={getattr(scenario, name)}" for name in changed) or "paper scenario"


def digest(key: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:12]


def timed(method: Callable[..., dict[str, Any]], *arguments: Any, **settings: Any) -> dict[str, Any]:
    """A method's outcome, with the time that it took."""
    started, cpu_started = time.perf_counter(), cpu_seconds()
    outcome = method(*arguments, **settings)
    return {**outcome, "seconds": time.perf_counter() - started, "cpu_seconds": cpu_seconds() - cpu_started}


@dataclasses.dataclass(frozen=True)
class Job:
    scenario: Scenario
    replicate: int
    method: str
    settings: dict[str, Any]
    methods: ClassVar[Mapping[str, Method]] = METHODS

    @property
    def seed(self) -> int:
        """Scenarios with one seed would share their set sizes and risks, so each has its own run of seeds."""
        return FIRST_SEED * (1 + zlib.crc32(describe(self.scenario).encode()) % 100_000) + self.replicate

    @property
    def key(self) -> dict[str, Any]:
        scenario = self.scenario.identity()
        return {"scenario": scenario, "seed": self.seed, "method": self.method, "settings": self.settings}

    def path(self, folder: Path) -> Path:
        size = f"{self.scenario.individuals}x{self.scenario.loci}"
        return folder / self.method / f"{size}-{self.seed}-{digest(self.key)}.json"

    def run(self, folder: Path) -> dict[str, Any]:
        study = simulate_study(self.scenario, self.seed)
        _ = study.genotypes  # built here, so that no method is charged for it
        outcome = timed(self.methods[self.method].run, study, **self.settings)
        record = {**self.key, "true_sets": study.sets, **outcome}
        self.path(folder).parent.mkdir(parents=True, exist_ok=True)
        with written_whole(self.path(folder)) as partial:
            partial.write_text(json.dumps(record, default=lambda number: number.item()) + "\n")
        return record

    def load(self, folder: Path) -> dict[str, Any] | None:
        path = self.path(folder)
        return json.loads(path.read_text()) if path.exists() else None
