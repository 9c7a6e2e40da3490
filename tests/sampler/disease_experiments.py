"""Exactness of the default method with labels."""

from functools import cached_property
from types import MappingProxyType

import numpy as np

from popstrata.sampler.disease_prior import SPREAD_CHANCES_IF_CLEAR
from popstrata_kernels.baselines import BASELINE_SPREADS
from popstrata_kernels.signals import KIND, KINDS, LOCI, PENETRANT, SCOPE, SIZE
from tests.reference.ancestry import drift_posterior
from tests.reference.disease import DiseasePrior, own_label_chances
from tests.reference.genotypes import allele_loci
from tests.reference.sets import all_sets
from tests.sampler.ancestry_experiments import ALONE, SIDE_BY_SIDE, of_first_individual, together
from tests.sampler.harness import Experiment
from tests.support.memory import source_of, started_chains

_MODEL = {"window": 2, "max_set_size": 3, "max_signals": 3, "expected_set_size": 1.5, "lambda_": 1.0}
# So few loci never earn a boost of their own.
_FAVOURED, _BOOST = (1, 3), 3.0


def _own_risks(states):
    return np.take_along_axis(states["risks"], states["populations"][:, None], axis=1)[:, 0]


class DiseasePosterior(Experiment):
    """The reference draws memberships given the genotypes, the rest from the prior, and weighs by labels."""

    schedule, options = SIDE_BY_SIDE, MappingProxyType({})

    def __init__(self, calls, chromosome_start, labels, n_populations):
        self.calls, self.chromosome_start, self.n_populations = calls, chromosome_start, n_populations
        self.labels, self.offset = np.array(labels, np.int8), np.cos(np.arange(len(labels)))
        phases = np.add.outer(2 * np.arange(n_populations + 1), np.arange(len(labels)))
        self.centring = (self.labels >= 0) * (0.6 + 0.4 * np.sin(phases))
        self.sets = all_sets(chromosome_start, _MODEL["window"], _MODEL["max_set_size"])

    @cached_property
    def prior(self):
        model = (self.sets, self.n_populations, _MODEL["max_signals"], _MODEL["expected_set_size"])
        return DiseasePrior(
            self.calls, self.labels, self.offset, self.centring, *model, {(PENETRANT, _FAVOURED): _BOOST}
        )

    @cached_property
    def _assignments(self):
        """Every assignment, and its probability given the genotypes."""
        pseudocounts = np.full(len(allele_loci(self.calls)), _MODEL["lambda_"])
        if self.n_populations == 1:
            return np.zeros((1, len(self.labels)), int), [1.0]
        states, weights = drift_posterior(self.calls, self.n_populations, pseudocounts)
        count = self.n_populations ** len(self.labels)
        return states["populations"][:: len(weights) // count], weights.reshape(count, -1).sum(axis=1)

    def start(self, seed):
        options = {"K": self.n_populations, "seed": seed, **_MODEL, **self.schedule, **self.options}
        chains = started_chains(source_of(self.calls, self.chromosome_start), self.labels, **options)
        chains.disease.labels.offset[:] = self.offset
        favoured = np.array([[2, 0, PENETRANT, *_FAVOURED, -1]], np.int32)
        chains.disease.prior = chains.disease.prior._replace(favoured=favoured, boosts=np.array([_BOOST]))
        shortlist = chains.disease._shortlist
        shortlist.candidates = shortlist.candidates._replace(linkage=2)
        # Burn-in chooses these parts of the prior. Known ones take their place, with weight on every spread.
        while chains.schedule.sweep <= chains.schedule.burn_in:
            chains.sweep()
        chains.disease.state["spread_chances"][:] = SPREAD_CHANCES_IF_CLEAR
        chains.disease.state["centring"][:] = self.centring
        return chains

    def observe(self, chains):
        disease, sign = chains.disease, chains.disease.labels.sign
        return {name: disease.state[name] for name in ("signals", "baselines", "spread")} | {
            "populations": chains.ancestry.populations,
            "labels": np.broadcast_to(sign > 0, chains.ancestry.populations.shape),
            "risks": np.where(sign > 0, disease.label_chances, 1 - disease.label_chances),
        }

    def _draw_parameters(self, rng, count):
        assignments, chances = self._assignments
        return self.prior.draw(rng, count) | {"populations": rng.choice(assignments, count, p=chances)}

    def draw_reference(self, rng, count):
        states = self._draw_parameters(rng, count) | {"labels": np.tile(self.labels == 1, (count, 1))}
        return states, own_label_chances(_own_risks(states), self.labels).prod(axis=1)

    def statistics(self, states):
        signals, populations, labelled = states["signals"], states["populations"], self.labels >= 0
        held, risks = signals[..., SIZE] > 0, _own_risks(states)[:, labelled]
        bit_sets = np.where(signals[..., LOCI:] >= 0, 1 << signals[..., LOCI:].clip(0), 0).sum(axis=2)
        level = states["baselines"].mean(axis=1) - self.prior.centre

        def count(values, choices):
            return (held[..., None] & (values[..., None] == choices)).sum(axis=1)

        result = {
            "signals": held.sum(axis=1)[:, None] == np.arange(_MODEL["max_signals"]),
            "set": count(bit_sets, [sum(1 << locus for locus in loci) for loci in self.sets]),
            "size": count(signals[..., SIZE], np.arange(1, _MODEL["max_set_size"] + 1)),
            "kind": count(signals[..., KIND], np.arange(len(KINDS))),
            "baseline": np.stack([level, level**2], axis=1),
            "risk": risks,
            "variance of risks": risks.var(axis=1),
            "fit": own_label_chances(risks, states["labels"][:, labelled]).mean(axis=1),
        }
        if self.n_populations > 1:
            deviation = of_first_individual(states["baselines"], populations) - states["baselines"].mean(
                axis=1
            )
            deviation /= BASELINE_SPREADS[states["spread"]]
            # How far memberships lean towards the population that explains a label.
            excess = risks - states["risks"][..., labelled].mean(axis=1)
            result |= {
                "lean": np.where(states["labels"][:, labelled], excess, -excess).mean(axis=1),
                "together": together(populations),
                "shared": count(signals[..., SCOPE], [self.n_populations]),
                "own scope": count(signals[..., SCOPE] - populations[:, :1], [0]),
                "spread": states["spread"][:, None] == np.arange(len(BASELINE_SPREADS)),
                "own baseline": np.stack([deviation, deviation**2], axis=1),
            }
        return result


class RedrawnLabels(DiseasePosterior):
    """The centre of the baselines and the candidates stay as the first labels set them.

    Give it only SNPs, whose cells the twin numbers as the sampler does.
    """

    schedule, sweeps_a_batch = ALONE, 200

    def redraw_data(self, rng, chains):
        state = chains.disease.state
        risks = self.prior.risks(state["signals"][0], state["effects"][0], state["baselines"][0])
        own = risks[chains.ancestry.populations[0], np.arange(len(self.labels))]
        chains.disease.labels.sign[:] = np.where(rng.random(len(own)) < own, 1, -1) * (self.labels >= 0)

    def draw_reference(self, rng, count):
        states = self._draw_parameters(rng, count)
        return states | {"labels": rng.random((count, len(self.labels))) < _own_risks(states)}, np.ones(count)
