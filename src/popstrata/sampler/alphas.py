"""Priors on who belongs where: α for ancestry proportions, and what sampling locations say."""

import math

import numpy as np

from popstrata.genotypes import offsets
from popstrata.sampler.parts import Part
from popstrata.settings import Settings
from popstrata_kernels.alphas import AlphaPrior, draw_proportions, update_alphas, update_locations
from popstrata_kernels.arrays import F32, F64, I64, U64, Array

_FIRST_WEIGHT = 1.0


class Alphas(Part):
    """Proportions are Dirichlet(α), with one α for each group of individuals. Group -1 has no such prior."""

    def __init__(self, settings: Settings, keys: U64, group: I64) -> None:
        super().__init__()
        self._settings, self._keys, self.group = settings, keys, group
        self._members = np.argsort(group, kind="stable")[np.sum(group < 0) :]
        self._group_start = offsets(np.bincount(group[group >= 0], minlength=1))
        first = (
            settings.alpha if settings.infer_alpha == "no" else min(settings.alpha, settings.max_alpha / 2)
        )
        self.values = self.state["alphas"] = np.full(
            (len(keys), len(self._group_start) - 1, settings.K), first
        )
        shape, scale = settings.alpha_prior
        self._learns = settings.infer_alpha != "no"
        self._prior = AlphaPrior(
            shapes=np.full((len(keys), settings.K), shape),
            rates=np.full(len(keys), 1 / scale),
            power=0.0,
            largest=settings.max_alpha,
            largest_sum=math.inf,
            tied=settings.infer_alpha == "one",
            floor=settings.share_floor,
        )

    def prepare(self, sweep: int) -> None:
        """Update whatever α's own prior depends on."""

    def draw(self, sweep: int, counts: F32, proportions: F32, first: int, last: int) -> None:
        """α and then the proportions, for a range of chains. Arrays are [chain, population, individual]."""
        keys, alphas = self._keys, self.values
        if self._learns:
            update_alphas(
                first, last, keys, sweep, self._prior, counts, self._members, self._group_start, alphas
            )
        draw_proportions(first, last, keys, sweep, counts, alphas, self.group, proportions)

    def relabel(self, chain: int, order: I64) -> None:
        super().relabel(chain, order)
        self.values[chain] = self.values[chain][:, order]

    def observe(self) -> dict[str, Array]:
        return {"alpha": self.values[:, 0]} if len(self._members) else {}


class LocalAlphas(Alphas):
    """Each location's α scatters around a common one, the less the larger r is (Hubisz et al. 2009)."""

    def __init__(self, settings: Settings, keys: U64, location: I64) -> None:
        super().__init__(settings, keys, location)
        self._learns, self._prior = True, self._prior._replace(largest=math.inf, tied=False, floor=0.0)
        self._means = self.state["means"] = self.values[:, 0].clip(max=settings.max_alpha / 2)
        self._weights = self.state["weights"] = self._prior.rates
        self._weights[:] = min(_FIRST_WEIGHT, settings.max_location_weight / 2)
        self.by_population = [self._means]

    def prepare(self, sweep: int) -> None:
        largest = self._settings.max_alpha, self._settings.max_location_weight
        update_locations(self._keys, sweep, self.values, *largest, self._means, self._weights)
        self._prior.shapes[:] = self._means * self._weights[:, None]

    def observe(self) -> dict[str, Array]:
        return {"alpha": self._means, "location_weight": self._weights}


class LocalSizes(Alphas):
    """Without admixture, the populations' shares at a location are Dirichlet(r η), with r and η uniform.

    So locations are to r η as individuals are to α.
    """

    def __init__(self, settings: Settings, keys: U64, location: I64) -> None:
        n_locations, largest = int(location.max()) + 1, settings.max_location_weight
        super().__init__(settings, keys, np.zeros(n_locations, np.int64))
        self.values[:] = min(_FIRST_WEIGHT, largest / 2) / settings.K
        flat = np.ones_like(self._prior.shapes), np.zeros(len(keys))
        self._learns, self._prior = True, AlphaPrior(*flat, 1.0 - settings.K, math.inf, largest, False, 0.0)
        self.shares = np.zeros((len(keys), settings.K, n_locations), np.float32)
        self._location, self.by_population = location, [self.shares]

    def log_shares(self, sweep: int, populations: Array) -> F64:
        """Draw them, and return each individual's as [chain, population, individual]."""
        n_chains, n_populations, n_locations = self.shares.shape
        cells = (np.arange(n_chains)[:, None] * n_populations + populations) * n_locations + self._location
        counts = np.bincount(cells.ravel(), minlength=self.shares.size).astype(np.float32)
        self.draw(sweep, counts.reshape(self.shares.shape), self.shares, 0, n_chains)
        logs: F64 = np.log(self.shares.astype(np.float64).clip(1e-300))[..., self._location]
        return logs

    def observe(self) -> dict[str, Array]:
        weights = self.values[:, 0].sum(axis=1)
        return {"location_weight": weights, "location_mean": self.values[:, 0] / weights[:, None]}
