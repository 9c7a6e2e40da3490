import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from popstrata.genotypes import CallBlock, Loci, offsets, pack
from popstrata_kernels.planes import ABSENT, MISSING
from tests.formats.helpers import unpack


@st.composite
def blocks(draw):
    n = draw(st.sampled_from([1, 2, 63, 64, 65, 130]))
    width = draw(st.sampled_from([1, 2, 3, 4, 9]))
    counts = draw(st.lists(st.sampled_from([1, 2, 2, 5, 200]), min_size=1, max_size=4))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    calls = np.stack([rng.integers(0, count, (width, n)) for count in counts])
    for locus in calls:
        locus[rng.random(locus.shape) < rng.choice([0, 0.2, 1])] = MISSING
        ploidy = rng.integers(1, width + 1, rng.choice([1, n]))
        locus[np.broadcast_to(np.arange(width)[:, None] >= ploidy, locus.shape)] = ABSENT
    text = np.array([f"x{i}" for i in range(len(counts))], object)
    alleles = np.array([f"a{i}" for count in counts for i in range(count)], object)
    loci = Loci(text, text, np.zeros(len(counts), np.int64), alleles, offsets(counts))
    return CallBlock(loci, calls.astype(np.int8 if max(counts) <= 127 else np.int16))


@settings(derandomize=True, deadline=None, max_examples=80)
@given(blocks())
def test_packing_loses_nothing(block):
    n = block.calls.shape[2]
    loci, planes = pack(block)
    assert unpack(loci, planes, n) == [
        [tuple(sorted("." if c == MISSING else f"a{c}" for c in call if c != ABSENT)) for call in locus.T]
        for locus in block.calls
    ]
    bits = np.unpackbits(planes.bits.view(np.uint8), axis=1, bitorder="little")
    assert not bits[:, n:].any()
    assert bits.any(axis=1).all()


@settings(derandomize=True, deadline=None, max_examples=40)
@given(blocks())
def test_packing_ignores_padding_and_the_order_of_copies(block):
    padded = np.pad(block.calls[:, ::-1], [(0, 0), (0, 2), (0, 0)], constant_values=ABSENT)
    for ours, theirs in zip(pack(block)[1], pack(CallBlock(block.loci, padded))[1], strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_alleles_are_ordered_by_count_and_then_by_name():
    one = np.array(["x"], object)
    loci = Loci(one, one, np.zeros(1, np.int64), np.array(["T", "G", "C", "A"], object), offsets([4]))
    packed, _ = pack(CallBlock(loci, np.array([[[0, 1, 1, 3]]], np.int8)))
    assert packed.alleles.tolist() == ["G", "A", "T"]
