"""Each allele copy comes from a population of its own, drawn by the individual's ancestry proportions.

A sweep reads the genotypes twice. The first pass draws the copies' origins and the frequencies, and finds the
slopes from which new proportions are proposed. The second weighs those proposals.
"""

from functools import partial
from typing import Any

import numpy as np

from popstrata.chunks import Block, copies_of, to_mask
from popstrata.point import first_guesses, rough_fit
from popstrata.sampler.alphas import Alphas, LocalAlphas
from popstrata.sampler.ancestry import AncestryModel, Versions, as_frequencies, joined
from popstrata.sampler.draws import Thinned
from popstrata.sampler.parts import DiseaseModel
from popstrata.sampler.start import tightened
from popstrata_kernels import exchange
from popstrata_kernels.admixture import add_derivatives, add_log_likelihoods
from popstrata_kernels.arrays import F32, F64, I32, I64, Array
from popstrata_kernels.copies import by_tile, list_copies
from popstrata_kernels.membership import weigh_populations
from popstrata_kernels.origins import draw_origins

# A stand-in that is a little too flat costs little, and one that is too steep hides the tails.
_FLATTENING = 0.9
_SLOWEST_ANCHOR, _BLUR, _FIRST_BLUR = 0.04, 1e-3, 0.01
_COST_A_POPULATION, _LEAST_MARKED = 25.0, np.float32(1e-12)


