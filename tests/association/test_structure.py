import numpy as np
import pytest

from popstrata.association import doses, structure
from popstrata.driver.panel import Selection
from popstrata.driver.stream import ChunkStream, Layout
from popstrata.relatedness import SINGLETON_SOFTENING
from tests.support.memory import source_of
from tests.support.surveys import common, structured


def stream(source, n_individuals, threads=1):
    return ChunkStream(source, Layout(source, n_individuals, int), threads, 10**6)


@pytest.mark.parametrize("groups", [[np.arange(90)], [np.arange(0, 90, 2), np.array([1, 5, 89])]])
def test_relationships_are_the_products_of_doses_on_any_threads(groups, monkeypatch):
    monkeypatch.setattr(structure, "_STRIP", 16)
    monkeypatch.setattr(doses, "_GENOTYPES_AT_ONCE", 900)
    calls = common(np.random.default_rng(1), 95, 90)
    found = []
    for threads in (1, 3):
        with stream(source_of(calls), 90, threads) as data:
            found.append(structure.relationship_blocks(data, np.arange(90), groups, np.zeros((0, 90))))
    np.testing.assert_equal(*found)
    means = calls.mean(axis=(1, 2))[:, None]
    values = (calls.sum(axis=1) - 2 * means) / np.sqrt(means * (1 - means) + SINGLETON_SOFTENING / 180)
    whole = values.T @ values
    whole /= whole.diagonal()[np.concatenate(groups)].mean()
    for members, matrix in found[0]:
        np.testing.assert_allclose(matrix, whole[np.ix_(members, members)], atol=1e-5)


def test_weak_components_are_found_as_well_from_those_of_half_the_loci(monkeypatch):
    source, found = source_of(structured(np.random.default_rng(2), 12_000, 500, 0.0015)), []
    for many in (0, 10**6):
        monkeypatch.setattr(structure, "_MANY_LOCI", many)
        opened = lambda loci: stream(Selection(source, loci), 500)  # noqa: E731
        found.append(structure.real_components(opened, np.arange(12_000), 500))
    assert len(found[0]) == len(found[1]) == 2
    warm, cold = (np.linalg.qr(own.T)[0] for own in found)
    assert np.linalg.svd(warm.T @ cold)[1].min() > 0.99
