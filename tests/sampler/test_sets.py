import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from popstrata.sampler.sets import SetSpace
from tests.reference.sets import all_sets, prior_chances
from tests.support.calls import generators, random_chromosomes


@settings(max_examples=60)
@given(generators, st.integers(1, 14), st.sampled_from([1, 2, 3, 20]), st.integers(1, 5), st.integers(0, 1))
def test_the_space_of_sets_equals_its_enumeration(rng, n_loci, window, max_size, smallest):
    chromosome_start = random_chromosomes(rng, n_loci)
    space, sets = SetSpace(chromosome_start, window, max_size), all_sets(chromosome_start, window, max_size)
    np.testing.assert_array_equal(space.counts, np.bincount([0, *map(len, sets)]))

    chances = prior_chances(sets if smallest else [(), *sets], 1.5)
    log_priors = space.log_prior(1.5, smallest)[list(map(len, chances))]
    np.testing.assert_allclose(np.exp(log_priors), list(chances.values()))

    for stop in range(1, n_loci + 1):
        assert space.horizon(stop, space.max_size) == 1 + max(loci[-1] for loci in sets if loci[0] < stop)
