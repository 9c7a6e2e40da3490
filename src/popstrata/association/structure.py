"""Structure that K clusters may miss: real principal components, and the relationships within families."""

import math

import numpy as np

from popstrata.association.doses import batches, doses_of
from popstrata.association.null import Block
from popstrata.chunks import Block as Chunked
from popstrata.chunks import Genotypes, Opener
from popstrata.relatedness import (
    SINGLETON_SOFTENING,
    as_lanes,
    component_bytes,
    principal_components,
    relative_variances,
    sums_by_allele,
)
from popstrata_kernels.arrays import F64, I64, Array, Bool

_COMPONENTS, _MOST_COMPONENTS, _FEW_LOCI = 16, 48, 6
_LEAST_DEVIATIONS, _LEAST_EXCESS, _MOST_FAMILY_SHARE = 6.0, 0.1, 0.35
LARGEST_BLOCK, _MOST_ENTRIES, _SMALLEST_BLOCK = 2500, 25_000_000, 96
_MOST_COMPONENT_VALUES = 2_400_000
MOST_RELATIONSHIP_LOCI, _X_LOCI_FOR_HALF = 20_000, 200


def largest_block(n_individuals: int) -> int:
    """All blocks together have a bounded size, so time and memory stay linear in a large sample."""
    return int(np.clip(_MOST_ENTRIES // n_individuals, _SMALLEST_BLOCK, LARGEST_BLOCK))


def _most_components(n_individuals: int) -> int:
    """A sample that fits in one block has the rest in that block's matrix."""
    affordable = np.clip(8 * (_MOST_COMPONENT_VALUES // n_individuals // 8), _COMPONENTS, _MOST_COMPONENTS)
    return int(affordable) if n_individuals > LARGEST_BLOCK else _COMPONENTS


def working_bytes(n_individuals: int) -> int:
    return component_bytes(n_individuals, _most_components(n_individuals) + 8)


def _count_real(first: Genotypes, second: Genotypes, count: int) -> int:
    """How many components of one half of the genome have excess variance in the other.

    Noise fails this test, and so do an inversion and the loci of a causal set.
    """
    freedom = second.n_alleles - second.n_loci
    if freedom <= 0:
        return 0
    vectors = principal_components(first, count, np.random.default_rng(0))[1]
    least = 1 + max(_LEAST_DEVIATIONS * math.sqrt(2 / freedom), _LEAST_EXCESS)
    return int(np.sum(relative_variances(second, vectors) > least))


def _spread_out(data: Genotypes, vectors: F64) -> Bool:
    """Which columns rest on more than a few loci.

    Sampling by disease correlates causal loci all over the genome, and their component would absorb them.
    """
    lanes, totals = as_lanes(np.column_stack([vectors, np.ones(len(vectors))]))
    parts = {}

    def visit(block: Chunked, _: int) -> None:
        locus, (sums, called) = block.chunk.locus, sums_by_allele(block.chunk, lanes, totals)
        squares = (sums[:-1] - called[:-1] * sums[-1] / called[-1]) ** 2 / (sums[-1] + SINGLETON_SOFTENING)
        loadings = np.array([np.bincount(locus, row, _FEW_LOCI) for row in squares * called[-1]])
        parts[block.number] = loadings.sum(axis=1), np.sort(loadings)[:, -_FEW_LOCI:]

    data.each_chunk(visit, cost=20)
    whole, largest = zip(*(parts[number] for number in sorted(parts)), strict=True)
    result: Bool = np.sort(np.hstack(largest))[:, -_FEW_LOCI:].sum(axis=1) < np.sum(whole, axis=0) / 2
    return result


def real_components(opened: Opener, panel: I64, n_individuals: int) -> F64:
    """[component, individual], each with a squared length of its eigenvalue over that of noise."""
    if len(panel) < 2:
        return np.zeros((0, n_individuals))
    with opened(panel[: len(panel) // 2]) as first, opened(panel[len(panel) // 2 :]) as second:
        count = _count_real(first, second, _COMPONENTS)
        if count > _COMPONENTS - 4 and (most := _most_components(n_individuals)) > _COMPONENTS:
            count = _count_real(first, second, most)
    if not count:
        return np.zeros((0, n_individuals))
    with opened(panel) as whole:
        vectors = principal_components(whole, 8 * (count // 8 + 1), np.random.default_rng(0))[1][:, :count]
        vectors = vectors[:, _spread_out(whole, vectors)]
        if not vectors.size:
            return vectors.T
        result: F64 = (vectors * np.sqrt(relative_variances(whole, vectors).clip(0))).T
    return result


def beyond_families(components: F64, pairs: Array, kinship: Array) -> F64:
    """Those components that these pairs of relatives do not account for.

    Taking a family's component out of the relationships would leave that family half corrected.
    """
    values = np.sum(components**2, axis=1)
    explained = np.array([4 * kinship @ own[pairs].prod(axis=1) for own in components]) / values
    result: F64 = components[explained < _MOST_FAMILY_SHARE * (values - 1)]
    return result


def gather_families(families: list[I64]) -> list[I64]:
    """Put small families together, because a few middling matrices are quicker than many tiny ones."""
    groups: list[list[int]] = []
    for family in sorted(families, key=len):
        if not groups or len(groups[-1]) + len(family) > _SMALLEST_BLOCK:
            groups.append([])
        groups[-1] += family.tolist()
    return [np.sort(group) for group in groups]


def relationship_blocks(data: Genotypes, individuals: I64, groups: list[I64], without: F64) -> list[Block]:
    """Each group's genomic relationships, with the components `without` taken out, and a mean diagonal of 1.

    Groups hold places in `individuals`.
    """
    blocks = [Block(group, np.zeros((len(group), len(group)), np.float32)) for group in groups]
    axes, everyone = np.linalg.qr(without.T)[0].astype(np.float32), np.ones((1, len(individuals)))
    calls = np.ones(len(individuals), np.float32)
    for start, stop in batches(0, data.n_loci, len(individuals)):
        doses = doses_of(data.planes(start, stop), individuals, everyone)
        spread = doses.frequencies * (1 - doses.frequencies) + SINGLETON_SOFTENING / (2 * len(individuals))
        values = (doses.values - (doses.values @ axes) @ axes.T) / np.sqrt(spread, dtype=np.float32)
        calls += doses.called.sum(axis=0, dtype=np.float32)
        for members, matrix in blocks:
            own = values[:, members]
            matrix += own.T @ own
    # Otherwise the diagonal would tell those with more calls, who may be the cases, from the rest.
    for members, matrix in blocks:
        matrix /= np.sqrt(calls[members])
        matrix /= np.sqrt(calls[members, None])
    scale = np.concatenate([block.matrix.diagonal() for block in blocks]).mean()
    for _, matrix in blocks:
        matrix /= max(scale, 1e-9)
    return blocks


def temper(x_blocks: list[Block], blocks: list[Block], n_x_loci: int) -> None:
    """Mix the whole genome's relationships into those on X, which brothers share far more unevenly.

    X alone is too short to show families, and a few loci would only absorb their own effects.
    """
    share = min(n_x_loci / _X_LOCI_FOR_HALF, 1) / 2
    for own, whole in zip(x_blocks, blocks, strict=False):
        own.matrix[:] = share * own.matrix + (1 - share) * whole.matrix
