import logging

import numpy as np
import pandas as pd
import pytest

from popstrata.errors import InputError
from popstrata.formats.covariates import Covariates, check_covariates, covariates_from_array, read_covariates
from popstrata.formats.sheets import read_labels
from popstrata.formats.source import numbered, plain_samples
from tests.formats.helpers import DATA, needs_data

NAN = np.nan
SAMPLES = plain_samples(["006", "NA", "c", "d", "e"])
CLEAN = "id,age,site\n006,20.5,UK\nNA,31,New Zealand\nc,47,UK\nd,NA,UK\ne,52,UK\n"
VALUES = [[20.5, 0], [31, 1], [47, 0], [NAN, NAN], [52, 0]]


def read(folder, text, names=None, samples=SAMPLES, **options):
    (folder / "sheet.txt").write_text(text, encoding="utf-8")
    return read_covariates(folder / "sheet.txt", names, samples, **options)


def column(folder, cells, name="x", **options):
    samples = plain_samples(numbered("s", 0, len(cells)))
    rows = "".join(f"{id_}\t{cell}\n" for id_, cell in zip(samples.ids, cells, strict=True))
    return read(folder, f"id\t{name}\n{rows}", samples=samples, **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ",").replace("\n", ";;\r\n"),
        "Visit 1\n\n" + CLEAN + "other,old,Mars\nMean,37.6,\n",
        CLEAN.replace("d,NA", "d,-9").replace("47,UK", "47, u k."),
        CLEAN.replace("d,NA,UK", "d,33,-9"),
        CLEAN.replace("d,NA,UK\n", "") + "c,47,UK\n",
        '"","id","age","site"\n' + "".join(f"{i},{line}\n" for i, line in enumerate(CLEAN.splitlines()[1:])),
    ],
)
def test_sheets_as_people_save_them(tmp_path, text, caplog):
    caplog.set_level(logging.INFO, "popstrata")
    found = read(tmp_path, text)
    assert found.names == ["age", "site=New Zealand"]
    np.testing.assert_array_equal(found.values, VALUES)
    assert (
        "Numeric: age. Categorical: site (2 levels, against UK). Individuals who lack a value: 1"
        in caplog.text
    )


@pytest.mark.parametrize(
    ("header", "row", "names"),
    [
        ("", "{0} {0} {1} -1e-2 ", ["column3", "column4"]),
        ("", "0 {0} {1} -0.01", ["column3", "column4"]),
        ("", "{0} {1} -0.01", ["column2", "column3"]),
        ("FID IID PC1 PC2 \n", "f {0} {1} -0.01", ["PC1", "PC2"]),
        ("#FID\tIID\tSID\tPC1\tPC2\n", "f\t{0}\t0\t{1}\t-0.01", ["PC1", "PC2"]),
        ("#IID\tPC1\tPC2\n", "{0}\t{1}\t-0.01", ["PC1", "PC2"]),
    ],
)
def test_plink_files(tmp_path, header, row, names):
    found = read(tmp_path, header + "\n".join(row.format(id_, i / 8) for i, id_ in enumerate(SAMPLES.ids)))
    assert (found.names, found.values.tolist()) == (names, [[i / 8, -0.01] for i in range(5)])


def test_choosing_columns(tmp_path):
    text = "id,y,PC1,PC2,PC3,a-b\n" + "".join(f"{id_},1,2,3,4,{i % 2}\n" for i, id_ in enumerate(SAMPLES.ids))
    assert read(tmp_path, text, without="Y").names == ["PC1", "PC2", "PC3", "a-b"]
    assert read(tmp_path, text, "a-b, pc1-PC3,3,", without="y").names == ["a-b", "PC1", "PC2", "PC3"]
    assert read(tmp_path, text, "2,a-b", categorical="a-b").names == ["y", "a-b=1"]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("0 1 -9 -9.0 -999", [0, 1, NAN, NAN, NAN]),
        ("-0.04 0.1 -9", [-0.04, 0.1, NAN]),
        ("-3.1 2.9 -9", [-3.1, 2.9, NAN]),
        ("-8 20 -9 -99", [-8, 20, -9, NAN]),
        ("-20 -15 -9", [-20, -15, -9]),
        ("1,234 2,5 3 n/a . None", [1.234, 2.5, 3, NAN, NAN, NAN]),
    ],
)
def test_numbers_and_codes_for_missing(tmp_path, cells, values, caplog):
    np.testing.assert_array_equal(column(tmp_path, cells.split()).values[:, 0], values)
    assert ("-9 is read as a value" in caplog.text) == (-9 in values)


