"""STRUCTURE's priors on allele frequencies that have parameters to learn: λ, and each population's drift."""

import math

import numpy as np
from scipy.special import expit, logit

from popstrata.chunks import Block, Genotypes, to_mask
from popstrata.sampler.frequencies import IndependentFrequencies
from popstrata.sampler.parts import Ancestry
from popstrata.settings import Settings
from popstrata_kernels import correlated
from popstrata_kernels.arrays import F32, F64, I64, Array
from popstrata_kernels.concentration import Family, draw_concentrations
from popstrata_kernels.counts import count_alleles
from popstrata_kernels.frequencies import Visit

LARGEST_LAMBDA = 10.0
_LEAST_FIRST_DRIFT = 0.01  # with less, clusters might never form


class LearnedFrequencies(IndependentFrequencies):
    """Independent frequencies, whose λ has a uniform prior.

    Parameters are drawn given the frequencies. Those are in use before the last chunk is seen, so they
    cannot be integrated out.
    """

    def __init__(self, data: Genotypes, ancestry: Ancestry, settings: Settings) -> None:
        super().__init__(data, ancestry, math.nan)
        self._data, self._keys = data, ancestry.keys
        n_chains, n_populations = shape = ancestry.log_sizes.shape
        self._learns_lambda, first = settings.infer_lambda != "no", settings.lambda_ or 1.0
        self._first_log_lambda = math.log(min(first, 0.99 * LARGEST_LAMBDA) if self._learns_lambda else first)
        self._log_lambdas = self.state["log_lambda"] = np.full(shape, self._first_log_lambda)
        self.by_population.append(self._log_lambdas)
        self._log_concentrations, self._ancestral = self._log_lambdas, np.empty((n_chains, 0))
        self._by_chunk = np.zeros((data.n_chunks, n_chains, correlated.SCORES + n_populations))

        n_alleles = np.empty(data.n_loci, np.int64)

        def measure(block: Block, _: int) -> None:
            n_alleles[block.start : block.stop] = np.diff(block.chunk.allele_start)

        data.each_chunk(measure)
        sizes, n_loci = np.unique(n_alleles[n_alleles > 0], return_counts=True)
        self._n_called = int(n_loci.sum())
        self._of_lambda = Family(
            power=0.0,
            rate=0.0,
            largest=LARGEST_LAMBDA,
            shared=settings.infer_lambda != "each",
            freedom=float(data.n_alleles - self._n_called),
            terms=np.array([*zip(sizes, n_loci, strict=True), (1, -data.n_alleles)], float),
            number=0,
        )

    def draw(self, block: Block, counts: Array, visit: Visit) -> F32:
        parameters = self._log_concentrations, self._ancestral, self._log_lambdas
        return correlated.draw_around(
            block.chunk, counts, visit, *parameters, self._sums, self._by_chunk[block.number]
        )

    def finish(self, sweep: int, forming: bool, log_odds: F64, common: F64) -> None:
        report = self._by_chunk.sum(axis=0)
        self.log_likelihood = report[:, correlated.LOG_LIKELIHOOD]
        self._learn(sweep, forming, report)

    def _learn(self, sweep: int, forming: bool, report: F64) -> None:
        self._learn_lambda(sweep, report[:, correlated.SCORES :])

    def _learn_lambda(self, sweep: int, scores: F64) -> None:
        keys, no_bases = self._keys, np.empty((len(scores), 0))
        draw_concentrations(
            0, len(keys), keys, sweep, self._of_lambda, no_bases, scores.copy(), self._log_lambdas
        )

    def restart(self, chains: list[int]) -> None:
        self._log_lambdas[chains] = self._first_log_lambda

    def observe(self) -> dict[str, Array]:
        return {"lambda": np.exp(self._log_lambdas)} if self._learns_lambda else {}


class CorrelatedFrequencies(LearnedFrequencies):
    """The F-model (Falush, Stephens and Pritchard 2003). F has a gamma prior that is cut off at 1."""

    def __init__(self, data: Genotypes, ancestry: Ancestry, settings: Settings) -> None:
        super().__init__(data, ancestry, settings)
        mean, deviation = settings.drift_prior
        self._of_drift = self._of_lambda._replace(
            power=(mean / deviation) ** 2 + 1,
            rate=mean / deviation**2,
            largest=math.inf,
            shared=bool(settings.one_drift),
            terms=np.array([(1.0, self._n_called)]),
            number=1,
        )
        self._first_log_concentration = -logit(max(mean, _LEAST_FIRST_DRIFT))
        self._log_concentrations = np.full_like(self._log_lambdas, self._first_log_concentration)
        self.by_population.append(self._log_concentrations)
        self._ancestral = np.tile(_pooled_frequencies(data), (len(self._keys), 1))
        self.state |= {"log_concentration": self._log_concentrations, "ancestral": self._ancestral}
        self._ancestral_sums = self.sums["ancestral_sums"] = np.zeros_like(self._ancestral)

    def draw(self, block: Block, counts: Array, visit: Visit) -> F32:
        drawn = super().draw(block, counts, visit)
        if visit.keep:
            alleles = slice(block.first_allele, block.first_allele + drawn.shape[2])
            self._ancestral_sums[:, alleles] += self._ancestral[:, alleles]
        return drawn

    def _learn(self, sweep: int, forming: bool, report: F64) -> None:
        if self._learns_lambda:
            self._learn_lambda(sweep, report[:, correlated.ANCESTRAL_SCORE, None])
        scores, logs = report[:, correlated.SCORES :].copy(), self._log_concentrations

        def draw(first: int, last: int) -> None:
            draw_concentrations(first, last, self._keys, sweep, self._of_drift, self._ancestral, scores, logs)

        if not forming:
            self._data.split(len(scores), draw, seconds_each=2e-8 * self._sums[0].size)

    def restart(self, chains: list[int]) -> None:
        super().restart(chains)
        self._log_concentrations[chains] = self._first_log_concentration

    def observe(self) -> dict[str, Array]:
        return super().observe() | {"population_drift": expit(-self._log_concentrations)}

    def ancestral_means(self, alleles: I64, kept: int) -> F64:
        """Posterior mean ancestral frequencies [chain, allele]."""
        return self._ancestral_sums[:, alleles] / kept


def _pooled_frequencies(data: Genotypes) -> F64:
    """[allele], summing to 1 at each locus in double precision, since updates only share that total out."""
    everyone, result = to_mask(np.ones((1, 1, data.n_individuals), bool)), np.empty(data.n_alleles)

    def count(block: Block, _: int) -> None:
        shapes, locus = count_alleles(block.chunk, everyone)[0, 0, :-1] + 1.0, block.chunk.locus
        result[block.first_allele :][: len(locus)] = shapes / np.bincount(locus, shapes)[locus]

    data.each_chunk(count)
    return result
