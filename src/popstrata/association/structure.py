"""Structure that K clusters may miss: real principal components, and the relationships within families."""

import math

import numpy as np

from popstrata.association.doses import batches, doses_of
from popstrata.association.null import Block
from popstrata.chunks import Genotypes, Opener
from popstrata.relatedness import (
    SINGLETON_SOFTENING,
    component_bytes,
    principal_components,
    refined_components,
    relative_variances,
    variances_along,
)
from popstrata_kernels.arrays import F32, F64, I64, Array, Bool
from popstrata_kernels.planes import Planes

_COMPONENTS, _MOST_COMPONENTS, _FEW_LOCI = 16, 48, 6
_LEAST_DEVIATIONS, _LEAST_EXCESS, _MOST_FAMILY_SHARE = 6.0, 0.1, 0.35
LARGEST_BLOCK, _MOST_ENTRIES, _SMALLEST_BLOCK = 2500, 25_000_000, 96
_MOST_COMPONENT_VALUES = 2_400_000
_MANY_LOCI = 10_000  # from here on, half of them give components that are a good start
MOST_RELATIONSHIP_LOCI, _X_LOCI_FOR_HALF = 20_000, 200
_BATCHES_AT_ONCE, _STRIP = 4, 256


def largest_block(n_individuals: int) -> int:
    """All blocks together have a bounded size, so time and memory stay linear in a large sample."""
    return int(np.clip(_MOST_ENTRIES // n_individuals, _SMALLEST_BLOCK, LARGEST_BLOCK))


def _most_components(n_individuals: int) -> int:
    """A sample that fits in one block has the rest in that block's matrix."""
    affordable = np.clip(8 * (_MOST_COMPONENT_VALUES // n_individuals // 8), _COMPONENTS, _MOST_COMPONENTS)
    return int(affordable) if n_individuals > LARGEST_BLOCK else _COMPONENTS


def working_bytes(n_individuals: int) -> int:
    return component_bytes(n_individuals, _most_components(n_individuals) + 8)


def _count_real(first: Genotypes, second: Genotypes, count: int) -> tuple[int, F64]:
    """How many components of one half of the genome have excess variance in the other, and all those tried.

    Noise fails this test, and so do an inversion and the loci of a causal set.
    """
    freedom = second.n_alleles - second.n_loci
    if freedom <= 0:
        return 0, np.zeros((first.n_individuals, 0))
    vectors = principal_components(first, count, np.random.default_rng(0))[1]
    least = 1 + max(_LEAST_DEVIATIONS * math.sqrt(2 / freedom), _LEAST_EXCESS)
    return int(np.sum(relative_variances(second, vectors) > least)), vectors


def _spread_out(data: Genotypes, vectors: F64) -> Bool:
    """Which columns rest on more than a few loci.

    Sampling by disease correlates causal loci all over the genome, and their component would absorb them.
    """
    whole, largest = variances_along(data, vectors, _FEW_LOCI)
    result: Bool = largest < whole / 2
    return result


def real_components(opened: Opener, panel: I64, n_individuals: int) -> F64:
    """[component, individual], each with a squared length of its eigenvalue over that of noise."""
    if len(panel) < 2:
        return np.zeros((0, n_individuals))
    with opened(panel[: len(panel) // 2]) as first, opened(panel[len(panel) // 2 :]) as second:
        count, halves = _count_real(first, second, _COMPONENTS)
        if count > _COMPONENTS - 4 and (most := _most_components(n_individuals)) > _COMPONENTS:
            count, halves = _count_real(first, second, most)
    if not count:
        return np.zeros((0, n_individuals))
    with opened(panel) as whole:
        tried = 8 * (count // 8 + 1)
        if len(panel) > _MANY_LOCI and tried <= halves.shape[1]:
            vectors = refined_components(whole, halves[:, :tried])[:, :count]
        else:
            vectors = principal_components(whole, tried, np.random.default_rng(0))[1][:, :count]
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


def _standardised(
    data: Genotypes, ranges: list[tuple[int, int]], individuals: I64, axes: F32
) -> tuple[F32, F32]:
    """Doses [row, individual] beyond the orthonormal axes, and each individual's number of calls."""
    everyone, parts = np.ones((1, len(individuals))), {}

    def unpack(number: int, planes: Planes) -> None:
        doses = doses_of(planes, individuals, everyone)
        spread = doses.frequencies * (1 - doses.frequencies) + SINGLETON_SOFTENING / (2 * len(individuals))
        values = (doses.values - (doses.values @ axes) @ axes.T) / np.sqrt(spread, dtype=np.float32)
        parts[number] = values, doses.called.sum(axis=0, dtype=np.float32)

    data.each_read(len(ranges), lambda number: data.planes(*ranges[number]), unpack)
    values, calls = zip(*(parts[number] for number in range(len(ranges))), strict=True)
    return np.vstack(values), np.sum(calls, axis=0)


def _add_products(data: Genotypes, values: F32, blocks: list[Block]) -> None:
    """In strips of rows that end with the diagonal, so that threads can share one block."""
    strips = [(block, start) for block in blocks for start in range(0, len(block.members), _STRIP)][::-1]

    def add(number: int) -> None:
        (members, matrix), start = strips[number]
        stop = min(start + _STRIP, len(members))
        own = values[:, :stop] if members[stop - 1] == stop - 1 else values.take(members[:stop], axis=1)
        matrix[start:stop, :start] += own[:, start:].T @ own[:, :start]
        matrix[start:stop, start:stop] += own[:, start:].T @ own[:, start:]

    data.each_task(len(strips), add, seconds_each=1e-3)


def relationship_blocks(data: Genotypes, individuals: I64, groups: list[I64], without: F64) -> list[Block]:
    """Each group's genomic relationships, with the components `without` taken out, and a mean diagonal of 1.

    Groups hold places in `individuals`.
    """
    blocks = [Block(group, np.zeros((len(group), len(group)), np.float32)) for group in groups]
    axes, calls = np.linalg.qr(without.T)[0].astype(np.float32), np.ones(len(individuals), np.float32)
    ranges = batches(0, data.n_loci, len(individuals))
    for first in range(0, len(ranges), _BATCHES_AT_ONCE):
        values, called = _standardised(data, ranges[first : first + _BATCHES_AT_ONCE], individuals, axes)
        calls += called
        _add_products(data, values, blocks)
    for _, matrix in blocks:
        for start in range(0, len(matrix), _STRIP):
            matrix[:start, start : start + _STRIP] = matrix[start : start + _STRIP, :start].T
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
