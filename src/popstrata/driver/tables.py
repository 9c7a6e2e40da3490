"""Builds a mode's result tables, a block of rows at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from popstrata.driver import quality
from popstrata.driver.analysis import Analysis
from popstrata.driver.ancestry_tables import AncestryTables
from popstrata.driver.locus_tables import LocusTables, by_population
from popstrata.driver.outcome import Outcome
from popstrata.driver.study import Study
from popstrata.formats.result_tables import Columns
from popstrata.genotypes import CASE, CONTROL, UNLABELLED, Loci
from popstrata.settings import Settings
from popstrata.summary.findings import ModeFindings
from popstrata.summary.modes import pool
from popstrata.summary.risk import genotype_names, risk_table
from popstrata.summary.signals import Signal, inclusion
from popstrata_kernels.arrays import F64, I64, Array

_SET_COLUMNS = (
    "population loci probability set_probability population_probability log_likelihood_gain "
    "chromosome position credible_set purity"
)
_CREDIBLE_COLUMNS = "signal population member locus chromosome position probability coverage purity"
_RISK_COLUMNS = (
    "signal population loci genotype cases controls case_share odds_ratio odds_ratio_low odds_ratio_high"
)


def _names(loci: list[Loci]) -> str:
    return ",".join(locus.names[0] for locus in loci)


def _place(locus: Loci) -> dict[str, Any]:
    return {"chromosome": locus.chromosomes[0], "position": int(locus.positions[0])}


def as_columns(rows: list[dict[str, Any]], names: str) -> Iterator[Columns]:
    yield {
        name: np.array([np.nan if row[name] is None else row[name] for row in rows]) for name in names.split()
    }


@dataclass(frozen=True)
class TableBuilder:
    study: Study
    settings: Settings
    outcome: Outcome
    analysis: Analysis | None
    divergences: list[F64]  # each mode's Fst

    def frequencies(self, found: ModeFindings) -> Callable[[I64], Array]:
        orders = self.outcome.findings.alignment.orders
        return lambda alleles: pool(self.outcome.frequencies(alleles), orders, found.mode.chains)

    def tables(self, rank: int) -> dict[str, Iterator[Columns]]:
        """Those that each mode has. Only the best has p-values."""
        study, outcome, found = self.study, self.outcome, self.outcome.findings.modes[rank]
        of_loci, panel, chains = LocusTables(study.store), study.panel.loci, found.mode.chains
        tables = AncestryTables(study, self.settings, outcome, found.mode).tables(self.divergences[rank]) | {
            "sets": as_columns(self.signal_rows(found), _SET_COLUMNS),
            "risks": self._risks(found),
            "frequencies": LocusTables(study.swept).frequencies(
                panel, lambda alleles: by_population("pop", self.frequencies(found)(alleles))
            ),
        }
        if self.settings.method == "bayes":
            tables["credible_sets"] = as_columns(list(self._credible_rows(found)), _CREDIBLE_COLUMNS)
        if self.analysis:
            pips: Any = (
                inclusion(found.records, found.signals, self.settings.K, study.store.n_loci)
                if found.records
                else []
            )
            tested = None if rank else self.analysis.alleles
            tables["association"] = of_loci.by_locus(by_population("pip_pop", np.asarray(pips)), tested)
        if outcome.informative:
            tables["ancestry_loci"] = of_loci.by_locus({"probability": outcome.informative(chains)})
        if ancestral := outcome.ancestral:
            tables["ancestral_frequencies"] = LocusTables(study.swept).frequencies(
                panel, lambda alleles: {"frequency": ancestral(alleles)[chains].mean(axis=0)}
            )
        return tables

    def left_out(self) -> Array:
        """Why each individual is not in the tests, or ""."""
        unlabelled = (self.study.samples.labels == UNLABELLED) & bool(self.analysis)
        return np.select([self.study.lacks_covariates, unlabelled], ["missing covariate", "no label"], "")

    def quality_tables(self) -> dict[str, Iterator[Columns]]:
        survey = self.study.survey
        tables = quality.tables(survey, self.study.samples, self.left_out().tolist())
        loci: dict[str, Array] = {
            "call_rate": survey.call_rate,
            "monomorphic": survey.monomorphic.astype(np.int8),
            "left_out": quality.reason_names(survey),
        }
        return tables | {"locus_quality": LocusTables(self.study.store).by_locus(loci)}

    def _read(self, loci: Iterable[int]) -> list[Loci]:
        return [self.study.store.read_loci(locus, locus + 1) for locus in loci]

    def _describe(self, signal: Signal) -> tuple[str, list[Loci]]:
        return "all" if signal.scope == self.settings.K else str(signal.scope + 1), self._read(signal.loci)

    def signal_rows(self, found: ModeFindings) -> list[dict[str, Any]]:
        rows = []
        for signal in found.listed:
            population, loci = self._describe(signal)
            credible = dict.fromkeys(locus for own in signal.credible_sets for locus in own.loci.tolist())
            rows.append(
                {
                    "population": population,
                    "loci": _names(loci),
                    "probability": signal.probability,
                    "set_probability": signal.set_probability,
                    "population_probability": signal.scope_probability,
                    "log_likelihood_gain": signal.gain,
                    **_place(loci[0]),
                    "credible_set": _names(self._read(credible)),
                    "purity": min((own.purity for own in signal.credible_sets), default=None),
                }
            )
        return rows

    def _credible_rows(self, found: ModeFindings) -> Iterator[dict[str, Any]]:
        for number, signal in enumerate(found.listed, start=1):
            which = {"signal": number, "population": self._describe(signal)[0]}
            for member, (loci, chances, purity) in enumerate(signal.credible_sets, start=1):
                common = which | {"member": member, "coverage": chances.sum(), "purity": purity}
                for locus, chance in zip(self._read(loci), chances, strict=True):
                    yield common | {"locus": locus.names[0], **_place(locus), "probability": chance}

    def _risks(self, found: ModeFindings) -> Iterator[Columns]:
        prevalence, labels = self.settings.prevalence, self.study.samples.labels
        yield dict.fromkeys(_RISK_COLUMNS.split() + ["penetrance"] * (prevalence is not None), ())
        for number, signal in enumerate(found.listed, start=1):
            assert found.records
            population, loci = self._describe(signal)
            table = risk_table(self.study.data, labels, found.mode.membership, found.records, signal)
            calls = [
                genotype_names(self.study.data, place, locus.alleles.tolist(), table.examples)
                for place, locus in zip(signal.loci, loci, strict=True)
            ]
            count = len(table.examples)
            columns: list[Array | list[str]] = [
                np.full(count, number),
                [population] * count,
                [_names(loci)] * count,
            ]
            columns += [list(map(",".join, zip(*calls, strict=True))), table.cases, table.controls]
            columns += [table.case_shares(), *table.odds_ratios.T]
            block = dict(zip(_RISK_COLUMNS.split(), columns, strict=True))
            if prevalence is not None:
                sampled_odds = np.sum(labels == CASE) / np.sum(labels == CONTROL)
                block["penetrance"] = table.case_shares(prevalence / (1 - prevalence) / sampled_odds)
            yield block