class AdmixedAncestry(AncestryModel):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        data, own = self._data, self._ancestry
        n_chains, n_populations, n_individuals = shape = own.weights.shape
        padded = (n_chains, n_populations, 64 * own.masks.shape[2])
        self.memberships = self._proportions = np.full(shape, 1 / n_populations, np.float32)
        self._remember_frequencies()
        self._surrogate = exchange.Surrogate(
            anchors=self._proportions.copy(),
            slopes=np.zeros(padded),
            curvatures=np.zeros((n_chains, n_individuals, n_populations, n_populations), np.float32),
        )
        self._scatter = np.ones(n_chains)
        self.state |= {"proportions": self._proportions, "scatter": self._scatter}
        self.state |= {"anchors": self._surrogate.anchors, "curvatures": self._surrogate.curvatures}
        self.by_population += [self._proportions, self._surrogate.anchors]
        self._alphas = self._make_alphas()
        self._include("alphas", self._alphas)
        self._kept = Thinned(shape, own.chains_in_run)
        self.sums["kept_proportions"] = self._kept.values
        if isinstance(self._alphas, LocalAlphas):
            self.sums["location_values"] = np.zeros(self._alphas.values.swapaxes(1, 2).shape)
        self._origins = np.zeros((data.n_threads, *padded), np.int32)
        self._slopes = np.zeros((data.n_threads, *padded))
        self._log_likelihoods = np.zeros((data.n_threads, 2, n_chains, padded[2]))
        self._proposed, self._gains = self._proportions.copy(), np.zeros((n_chains, n_individuals))
        self._marked = np.ones(shape, np.float32)
        self._completed: dict[int, Versions] = {}
        self._cost = _COST_A_POPULATION * n_chains * n_populations

    def _make_alphas(self) -> Alphas:
        settings, keys = self._settings, self._ancestry.keys
        if settings.use_populations == "locations":
            return LocalAlphas(settings, keys, self._known.locations()[1])
        return Alphas(settings, keys, np.zeros(self._data.n_individuals, np.int64))

    def start(self, chains: list[int], rng: np.random.Generator) -> None:
        """By default near the maximum of the likelihood, each chain from a guess of its own."""
        settings, populations = self._settings, self._ancestry.populations
        if settings.start == "pca" and not settings.numbered_by_groups:
            for chain, guess in zip(
                chains, first_guesses(self._data, len(chains), settings.K, rng), strict=True
            ):
                fit = rough_fit(self._data, guess)
                self._proportions[chain], self._current[chain] = tightened(fit.proportions, fit.frequencies)
                self._frequencies.expect(chain, self._current[chain])
                populations[chain] = self._proportions[chain].argmax(axis=0)
            self.restored()
        else:
            super().start(chains, rng)
            self._proportions[chains] = populations[chains, None] == np.arange(settings.K)[:, None]
            self._current[chains] = 0.5
        self._proportions[chains] += _FIRST_BLUR * (1 / settings.K - self._proportions[chains])
        self._surrogate.anchors[chains] = self._proportions[chains]

    def weigh(self, sweep: int, keep: bool, disease: DiseaseModel) -> None:
        data, own, surrogate = self._data, self._ancestry, self._surrogate
        n_populations, n_individuals = own.weights.shape[1:]
        self._follow()
        proportions, anchors = by_tile(self._proportions), by_tile(surrogate.anchors)
        curves = self._schedule.curves
        curvatures = np.zeros(
            (data.n_threads, len(anchors), n_populations**2 * curves, self._slopes.shape[-1])
        )
        search_cost = disease.begin()

        def visit(block: Block, thread: int) -> None:
            place = self._visit(block, sweep, keep)
            versions = self._versions(block, place, self._proportions)
            counts = [self._draw_origins(*version, sweep, proportions, thread) for version in versions]
            frequencies = as_frequencies(self._frequencies.draw(block, joined(counts), place))
            self._frequencies_of(block)[:] = frequencies
            for chains, version in versions:
                given = copies_of(version, n_individuals), anchors[chains], frequencies[chains]
                add_derivatives(*given, False, self._slopes[thread, chains])
                if curves:
                    add_derivatives(*given, True, curvatures[thread, chains])
                self._see(chains, version, frequencies[chains], thread)
            if self._recessives:
                self._completed[block.number] = versions
            if search_cost:
                disease.visit(block)

        self._origins.fill(0)
        self._slopes.fill(0)
        data.each_chunk(visit, cost=self._cost + search_cost)
        self._finish_frequencies(sweep)
        np.sum(self._slopes, axis=0, out=surrogate.slopes)
        if curves:
            summed = curvatures.sum(axis=0)[..., :n_individuals].swapaxes(1, 2)
            surrogate.curvatures[:] = _FLATTENING * summed.reshape(surrogate.curvatures.shape)
        # The population whose disease model an individual takes is like one more copy.
        counts = self._origins.sum(axis=0)[..., :n_individuals].astype(np.float32)
        counts += own.populations[:, None] == np.arange(n_populations)[:, None]
        self._alphas.prepare(sweep)
        draw = partial(self._alphas.draw, sweep, counts, self._proportions)
        data.split(len(own.keys), draw, seconds_each=5e-8 * counts[0].size)
        self._set_weights()

    def _finish_frequencies(self, sweep: int) -> None:
        """Carriers of a strong signal are oversampled where it acts, so being one says whose risks apply.

        Otherwise a carrier with little of that population would pass for evidence of the signal in others.
        """
        log_odds, common = self._room_for_log_odds(1)
        self._frequencies.finish(sweep, self._schedule.just_begun, log_odds[0], common[0])
        self._marked.fill(1)
        if log_odds.any():
            weigh_populations(0, len(self._marked), log_odds, common, self._ancestry.log_sizes, self._marked)
            self._marked += _LEAST_MARKED

    def _set_weights(self) -> None:
        weights = np.multiply(self._proportions, self._marked, out=self._ancestry.weights)
        weights /= weights.sum(axis=1, keepdims=True)

    def _follow(self) -> None:
        """During burn-in the anchors are running means of the proportions."""
        if age := self._schedule.age_in_burn_in:
            anchors, rate = self._surrogate.anchors, max(min(4 / age, 1), _SLOWEST_ANCHOR)
            distance = np.square(self._proportions - anchors, dtype=np.float64).mean(axis=(1, 2))
            self._scatter += rate * (
                distance / self._proportions.var(axis=2).mean(axis=1).clip(1e-12) - self._scatter
            )
            blur = _BLUR * rate
            anchors += np.float32(rate) * ((1 - blur) * self._proportions + blur / anchors.shape[1] - anchors)

    def _draw_origins(self, chains: slice, block: Block, sweep: int, proportions: F32, thread: int) -> I32:
        """Returns the counts that the frequencies may know."""
        keys, site = self._ancestry.keys[chains], 2 * block.number
        given = proportions[chains], self._frequencies_of(block)[chains].copy(), self._origins[thread, chains]
        if self._settings.frequencies_from == "all":
            copies = copies_of(block, self._data.n_individuals)
        else:
            if "by reference" not in block.derived:
                masks = to_mask(np.array([self._known.reference, ~self._known.reference]))
                block.derived["by reference"] = [list_copies(block.chunk, mask) for mask in masks]
            copies, others = block.derived["by reference"]
            draw_origins(others, keys, sweep, site + 1, *given)
        return draw_origins(copies, keys, sweep, site, *given)

    def _see(self, chains: slice, block: Block, frequencies: F32, thread: int) -> None:
        """Anything else that needs a chunk and its new frequencies."""

    def draw(self, sweep: int, keep: bool, label_chances: F32) -> None:
        self._exchange(sweep, label_chances * self._marked)
        self._set_weights()
        super().draw(sweep, keep, label_chances)

    def _exchange(self, sweep: int, label_chances: F32) -> None:
        data, keys, group = self._data, self._ancestry.keys, self._alphas.group
        moved = (self._proportions, self._proposed, self._gains)

        def propose(first: int, last: int) -> None:
            exchange.propose_proportions(
                first, last, keys, sweep, self._surrogate, self._alphas.values, group, *moved
            )

        data.split(len(keys), propose, seconds_each=1e-7 * self._proposed[0].size)
        if self._schedule.forming:
            # Far from the posterior the stand-in promises more than there is, and any real gain will do.
            np.minimum(self._gains, 0, out=self._gains)
        both = by_tile(self._proportions), by_tile(self._proposed)

        def visit(block: Block, thread: int) -> None:
            frequencies = self._frequencies_of(block).copy()
            for chains, version in self._completed.pop(block.number, [(slice(None), block)]):
                copies = copies_of(version, data.n_individuals)
                for proportions, totals in zip(both, self._log_likelihoods[thread], strict=True):
                    add_log_likelihoods(copies, proportions[chains], frequencies[chains], totals[chains])

        self._log_likelihoods.fill(0)
        data.each_chunk(visit, cost=self._cost / 3)
        totals = self._log_likelihoods.sum(axis=0)
        self.log_likelihood, self._taken = exchange.decide_proportions(
            keys, sweep, group, label_chances, self._gains, totals, *moved[1::-1]
        )
        if self._settings.frequencies_from == "reference":
            # With no joint posterior, ln L depends on when it is taken. STRUCTURE's Q lags a sweep behind.
            self.log_likelihood = totals[0, :, : data.n_individuals].sum(axis=1)

    def uncertainty(self) -> float:
        """The share of the proportions' variance that is their doubt, as burn-in last saw it."""
        return min(float(self._scatter.mean()), 1.0)

    def record(self) -> None:
        self._kept.add(self._schedule.kept, self._proportions)
        if isinstance(self._alphas, LocalAlphas):
            self.sums["location_values"] += self._alphas.values.swapaxes(1, 2)

    def relabel(self, chain: int, order: I64) -> None:
        super().relabel(chain, order)
        curvatures = self._surrogate.curvatures[chain]
        curvatures[:] = curvatures[:, order][..., order]

    def observe(self) -> dict[str, Array]:
        shares: F64 = self.memberships.mean(axis=2, dtype=np.float64)
        return super().observe() | {"share": shares, "acceptance": self._taken}

    def details(self) -> dict[str, Array]:
        kept = self._schedule.kept
        means = {name: array / kept for name, array in self.sums.items() if array is not self._kept.values}
        return means | {"proportions": self._kept.filled(kept)}
