import pytest

from popstrata.errors import InputError
from tests.formats.helpers import Imported
from tests.formats.writers import GENALEX, saved, workbook

OAKS = """2,3,2,2,1
Oaks,,,east,west
Sample,Pop,A1,,B2,
006,east,152,156,0,0
NA,east,152,0,201,201
c,west,150,150,,
"""
GENOTYPES = [[("152", "156"), (".", "152"), ("150", "150")], [(".", "."), ("201", "201"), (".", ".")]]


def imported(folder, content, **options):
    return Imported([saved(folder, {"x.csv": content})], folder, **options)


@pytest.mark.parametrize(
    "content",
    [
        OAKS,
        OAKS.replace(",", "\t"),
        "My oaks\n\n" + "".join(f",{line}\n" for line in OAKS.splitlines()),
        OAKS.replace("Oaks,,,east,west", ",,,,"),
        OAKS.replace("A1,,B2,", "A1_1,A1_2,B2_1,B2_2"),
        OAKS.replace("A1,,B2,", "A1,A1,B2,B2"),
        OAKS.replace("B2,", "B2,,,X,Y").replace("0,0\n", "0,0,,5.5,-7.1\n"),
        OAKS.replace("6,east", "6,").replace("A,east", "A,").replace("c,west", "c,"),
        OAKS + "\nTotal,,454,306,201,201\nScored in May\n",
    ],
)
def test_sheets_as_they_are_kept(tmp_path, content):
    result = imported(tmp_path, content)
    assert result.genotypes == GENOTYPES
    assert result.loci.names.tolist() == ["A1", "B2"]
    assert (result.samples.ids, result.samples.groups) == (["006", "NA", "c"], ["east", "east", "west"])


@pytest.mark.parametrize(
    ("rows", "genotypes"),
    [
        ("A,B\na,p,3,0\nb,p,4,7", [[("3",), ("4",)], [(".",), ("7",)]]),
        ("A,B\na,p,1,0\nb,p,-1,1", [[("1",), (".",)], [("0",), ("1",)]]),
        (
            "A,,,B,,\na,p,1,1,2,3,3,3\nb,p,1,2,0,3,4,5",
            [[tuple("112"), tuple(".12")], [tuple("333"), tuple("345")]],
        ),
    ],
)
def test_haploid_dominant_and_polyploid_loci(tmp_path, rows, genotypes):
    assert imported(tmp_path, f"2,2,1,2\nt,,,p\nID,Pop,{rows}\n").genotypes == genotypes


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("156", "15b", "line 4, column 4: '15b'"),
        ("152,0,201,201", "152,0,201", "line 5: 5 cells where 6"),
        ("c,west,150,150,,\n", "", "2 rows of genotypes, but its row of counts says 3"),
        ("c,west", "d,west,1,1,1,1\nc,west", "4 rows"),
        ("2,3,2", "3,3,2", "line 3: the header does not name 3 loci"),
        ("2,3,2", "1,3,2", "does not name 1 locus"),
        ("A1,,B2,", "a,b,c,d", "Decide with --ploidy"),
    ],
)
def test_damage_is_placed(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        imported(tmp_path, OAKS.replace(old, new))


def test_one_of_several_worksheets_must_be_named(tmp_path):
    pytest.importorskip("openpyxl")
    path = workbook(tmp_path / "x.xlsx", SNPs=GENALEX, Oaks=[line.split(",") for line in OAKS.splitlines()])
    with pytest.raises(InputError, match=r"SNPs, Oaks\. Name one with --worksheet"):
        Imported([path], tmp_path)
    assert Imported([path], tmp_path, worksheet="oaks").genotypes == GENOTYPES
