import numpy as np
import pytest
from hypothesis import given, settings

import popstrata
from popstrata.driver import panel
from popstrata.driver.panel import Selection
from popstrata.store import Store
from tests.support.calls import awkward_calls, generators, random_chromosomes
from tests.support.memory import planes_of, source_of


@settings(max_examples=40)
@given(awkward_calls(), generators)
def test_a_selection_is_the_source_of_its_loci(calls, rng):
    source = source_of(calls, random_chromosomes(rng, len(calls)))
    loci = np.unique(rng.integers(len(calls), size=len(calls)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(panel, "_BYTES_AT_ONCE", int(rng.choice([1, 1000, 10**6])))
        selection, expected = Selection(source, loci), source_of(calls[loci])
    start, stop = np.sort(rng.integers(len(loci) + 1, size=2))
    np.testing.assert_equal(selection.read_planes(start, stop), expected.read_planes(start, stop))
    np.testing.assert_equal(selection.read_planes(0, len(loci)), planes_of(calls[loci]))
    np.testing.assert_equal(selection.plane_start, expected.plane_start)
    owner = np.repeat(np.arange(len(calls)), np.diff(source.allele_start))
    np.testing.assert_array_equal(selection.alleles, np.flatnonzero(np.isin(owner, loci)))
    assert selection.chromosome_start.tolist() == [np.sum(loci < start) for start in source.chromosome_start]


def test_sparse_loci_are_read_in_bounded_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(panel, "_BYTES_AT_ONCE", 4000)
    genotypes = np.random.default_rng(1).integers(3, size=(64, 1000))
    with Store(popstrata.import_(genotypes, out=tmp_path / "store.h5", quiet=True)) as store:
        selection, read, lengths = Selection(store, np.arange(0, 1000, 5)), store.read_planes, []
        store.read_planes = lambda start, stop: lengths.append(stop - start) or read(start, stop)
        assert len(selection.read_planes(0, 200).ploidy) == 200
    assert 20 < max(lengths) <= 50
