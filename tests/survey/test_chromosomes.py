import logging

import numpy as np
import pytest

from popstrata.survey.chromosomes import chromosome_kinds
from popstrata_kernels.planes import ABSENT, MISSING
from tests.support.surveys import common, surveyed


def kinds(sizes, autosomes=None):
    """Those that are not autosomes."""
    found = chromosome_kinds(list(map(str, sizes)), np.array(list(sizes.values())), autosomes)
    return {name: kind for name, kind in zip(sizes, found.tolist(), strict=True) if kind}


def numbered(count):
    return dict.fromkeys(range(1, count + 1), 100)


def test_names():
    others = {
        "chrX": 1,
        "z": 1,
        "Chr_Y": 2,
        "chrY_KI270740v1_random": 2,
        "W": 2,
        "PAR1": 3,
        "chrM": 4,
        "MT": 4,
    }
    assert kinds(dict.fromkeys(["", "0", "chr1", "23", "2L", "scaffold_24", *others], 10)) == others
    assert kinds(dict.fromkeys(["I", "V", "X"], 10)) == {"X": 1}
    assert kinds(dict.fromkeys(["chrIX", "chrX", "chrXI"], 10)) == {}


def test_numbers_past_22(caplog):
    caplog.set_level(logging.INFO, "popstrata")
    assert kinds(numbered(22)) == {}
    assert not caplog.text
    assert kinds(numbered(23) | {24: 20, 25: 5, 26: 2}) == {23: 1, 24: 2, 25: 3, 26: 4}
    assert "human" in caplog.text
    assert kinds({23: 10}) == {23: 1}
    assert kinds(numbered(29)) == kinds(numbered(26)) == kinds(numbered(24)) == {}
    assert kinds(numbered(23), autosomes=23) == {}
    assert kinds(numbered(30), autosomes=29) == {30: 1}
    assert kinds(numbered(20), autosomes=19) == {20: 1}


@pytest.mark.parametrize("second_copy", [ABSENT, MISSING, None])
def test_one_x_shows_however_it_is_written(second_copy):
    calls, male = common(np.random.default_rng(1), 400, 90), np.arange(90) % 3 == 0
    # The first ten loci of X are pseudoautosomal.
    calls[210:, 1, male] = calls[210:, 0, male] if second_copy is None else second_copy
    calls[200:, :, 1] = MISSING
    found = surveyed(calls, {"1": 200, "X": 200})
    np.testing.assert_array_equal(found.one_x, male)
    assert np.flatnonzero(found.x_copies == 0).tolist() == [1]
    assert not found.missing.any()
    np.testing.assert_array_equal(surveyed(calls[200:], {"X": 200}).one_x, male)


def test_nothing_is_claimed_from_too_little():
    calls = common(np.random.default_rng(2), 400, 90)
    assert not surveyed(calls).x_copies.any()
    assert not surveyed(calls, {"1": 392, "X": 8}).x_copies.any()
    inbred = np.repeat(calls[:, :1], 2, axis=1)
    assert not surveyed(inbred, {"1": 200, "X": 200}).x_copies.any()
