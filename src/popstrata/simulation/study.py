"""A simulated study: its truth, its genotypes block by block, and the best possible classifier."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from popstrata.errors import InputError
from popstrata.simulation import disease
from popstrata.simulation.scenario import Scenario
from popstrata_kernels.arrays import F64, I8, I64

# A seed's results depend on these numbers, and benchmarks are cached by seed.
BLOCK_LOCI = 256
SAMPLE, SETS, FREQUENCIES, RISKS, CELLS, CALLS, MISSINGNESS, PROPORTIONS = range(8)

SMALLEST_FREQUENCY = 1e-12  # strong drift rounds frequencies to 0 and 1, which have no logarithm


def _stream(seed: int, *key: int) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(np.random.SeedSequence(seed, spawn_key=key)))


@dataclass(frozen=True, eq=False)
class Study:
    """The truth behind a data set. Genotypes count minor alleles, and -1 is a missing call."""

    scenario: Scenario
    seed: int
    labels: I8  # [individual]: 1 for a case
    populations: I64  # [individual], from 0: whose disease model the individual has
    sets: tuple[tuple[int, ...], ...]  # each population's causal loci, from 0 and rising
    frequencies: F64  # [population, locus]
    risks: tuple[F64, ...]  # each population's table, with one axis for each locus of its set
    proportions: F64  # [individual, population] of ancestry: all 0 or 1 without admixture

    def blocks(self) -> Iterator[tuple[slice, I8]]:
        """Yield runs of loci and their genotypes[locus, individual], without holding the others."""
        causal = self._causal_genotypes()
        for block, start in enumerate(range(0, self.scenario.loci, BLOCK_LOCI)):
            loci = slice(start, min(start + BLOCK_LOCI, self.scenario.loci))
            frequencies = self.frequencies[:, loci].T
            shape = len(frequencies), len(self.labels)
            uniform = _stream(self.seed, CALLS, block).random(shape, np.float32)
            calls = np.zeros(shape, np.int8)
            if self.scenario.admixture:
                frequencies = frequencies @ self.proportions.T
            own = slice(None) if self.scenario.admixture else self.populations
            for at_least in (frequencies * (2 - frequencies), frequencies**2):
                calls += uniform < at_least.astype(np.float32)[:, own]
            for locus, members, genotypes in causal:
                if loci.start <= locus < loci.stop:
                    calls[locus - start, members] = genotypes
            if self.scenario.missing_rate:
                uniform = _stream(self.seed, MISSINGNESS, block).random(shape, np.float32)
                calls[uniform < self.scenario.missing_rate] = -1
            yield loci, calls

    @functools.cached_property
    def genotypes(self) -> I8:
        """[individual, locus], built on first use."""
        genotypes = np.empty((len(self.labels), self.scenario.loci), np.int8)
        for loci, calls in self.blocks():
            genotypes[:, loci] = calls.T
        return genotypes

    def oracle(self) -> F64:
        """[individual, population]: membership probabilities under the true model, ascertainment included."""
        if self.scenario.admixture:
            raise InputError("An admixed study has no oracle. Compare with its `proportions` instead.")
        with np.errstate(divide="ignore"):  # a population may have no cases, or no controls
            log_odds = np.log(self.scenario.head_counts()[:, self.labels])
        at_set = [np.empty((len(loci), len(self.labels)), np.int8) for loci in self.sets]
        for loci, calls in self.blocks():
            frequencies = self.frequencies[:, loci]
            log_odds += np.log(frequencies / (1 - frequencies)) @ np.maximum(calls, 0).astype(np.float64)
            log_odds += 2 * np.log1p(-frequencies) @ (calls >= 0).astype(np.float64)
            for causal, genotypes in zip(self.sets, at_set, strict=True):
                for row, locus in enumerate(causal):
                    if loci.start <= locus < loci.stop:
                        genotypes[row] = calls[locus - loci.start]
        for population, label, frequencies in self._strata():
            weights = disease.label_weights(frequencies, self.risks[population], label)
            chosen = self.labels == label
            enrichment = disease.look_up(weights, frequencies, at_set[population][:, chosen])
            log_odds[population, chosen] += np.log(enrichment)
        odds = np.exp(log_odds - log_odds.max(axis=0))
        return np.ascontiguousarray((odds / odds.sum(axis=0)).T)

    def _strata(self) -> Iterator[tuple[int, int, F64]]:
        """Each population and label, with the population's frequencies at its causal loci."""
        for population, loci in enumerate(self.sets):
            for label in (0, 1):
                yield population, label, self.frequencies[population, list(loci)]

    def _causal_genotypes(self) -> list[tuple[int, I64, I8]]:
        """(locus, individuals, their genotypes) wherever the label changes the distribution."""
        rng = _stream(self.seed, CELLS)
        drawn = []
        for population, label, frequencies in self._strata():
            if loci := self.sets[population]:
                members = np.flatnonzero((self.populations == population) & (self.labels == label))
                if self.scenario.admixture:
                    own = self.proportions[members] @ self.frequencies[:, list(loci)]
                    cells = disease.draw_own_cells(own, self.risks[population], label, rng)
                else:
                    cells = disease.draw_cells(frequencies, self.risks[population], label, len(members), rng)
                drawn += [(locus, members, row) for locus, row in zip(loci, cells, strict=True)]
        return drawn


