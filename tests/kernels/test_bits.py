import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from popstrata.chunks import to_mask
from popstrata_kernels.bits import by_individual
from popstrata_kernels.product import add_product, add_sparse_product, in_tiles, lane_layout
from tests.support.calls import generators, sample_sizes


def in_rows(bits):
    """bits[plane, column] as [plane // 32, column]."""
    padded = np.pad(bits, [(0, -len(bits) % 32), (0, 0)]).reshape(-1, 32, bits.shape[1])
    return (padded * 2 ** np.arange(32)[:, None]).sum(axis=1).astype(np.uint32)


@settings(max_examples=50)
@given(generators, st.sampled_from([0, 1, 31, 32, 33, 100]), sample_sizes, st.integers(0, 2))
def test_by_individual_transposes(rng, n_planes, n_individuals, spare_rows):
    bits = rng.random((n_planes, n_individuals)) < 0.5
    planes = rng.permutation(n_planes)[: rng.choice([None, n_planes // 2])]
    expected = np.pad(in_rows(bits[planes]), [(0, spare_rows), (0, -n_individuals % 64)])
    np.testing.assert_array_equal(by_individual(to_mask(bits), planes, spare_rows), expected)


@settings(max_examples=30)
@given(generators, st.sampled_from([0, 1, 3, 16, 17, 35]), sample_sizes, st.sampled_from([1, 4, 5, 8, 9, 20]))
@example(np.random.default_rng(1), 17, 4096 + 70, 9)
def test_dense_and_sparse_products_are_matrix_products(rng, n_rows, n_columns, n_lanes):
    n_vectors, width = lane_layout(n_lanes)
    assert n_vectors * width >= n_lanes
    bits = rng.random((32 * n_rows, n_columns)) < 0.5
    weights = rng.standard_normal((n_vectors, 32 * n_rows, width), np.float32)
    before = rng.standard_normal((n_vectors, n_columns, width))
    entries = np.ascontiguousarray(np.argwhere(bits), np.uint32)
    for add, matrix in ((add_product, in_tiles(in_rows(bits))), (add_sparse_product, entries)):
        totals = before.copy()
        add(matrix, weights, totals)
        np.testing.assert_allclose(totals, before + bits.T.astype(np.float64) @ weights, atol=2e-4)


def test_products_add_to_the_same_bits_in_any_order():
    rng = np.random.default_rng(1)
    parts = [
        (in_rows(rng.random((64, 70)) < 0.5), rng.standard_normal((1, 64, 4), np.float32) * np.float32(scale))
        for scale in (1e-9, 1e4, 1, 1e-4)
    ]
    forward, backward = np.zeros((2, 1, 70, 4))
    for totals, ordered in ((forward, parts), (backward, parts[::-1])):
        for rows, weights in ordered:
            add_product(in_tiles(rows), weights, totals)
    np.testing.assert_array_equal(forward, backward)


def test_a_huge_weight_does_not_blur_the_others():
    rng = np.random.default_rng(1)
    bits, weights = rng.random((640, 70)) < 0.5, rng.standard_normal((1, 640, 4), np.float32)
    # In the last two lanes, every table and every sum is at an end of its range.
    weights[0, 5, 0], weights[0, 600, 1], weights[..., 2], weights[..., 3], bits[:, 0] = (
        2e4,
        -3e6,
        1,
        -1,
        True,
    )
    totals = np.zeros((1, 70, 4))
    add_product(in_tiles(in_rows(bits)), weights, totals)
    np.testing.assert_allclose(totals, bits.T.astype(np.float64) @ weights, 0, 2e-4)


def test_a_lane_has_the_same_bits_whatever_is_beside_it():
    rng = np.random.default_rng(1)
    tiles, weights = (
        in_tiles(in_rows(rng.random((640, 70)) < 0.5)),
        rng.standard_normal((1, 640, 8), np.float32),
    )
    weights[..., 2], weights[..., 6:], weights[0, 9, 5] = 0, 0, 1e4
    together = np.zeros((1, 70, 8))
    add_product(tiles, weights, together)
    for lanes in (slice(3, 4), slice(4, 8)):
        apart = np.zeros_like(together[..., lanes], order="C")
        add_product(tiles, weights[..., lanes].copy(), apart)
        np.testing.assert_array_equal(apart, together[..., lanes])
