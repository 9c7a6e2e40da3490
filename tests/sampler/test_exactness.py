"""The sweep leaves the true posterior alone, and a sweep with one wrong move does not."""

import numpy as np
import pytest

from popstrata.sampler import alphas, bayes_disease, covarying, frequencies
from popstrata_kernels import drift, exchange, membership
from popstrata_kernels.planes import ABSENT, MISSING
from popstrata_kernels.signals import SCOPE, SIZE
from tests.sampler import admixture_experiments as admixed
from tests.sampler.ancestry_experiments import DriftPosterior, PaperClusters, RedrawnGenotypes
from tests.sampler.disease_experiments import DiseasePosterior, RedrawnLabels
from tests.sampler.harness import LARGEST_Z
from tests.support.calls import by_falling_count, made_rarer, random_calls


def written(*loci):
    """Calls from text: a word an individual, a digit an allele copy, and "." for a missing one."""
    words = [locus.split() for locus in loci]
    ploidy = max(len(word) for locus in words for word in locus)
    symbols = {".": MISSING, " ": ABSENT} | {str(digit): digit for digit in range(10)}
    calls = [[[symbols[copy] for copy in word.ljust(ploidy)] for word in locus] for locus in words]
    return by_falling_count(np.swapaxes(calls, 1, 2))


# Populations of two or three drift visibly only if each member brings many copies.
MIXED = written(
    "000000 000011 111111 001111 000111",
    "00     01     23     34     2.    ",
    "0001   ....   1112   1122   0002  ",
    "00     00     00     00     00    ",
    "0      00     1      11     ..    ",
    "111    011    000    001    ...   ",
)
FEW = written(
    "0000 0001 1111 011",
    "00   01   12   2. ",
    "0    0    11   .. ",
)
RNG = np.random.default_rng(1)
RARE_SNPS = made_rarer(RNG, random_calls(RNG, 6, [2] * 32, ploidy=4, missing=0.1), 0.5)
SNPS = written(
    "0000 0000 0001 0000 1111 1111 0111 1111",
    "01   11   00   00   ..   01   00   11  ",
    "01   01   00   0.   00   11   01   00  ",
    "00   01   11   01   00   00   01   01  ",
)
# The two many-allele loci make a table too large to have prior weight.
CROWDED = written(
    "01 02 03 04 12 13 14 23 24 34 11 22 00 00 00 ..",
    "01 01 11 01 01 11 00 00 01 00 00 .. 00 01 00 00",
    "34 11 00 24 22 01 02 00 03 04 12 13 14 23 00 0.",
    "11 01 01 01 00 01 00 01 00 00 00 00 11 00 00 01",
    "00 00 00 00 00 00 00 00 00 00 00 00 00 00 00 00",
)
LABELS = [1, 1, 0, 1, 0, 1, -1, 0]

EXPERIMENTS = {
    "paper": PaperClusters(MIXED, 3, pseudocount=0.7),
    "drift": DriftPosterior(MIXED, 3, pseudocount=0.7, loci_a_chunk=3),
    "drift with a fitted spectrum": DriftPosterior(RARE_SNPS, 2, pseudocount=None),
    "drift with joined loci": DriftPosterior(MIXED, 2, pseudocount=1.0, joined=[2, 4]),
    "labels in one population": DiseasePosterior(
        CROWDED, [0, 4, 5], [1, 1, 1, 1, 0, 1, 0, 0, -1, 0, 0, 1, 0, 0, -1, 0], 1
    ),
    "labels in two populations": DiseasePosterior(SNPS, [0, 4], LABELS, 2),
    "redrawn genotypes": RedrawnGenotypes(),
    "redrawn labels": RedrawnLabels(SNPS, [0, 4], LABELS, 2),
    "admixture": admixed.AdmixturePosterior(FEW, 3),
    "admixture with one alpha": admixed.AdmixturePosterior(FEW, 2, infer_alpha="one"),
    "admixture with drift": admixed.DriftedAdmixturePosterior(FEW, 2, frequencies="drifted"),
    "admixture with covariance": admixed.CovaryingPosterior(
        written("00 01 11", "0  1  2."), 3, frequencies="covarying"
    ),
    "admixture with locations": admixed.AdmixedLocations(FEW, 2, "aabb"),
    "locations alone": admixed.DiscreteLocations(FEW, 3, "aaab", ancestry="discrete"),
    "migrants": admixed.FirstGenerationMigrants(FEW[1:]),
    "admixture with labels": admixed.AdmixedDiseasePosterior(SNPS, [0, 4], LABELS, 2),
    "admixture with redrawn genotypes": admixed.RedrawnAdmixedGenotypes(),
    "admixture with redrawn labels": admixed.RedrawnAdmixedLabels(SNPS, [0, 4], LABELS, 2),
}


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_the_sampler_is_exact(experiment):
    assert EXPERIMENTS[experiment].largest_z() < LARGEST_Z


