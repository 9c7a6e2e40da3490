import gzip
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from popstrata.errors import InputError
from popstrata.formats.detect import detect_format
from popstrata.formats.dosages import HardCaller
from popstrata.formats.vcf import lines, records
from popstrata.genotypes import pack
from tests.formats.helpers import DATA, Imported, needs_data, unpack

cyvcf2 = pytest.importorskip("cyvcf2")


def vcf(*sites, samples="a_1 b c"):
    """Each site is CHROM POS ID REF ALT FORMAT and the calls. Contig 2 is not declared."""
    header = (
        '##fileformat=VCFv4.2\n##contig=<ID=1>\n##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
        f"#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT {samples}\n"
    )
    lines = [" ".join([*site.split()[:5], ". . .", *site.split()[5:]]) + "\n" for site in sites]
    return (header + "".join(lines)).replace(" ", "\t")


def saved(folder, text, name="x.vcf"):
    (folder / name).write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    return folder / name


def converted(path, name, mode):
    source = cyvcf2.VCF(str(path))
    writer = cyvcf2.Writer(str(path.with_name(name)), source, mode)
    for variant in source:
        writer.write_record(variant)
    writer.close()
    return path.with_name(name)


GOOD = "1 5 rs1 A C GT 0/1 1|1 0/0"
MIXED = vcf(GOOD, "1 9 . A C,GG GT 0/. 1 0/1/2", "1 9 . T . GT . ./. 0/0")
GENOTYPES = [
    [("A", "C"), ("C", "C"), ("A", "A")],
    [(".", "A"), ("C",), ("A", "C", "GG")],
    [(".",), (".", "."), ("T", "T")],
]


@pytest.mark.parametrize("block_bytes", [1, 1 << 20])
def test_every_kind_of_call_in_every_container(tmp_path, block_bytes):
    plain = saved(tmp_path, MIXED)
    untidy = saved(tmp_path, MIXED.replace("0/0\n", "0/0\n\n").replace("\n", "\r\n"), "untidy.txt")
    packed = [converted(plain, "x.bcf", "wb"), converted(plain, "x.vcf.bgz", "wz")]
    for path in (plain, untidy, saved(tmp_path, MIXED, "x.vcf.gz"), *packed):
        result = Imported([path], tmp_path, block_bytes)
        assert result.genotypes == GENOTYPES
        assert (result.samples.ids, result.loci.names[1]) == (["a_1", "b", "c"], "1:9")


@pytest.mark.parametrize(
    "content",
    [
        MIXED.rstrip().encode(),
        MIXED.replace("\n", " \n").encode("utf-8-sig"),
        MIXED.replace("\n", "\t\r").encode("utf-16"),
        MIXED.partition("<ID=1>\n")[2].encode(),
    ],
)
def test_a_vcf_that_an_editor_has_saved(tmp_path, content):
    (tmp_path / "x.vcf").write_bytes(content)
    result = Imported([tmp_path / "x.vcf"], tmp_path)
    assert (result.genotypes, result.samples.ids) == (GENOTYPES, ["a_1", "b", "c"])


_ALLELES = st.sampled_from(["0", "0", "1", "1", ".", "2", "11", "01"])
_CALLS = st.builds(str.join, st.sampled_from("/|"), st.lists(_ALLELES, min_size=1, max_size=2))
_SITES = st.builds(
    "{} {} {} AT {} GT:DP {} {}:7 {}:.".format,
    *(st.sampled_from(cells) for cells in (["1", "é,2"], [0, 7, 2**33], [".", "a;b"])),
    st.sampled_from([".", "C", "C,*", ",".join("A" * i + "G" for i in range(12))]),
    *[_CALLS] * 3,
)


@settings(max_examples=150)
@given(st.lists(_SITES, min_size=1, max_size=2))
def test_the_quick_scan_agrees_with_htslib(sites):
    path, text = Path("x.vcf"), vcf(*sites).partition("\tc\n")[2]
    quick = lines._scanned(text, len(sites), 3, 0)
    try:
        slow = records.block(list(lines._parsed(path, text, 1, "", 3, HardCaller(None))), 0, "x")
    except InputError:
        assert quick is None
        return
    for name, values in vars(slow.loci).items():
        assert getattr(quick.loci, name).tolist() == values.tolist()
    assert unpack(*pack(quick), 3) == unpack(*pack(slow), 3)


def test_plain_calls_need_no_library(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "cyvcf2", None)
    assert Imported([saved(tmp_path, vcf(GOOD))], tmp_path).genotypes == GENOTYPES[:1]
    with pytest.raises(InputError, match="needs cyvcf2"):
        Imported([saved(tmp_path, MIXED)], tmp_path)


