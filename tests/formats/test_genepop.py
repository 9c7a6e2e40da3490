import pytest

from popstrata.errors import InputError
from tests.formats.helpers import DATA, Imported, needs_data
from tests.formats.writers import saved

VINES = """Vines, by site
ADH 1
pop2
mtDNA
Pop
old field , 0201 003103 01
old field , 0000 090000
   12
pOP
hill,0110\t0 00
"""
GENOTYPES = [
    [("1", "2"), (".", "."), ("1", "10")],
    [("103", "3"), (".", "90"), (".", ".")],
    [("1",), ("12",), (".",)],
]


def imported(folder, content, **options):
    return Imported([saved(folder, {"x.txt": content})], folder, **options)


@pytest.mark.parametrize(
    "content",
    [
        VINES,
        VINES.replace("Vines, by site", ""),
        "\n\n" + VINES.replace("\n", "\r\n\r\n"),
        VINES.replace("ADH 1\npop2\n", "ADH 1,pop2 , "),
        VINES.replace("\n", ",,\n"),
    ],
)
def test_width_and_ploidy_vary_by_locus(tmp_path, content):
    result = imported(tmp_path, content)
    assert result.genotypes == GENOTYPES
    assert result.loci.names.tolist() == ["ADH 1", "pop2", "mtDNA"]
    assert result.samples.ids == result.samples.groups == ["old field", "old field", "hill"]


def test_populations_are_named_after_pop_or_numbered(tmp_path):
    content = VINES.replace("old field", "", 1)
    assert imported(tmp_path, content).samples.ids == ["sample1", "old field", "hill"]
    assert imported(tmp_path, content).samples.groups == ["1", "1", "2"]
    named = content.replace("Pop\n", "Pop east\n").replace("pOP\n", "POP_west\n")
    assert imported(tmp_path, named).samples.groups == ["east", "east", "west"]


def test_lost_leading_zeros_are_not_taken_for_haploids(tmp_path):
    content = "title\na\nb\nPop\nx, 102 202\ny, 101 0\n"
    with pytest.raises(InputError, match="Decide with --ploidy"):
        imported(tmp_path, content)
    assert imported(tmp_path, content, ploidy=2).genotypes == [
        [("1", "2"), ("1", "1")],
        [("2", "2"), (".", ".")],
    ]
    assert imported(tmp_path, content, ploidy=1).genotypes == [[("102",), ("101",)], [("202",), (".",)]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0110", "01l0", "line 10: '01l0' is not a genotype"),
        ("0110", "110", "line 10: the genotype at ADH 1 has 3 digits where 4"),
        ("0201", "02010", "line 6: .* 5 digits"),
        ("   12\n", "", "line 7: old field has 2 genotypes for 3 loci"),
        ("hill,", "hill ", "line 10: 'hill 0110"),
        ("mtDNA\n", "", "3 genotypes, but the lines above Pop name 2 loci"),
        (VINES[VINES.index("old") :], "", "no individuals"),
    ],
)
def test_damage_is_placed(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        imported(tmp_path, VINES.replace(old, new))


@needs_data
def test_nancycats_differs_only_in_order_and_in_the_alleles_names(tmp_path):
    lengths, ranks = (Imported([DATA / "nancycats" / f"nancycats.{end}"], tmp_path) for end in ("str", "gen"))
    order = sorted(range(237), key=lambda i: int(lengths.samples.groups[i]))
    assert [lengths.samples.groups[i] for i in order] == ranks.samples.groups
    for by_length, by_rank in zip(lengths.genotypes, ranks.genotypes, strict=True):
        alleles = sorted({allele for call in by_length for allele in call} - {"."}, key=int)
        rank = {allele: str(i) for i, allele in enumerate(alleles, 1)} | {".": "."}
        assert [tuple(sorted(map(rank.get, by_length[i]))) for i in order] == by_rank
