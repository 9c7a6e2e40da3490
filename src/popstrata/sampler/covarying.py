"""The prior of frequencies that learns how the populations are related. Its kernels describe the model.

Under admixture, frequencies that are further apart and proportions that are closer together fit the genotypes
equally well. A prior of fixed shape would settle that, once for each locus, and invent mixtures to make
neighbouring populations as distant as the rest. This one fits any shape, and leaves the matter to α.
"""

import numpy as np
from scipy.special import betaincinv

from popstrata.chunks import Block, Genotypes, Panel, to_mask
from popstrata.sampler.frequencies import JoiningFrequencies, drift_of
from popstrata.sampler.parts import Ancestry
from popstrata_kernels.arrays import F32, F64, I64, Array
from popstrata_kernels.counts import count_alleles
from popstrata_kernels.covariance import draw_spread
from popstrata_kernels.covarying import LOST, Covarying, draw_covarying
from popstrata_kernels.frequencies import Visit

PRIOR_DRIFT, SPARE_FREEDOM = 0.01, 2
"""The covariance is inverse Wishart, with the mean of populations that have drifted this far on their own."""
BANDS, SCALE_SHAPE = 10, 20.0
"""Splits are banded by frequency, and each band's variance has an inverse gamma factor. Without that, how
drift depends on frequency would say how far out the populations lie."""
_FIRST_DRIFT = 0.05


def _values(shares: F64) -> F64:
    values: F64 = betaincinv(3, 3, shares)
    return values


class CovaryingFrequencies(JoiningFrequencies):
    def __init__(self, everything: Genotypes, panel: Panel, ancestry: Ancestry) -> None:
        super().__init__(everything, panel, ancestry)
        data, (n_chains, n_populations) = panel.data, ancestry.log_sizes.shape
        counts, self._locus = np.empty(data.n_alleles), np.empty(data.n_alleles, np.int64)
        everyone = to_mask(np.ones((1, 1, data.n_individuals), bool))

        def count(block: Block, _: int) -> None:
            alleles = slice(block.first_allele, block.first_allele + block.chunk.locus.size)
            counts[alleles] = count_alleles(block.chunk, everyone)[0, 0, :-1] + 0.5
            self._locus[alleles] = block.start + block.chunk.locus

        data.each_chunk(count)
        self._is_split = np.diff(self._locus, prepend=-1) == 0
        shares, remaining = self._as_splits(counts / np.bincount(self._locus, counts)[self._locus])
        self._pooled, rarity = _values(shares), 2 * _values(remaining * np.minimum(shares, 1 - shares))
        paces = 30 * (self._pooled * (1 - self._pooled)) ** 2
        self._model = Covarying(
            values=np.tile(self._pooled.astype(np.float32), (n_chains, n_populations, 1)),
            # As in a Dirichlet, a split among rarer alleles has drifted further.
            variances=(shares * (1 - shares) / paces**2 / remaining).astype(np.float32),
            bands=np.where(self._is_split, (rarity * BANDS).clip(max=BANDS - 1), -1).astype(np.int8),
            scales=np.ones((n_chains, BANDS)),
            precisions=np.empty((n_chains, n_populations, n_populations)),
            excluded=self._excluded,
        )
        self._band_counts = np.bincount(self._model.bands[self._is_split], minlength=BANDS)
        self._band_shares = self._band_counts / max(int(self._band_counts.sum()), 1)
        self._centring = np.eye(n_populations) - 1 / n_populations
        self.restart(list(range(n_chains)))
        self.state |= {name: getattr(self._model, name) for name in ("values", "scales", "precisions")}
        self.by_population.append(self._model.values)
        self._scatter = np.zeros((data.n_chunks, n_chains, BANDS, n_populations, n_populations))

    def _as_splits(self, frequencies: Array) -> tuple[F64, F64]:
        """Each split's share, and the frequency of the alleles that it divides. Other slots are unused."""
        sums = np.cumsum(frequencies, dtype=np.float64)
        later = sums[np.searchsorted(self._locus, self._locus, side="right") - 1] - sums + frequencies
        both = np.where(self._is_split, np.roll(later, 1), 1).clip(1e-9)
        return np.where(self._is_split, later / both, 0.5).clip(LOST, 1 - LOST), both

    def restart(self, chains: list[int]) -> None:
        self._model.scales[chains] = 1
        self._model.precisions[chains], self._model.values[chains] = (
            self._centring / _FIRST_DRIFT,
            self._pooled,
        )

    def expect(self, chain: int, frequencies: F32) -> None:
        self._model.values[chain] = [_values(self._as_splits(own)[0]) for own in frequencies]
        self._model.precisions[chain] = self._centring / drift_of(frequencies)
        self._level_excluded()

    def ignore_loci(self, loci: list[int]) -> None:
        super().ignore_loci(loci)
        self._level_excluded()

    def _level_excluded(self) -> None:
        slots = self._excluded[self._locus]
        self._model.values[..., slots] = self._pooled[slots]
        self._band_counts = np.bincount(self._model.bands[self._is_split & ~slots], minlength=BANDS)

    def draw(self, block: Block, counts: Array, visit: Visit) -> F32:
        reports = self._scatter[block.number], self._by_chunk[block.number]
        return draw_covarying(block.chunk, counts, visit, self._model, self._sums, *reports)

    def finish(self, sweep: int, forming: bool, log_odds: F64, common: F64) -> None:
        super().finish(sweep, forming, log_odds, common)
        self._add_markers(sweep, log_odds, common)
        if not forming:
            model, by_band = self._model, self._scatter.sum(axis=0)
            prior = PRIOR_DRIFT, float(SPARE_FREEDOM), SCALE_SHAPE
            draw_spread(self._keys, sweep, prior, self._band_counts, by_band, model.precisions, model.scales)

    def relabel(self, chain: int, order: I64) -> None:
        super().relabel(chain, order)
        self._model.precisions[chain] = self._model.precisions[chain][np.ix_(order, order)]

    def observe(self) -> dict[str, Array]:
        """The drift is half the mean variance of the difference between two populations."""
        count = len(self._centring)
        covariances = np.linalg.inv(self._model.precisions + 1 / count)
        drift = (np.trace(covariances, axis1=1, axis2=2) - 1) / (count - 1)
        return {"drift": drift * np.sum(self._model.scales * self._band_shares, axis=1)}
