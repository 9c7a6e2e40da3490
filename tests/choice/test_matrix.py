"""The matrix that is never formed, against one that is."""

from dataclasses import replace

import numpy as np
import pytest

from popstrata.choice import residuals
from popstrata.choice.filling import Filling
from popstrata.choice.matrix import Matrix
from tests.support.calls import random_calls
from tests.support.memory import source_of, stream_of


def formed(calls):
    """[individual, row]: each allele against the commoner ones, with unit variance."""
    columns = []
    for locus in calls:
        copies = np.array([np.sum(locus == allele, axis=0) for allele in range(locus.max() + 1)])
        for allele in range(1, len(copies)):
            own, commoner = copies[allele], copies[:allele].sum(axis=0)
            share = own.sum() / (own.sum() + commoner.sum())
            variance = share * (1 - share) * np.mean(own + commoner)
            columns.append((own - share * (own + commoner)) / np.sqrt(variance))
    return np.transpose(columns)


@pytest.fixture(params=[1, 2, 4])
def both(request):
    rng, chosen = np.random.default_rng(request.param), np.arange(230) % 7 > 0
    calls = random_calls(rng, 230, rng.choice([1, 2, 2, 5], 150), request.param, missing=0.02, evenness=30)
    dense = formed(calls[:, :, chosen])
    weights = rng.uniform(0.5, 2, dense.shape[1]) * (rng.random(dense.shape[1]) < 0.8)
    scales = rng.uniform(0.5, 2, len(dense))
    matrix = Matrix.of(stream_of(source_of(calls), 80), chosen).weighted(weights)
    return (
        replace(matrix, scales=scales),
        (dense * weights * scales[:, None])[:, weights > 0],
        calls[:, :, chosen],
    )


def test_products(both):
    matrix, dense, calls = both
    left, right = (np.random.default_rng(0).normal(size=(size, 11)) for size in dense.shape)
    np.testing.assert_allclose(matrix.loadings(left), dense.T @ left, atol=1e-3)
    np.testing.assert_allclose(matrix.scores(right), dense @ right, atol=1e-3)
    np.testing.assert_allclose(
        matrix.called().scores(right), np.sum(calls >= 0, axis=1)[matrix.loci].T @ right, atol=1e-3
    )


def test_filling(both):
    matrix, dense, _ = both
    rng = np.random.default_rng(0)
    filling = Filling(*(rng.normal(size=(size, width)) / 2 for width in (4, 3) for size in dense.shape))
    fitted, called = filling.places @ filling.effects.T, filling.patterns @ filling.weights.T
    added = filling.places[:, 1:] @ filling.effects[:, 1:].T - fitted * called
    weights = rng.integers(3, size=dense.shape[1])
    dense = ((dense + added * matrix.scales[:, None]) * weights)[:, weights > 0]
    matrix = replace(matrix, filling=filling).weighted(weights)
    left, right = (rng.normal(size=(size, 5)) for size in dense.shape)
    np.testing.assert_allclose(matrix.loadings(left), dense.T @ left, atol=2e-3)
    np.testing.assert_allclose(matrix.scores(right), dense @ right, atol=2e-3)
    tiles = residuals.by_tile(matrix, lambda _, values: values)
    np.testing.assert_allclose(np.vstack(list(tiles)), dense.T, atol=1e-4)


def test_sums_of_squares(both):
    matrix, dense, _ = both
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(len(dense), 2)))[0]
    left = dense - axes @ (axes.T @ dense)
    np.testing.assert_allclose(residuals.by_row(matrix, axes)[0], np.sum(left**2, axis=0), rtol=1e-4)
    squares, products = residuals.by_individual(matrix, axes)
    np.testing.assert_allclose(squares * (1 - np.sum(axes**2, axis=1)), np.sum(left**2, axis=1), rtol=1e-4)
    assert products.sum_of_squares() == pytest.approx(np.sum((dense @ dense.T) ** 2), rel=1e-4)