def inflated_pseudocounts(right, chunk, counts, visit, pseudocounts, *rest):
    return right(chunk, counts, visit, 5 * pseudocounts, *rest)


def concentration_with_a_spare_jacobian(right, keys, sweep, prior, report, parameters):
    ratio = parameters[:, drift.PROPOSED_CONCENTRATION] / parameters[:, drift.CONCENTRATION]
    report[:, drift.CONCENTRATION_LOG_RATIO] += np.log(ratio)
    right(keys, sweep, prior, report, parameters)


def births_without_the_proposal_density(right, *arguments):
    right(*arguments)
    prior, _, signals, proposed, log_ratios = arguments[4:]
    births = (signals[..., SIZE] == 0) & (proposed[..., SIZE] > 0)
    log_ratios[births] = prior.log_odds[proposed[births, SCOPE], proposed[births, SIZE]]


def risks_without_the_offset(right, first, last, keys, sweep, labels, *rest):
    right(first, last, keys, sweep, labels._replace(offset=0 * labels.offset), *rest)


def memberships_with_the_other_risks(right, first, last, keys, sweep, weights, label_chances, *rest):
    right(first, last, keys, sweep, weights, label_chances[:, ::-1].copy(), *rest)


def proposals_taken_on_trust(right, keys, sweep, group, label_chances, gains, *rest):
    return right(keys, sweep, group, label_chances, gains - 100, *rest)


def proportions_with_the_other_risks(right, keys, sweep, group, label_chances, *rest):
    return right(keys, sweep, group, label_chances[:, ::-1].copy(), *rest)


def splits_with_other_variances(right, chunk, counts, visit, model, *rest):
    return right(chunk, counts, visit, model._replace(variances=model.variances / 2), *rest)


def alphas_without_the_jacobian(right, first, last, keys, sweep, prior, *rest):
    right(first, last, keys, sweep, prior._replace(shapes=prior.shapes - 1), *rest)


@pytest.mark.parametrize(
    ("experiment", "module", "name", "wrong"),
    [
        ("paper", frequencies, "draw_independent", inflated_pseudocounts),
        ("drift", drift, "draw_drifted", inflated_pseudocounts),
        ("drift", drift, "update_drift", concentration_with_a_spare_jacobian),
        ("labels in one population", bayes_disease, "update_disease", risks_without_the_offset),
        ("labels in two populations", bayes_disease, "propose_signals", births_without_the_proposal_density),
        ("labels in two populations", membership, "draw_populations", memberships_with_the_other_risks),
        ("admixture", exchange, "decide_proportions", proposals_taken_on_trust),
        ("admixture with covariance", covarying, "draw_covarying", splits_with_other_variances),
        ("admixture", alphas, "update_alphas", alphas_without_the_jacobian),
        ("admixture with labels", exchange, "decide_proportions", proportions_with_the_other_risks),
        ("redrawn genotypes", drift, "update_drift", concentration_with_a_spare_jacobian),
        ("redrawn labels", bayes_disease, "propose_signals", births_without_the_proposal_density),
    ],
)
def test_a_wrong_move_is_caught(monkeypatch, experiment, module, name, wrong):
    right = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: wrong(right, *arguments))
    assert EXPERIMENTS[experiment].largest_z() > LARGEST_Z
