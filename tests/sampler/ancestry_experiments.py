"""Exactness without labels."""

from functools import cached_property

import numpy as np

from popstrata.chunks import to_mask
from popstrata.genotypes import offsets
from popstrata.sampler.frequencies import DRIFT_PRIOR, spectrum_pseudocounts
from popstrata_kernels.drift import CONCENTRATION, SHARE
from popstrata_kernels.planes import MISSING, Planes
from tests.reference import ancestry
from tests.reference.genotypes import allele_loci
from tests.sampler.harness import Experiment
from tests.support.memory import MemorySource, source_of, started_chains, stream_of

# Sweeps are kept now and then, so that renumbering the populations is under test too.
SIDE_BY_SIDE = {"chains": 128, "burn_in": 40, "thin": 10}
# Without a burn-in, no passing signal can have its loci joined, which would change the model.
ALONE = {"chains": 1, "burn_in": 0, "thin": 10**9}


def together(populations):
    """Whether each pair of individuals is in one population."""
    left, right = np.triu_indices(populations.shape[1], 1)
    return populations[:, left] == populations[:, right]


def of_first_individual(by_population, populations):
    return by_population[np.arange(len(populations)), populations[:, 0]]


class PaperClusters(Experiment):
    warm_up = 60

    def __init__(self, calls, n_populations, pseudocount):
        self.calls, self.n_populations, self.pseudocount = calls, n_populations, pseudocount

    def start(self, seed):
        options = {"K": self.n_populations, "lambda_": self.pseudocount, "seed": seed, **SIDE_BY_SIDE}
        return started_chains(source_of(self.calls), loci_a_chunk=3, method="paper", **options)

    def observe(self, chains):
        return {"populations": chains.ancestry.populations}

    def statistics(self, states):
        return {"together": together(states["populations"])}

    @cached_property
    def expected(self):
        return self.weighted_sums(
            *ancestry.paper_posterior(self.calls, self.n_populations, self.pseudocount)
        ), 0


class _Drift(Experiment):
    def __init__(self, allele_loci):
        self._allele_loci = allele_loci

    def observe(self, chains):
        state = chains.frequencies.state
        return {
            "populations": chains.ancestry.populations,
            "sizes": np.exp(chains.ancestry.log_sizes),
            "log_concentration": np.log(state["parameters"][:, CONCENTRATION]),
            "share": state["parameters"][:, SHARE],
            "informative": state["informative"],
            "ancestral": state["ancestral"],
        }

    def statistics(self, states):
        score = states["log_concentration"] - DRIFT_PRIOR.log_concentration_mean
        pairs, informative = together(states["populations"]), states["informative"].mean(axis=1)
        return {
            "together": pairs,
            "own size": of_first_individual(states["sizes"], states["populations"]),
            "concentration": np.stack([score, score**2], axis=1),
            "share": np.stack([states["share"], states["share"] ** 2], axis=1),
            "informative": states["informative"],
            "ancestral": states["ancestral"] * states["informative"][:, self._allele_loci],
            "informative with": informative[:, None]
            * np.stack([score, states["share"], pairs[:, 0]], axis=1),
        }


class DriftPosterior(_Drift):
    def __init__(self, calls, n_populations, pseudocount, loci_a_chunk=None, joined=()):
        super().__init__(allele_loci(calls))
        self.calls, self.n_populations, self.pseudocount = calls, n_populations, pseudocount
        self.loci_a_chunk, self.joined = loci_a_chunk, joined

    def start(self, seed):
        options = {"K": self.n_populations, "lambda_": self.pseudocount, "seed": seed, **SIDE_BY_SIDE}
        chains = started_chains(source_of(self.calls), loci_a_chunk=self.loci_a_chunk, **options)
        if self.joined:
            chains.disease.strong_sets = lambda: [self.joined]
        return chains

    @cached_property
    def expected(self):
        if self.pseudocount:
            pseudocounts = np.full(len(self._allele_loci), self.pseudocount)
        else:
            # Whatever was fitted to the SNPs is the prior, for the twin as for the sampler.
            pseudocounts = spectrum_pseudocounts(stream_of(source_of(self.calls)))
        posterior = ancestry.drift_posterior(self.calls, self.n_populations, pseudocounts, self.joined)
        return self.weighted_sums(*posterior), 0


class RedrawnGenotypes(_Drift):
    """Alleles keep their numbers and planes whatever their counts, or the prior would follow the data."""

    sweeps_a_batch = 200
    _ALLELES, _INDIVIDUALS, _POPULATIONS, _PSEUDOCOUNT = (2, 6, 3), 6, 3, 0.7

    def __init__(self):
        super().__init__(np.repeat(np.arange(len(self._ALLELES)), self._ALLELES))
        planes = [
            (locus, allele, copies)
            for locus, count in enumerate(self._ALLELES)
            for allele in (MISSING, *range(1, count))
            for copies in (1, 2)
        ]
        self._locus, allele, copies = np.array(planes, np.int16).T.copy()
        self._planes = Planes(
            np.zeros((len(planes), 1), np.uint64),
            allele,
            copies,
            offsets(np.bincount(self._locus)),
            offsets(self._ALLELES),
            np.full(len(self._ALLELES), 2, np.int16),
        )

    def start(self, seed):
        options = {"K": self._POPULATIONS, "lambda_": self._PSEUDOCOUNT, "seed": seed, **ALONE}
        return started_chains(MemorySource(self._planes, self._INDIVIDUALS), resident=False, **options)

    def redraw_data(self, rng, chains):
        state = {name: array[0] for name, array in self.observe(chains).items()}
        calls = ancestry.draw_calls(rng, state, self._POPULATIONS, self._ALLELES, self._PSEUDOCOUNT, ploidy=2)
        calls[0, :, 1] = calls[1, 0, 2] = MISSING
        self.write(calls)

    def write(self, calls):
        copies = (calls[self._locus] == self._planes.allele[:, None, None]).sum(axis=1)
        self._planes.bits[:] = to_mask(copies == self._planes.copies[:, None])

    def statistics(self, states):
        result = super().statistics(states)
        return result | {"ancestral squared": result["ancestral"] ** 2}

    def draw_reference(self, rng, count):
        shape = (self._INDIVIDUALS, self._POPULATIONS, self._ALLELES)
        return ancestry.draw_drift_prior(rng, count, *shape, self._PSEUDOCOUNT), np.ones(count)
