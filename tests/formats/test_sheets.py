import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from popstrata.errors import InputError
from popstrata.formats.bed import open_bed
from popstrata.formats.sheets import read_groups, read_labels
from popstrata.formats.source import plain_samples
from popstrata.genotypes import Samples
from tests.formats.helpers import DATA, needs_data

SAMPLES = plain_samples(["006", "NA", "Zoë", "d"])
CLEAN = "id,status\n006,1\nNA,0\nZoë,1\n"


def sheet(folder, text, encoding="utf-8"):
    (folder / "sheet.txt").write_bytes(text.encode(encoding))
    return folder / "sheet.txt"


@pytest.mark.parametrize(
    ("text", "column"),
    [
        (CLEAN, None),
        (CLEAN.replace("\n", "\r"), " STATUS"),
        ("Study of 2024, by id\n\n" + CLEAN + "\n,\nTotal,2\n".replace("2", "57"), None),
        ("sep=;\nid;bmi;status;;\n006;20,5;1,0;;\nNA;31,2;0,0;;\nZoë;;1,0;;\nd;1;;;\n", "status"),
        ("other 2\nZoë  2\n006\t2\nNA 1\nd -9\n", None),
        ("f 006 2\nf NA 1\ng Zoë 2\n", None),
        ("006 006 7 2\nNA NA 7 1\nZoë Zoë 7 2\n", "4"),
        ("#FID\tIID\tPHENO1\nf\t006\tCase\nf\tNA\tCONTROL\nf\tZoë\tcase\nf\td\tNA\n", None),
        ("# id status\n006 yes\nNA no\nZoë yes\n", "status"),
        ('"id" "status"\n"1" "006" TRUE\n"2" "NA" FALSE\n"3" "Zoë" TRUE\n', None),
        ('"","status","who"\n"1", 1 ,"006"\n"2",0,"NA"\n"3",1,"Zoë"\n"4",1,"Zoë"\n', None),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_labels_as_people_save_them(tmp_path, text, column, encoding):
    assert read_labels(sheet(tmp_path, text, encoding), column, SAMPLES).tolist() == [1, 0, 1, -1]


def test_other_individuals_show_the_coding(tmp_path):
    assert read_labels(sheet(tmp_path, "006 1\nother 2\n"), None, SAMPLES)[0] == 0


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        ("id,y\n6,1\nx,0\n", None, "No ID in .* matches"),
        ("id,bmi\n006,1\nd,20.5\n", None, "'bmi' .* quantitative trait: line 3"),
        ("id,y\n006,0\nNA,1\nd,2\n", None, "both 0 and 2"),
        ("id,y\n006,case\nd,csae\n", None, "line 3 has 'csae'"),
        ("id,y\n006,NA\n", None, "labels none"),
        (CLEAN + "006,0\n", None, "two values for 006: '1' on line 2 and '0' on line 5"),
        ("id,a,b\n006,1,0\n", None, r"several columns \(a, b\).*--pheno-name"),
        ("id,a,a\n006,1,0\n", "a", "2 columns named"),
        (CLEAN, "y", "no column 'y'.*status"),
        ("id a b\n006 1 0\nd 1\nNA 0 0\n", "a", "line 3: 2 cells"),
        ("id,a,y\n006,x,1,0\nd,x,1\n", "y", "line 2: 4 cells"),
        ('id,y\n006,1\nd,"0\nNA,1\n', None, "line 3: a quotation mark"),
        ("006\nd\n", None, "only a column of IDs"),
        ("", None, "empty"),
    ],
)
def test_bad_sheets(tmp_path, text, column, message):
    with pytest.raises(InputError, match=message):
        read_labels(sheet(tmp_path, text), column, SAMPLES)


def test_repeated_ids_are_matched_with_their_families(tmp_path):
    samples = Samples(["1", "2", "1", "2"], ["1", "1", "2", "2"], [""] * 4, np.zeros(4, np.int8))
    assert read_labels(sheet(tmp_path, "2 1 1\n1 2 1\n1 1 2\n2 2 2\n"), None, samples).tolist() == [
        1,
        0,
        0,
        1,
    ]
    with pytest.raises(InputError, match="Add a column FID"):
        read_labels(sheet(tmp_path, "id y\n1 1\n2 0\n"), None, samples)


def test_the_row_of_a_namesake_in_another_family_is_not_borrowed(tmp_path):
    one_family = Samples(["1", "2", "3"], ["a"] * 3, [""] * 3, np.zeros(3, np.int8))
    path = sheet(tmp_path, "FID IID y\na 1 1\na 2 0\nb 1 0\nb 2 0\nb 3 1\n")
    assert read_labels(path, None, one_family).tolist() == [1, 0, -1]
    path = sheet(tmp_path, "FID IID y\na 1 1\na 2 0\nA 3 1\n")  # the IDs need no families
    assert read_labels(path, None, one_family).tolist() == [1, 0, 1]


def test_a_popmap(tmp_path, caplog):
    path = sheet(tmp_path, "other\tIsle\nd\tNew York\n006\tSão Paulo\nNA\tNA\n")
    assert read_groups(path, None, SAMPLES) == ["São Paulo", "", "", "New York"]
    assert "no row for 1 individual: Zoë" in caplog.text


def test_spellings_of_one_population(tmp_path, caplog):
    path = sheet(tmp_path, "006 É−1\nNA E\u0301−1\nZoe\u0308 é−1\n")
    assert read_groups(path, None, SAMPLES) == ["É−1", "É−1", "é−1", ""]
    assert "É−1 and é−1" in caplog.text


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.lists(st.sampled_from([*',;\t "#\n\n012', "006", "d", "id", "FID", "y"]), max_size=25), st.booleans()
)
def test_any_text_gives_labels_or_a_message(tmp_path_factory, pieces, named):
    path = sheet(tmp_path_factory.getbasetemp(), "".join(pieces))
    try:
        assert set(read_labels(path, "y" if named else None, SAMPLES)) <= {-1, 0, 1}
    except InputError as error:
        assert path.name in str(error)  # noqa: PT017


@needs_data
def test_public_sheets():
    mice, hapmap = (open_bed(DATA / name / name).samples for name in ("mice", "hapmap3"))
    assert np.bincount(read_labels(DATA / "mice" / "traits.csv", "albino", mice)).tolist() == [1650, 164]
    assert len(set(read_groups(next(DATA.glob("hapmap3/*.txt")), "population", hapmap))) == 11
    for pattern, column, name, group in [
        ("1000g/*.panel", "super_pop", "HG00099", "EUR"),
        ("microbov/breeds.csv", "breed", "AFBIBOR9505", "Borgou"),
        ("radseq/*.popmap", None, "DSAZ_BX1215", "DS"),
        ("asthma/traits.csv", "country", "S0003", "Germany"),
    ]:
        assert read_groups(next(DATA.glob(pattern)), column, plain_samples([name])) == [group]