def test_files_are_joined_by_sample(tmp_path):
    first = saved(tmp_path, vcf(GOOD))
    second = saved(tmp_path, vcf("2 3000000000 . A C GT 0/0 0/1 1/1", samples="c a_1 b"), "y.vcf")
    result = Imported([first, second], tmp_path)
    assert result.genotypes == [GENOTYPES[0]] * 2
    assert result.loci.positions.tolist() == [5, 3_000_000_000]
    with pytest.raises(InputError, match="only one of them has c, d"):
        Imported([first, saved(tmp_path, vcf(GOOD, samples="a_1 b d"), "y.vcf")], tmp_path)


@pytest.mark.parametrize(
    ("site", "message"),
    [
        ("1 6 . A C GT 0/1 1/1", "line 6: 11 tab-separated columns"),
        ("1 6 . A C GT 0/1 1/1 0/0 0/0", "line 6: 13 tab-separated columns"),
        ("1 6 . A C GT 0/1 1/2 0/0", "line 6: a call names an allele"),
        ("2 6 . A C GT 0/x 1/1 0/0", "line 6: the record is malformed"),
        ("2 x . A C GT 0/1 1/1 0/0", "line 6: the record is malformed"),
        ("1 6 . A C DS 0.1 1 2", "line 6: DS is not declared"),
        ("1 6 . A C DP:GT 1 1 2", "line 6: FORMAT"),
    ],
)
def test_malformed_records(tmp_path, capfd, site, message):
    with pytest.raises(InputError, match=message):
        Imported([saved(tmp_path, vcf(GOOD, site, GOOD))], tmp_path)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("text", "message"), [(vcf(), "no loci"), (vcf(GOOD, samples="a a b"), "each individual once")]
)
def test_bad_headers(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        Imported([saved(tmp_path, text)], tmp_path)


def imputed(*sites):
    return vcf(*sites).replace("#CHROM", '##FORMAT=<ID=DS,Number=A,Type=Float,Description="">\n#CHROM')


def test_dosages_become_calls_by_the_threshold(tmp_path, caplog):
    caplog.set_level("INFO", "popstrata")
    sites = "1 5 . A C DS 0.1 1.1 1.85", "1 6 . A C,G DS 1,1 0,1.98 .", "1 7 . A C GT:DS 0/0:0.95 1:0.7 .:2"
    plain = saved(tmp_path, imputed(*sites))
    for path in (plain, converted(plain, "x.bcf", "wb")):
        by_default = [["".join(call) for call in row] for row in Imported([path], tmp_path).genotypes]
        assert by_default == [["AA", "AC", ".."], ["CG", "GG", ".."], ["AA", "C", "."]]
    assert "within 0.1 of a whole number became calls, and 1 of 7 " in caplog.text
    looser = Imported([plain], tmp_path, hard_call_threshold=0.2).genotypes
    assert [["".join(call) for call in row] for row in looser[::2]] == [["AA", "AC", "CC"], ["AC", ".", "CC"]]
    with pytest.raises(InputError, match="line 6: a dosage of 3 is above the ploidy"):
        Imported([saved(tmp_path, imputed("1 5 . A C DS 0 1 3"))], tmp_path)


def test_no_cut_file_reads_short(tmp_path, capfd):
    plain = saved(tmp_path, MIXED)
    others = [
        converted(plain, name, mode) for name, mode in [("x.bcf", "wb"), ("u.bcf", "wbu"), ("x.bgz", "wz")]
    ]
    for path in (plain, saved(tmp_path, MIXED, "x.vcf.gz"), *others):
        whole = path.read_bytes()
        for lost in range(1 + (path == plain), 29):  # 28 is bgzip's end mark, and 29 the whole last line
            path.write_bytes(whole[:-lost])
            with pytest.raises(InputError, match=path.name):
                Imported([path], tmp_path, format="vcf")
    assert capfd.readouterr().err == ""


def test_only_local_files_are_read():
    with pytest.raises(InputError, match="only local files"):
        detect_format(Path("https://example.invalid/x.vcf.gz"), "vcf")


@needs_data
def test_public_files(tmp_path):
    assert Imported(sorted((DATA / "1000g").glob("*.vcf.gz")), tmp_path).shape == (1126, 4429)
    assert Imported([DATA / "radseq" / "phylogen_subset3K.vcf.gz"], tmp_path).shape == (214, 3000)
