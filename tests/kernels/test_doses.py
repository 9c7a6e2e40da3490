import numpy as np
from hypothesis import given

from popstrata.association.doses import doses_of
from tests.reference.regression import centred_doses
from tests.support.calls import awkward_calls, generators
from tests.support.memory import planes_of


@given(awkward_calls(), generators)
def test_doses_match_their_twin(calls, rng):
    n_individuals = calls.shape[2]
    individuals = np.unique([0, *np.flatnonzero(rng.random(n_individuals) < rng.choice([0.6, 1]))])
    weights = np.zeros((3, n_individuals))
    weights[:, individuals] = rng.dirichlet([0.5] * 3, len(individuals)).T
    doses = doses_of(planes_of(calls), individuals, weights[:, individuals])
    expected = [
        centred_doses(locus, allele, weights)
        for locus in calls
        for allele in (range(locus.max() + 1) if locus.max() > 1 else [1])
    ]
    np.testing.assert_allclose(doses.values, [values[individuals] for values, _ in expected], atol=1e-4)
    np.testing.assert_allclose(doses.frequencies, [frequencies for _, frequencies in expected], atol=1e-5)
