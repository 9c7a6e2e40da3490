"""The priors on allele frequencies."""

import math

import numpy as np

from popstrata.chunks import Block, Genotypes, Panel, to_mask
from popstrata.sampler.carriers import carrier_markers
from popstrata.sampler.parts import Ancestry, FrequencyPrior, over_chunks
from popstrata_kernels import drift
from popstrata_kernels.arrays import F32, F64, I64, Array
from popstrata_kernels.counts import Chunk, count_alleles
from popstrata_kernels.frequencies import Visit, draw_independent, posterior_means
from popstrata_kernels.membership import add_log_odds
from popstrata_kernels.random import MARKER_SITE

DRIFT_PRIOR = drift.DriftPrior(
    share_a=1.0, share_b=1.0, log_concentration_mean=math.log(50), log_concentration_sd=1.0
)
_FIRST_PARAMETERS = (0.1, 50.0, 50.0)  # the informative share, θ and the next θ to try
_SHARE_IF_FORMED, _FEWEST_SNPS_TO_FIT = 0.8, 20


def spectrum_pseudocounts(data: Genotypes) -> F32:
    """A Dirichlet prior [allele] on ancestral frequencies: a beta fitted to the SNPs, and flat elsewhere.

    Under a flat prior, a sample full of rare alleles is better explained by extreme drift than by none, and
    chains settle on clusters of noise.
    """
    everyone = to_mask(np.ones((1, 1, data.n_individuals), bool))
    minor = np.full(data.n_alleles, np.nan, np.float32)

    def count(block: Block, _: int) -> None:
        counts, start = count_alleles(block.chunk, everyone)[0, 0], block.chunk.allele_start
        second = start[:-1][np.diff(start) == 2] + 1
        minor[block.first_allele + second] = counts[second] / (counts[second] + counts[second - 1])

    data.each_chunk(count)
    pseudocounts, second = np.ones(data.n_alleles, np.float32), np.flatnonzero(~np.isnan(minor))
    if len(second) >= _FEWEST_SNPS_TO_FIT:
        mean, variance = minor[second].mean(dtype=np.float64), minor[second].var(dtype=np.float64)
        # No prior may expect fewer very rare alleles than there are, so the minor pseudocount is at most 1.
        total = np.clip(mean * (1 - mean) / max(variance, 1e-9) - 1, 1, 1 / mean)
        pseudocounts[second - 1], pseudocounts[second] = total * (1 - mean), total * mean
    return pseudocounts


def drift_of(frequencies: F32) -> float:
    """A rough F, from [population, allele]."""
    mean = frequencies.mean(axis=0, dtype=np.float64)
    ratio = frequencies.var(axis=0, ddof=1, dtype=np.float64).sum() / max(np.sum(mean * (1 - mean)), 1e-9)
    return float(np.clip(ratio, 1e-3, 0.5))


class OnePopulation(FrequencyPrior):
    """With K = 1 nothing depends on the frequencies, so their posterior mean is found once."""

    varies = False

    def __init__(self, data: Genotypes, ancestry: Ancestry, pseudocount: float) -> None:
        super().__init__()
        self._means, by_chunk = np.empty(data.n_alleles), np.empty(data.n_chunks)

        def count(block: Block, _: int) -> None:
            counts = count_alleles(block.chunk, ancestry.masks[:1])[0, :, :-1]
            means = posterior_means((counts + pseudocount).astype(np.float32), block.chunk.locus)
            self._means[block.first_allele :][: means.size] = means[0]
            by_chunk[block.number] = np.sum(counts * np.log(means, dtype=np.float64))

        data.each_chunk(count)
        self.log_likelihood = np.full(len(ancestry.keys), by_chunk.sum())

    def undrawn(self, freedom: I64, kept: int) -> F64:
        return np.array([freedom.sum()], float)

    def means(self, alleles: I64, kept: int) -> Array:
        return np.tile(self._means[alleles], (len(self.log_likelihood), 1, 1))


class IndependentFrequencies(FrequencyPrior):
    """Each population's frequencies are Dirichlet(λ), on their own (eq. 3)."""

    def __init__(self, data: Genotypes, ancestry: Ancestry, pseudocount: float) -> None:
        super().__init__()
        self.pseudocount = pseudocount
        self._sums = self.sums["frequencies"] = np.zeros((*ancestry.log_sizes.shape, data.n_alleles))
        self._by_chunk = np.zeros((data.n_chunks, len(ancestry.keys)))

    def draw(self, block: Block, counts: Array, visit: Visit) -> F32:
        return draw_independent(
            block.chunk, counts, visit, self.pseudocount, self._sums, self._by_chunk[block.number]
        )

    def finish(self, sweep: int, forming: bool, log_odds: F64, common: F64) -> None:
        self.log_likelihood = over_chunks(self._by_chunk)

    def means(self, alleles: I64, kept: int) -> Array:
        return self._sums[..., alleles] / kept


