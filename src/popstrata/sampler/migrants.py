"""Known populations, with a few migrants and their descendants (STRUCTURE's USEPOPINFO)."""

from typing import Any

import numpy as np

from popstrata.chunks import Block
from popstrata.sampler.admixed import AdmixedAncestry
from popstrata.sampler.alphas import Alphas
from popstrata.sampler.parts import DiseaseModel
from popstrata_kernels.arrays import F32
from popstrata_kernels.calls import unpack_calls
from popstrata_kernels.migrants import add_migrant_log_odds
from popstrata_kernels.random import MIGRANT_SITE, open_stream, uniforms


class KnownPopulations(AdmixedAncestry):
    """A reference individual has one of a few pedigrees, each a population and a generation.

    The others have proportions of their own, or without admixture the pedigree of a migrant from anywhere.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        settings = self._settings
        n_populations, generations = settings.K, np.arange(settings.generations + 1)
        self._fixed = np.flatnonzero(self._alphas.group < 0)
        homes = self._known.homes(settings)
        self._homes, home = homes.clip(0), homes[self._fixed]
        at_home = np.arange(n_populations)[:, None, None] == home
        # There are twice as many ancestors in each generation back.
        migrant = settings.migration * 2.0**generations / (np.sum(2.0**generations) * (n_populations - 1))
        itself = (generations == 0)[:, None]
        priors = np.where(
            home < 0, itself, np.where(at_home, itself * (1 - settings.migration), migrant[:, None])
        )
        with np.errstate(divide="ignore"):
            self._log_priors = np.log(priors)
        self._foreign = 0.5 ** generations[:, None]
        self._pedigree_odds = np.zeros((self._data.n_threads, settings.chains, *priors.shape[:2], len(homes)))
        self.sums["pedigrees"] = np.zeros(self._pedigree_odds.shape[1:])
        self.memberships = self._proportions.copy()

    def _make_alphas(self) -> Alphas:
        settings = self._settings
        fixed = (self._known.homes(settings) >= 0) | (settings.ancestry != "admixed")
        return Alphas(settings, self._ancestry.keys, -fixed.astype(np.int64))

    def weigh(self, sweep: int, keep: bool, disease: DiseaseModel) -> None:
        self._pedigree_odds.fill(0)
        super().weigh(sweep, keep, disease)

    def _see(self, chains: slice, block: Block, frequencies: F32, thread: int) -> None:
        calls = unpack_calls(block.chunk, self._data.n_individuals)
        add_migrant_log_odds(calls, frequencies, self._homes, self._pedigree_odds[thread, chains])

    def draw(self, sweep: int, keep: bool, label_chances: F32) -> None:
        fixed, foreign = self._fixed, self._foreign
        at_home = np.arange(self._settings.K)[:, None] == self._homes[fixed]
        own = (label_chances * self._marked)[..., fixed]
        labels = foreign * own[:, :, None] + (1 - foreign) * np.sum(own * at_home, axis=1)[:, None, None]
        log_odds = self._pedigree_odds.sum(axis=0)[..., fixed] + self._log_priors
        chances = np.exp(log_odds - log_odds.max(axis=(1, 2), keepdims=True)) * labels
        chances /= chances.sum(axis=(1, 2), keepdims=True)
        noise = np.array(
            [uniforms(open_stream(key, sweep, MIGRANT_SITE), len(fixed)) for key in self._ancestry.keys]
        )
        cumulative = chances.reshape(len(chances), -1, len(fixed)).cumsum(axis=1)
        passed = cumulative >= noise[:, None] * cumulative[:, -1:]
        drawn = np.diff(passed, axis=1, prepend=False).reshape(chances.shape)

        def proportions(pedigrees: Any) -> Any:
            abroad = np.sum(pedigrees * foreign, axis=2)
            return abroad + (1 - abroad.sum(axis=1, keepdims=True)).clip(0) * at_home

        self._proportions[..., fixed] = proportions(drawn)
        super().draw(sweep, keep, label_chances)
        self.memberships[:] = self._proportions
        self.memberships[..., fixed] = proportions(chances)
        if keep:
            self.sums["pedigrees"][..., fixed] += chances
