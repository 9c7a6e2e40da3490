"""Builds a mode's tables of who comes from where."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from popstrata.driver.locus_tables import by_population
from popstrata.driver.outcome import Outcome
from popstrata.driver.study import Study
from popstrata.formats.result_tables import Columns
from popstrata.sampler.draws import UNITS
from popstrata.settings import Settings
from popstrata.summary.modes import Mode, pool
from popstrata_kernels.arrays import F64, Array

_DRAWS_AT_ONCE = 2**20


@dataclass(frozen=True)
class AncestryTables:
    study: Study
    settings: Settings
    outcome: Outcome
    mode: Mode

    def tables(self, fst: F64) -> dict[str, Iterator[Columns]]:
        samples, details, membership = self.study.samples, self.outcome.draws.details, self.mode.membership
        names, location = self.study.known.locations()
        whole: dict[str, Columns] = {
            "membership": {
                "sample": samples.ids,
                **by_population("pop", membership),
                **samples.family_column,
            },
            "fst": {"population": np.arange(1, len(fst) + 1), **by_population("pop", fst)},
        }
        if any(samples.groups):
            means = np.array([np.bincount(location, row) for row in membership]) / np.bincount(location)
            whole["groups"] = {
                "group": names,
                "individuals": np.bincount(location),
                **by_population("pop", means),
            }
        if "location_values" in details:
            whole["locations"] = {"location": names, **by_population("pop", self._mean("location_values"))}
        if "pedigrees" in details:
            whole["migrants"] = self._migrants()
        tables = {name: iter([columns]) for name, columns in whole.items()}
        if "proportions" in details and self.settings.ancestry == "admixed":
            tables["membership_intervals"] = self._intervals()
        return tables

    def _mean(self, name: str) -> F64:
        return pool(
            self.outcome.draws.details[name], self.outcome.findings.alignment.orders, self.mode.chains
        )

    def _who(self, individuals: Array | slice) -> tuple[Columns, Columns]:
        samples = self.study.samples
        families = {
            name: np.array(column, object)[individuals] for name, column in samples.family_column.items()
        }
        return {"sample": np.array(samples.ids, object)[individuals]}, families

    def _migrants(self) -> Columns:
        chances, homes = self._mean("pedigrees"), self.study.known.homes(self.settings)
        individual, population, generation = np.indices(chances.transpose(2, 0, 1).shape).reshape(3, -1)
        rows = (homes[individual] >= 0) & ((population != homes[individual]) | (generation == 0))
        individual, population, generation = individual[rows], population[rows], generation[rows]
        ids, families = self._who(individual)
        pedigree = {"home": homes[individual] + 1, "population": population + 1, "generation": generation}
        return {**ids, **pedigree, "probability": chances[population, generation, individual], **families}

    def _intervals(self) -> Iterator[Columns]:
        draws, orders = self.outcome.draws.details["proportions"], self.outcome.findings.alignment.orders
        tail, step = (1 - self.settings.interval) / 2, max(_DRAWS_AT_ONCE // draws[..., 0].size, 1)
        ids, families = self._who(slice(None))
        for some in (slice(start, start + step) for start in range(0, draws.shape[3], step)):
            pooled = np.hstack([draws[chain, ..., some][orders[chain]] for chain in self.mode.chains])
            # With this rule a new draw falls between the bounds as often as they say, however few there are.
            low, high = np.quantile(pooled / UNITS, [tail, 1 - tail], axis=1, method="weibull").round(5)
            bounds = {
                f"pop{k + 1}_{end}": values[k]
                for k in range(len(low))
                for end, values in (("low", low), ("high", high))
            }
            yield (
                {name: column[some] for name, column in ids.items()}
                | bounds
                | {name: column[some] for name, column in families.items()}
            )
