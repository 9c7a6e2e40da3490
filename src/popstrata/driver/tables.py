"""Builds a mode's result tables, a block of rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from popstrata.chunks import Genotypes
from popstrata.formats.result_tables import Columns
from popstrata.genotypes import CASE, CONTROL, Loci, Samples, offsets
from popstrata.sampler.chains import Chains
from popstrata.sampler.frequencies import DriftedFrequencies
from popstrata.settings import Settings
from popstrata.store import Store
from popstrata.summary.findings import Findings, ModeFindings
from popstrata.summary.modes import pool
from popstrata.summary.risk import genotype_names, risk_table
from popstrata.summary.signals import Signal, inclusion
from popstrata_kernels.arrays import I64, Array

_LOCI_AT_ONCE = 16_384
_SET_COLUMNS = (
    "population loci probability set_probability population_probability log_likelihood_gain "
    "chromosome position"
)
_RISK_COLUMNS = (
    "signal population loci genotype cases controls case_share odds_ratio odds_ratio_low odds_ratio_high"
)


def _by_population(prefix: str, values: Array) -> dict[str, Array]:
    return {f"{prefix}{k + 1}": row for k, row in enumerate(values)}


def _names(loci: list[Loci]) -> str:
    return ",".join(locus.names[0] for locus in loci)


def _ranges(starts: I64, lengths: I64) -> I64:
    """Consecutive ranges, one after another."""
    result: I64 = np.repeat(starts - offsets(lengths)[:-1], lengths) + np.arange(lengths.sum())
    return result


@dataclass(frozen=True)
class TableBuilder:
    store: Store
    data: Genotypes
    samples: Samples
    settings: Settings
    chains: Chains
    findings: Findings

    def tables(self, found: ModeFindings) -> dict[str, Iterator[Columns]]:
        samples, membership = self.samples, found.mode.membership
        families = (
            {"family": samples.families}
            if len(set(samples.ids)) < len(samples) and any(samples.families)
            else {}
        )
        tables: dict[str, Iterator[Columns]] = {
            "membership": iter([{"sample": samples.ids, **_by_population("pop", membership), **families}]),
            "sets": self._sets(found),
            "risks": self._risks(found),
            "frequencies": self._frequencies(found),
        }
        if found.records:
            pips = inclusion(found.records, len(membership), self.store.n_loci)
            tables["association"] = self._by_locus(_by_population("pip_pop", pips))
        if isinstance(prior := self.chains.frequencies, DriftedFrequencies):
            shares = prior.informative_shares(found.mode.chains, self.chains.schedule.kept)
            tables["ancestry_loci"] = self._by_locus({"probability": shares})
        if any(samples.groups):
            number = {name: i for i, name in enumerate(dict.fromkeys(samples.groups))}
            group = np.array([number[name] for name in samples.groups])
            means = np.array([np.bincount(group, row) for row in membership]) / np.bincount(group)
            tables["groups"] = iter(
                [{"group": list(number), "individuals": np.bincount(group), **_by_population("pop", means)}]
            )
        return tables

    def _loci_in_input_order(self) -> Iterator[tuple[I64, Loci]]:
        """Blocks of loci, with their places in the store."""
        stored = np.argsort(self.store.input_index)
        # An input that was out of order can ask for any locus in any block.
        everything = self.store.read_loci(0, len(stored)) if (np.diff(stored) < 0).any() else None
        for start in range(0, len(stored), _LOCI_AT_ONCE):
            places = stored[start : start + _LOCI_AT_ONCE]
            span = everything or self.store.read_loci(start, start + len(places))
            own = places if everything else places - start
            counts = np.diff(span.allele_start)[own]
            alleles = span.alleles[_ranges(span.allele_start[own], counts)]
            yield (
                places,
                Loci(span.names[own], span.chromosomes[own], span.positions[own], alleles, offsets(counts)),
            )

    def _by_locus(self, values: dict[str, Array]) -> Iterator[Columns]:
        for places, loci in self._loci_in_input_order():
            where = {"locus": loci.names, "chromosome": loci.chromosomes, "position": loci.positions}
            yield where | {name: column[places] for name, column in values.items()}

    def _frequencies(self, found: ModeFindings) -> Iterator[Columns]:
        for places, loci in self._loci_in_input_order():
            counts = np.diff(loci.allele_start)
            means = self.chains.frequencies.means(
                _ranges(self.store.allele_start[places], counts), self.chains.schedule.kept
            )
            pooled = pool(means, self.findings.alignment.orders, found.mode.chains)
            yield {
                "locus": np.repeat(loci.names, counts),
                "allele": loci.alleles,
                **_by_population("pop", pooled),
            }

    def _describe(self, signal: Signal) -> tuple[str, list[Loci]]:
        population = "all" if signal.scope == self.settings.K else str(signal.scope + 1)
        return population, [self.store.read_loci(locus, locus + 1) for locus in signal.loci]

    def signal_rows(self, found: ModeFindings) -> list[dict[str, Any]]:
        rows = []
        for signal in found.signals:
            population, loci = self._describe(signal)
            rows.append(
                {
                    "population": population,
                    "loci": _names(loci),
                    "probability": signal.probability,
                    "set_probability": signal.set_probability,
                    "population_probability": signal.scope_probability,
                    "log_likelihood_gain": signal.gain,
                    "chromosome": loci[0].chromosomes[0],
                    "position": int(loci[0].positions[0]),
                }
            )
        return rows

    def _sets(self, found: ModeFindings) -> Iterator[Columns]:
        rows = self.signal_rows(found)
        yield {name: np.array([row[name] for row in rows]) for name in _SET_COLUMNS.split()}

    def _risks(self, found: ModeFindings) -> Iterator[Columns]:
        prevalence, labels = self.settings.prevalence, self.samples.labels
        yield dict.fromkeys(_RISK_COLUMNS.split() + ["penetrance"] * (prevalence is not None), ())
        for number, signal in enumerate(found.signals, start=1):
            assert found.records
            population, loci = self._describe(signal)
            table = risk_table(self.data, labels, found.mode.membership, found.records, signal)
            calls = [
                genotype_names(self.data, place, locus.alleles.tolist(), table.examples)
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