def test_plinks_unknown_sex(tmp_path):
    np.testing.assert_array_equal(column(tmp_path, [1, 2, 0], "SEX").values[:, 0], [1, 2, NAN])


@pytest.mark.parametrize(
    ("cells", "declared", "levels"),
    [
        ("none low none High unknown", None, ["none", "High", "low"]),
        ("+ - - ?", None, ["-", "+"]),
        ("20-29 30-39 40+", None, ["20-29", "30-39", "40+"]),
        ("19F 13C batch1", None, ["13C", "19F", "batch1"]),
        ("1 2.0 02 3a -9", "x", ["2", "1", "3a"]),
        ("2020-01-05 2020-02-05", "x", ["2020-01-05", "2020-02-05"]),
    ],
)
def test_levels(tmp_path, cells, declared, levels):
    assert column(tmp_path, cells.split(), categorical=declared).levels == {"x": levels}


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["41", "4O", "39"], "mixes numbers and text: line 3 has '4O'.*--covar-categorical"),
        (["950", "1 234", "2 345"], "line 3 has '1 234'"),
        (["UK", "UK", "7"], "line 4 has '7'"),
        (["1", "2", "inf"], "line 4 has 'inf'"),
        (["1,234", "950"], "thousands or decimals: line 2"),
        (["1.234", "950"], "thousands or decimals: line 2"),
        (["1,234", "2.5", "3.5"], "commas and with points: line 2"),
        (["61 kg", "70kg"], "a unit"),
        (["01/02/2024", "3.4.2024", "2024-01-02 10:00", "5-Mar-24", "March 5, 2024"], "dates"),
        (["NA", "-9"], "no value for any"),
        (numbered("tube", 0, 30), "30 different values.*limit is 15"),
        (numbered("cage", 0, 101) * 3, "limit is 100"),
        (range(30), "IDs or row numbers"),
    ],
)
def test_bad_columns(tmp_path, cells, message):
    with pytest.raises(InputError, match=rf"Column 'x' of .*sheet\.txt .*{message}"):
        column(tmp_path, cells)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN, {"names": "age,sex"}, "no column 'sex'.*age, site"),
        (CLEAN, {"names": "1,2"}, "holds the IDs"),
        (CLEAN, {"names": "age", "categorical": "site"}, "Add it to --covar-name"),
        (CLEAN + "c,48,UK\n", {}, "two values for c"),
        (CLEAN.replace("site", "age"), {}, "Several covariates .* named 'age'"),
        ("id,y\nc,1\n", {"without": "y"}, "no column but IDs and labels"),
        ("id,a,b\nc,1,\nd,,1\n", {}, "Nobody has every covariate"),
        ("c" + " 1" * 201, {}, "limit of 200"),
    ],
)
def test_bad_sheets(tmp_path, text, options, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, **options)


FRAME = pd.DataFrame(
    {"age": [20.5, 31, 47, None, 52], "site": ["UK", "New Zealand", "UK", "UK", "UK"]}, index=SAMPLES.ids
)


@pytest.mark.parametrize(
    "given",
    [
        FRAME,
        FRAME[::-1].convert_dtypes(),
        FRAME.drop("d").astype({"site": "category"}),
        FRAME[::-1].reset_index(names="IID").assign(FID="f"),
        FRAME.reset_index(names="id")[::-1].to_dict("list"),
        FRAME.to_dict("index"),
        {"age": FRAME.age[::-1], "site": FRAME.site.tolist()},
        FRAME.to_numpy(),
        FRAME.to_records(index=False),
        np.array(VALUES),
        np.ma.masked_equal(np.nan_to_num(VALUES, nan=7), 7),
    ],
)
def test_python_objects(given):
    np.testing.assert_array_equal(covariates_from_array(given, SAMPLES).values, VALUES)