def simulate_study(scenario: Scenario, seed: int) -> Study:
    """Draw a study. The same scenario and seed always give the same one."""
    if seed < 0:
        raise InputError(f"--seed is {seed}. Give 0 or more.")
    counts = scenario.head_counts().ravel()
    strata = _stream(seed, SAMPLE).permutation(np.repeat(np.arange(len(counts)), counts))
    sets = disease.draw_sets(scenario, _stream(seed, SETS))
    causal = sorted({locus for loci in sets for locus in loci})
    frequencies = _draw_frequencies(scenario, causal, _stream(seed, FREQUENCIES))
    at_sets = [frequencies[population, list(loci)] for population, loci in enumerate(sets)]
    risks = disease.draw_risks(scenario, at_sets, _stream(seed, RISKS))
    labels, populations = (strata % 2).astype(np.int8), strata // 2
    proportions = _draw_proportions(scenario, populations, _stream(seed, PROPORTIONS))
    return Study(scenario, int(seed), labels, populations, sets, frequencies, risks, proportions)


def _draw_proportions(scenario: Scenario, populations: I64, rng: np.random.Generator) -> F64:
    """Head counts are fixed, so proportions come given the population: a Dirichlet that has seen one draw."""
    own = np.eye(scenario.populations)[populations]
    if not scenario.admixture:
        return own
    weights = rng.gamma(scenario.admixture * scenario.populations * scenario.shares + own)
    proportions: F64 = weights / weights.sum(axis=1, keepdims=True)
    return proportions


def _draw_frequencies(scenario: Scenario, causal: list[int], rng: np.random.Generator) -> F64:
    """[population, locus]. Causal loci start with one frequency in all populations, and drift like others."""
    frequencies = np.tile(rng.uniform(*scenario.frequency_range, scenario.loci), (scenario.populations, 1))
    neutral = np.delete(np.arange(scenario.loci), causal)
    informative = rng.permutation(neutral)[: round(scenario.informative_share * scenario.loci)]
    shape = scenario.populations, len(informative)
    frequencies[:, informative] = rng.uniform(*scenario.frequency_range, shape)
    frequencies[:, causal] = rng.uniform(*scenario.causal_frequency_range, len(causal))
    bounds = SMALLEST_FREQUENCY, 1 - SMALLEST_FREQUENCY
    if scenario.fst:
        ancestral, concentration = frequencies.clip(*bounds), 1 / scenario.fst - 1
        frequencies = rng.beta(ancestral * concentration, (1 - ancestral) * concentration)
    return frequencies.clip(*bounds)
