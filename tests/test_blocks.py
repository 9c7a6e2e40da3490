import numpy as np
from hypothesis import given, settings

from popstrata.blocks import of_individuals, of_loci, packed, snp_block
from popstrata.genotypes import CallBlock, Loci, offsets
from popstrata_kernels.planes import ABSENT, MISSING
from popstrata_kernels.repacking import add_uncalled
from tests.support.calls import awkward_calls, generators, sample_sizes

quick = settings(derandomize=True, deadline=None, max_examples=60)


def loci_with(counts, rng):
    alleles = np.array([str(name) for count in counts for name in rng.permutation(count)], object)
    names = np.arange(len(counts)).astype(str).astype(object)
    return Loci(names, names, np.arange(len(counts)), alleles, offsets(counts))


def assert_packed_alike(one, other):
    one, other = packed(one), packed(other)
    for ours, theirs in zip(
        [*vars(one.loci).values(), *one.planes], [*vars(other.loci).values(), *other.planes], strict=True
    ):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def some_of(n, rng):
    rising = np.flatnonzero(rng.random(n) < rng.choice([0.3, 0.97]))
    return rising if len(rising) and rng.random() < 0.7 else rng.permutation(n)


@quick
@given(generators, sample_sizes)
def test_two_bit_codes_pack_as_their_calls_do(rng, n):
    dosages = np.array([rng.choice(4, n, p=rng.dirichlet([0.3] * 4)) - 1 for _ in range(40)], np.int8)
    dosages[0] = 1
    calls = np.where(dosages[:, None] < 0, MISSING, np.stack([dosages > 0, dosages > 1], axis=1))
    loci, individuals = loci_with([2] * 40, rng), some_of(n, rng)
    codes, plain = snp_block(loci, dosages), CallBlock(loci, calls.astype(np.int8))
    codes.codes[:, -1] |= 0xFF << 2 * (n % 4 or 4) & 0xFF  # the spare bits of a bed may hold anything
    assert_packed_alike(codes, plain)
    assert_packed_alike(of_individuals(codes, individuals), of_individuals(plain, individuals))


@quick
@given(awkward_calls(), generators)
def test_planes_of_some_individuals_or_loci_are_as_if_packed_alone(calls, rng):
    block = CallBlock(loci_with([20] * len(calls), rng), calls)
    individuals = some_of(calls.shape[2], rng)
    alone = CallBlock(block.loci, calls[:, :, individuals])
    assert_packed_alike(of_individuals(packed(block), individuals), alone)
    last = np.array([len(calls) - 1])
    loci = Loci(
        *(text[last] for text in list(vars(block.loci).values())[:3]), block.loci.alleles[-20:], offsets([20])
    )
    assert_packed_alike(of_loci(packed(block), last), CallBlock(loci, calls[last]))


@quick
@given(awkward_calls(), generators)
def test_uncalled_copies_are_counted(calls, rng):
    planes = packed(CallBlock(loci_with([20] * len(calls), rng), calls)).planes
    missing, absent = np.zeros((2, calls.shape[2]), np.int64)
    add_uncalled(planes, missing, absent)
    assert missing.tolist() == (calls == MISSING).sum(axis=(0, 1)).tolist()
    assert (planes.ploidy.sum() - absent).tolist() == (calls != ABSENT).sum(axis=(0, 1)).tolist()