class JoiningFrequencies(IndependentFrequencies):
    """A prior that can leave loci out, and can count a strong signal's loci as one marker."""

    def __init__(self, everything: Genotypes, panel: Panel, ancestry: Ancestry) -> None:
        data, self._panel = panel
        super().__init__(data, ancestry, math.nan)
        self._everything, self._keys, self._masks = everything, ancestry.keys, ancestry.masks
        self._excluded = np.zeros(data.n_loci, bool)
        self._joined = self.state["joined"] = np.full(everything.n_loci, -1, np.int16)
        self._markers: Chunk | None = None

    def join_loci(self, sets: list[list[int]]) -> None:
        self._joined.fill(-1)
        for number, loci in enumerate(sets):
            self._joined[loci] = number
        self.restored()

    def ignore_loci(self, loci: list[int]) -> None:
        self._excluded[:], self._markers = np.isin(self._panel, loci), None

    def restored(self) -> None:
        self.ignore_loci(np.flatnonzero(self._joined >= 0).tolist())
        sets = [np.flatnonzero(self._joined == number).tolist() for number in range(self._joined.max() + 1)]
        self._markers = carrier_markers(self._everything, sets) if sets else None

    def _add_markers(self, sweep: int, log_odds: F64, common: F64) -> None:
        if (markers := self._markers) is not None:
            visit, own = Visit(self._keys, sweep, False, MARKER_SITE, 0, 0), np.empty(len(self._keys))
            drawn = draw_independent(
                markers, count_alleles(markers, self._masks), visit, 1.0, self._sums, own
            )
            add_log_odds(markers, drawn, log_odds, common)
            self.log_likelihood += own


class DriftedFrequencies(JoiningFrequencies):
    """Learns which loci carry ancestry, and how far they have drifted."""

    def __init__(
        self,
        everything: Genotypes,
        panel: Panel,
        ancestry: Ancestry,
        pseudocounts: F32,
        prior: drift.DriftPrior = DRIFT_PRIOR,
    ) -> None:
        super().__init__(everything, panel, ancestry)
        data, n_chains, self._pseudocounts, self._prior = panel.data, len(ancestry.keys), pseudocounts, prior
        self._drift = drift.Drift(
            informative=np.zeros((n_chains, data.n_loci), bool),
            ancestral=np.full((n_chains, data.n_alleles), 0.5, np.float32),
            parameters=np.tile(_FIRST_PARAMETERS, (n_chains, 1)),
            excluded=self._excluded,
            times_informative=np.zeros((n_chains, data.n_loci), np.int32),
        )
        self.state |= {
            name: getattr(self._drift, name) for name in ("informative", "ancestral", "parameters")
        }
        self.sums["times_informative"] = self._drift.times_informative
        self._by_chunk = np.zeros((data.n_chunks, n_chains, 4))

    def informative_shares(self, chains: list[int], kept: int) -> F64:
        """Each locus's probability of being informative. Joined loci, and those left out, have none."""
        shares = np.full(len(self._joined), np.nan)
        shares[self._panel] = self._drift.times_informative[chains].mean(axis=0) / kept
        return np.where(self._joined < 0, shares, np.nan)

    def undrawn(self, freedom: I64, kept: int) -> F64:
        result: F64 = freedom.sum() - self._drift.times_informative @ freedom / kept
        return result

    def restart(self, chains: list[int]) -> None:
        self._drift.parameters[chains], self._drift.informative[chains] = _FIRST_PARAMETERS, False

    def expect(self, chain: int, frequencies: F32) -> None:
        concentration = 1 / drift_of(frequencies) - 1
        self._drift.parameters[chain] = _SHARE_IF_FORMED, concentration, concentration

    def ignore_loci(self, loci: list[int]) -> None:
        super().ignore_loci(loci)
        self._drift.informative[:, self._excluded] = False

    def draw(self, block: Block, counts: Array, visit: Visit) -> F32:
        report, pseudocounts = self._by_chunk[block.number], self._pseudocounts[block.first_allele :]
        return drift.draw_drifted(block.chunk, counts, visit, pseudocounts, self._sums, self._drift, report)

    def finish(self, sweep: int, forming: bool, log_odds: F64, common: F64) -> None:
        report = over_chunks(self._by_chunk)
        self.log_likelihood = report[:, drift.LOG_LIKELIHOOD]
        self._add_markers(sweep, log_odds, common)
        if not forming:
            drift.update_drift(self._keys, sweep, self._prior, report, self._drift.parameters)

    def observe(self) -> dict[str, Array]:
        parameters = self._drift.parameters
        return {
            "informative_share": parameters[:, drift.SHARE],
            "drift": 1 / (1 + parameters[:, drift.CONCENTRATION]),
        }
