import numpy as np
from hypothesis import given, settings

from popstrata.chunks import to_mask
from popstrata_kernels.zygosity import count_states, zygosity
from tests.reference import survey as reference
from tests.support.calls import awkward_calls
from tests.support.memory import planes_of


@settings(max_examples=60)
@given(awkward_calls(most_loci=8))
def test_rows_and_counts_match_the_calls(calls):
    classes, mixed, haploid = reference.zygosity(calls)
    rows = zygosity(planes_of(calls), to_mask(np.ones(calls.shape[2], bool)))
    expected = [np.isin(classes, (0, 2)), classes > 0, mixed == 1, haploid == 1]
    np.testing.assert_array_equal(rows, to_mask(np.stack(expected, axis=1)))
    counts = np.empty((len(calls), 4), np.int32)
    count_states(rows, counts)
    states = [(classes >= 0) | (haploid == 1), classes >= 0, classes == 1, classes == 2]
    np.testing.assert_array_equal(counts, np.sum(states, axis=2).T)
