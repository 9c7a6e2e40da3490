from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings

from popstrata.driver.stream import ChunkStream, Layout
from popstrata.survey import families, reading, survey, thinning
from popstrata.survey.relatives import MOST_PARTNERS
from tests.reference import survey as reference
from tests.support.calls import awkward_calls, random_calls
from tests.support.memory import source_of
from tests.support.surveys import common, doses, drawn, mate, structured, surveyed, with_gaps


@pytest.fixture(scope="module")
def pedigree():
    """2 and 3 are children of 0 and 1, 5 of 2 and 4, 7 of 5 and 6, and 99 is a copy of 8."""
    rng = np.random.default_rng(1)
    calls = common(rng, 14_000, 100)
    for child, parents in {2: (0, 1), 3: (0, 1), 5: (2, 4), 7: (5, 6)}.items():
        mate(rng, calls, child, *parents)
    calls[:, :, 99] = calls[:, :, 8]
    return with_gaps(rng, calls, 0.02)


def test_relatives_to_the_third_degree_have_kings_kinship(pedigree):
    found, genotypes = surveyed(pedigree), doses(pedigree)
    first = {(0, 2), (1, 2), (0, 3), (1, 3), (2, 3), (2, 5), (4, 5), (5, 7), (6, 7)}
    second, third = {(0, 5), (1, 5), (3, 5), (2, 7), (4, 7)}, {(0, 7), (1, 7), (3, 7)}
    pairs = list(map(tuple, found.pairs.tolist()))
    assert [set(part) for part in (pairs[:1], pairs[1:10], pairs[10:15], pairs[15:])] == [
        {(8, 99)},
        first,
        second,
        third,
    ]
    expected = [reference.king(genotypes[:, i], genotypes[:, j]) for i, j in pairs]
    # A few loci are passed over for their excess of heterozygotes.
    np.testing.assert_allclose(np.c_[found.kinship, found.ibs0], expected, atol=1e-3)
    assert found.kinship_threshold < 0.05


def test_few_loci_raise_the_threshold(pedigree):
    found = surveyed(pedigree[:600])
    assert 0.12 < found.kinship_threshold < 0.22
    assert len(found.pairs) >= 10
    assert surveyed(pedigree[:60]).pairs.tolist() == [[8, 99]]
    assert np.isnan(surveyed(pedigree[:8]).kinship_threshold)


def test_linked_loci_are_passed_over_even_without_thinning(pedigree):
    calls = pedigree[:2000].copy()
    calls[500:1200] = calls[500]
    np.testing.assert_array_equal(surveyed(calls, thin=False).kinship, surveyed(calls).kinship)
    assert surveyed(calls, thin=False).kinship_loci <= 1301


@pytest.mark.parametrize("n_loci", [20, 100, 500, 2000])
def test_unrelated_samples_have_almost_no_pairs(n_loci):
    rng, false_pairs = np.random.default_rng(n_loci), 0
    for n in (3, 40, 400):
        rare = drawn(rng, rng.uniform(0, 0.1, n_loci), n)
        for calls in (rare, structured(rng, n_loci, n, 0.2), structured(rng, n_loci, n, 0.2, admixed=True)):
            false_pairs += len(surveyed(with_gaps(rng, calls, rng.uniform(0, 0.4, n) * (n_loci > 20))).pairs)
    assert false_pairs <= 1


@pytest.mark.parametrize("kind", ["haploid", "tetraploid", "inbred", "microsatellites"])
def test_duplicates_are_found_in_any_data(kind):
    rng = np.random.default_rng(2)
    calls = {
        "haploid": common(rng, 300, 80, 1),
        "tetraploid": common(rng, 300, 80, 4),
        "inbred": np.repeat(common(rng, 300, 80, 1), 2, axis=1),
        "microsatellites": random_calls(rng, 80, [6] * 40),
    }[kind]
    calls[:, :, 70] = calls[:, :, 7]
    if len(calls) > 100:
        calls[0, :, 70] = 1 - calls[0, :, 7]
    found = surveyed(with_gaps(rng, calls, 0.03))
    assert found.duplicates_only
    assert found.pairs.tolist() == [[7, 70]]


def test_clones_give_a_bounded_list_and_whole_families():
    calls = np.repeat(common(np.random.default_rng(3), 1000, 4), 75, axis=2)
    found = surveyed(calls)
    assert np.bincount(found.pairs[:, 1]).max() == MOST_PARTNERS
    assert (
        sorted(group.tolist() for group in families(found, 300, 100))
        == np.arange(300).reshape(4, 75).tolist()
    )


def test_families_join_from_the_closest_pair_down(pedigree):
    found = replace(surveyed(pedigree[:8]), pairs=np.array([[4, 6], [0, 1], [2, 4], [1, 2], [1, 9], [3, 9]]))
    assert sorted(group.tolist() for group in families(found, 100, 3)) == [[0, 1, 9], [2, 4, 6]]
    assert families(found, 100, 1) == []


def test_threads_and_pieces_change_nothing(pedigree, monkeypatch):
    monkeypatch.setattr(thinning, "_SEGMENT_LOCI", 500)
    calls = np.repeat(pedigree[:1500], 2, axis=0)
    expected, source = surveyed(calls), source_of(calls)
    monkeypatch.setattr(reading, "_MOST_LOCI_AT_ONCE", 37)
    with ChunkStream(source, Layout(source, 100, lambda stop: stop), 3, 0) as data:
        np.testing.assert_equal(vars(survey(data, ["1"])), vars(expected))


@pytest.mark.filterwarnings("error")
@settings(max_examples=60)
@given(awkward_calls())
def test_any_genotypes_can_be_surveyed(calls):
    for name in ("1", "X"):
        assert len(surveyed(calls, {name: len(calls)}).panel)
