"""Exactness with admixture, and with what is known about the individuals."""

from functools import cached_property
from itertools import product
from types import MappingProxyType
from unittest import mock

import numpy as np
from scipy.special import roots_jacobi

from popstrata.sampler import covarying
from popstrata.sampler.known import Known
from popstrata_kernels.planes import MISSING
from tests.reference import admixture as twin
from tests.reference.genotypes import allele_loci
from tests.sampler.ancestry_experiments import SIDE_BY_SIDE, RedrawnGenotypes, together
from tests.sampler.disease_experiments import DiseasePosterior, RedrawnLabels
from tests.sampler.harness import Experiment
from tests.support.memory import MemorySource, source_of, started_chains

_PSEUDOCOUNT, _SHAPE, _SCALE, _LARGEST_ALPHA, _LARGEST_WEIGHT = 0.7, 1.5, 0.4, 1.5, 6.0
_PRIORS = {
    "lambda_": _PSEUDOCOUNT,
    "alpha_prior": (_SHAPE, _SCALE),
    "max_alpha": _LARGEST_ALPHA,
    "max_location_weight": _LARGEST_WEIGHT,
}


def _draw_alphas(rng, shape):
    values = rng.gamma(_SHAPE, _SCALE, (*shape, 8))
    return np.take_along_axis(values, (values < _LARGEST_ALPHA).argmax(axis=-1)[..., None], axis=-1)[..., 0]


def _of_proportions(states):
    proportions, alphas = states["proportions"], states["alphas"]
    alike = proportions.swapaxes(1, 2) @ proportions
    return {
        "alike": alike[:, *np.triu_indices(alike.shape[1])],
        "tiny": (proportions < 1e-3).mean(axis=1),
        "alpha": np.stack([alphas.mean(axis=1), np.log(alphas).mean(axis=1), alphas.max(axis=1)], axis=1),
        "own alpha": np.sum(alphas[..., None] * proportions, axis=1),
        "own frequency": twin.own_frequencies(proportions, states["frequencies"])[:, 1:3],
    }


class AdmixturePosterior(Experiment):
    """The reference draws everything from the prior, and weighs it by the genotypes."""

    warm_up = 80

    def __init__(self, calls, n_populations, **options):
        self.calls, self.n_populations, self.known = calls, n_populations, None
        self.options = {"ancestry": "admixed", "frequencies": "independent", **_PRIORS, **options}

    def start(self, seed):
        options = {"K": self.n_populations, "seed": seed, **SIDE_BY_SIDE, **self.options}
        return started_chains(source_of(self.calls), loci_a_chunk=2, known=self.known, **options)

    def observe(self, chains):
        state = chains.model.state
        return {name: state[name] for name in ("proportions", "frequencies")} | {
            "alphas": state["alphas/alphas"][:, 0]
        }

    def statistics(self, states):
        return _of_proportions(states)

    def draw_memberships(self, rng, count):
        alphas = _draw_alphas(rng, (count, self.n_populations))
        if self.options.get("infer_alpha") == "one":
            alphas[:] = alphas[:, :1]
        return {
            "alphas": alphas,
            "proportions": twin.dirichlets(rng, alphas[..., None].repeat(self.calls.shape[2], 2), 1),
        }

    def draw_reference(self, rng, count):
        states, drifted = self.draw_memberships(rng, count), self.options["frequencies"] == "drifted"
        loci = allele_loci(self.calls)
        states["frequencies"] = twin.draw_frequencies(
            rng, count, self.n_populations, loci, _PSEUDOCOUNT, drifted
        )
        logs = twin.log_likelihoods(self.calls, states["proportions"], states["frequencies"])
        return states, np.exp(logs.sum(axis=1))


class DriftedAdmixturePosterior(AdmixturePosterior):
    def statistics(self, states):
        """The sampler integrates out the frequencies of a locus that has not drifted."""
        return {name: values for name, values in _of_proportions(states).items() if name != "own frequency"}


class CovaryingPosterior(AdmixturePosterior):
    """So few copies show only a strong drift, and the prior's tail must be light enough to be drawn from."""

    prior = MappingProxyType({"PRIOR_DRIFT": 2.0, "SPARE_FREEDOM": 12, "SCALE_SHAPE": 4.0})

    def z_scores(self, seed=1):
        with mock.patch.multiple(covarying, **self.prior):
            return super().z_scores(seed)

    def observe(self, chains):
        return super().observe(chains) | {"drift": chains.frequencies.observe()["drift"]}

    def statistics(self, states):
        frequencies = states["frequencies"]
        apart = {"apart": frequencies.var(axis=1), "lost": (frequencies < 1e-6).mean(axis=1)}
        return super().statistics(states) | apart | {"drift": np.log(states["drift"])}

    def draw_reference(self, rng, count):
        states = self.draw_memberships(rng, count)
        states["frequencies"], states["drift"] = twin.draw_covarying(
            rng, count, self.n_populations, self.calls
        )
        logs = twin.log_likelihoods(self.calls, states["proportions"], states["frequencies"])
        return states, np.exp(logs.sum(axis=1))


