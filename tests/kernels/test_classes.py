import numpy as np
from hypothesis import given, settings

from popstrata.chunks import to_mask
from popstrata.sampler.sets import empty_codes
from popstrata_kernels.classes import MAX_CLASSES, UNCALLED, classify, write_codes
from tests.reference.genotypes import classes_at, doses_at
from tests.support.calls import awkward_calls, random_calls
from tests.support.memory import planes_of

SPARE_ROWS = 2


def classified(calls):
    classes = classify(planes_of(calls), calls.shape[2])
    codes = empty_codes(SPARE_ROWS + len(calls), calls.shape[2])
    write_codes(classes, codes, SPARE_ROWS)
    return classes, codes._make(array[SPARE_ROWS:] for array in codes)


@settings(max_examples=60)
@given(awkward_calls(most_loci=12))
def test_classes_are_the_unordered_genotypes_with_rare_alleles_pooled(calls):
    classes, codes = classified(calls)
    for number, locus in enumerate(calls):
        expected, doses, own = classes_at(locus), doses_at(locus), codes.classes[number]
        # Apart from class 0 and the missing, any numbering will do.
        pairs = {(0, 0), (UNCALLED, -1), *zip(own.tolist(), expected.tolist(), strict=True)}
        assert sorted(ours for ours, _ in pairs) == [*range(codes.n_classes[number]), UNCALLED]
        assert len({theirs for _, theirs in pairs}) == len(pairs)
        np.testing.assert_array_equal(codes.doses[number], np.where(doses < 0, UNCALLED, doses))
        assert codes.top_dose[number] == max(doses.max(), 0)

        assert classes.has_missing[number] == (doses < 0).any()
        columns = np.array([*range(codes.n_classes[number]), *[UNCALLED] * int((doses < 0).any())])
        bits = classes.bits[classes.start[number] : classes.start[number + 1]]
        np.testing.assert_array_equal(bits, to_mask(own == columns[:, None]))


def test_too_many_genotypes_share_classes_but_are_never_split():
    calls = random_calls(np.random.default_rng(1), 2000, [8, 2], ploidy=8, evenness=50)
    _, codes = classified(calls)
    expected = classes_at(calls[0])
    assert codes.n_classes[0] == MAX_CLASSES < expected.max()
    assert len(set(zip(codes.classes[0], expected, strict=True))) == len(set(expected))
    np.testing.assert_array_equal(codes.doses[1], doses_at(calls[1]))
