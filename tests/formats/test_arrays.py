import numpy as np
import pandas as pd
import pytest

from popstrata.errors import InputError
from popstrata.formats.arrays import labels_from_array
from tests.formats.helpers import Imported, named

DOSAGES = np.random.default_rng(1).integers(-1, 3, (300, 7))
FLOATS = np.where(DOSAGES < 0, np.nan, DOSAGES)


@pytest.mark.parametrize(
    "array",
    [
        DOSAGES,
        FLOATS,
        np.asfortranarray(FLOATS, np.float32),
        np.where(DOSAGES < 0, -999, DOSAGES).tolist(),
        np.ma.masked_equal(DOSAGES.astype(np.uint8), 255),
        pd.DataFrame(FLOATS).astype("Int8"),
    ],
)
def test_dosages(tmp_path, array):
    calls = {-1: (".", "."), 0: ("0", "0"), 1: ("0", "1"), 2: ("1", "1")}
    assert Imported(array, tmp_path, 20_000).genotypes == [[calls[d] for d in locus] for locus in DOSAGES.T]


@pytest.mark.parametrize(("ploidy", "scale"), [(1, 1), (2, 1000), (4, 1)])
def test_allele_codes_from_a_file(tmp_path, ploidy, scale):
    codes = np.random.default_rng(1).integers(-20, 200, (300, 5, ploidy)) * scale
    np.save(tmp_path / "g.npy", codes)
    assert Imported([tmp_path / "g.npy"], tmp_path, 70_000).genotypes == named(codes)


def test_a_data_frame_keeps_its_names(tmp_path):
    result = Imported(pd.DataFrame([[0, 1], [2, 1]], index=["006", "NA"], columns=["rs1", 7]), tmp_path)
    assert (result.samples.ids, result.loci.names.tolist()) == (["006", "NA"], ["rs1", "7"])


@pytest.mark.parametrize(
    ("array", "message"),
    [
        ([[0, 1], [2, 0.4]], r"0.4 at \[1, 1\]"),
        ([[0, 1], [-0.4, 1]], r"-0.4 at \[1, 0\]"),
        ([[0, 257]], r"257 at \[0, 1\]"),
        ([[0, np.inf]], "inf at"),
        ([[[0, 1.5]]], r"at \[0, 0, 1\]"),
        ([0, 1], "shape"),
        (np.zeros((3, 0)), "shape"),
        (np.zeros((2, 2, 200)), "ploidy"),
        ([[0, 1], [1]], "not a table of numbers"),
        (pd.DataFrame({"id": ["a"], "rs1": [1]}), "IDs as the index"),
    ],
)
def test_bad_arrays(tmp_path, array, message):
    with pytest.raises(InputError, match=message):
        Imported(array, tmp_path, 1)


def test_a_cut_npy_file(tmp_path):
    path = tmp_path / "g.npy"
    np.save(path, DOSAGES)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(InputError, match="not a whole"):
        Imported([path], tmp_path)


@pytest.mark.parametrize(
    "values",
    [
        [1, 0, -3],
        [2, 1, -9],
        np.array([1, 0, np.nan]),
        [True, False, None],
        ["Case", "CONTROL", ""],
        np.ma.masked_equal([1, 0, 5], 5),
        pd.Series([True, False, None], dtype="boolean"),
        pd.DataFrame({"y": [2, 1, None]}),
    ],
)
def test_labels(values):
    np.testing.assert_array_equal(labels_from_array(values, 3), np.array([1, 0, -1], np.int8), strict=True)


@pytest.mark.parametrize(
    ("values", "message"), [([0, 1, 2], "both 0 and 2"), ([0, 1, -0.5], "quantitative"), ([0, 1], "shape")]
)
def test_bad_labels(values, message):
    with pytest.raises(InputError, match=message):
        labels_from_array(values, 3)
