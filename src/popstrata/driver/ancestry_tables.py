"""Builds a mode's tables of who comes from where."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from popstrata.driver.locus_tables import by_population
from popstrata.driver.outcome import Outcome
from popstrata.driver.study import Study
from popstrata.formats.result_tables import Columns
from popstrata.settings import Settings
from popstrata.summary.intervals import interval_columns
from popstrata.summary.modes import Mode, pool
from popstrata_kernels.arrays import F64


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
        if "proportions" in details and self.settings.ancestry == "admixed":
            whole["membership_intervals"] = self._intervals()
        return {name: iter([columns]) for name, columns in whole.items()}

    def _mean(self, name: str) -> F64:
        return pool(
            self.outcome.draws.details[name], self.outcome.findings.alignment.orders, self.mode.chains
        )

    def _migrants(self) -> Columns:
        chances, homes = self._mean("pedigrees"), self.study.known.homes(self.settings)
        individual, population, generation = np.indices(chances.transpose(2, 0, 1).shape).reshape(3, -1)
        rows = (homes[individual] >= 0) & ((population != homes[individual]) | (generation == 0))
        individual, population, generation = individual[rows], population[rows], generation[rows]
        samples = self.study.samples
        ids, families = (
            {name: np.array(column, object)[individual] for name, column in own.items()}
            for own in ({"sample": samples.ids}, samples.family_column)
        )
        pedigree = {"home": homes[individual] + 1, "population": population + 1, "generation": generation}
        return {**ids, **pedigree, "probability": chances[population, generation, individual], **families}

    def _intervals(self) -> Columns:
        draws, orders = self.outcome.draws.details["proportions"], self.outcome.findings.alignment.orders
        own = [[draws[chain, orders[chain, k]] for chain in self.mode.chains] for k in range(self.settings.K)]
        samples = self.study.samples
        return {
            "sample": samples.ids,
            **interval_columns(own, self.settings.interval),
            **samples.family_column,
        }