class AdmixedLocations(AdmixturePosterior):
    sweeps_a_batch, warm_up = 12, 200

    def __init__(self, calls, n_populations, groups, **options):
        super().__init__(calls, n_populations, use_populations="locations", **options)
        self.known, self.location = Known.of(groups), np.unique(list(groups), return_inverse=True)[1]

    def observe(self, chains):
        state = chains.model.state
        return super().observe(chains) | {"alphas": state["alphas/means"], "weight": state["alphas/weights"]}

    def statistics(self, states):
        return super().statistics(states) | {"weight": states["weight"]}

    def draw_memberships(self, rng, count):
        means = rng.uniform(0, _LARGEST_ALPHA, (count, self.n_populations, 1))
        weight = rng.uniform(0, _LARGEST_WEIGHT, (count, 1, 1))
        local = rng.gamma(weight * means.repeat(self.location.max() + 1, axis=2), 1 / weight)
        proportions = twin.dirichlets(rng, local[..., self.location], axis=1)
        return {"alphas": means[..., 0], "weight": weight[:, 0, 0], "proportions": proportions}


class DiscreteLocations(AdmixedLocations):
    def observe(self, chains):
        return {
            "populations": chains.ancestry.populations,
            "alphas": chains.model.state["locations/alphas"][:, 0],
        }

    def statistics(self, states):
        alphas, populations = states["alphas"], states["populations"]
        weight = alphas.sum(axis=1, keepdims=True)
        return {
            "together": together(populations),
            "weight": weight,
            "own": np.take_along_axis(alphas / weight, populations, 1),
        }

    def draw_memberships(self, rng, count):
        alphas = rng.dirichlet(np.ones(self.n_populations), count) * rng.uniform(
            0, _LARGEST_WEIGHT, (count, 1)
        )
        shares = twin.dirichlets(rng, alphas[..., None].repeat(self.location.max() + 1, axis=2), axis=1)
        own = shares[..., self.location].cumsum(axis=1)
        populations = np.sum(own < rng.random((count, 1, len(self.location))) * own[:, -1:], axis=1)
        members = populations[:, None] == np.arange(self.n_populations)[:, None]
        return {"alphas": alphas, "populations": populations, "proportions": members.astype(float)}


class FirstGenerationMigrants(AdmixturePosterior):
    """Two individuals are of known populations, or are migrants themselves."""

    _MIGRATION = 0.3

    def __init__(self, calls):
        super().__init__(calls, 3, use_populations="known", generations=0, migration=self._MIGRATION)
        self.known = Known.of(["2", "1", *[""] * (calls.shape[2] - 2)])

    def statistics(self, states):
        return super().statistics(states) | {"proportions": states["proportions"]}

    def draw_memberships(self, rng, count):
        states = super().draw_memberships(rng, count)
        for individual, home in enumerate((1, 0)):
            chances = np.where(np.arange(3) == home, 1 - self._MIGRATION, self._MIGRATION / 2)
            states["proportions"][..., individual] = rng.multinomial(1, chances, count)
        return states


class RedrawnAdmixedGenotypes(RedrawnGenotypes):
    observe, sweeps_a_batch = AdmixturePosterior.observe, 120

    def start(self, seed):
        options = {"ancestry": "admixed", "frequencies": "independent", "K": self._POPULATIONS, **_PRIORS}
        source = MemorySource(self._planes, self._INDIVIDUALS)
        return started_chains(source, resident=False, seed=seed, chains=1, burn_in=0, thin=10**9, **options)

    def redraw_data(self, rng, chains):
        state = chains.model.state
        own = twin.own_frequencies(state["proportions"][0].astype(float), state["frequencies"][0])
        calls = []
        for locus in range(len(self._ALLELES)):
            bounds = own[self._allele_loci == locus].cumsum(axis=0)
            calls.append(np.sum(bounds[:, None] < rng.random((2, self._INDIVIDUALS)) * bounds[-1], axis=0))
        calls = np.array(calls)
        calls[0, :, 1] = calls[1, 0, 2] = MISSING
        self.write(calls)

    def statistics(self, states):
        return _of_proportions(states)

    def draw_reference(self, rng, count):
        alphas = _draw_alphas(rng, (count, self._POPULATIONS))
        return {
            "alphas": alphas,
            "proportions": twin.dirichlets(rng, alphas[..., None].repeat(self._INDIVIDUALS, axis=2), axis=1),
            "frequencies": twin.draw_frequencies(
                rng, count, self._POPULATIONS, self._allele_loci, _PSEUDOCOUNT
            ),
        }, np.ones(count)


class _WithAdmixture:
    """Two populations and a fixed α, so that quadrature integrates out each individual's proportions."""

    _ALPHA = 0.4
    options = MappingProxyType(
        {"ancestry": "admixed", "frequencies": "independent", "infer_alpha": "no", "alpha": _ALPHA}
    )

    @cached_property
    def _assignments(self):
        nodes, masses = roots_jacobi(8, self._ALPHA - 1, self._ALPHA - 1)
        shares, copies = np.stack([1 + nodes, 1 - nodes]) / 2, twin.informative_copies(self.calls)
        frequencies = twin.draw_frequencies(
            np.random.default_rng(0), 100_000, 2, allele_loci(self.calls), 1.0
        )
        likelihoods = np.exp(copies.T @ np.log(twin.own_frequencies(shares, frequencies)))
        own = likelihoods @ (shares * masses).T
        assignments = np.array(list(product(range(2), repeat=len(self.labels))))
        chances = np.array([own[:, np.arange(len(row)), row].prod(axis=1).sum() for row in assignments])
        return assignments, (chances + chances[::-1]) / (2 * chances.sum())


class AdmixedDiseasePosterior(_WithAdmixture, DiseasePosterior):
    pass


class RedrawnAdmixedLabels(_WithAdmixture, RedrawnLabels):
    sweeps_a_batch = 120
