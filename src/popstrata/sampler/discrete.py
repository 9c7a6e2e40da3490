"""Each individual belongs to one population: the paper's model, and STRUCTURE's without admixture."""

from typing import Any

import numpy as np

from popstrata.chunks import Block, to_mask
from popstrata.sampler.alphas import LocalSizes
from popstrata.sampler.ancestry import AncestryModel, as_frequencies, joined
from popstrata.sampler.disease_prior import uncertainty
from popstrata.sampler.parts import DiseaseModel, over_chunks
from popstrata_kernels import membership
from popstrata_kernels.arrays import F32, F64
from popstrata_kernels.counts import count_alleles
from popstrata_kernels.frequencies import Visit

SIZE_PRIOR = np.array([(1.5, 0.1), (15.0, 0.15), (150.0, 0.75)])
"""Dirichlet pseudocounts for the populations' sizes, and their weights. Sizes stay near equal unless the data
say otherwise: where genotypes say little, one cluster would otherwise swallow the rest."""


class DiscreteAncestry(AncestryModel):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        data, settings = self._data, self._settings
        self.memberships, self.statistics = self._ancestry.weights, self._statistics
        self._log_odds, self._common = self._room_for_log_odds(data.n_threads)
        self._reference = to_mask(self._known.reference) if settings.frequencies_from == "reference" else None
        self._uncounted = np.zeros((data.n_chunks, settings.chains))
        self._local = None
        if settings.use_populations == "locations":
            self._local = LocalSizes(settings, self._ancestry.keys, self._known.locations()[1])
            self._include("locations", self._local)
            self.sums["location_values"] = np.zeros(self._local.shares.shape)

    @property
    def plain(self) -> bool:
        """Whether it knows nothing of anyone but their genotypes, and takes those as they are."""
        return self._reference is None and self._local is None and self._recessives is None

    def weigh(self, sweep: int, keep: bool, disease: DiseaseModel) -> None:
        own, frequencies, forming = self._ancestry, self._frequencies, self._schedule.forming
        search_cost, members = disease.begin(), own.weights
        if self._recessives:
            members = (own.populations[:, None] == np.arange(self._settings.K)[:, None]).astype(np.float32)

        def visit(block: Block, thread: int) -> None:
            if frequencies.varies:
                self._read(
                    block,
                    self._visit(block, sweep, keep),
                    members,
                    self._log_odds[thread],
                    self._common[thread],
                )
            if search_cost:
                disease.visit(block)

        self._log_odds.fill(0)
        self._common.fill(0)
        if frequencies.varies or search_cost:
            self._data.each_chunk(visit, cost=5 + 2 * own.log_sizes.size + search_cost)
        frequencies.finish(sweep, forming, self._log_odds[0], self._common[0])
        self.log_likelihood = frequencies.log_likelihood
        if self._reference is not None:
            self.log_likelihood = self.log_likelihood + over_chunks(self._uncounted)
        if self._local:
            self._add_log_priors(self._local.log_shares(sweep, own.populations))
        elif self._settings.sizes == "learned" and not forming:
            membership.draw_sizes(own.keys, sweep, SIZE_PRIOR, own.masks, own.log_sizes)
        self._data.split(len(own.keys), self._weigh, seconds_each=4e-9 * own.weights[0].size)

    def _read(self, block: Block, visit: Visit, members: F32, log_odds: F64, common: F64) -> None:
        masks, versions = self._ancestry.masks, self._versions(block, visit, members)
        counts = counted = joined([count_alleles(own.chunk, masks[chains]) for chains, own in versions])
        if (reference := self._reference) is not None:
            # The others are one more population, because the masks must cover everyone.
            others = np.bitwise_or.reduce(masks & ~reference, axis=1, keepdims=True)
            masks = np.concatenate([masks & reference, others], axis=1)
            counted = np.concatenate(
                [count_alleles(own.chunk, masks[chains])[:, :-1] for chains, own in versions]
            )
        drawn = self._frequencies.draw(block, counted, visit)
        if reference is not None:
            self._uncounted[block.number] = np.sum((counts - counted)[..., :-1] * drawn, axis=(1, 2))
        if self._recessives is None:
            membership.add_log_odds(block.chunk, drawn, log_odds, common)
            return
        self._frequencies_of(block)[:] = as_frequencies(drawn)
        for chains, own in versions:
            alone = np.zeros_like(drawn)
            alone[chains] = drawn[chains]
            membership.add_log_odds(own.chunk, alone, log_odds, common)

    def _add_log_priors(self, log_priors: F64) -> None:
        _, n_vectors, n_individuals, width = self._log_odds.shape
        lanes = np.zeros((n_vectors * width, n_individuals))
        odds = (log_priors[:, 1:] - log_priors[:, :1]).reshape(-1, n_individuals)
        lanes[: len(odds)] = np.round(odds * 2**20) / 2**20  # like the sums, to add exactly
        self._log_odds[0] += lanes.reshape(n_vectors, width, n_individuals).transpose(0, 2, 1)

    def _weigh(self, first: int, last: int) -> None:
        own = self._ancestry
        membership.weigh_populations(first, last, self._log_odds, self._common, own.log_sizes, own.weights)

    def uncertainty(self) -> float:
        return uncertainty(self._ancestry.weights)

    def record(self) -> None:
        if self._local:
            self.sums["location_values"] += self._local.shares