def test_single_columns():
    assert covariates_from_array(np.arange(5), SAMPLES).names == ["covariate1"]
    assert covariates_from_array(FRAME.age.to_dict(), SAMPLES).complete.sum() == 4
    assert covariates_from_array(FRAME.age > 50, SAMPLES).names == ["age=True"]
    assert covariates_from_array({"b": pd.Categorical([1, 1, 2, 3, None])}, SAMPLES).names == ["b=2", "b=3"]
    assert covariates_from_array({"b": [1, 1, 2, 3, NAN]}, SAMPLES, "b").names == ["b=2", "b=3"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.zeros((2, 5)), r"shape \(2,\), but there are 5"),
        (np.zeros((5, 2, 2)), "not a table"),
        (3, "not a table"),
        ({}, "no columns"),
        ({"a": [1, 2, "x", 4, 5]}, "individual c has 'x'"),
        ({"a": pd.date_range("2020", periods=5)}, "dates"),
        ({"a": np.arange(5).astype("datetime64[D]")}, "dates"),
        (FRAME.set_axis(list("vwxyz")), "do not name the samples"),
    ],
)
def test_bad_objects(given, message):
    with pytest.raises(InputError, match=message):
        covariates_from_array(given, SAMPLES)


RNG = np.random.default_rng(1)
LABELS = np.array([1, 0] * 20 + [-1] * 60, np.int8)
A, B, C = RNG.normal(size=(3, 100))
SITE = np.array(list("a" * 20 + "b" * 12 + "cd" * 4 + "z" * 60))


def checked(**columns):
    return check_covariates(covariates_from_array(columns, plain_samples(numbered("s", 0, 100))), LABELS, "F")


def test_levels_are_those_of_the_labelled():
    found = checked(site=SITE, a=A * 1e200)  # c has only cases, d only controls, and z is the commonest
    assert found.names == ["site=b", "site=c", "site=d", "a"]
    np.testing.assert_array_equal(found.values[:40], np.c_[SITE[:, None] == list("bcd"), A * 1e200][:40])
    assert check_covariates(Covariates(["a"], A[:, None]), LABELS, "F").names == ["a"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a": A, "k": LABELS < 0, "m": np.ones(100), "t": ["x"] * 100}, "k, m, t are each constant"),
        ({"a": A, "c": C, "b": B, "s": (3 + A - B).round(6)}, "s is collinear with a, b:"),
        ({"site": SITE, "north": SITE < "c"}, "north is collinear with site:"),
        ({"a": A, "y": 2 - LABELS}, "y is the label itself"),
        ({"y": LABELS + A / 100}, "y is the label itself"),
        ({"y": np.array(list("pqrs" * 25))}, "y is the label itself"),
        ({"a": A, "b": A + LABELS / 10 + B / 100}, "a, b together tell"),
        ({"onset": np.where(LABELS == 1, A, NAN)}, "No control has every covariate"),
        ({f"c{j}": RNG.normal(size=100) for j in range(20)}, "20 columns, too many for the 20 cases"),
    ],
)
def test_covariates_that_cannot_be_fitted(columns, message):
    with pytest.raises(InputError, match=message):
        checked(**columns)


@needs_data
def test_asthma():
    path, samples = DATA / "asthma" / "traits.csv", plain_samples([f"S{i:04}" for i in range(1, 1579)])
    labels = read_labels(path, "casecontrol", samples)
    found = check_covariates(read_covariates(path, None, samples, without="casecontrol"), labels, "traits")
    assert (len(found.levels["country"]), found.names[9:]) == (10, ["gender=Females", "age", "bmi", "smoke"])
    with pytest.raises(InputError, match="casecontrol is the label itself"):
        check_covariates(read_covariates(path, None, samples), labels, "traits")
