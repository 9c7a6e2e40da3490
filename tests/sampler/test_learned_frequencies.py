"""Correlated frequencies and a learned λ, against importance sampling and known truth."""

import numpy as np
import pytest
from scipy.special import digamma, polygamma

from popstrata.sampler import learned_frequencies
from popstrata.settings import Settings
from popstrata_kernels import correlated
from tests.reference import learned_frequencies as reference
from tests.reference.genotypes import allele_copies, allele_loci
from tests.sampler.ancestry_experiments import SIDE_BY_SIDE, of_first_individual, together
from tests.sampler.harness import LARGEST_Z, Experiment
from tests.sampler.test_exactness import written
from tests.support.calls import by_falling_count, random_calls
from tests.support.memory import source_of, started_chains

CALLS = written(
    "0000 0001 1111 0111 0000",
    "00   01   23   34   2.  ",
    "00   00   00   00   00  ",
    "..   ..   ..   ..   ..  ",
    "000  ...  112  122  002 ",
)


class LearnedPosterior(Experiment):
    warm_up = 120

    def __init__(self, **options):
        self.options = {"method": "paper", **SIDE_BY_SIDE, **options}
        self.correlated = options.get("frequencies") == "correlated"

    def start(self, seed):
        return started_chains(source_of(CALLS), loci_a_chunk=3, seed=seed, **self.options)

    def observe(self, chains):
        prior = chains.frequencies
        states = {"populations": chains.ancestry.populations, "lambda": np.exp(prior.state["log_lambda"])}
        if self.correlated:
            states |= {"drift": prior.observe()["population_drift"], "ancestral": prior.state["ancestral"]}
        return states

    def statistics(self, states):
        populations = states["populations"]
        own = of_first_individual(states["drift" if self.correlated else "lambda"], populations)[:, None]
        lambdas = states["lambda"]
        result = {"together": together(populations), "own": np.hstack([own, own**2])}
        result |= {"together with": result["together"] * own, "lambda": np.sqrt(lambdas).mean(axis=1)}
        if self.correlated:
            ancestral = states["ancestral"]
            result |= {"ancestral": np.hstack([ancestral, ancestral**2, ancestral * own])}
            result |= {"drift": states["drift"].prod(axis=1)}
        return result

    def draw_reference(self, rng, count):
        states = reference.draw_prior(rng, 2 * count, CALLS, Settings(**self.options))
        return states, reference.likelihoods(states, CALLS, self.correlated)


CORRELATED = {"frequencies": "correlated", "drift_prior": (0.3, 0.25)}
EXPERIMENTS = {
    "one lambda": LearnedPosterior(K=3, infer_lambda="one"),
    "a lambda each": LearnedPosterior(K=2, infer_lambda="each"),
    "a drift each": LearnedPosterior(K=2, lambda_=0.7, **CORRELATED),
    "one drift and lambda": LearnedPosterior(K=3, one_drift=True, infer_lambda="one", **CORRELATED),
    "one population": LearnedPosterior(K=1, lambda_=2.0, **CORRELATED),
}


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_the_sampler_is_exact(experiment):
    assert EXPERIMENTS[experiment].largest_z() < LARGEST_Z


def without_the_jacobian(right, first, last, keys, sweep, family, *rest):
    right(first, last, keys, sweep, family._replace(power=family.power + 1), *rest)


def with_the_other_population(right, first, last, keys, sweep, family, bases, scores, logs):
    right(first, last, keys, sweep, family, bases, scores[:, ::-1].copy(), logs)


def with_a_larger_lambda(right, chunk, counts, visit, concentrations, ancestral, log_lambdas, *rest):
    return right(chunk, counts, visit, concentrations, ancestral, log_lambdas + 2, *rest)


@pytest.mark.parametrize(
    ("experiment", "module", "name", "wrong"),
    [
        ("one lambda", learned_frequencies, "draw_concentrations", without_the_jacobian),
        ("a drift each", learned_frequencies, "draw_concentrations", with_the_other_population),
        ("a drift each", correlated, "draw_around", with_a_larger_lambda),
    ],
)
def test_a_wrong_move_is_caught(monkeypatch, experiment, module, name, wrong):
    right = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: wrong(right, *arguments))
    assert EXPERIMENTS[experiment].largest_z() > LARGEST_Z


def finished(calls, **options):
    chains = started_chains(source_of(calls), **options)
    while not chains.schedule.finished:
        chains.sweep()
    return chains


def test_drift_and_ancestral_frequencies_are_recovered():
    rng, drifts = np.random.default_rng(2), np.array([0.03, 0.1, 0.25])
    ancestral = rng.dirichlet([1.0] * 3, 400).clip(1e-3)
    calls = by_falling_count(
        [
            np.hstack([rng.choice(3, (2, 40), p=rng.dirichlet(own * (1 / F - 1))) for F in drifts])
            for own in ancestral
        ]
    )
    chains = finished(calls, K=3, frequencies="correlated", start="pca", chains=1, sweeps=400)
    order = chains.draws().membership[0][:, ::40].argmax(axis=0)
    assert chains.draws().traces["population_drift"].mean(axis=(0, 1))[order] == pytest.approx(
        drifts, rel=0.3
    )
    loci = allele_loci(calls)
    means = chains.frequencies.ancestral_means(np.arange(len(loci)), chains.schedule.kept)[0]
    assert np.bincount(loci, means) == pytest.approx(1)
    assert np.abs(means[np.diff(loci, prepend=-1) > 0] - ancestral.max(axis=1)).mean() < 0.07


def test_one_population_has_the_spread_of_its_log_likelihood():
    calls = random_calls(np.random.default_rng(3), 30, [2, 5, 3] * 10, missing=0.1)
    trace = finished(calls, K=1, frequencies="independent", sweeps=1000).draws().traces["log_likelihood"]
    counts, loci = allele_copies(calls).sum(axis=1), allele_loci(calls)
    copies, shapes = np.bincount(loci, counts), np.bincount(loci, counts + 1)
    variance = counts**2 @ polygamma(1, counts + 1) - copies**2 @ polygamma(1, shapes)
    mean = counts @ digamma(counts + 1) - copies @ digamma(shapes)
    assert trace.mean() == pytest.approx(mean, abs=4 * np.sqrt(variance / trace.size))
    assert trace.var() == pytest.approx(variance, rel=0.15)
