"""All formats give the same genotypes, and no damage to any of them gets past the readers' checks."""

import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import popstrata
from popstrata.errors import InputError
from popstrata.formats import source, table, text
from popstrata.formats.covariates import read_covariates
from popstrata.formats.recessives import read_recessives
from popstrata.formats.sheets import read_groups, read_labels
from tests.formats import writers
from tests.formats.helpers import DATA, Imported, named, needs_data
from tests.formats.writers import BINARIES, CODES, IDS, NAMES, TEXTS, saved

EXPECTED = named(CODES)


def written(folder, name, compressed=False):
    if name in BINARIES:
        pytest.importorskip(BINARIES[name][0])
        return BINARIES[name][1](folder)
    if "dosages" in name:
        pytest.importorskip("cyvcf2")
    files = TEXTS[name].items()
    return saved(folder, {file + ".gz" * (compressed and isinstance(own, str)): own for file, own in files})


@pytest.mark.parametrize(
    ("name", "compressed"), [(name, False) for name in TEXTS | BINARIES] + [(name, True) for name in TEXTS]
)
def test_one_data_set_reads_the_same_from_every_format(tmp_path, name, compressed):
    result = Imported([written(tmp_path, name, compressed)], tmp_path, block_bytes=9000)
    assert result.genotypes == EXPECTED
    assert result.digests["genotypes"] == Imported(CODES, tmp_path).digests["genotypes"]
    assert result.samples.ids == IDS or "npy" in name
    assert result.loci.names.tolist() in (NAMES, source.numbered("locus", 0, len(NAMES)))
    if name in ("bed", "ped", "pgen"):
        assert result.samples.labels.tolist() == writers.LABELS
        assert result.samples.sexes.tolist() == [0, 1, 2] * 7
    if name.split()[0] in ("bed", "ped", "pgen", "VCF", "scikit-allel"):
        assert result.loci.chromosomes.tolist() == writers.CHROMOSOMES
        assert result.loci.positions.tolist() == writers.POSITIONS


@pytest.mark.parametrize(
    ("program", "words", "name"),
    [
        ("plink1.9", "--make-bed", "y.bed"),
        ("plink1.9", "--recode", "y.ped"),
        ("plink1.9", "--recode tab", "y.ped"),
        ("plink1.9", "--recode compound-genotypes", "y.ped"),
        ("plink1.9", "--recode vcf-iid bgz", "y.vcf.gz"),
        ("plink1.9", "--recode structure", "y.recode.strct_in"),
        ("plink2", "--make-bed", "y"),
        ("plink2", "--make-pgen", "y"),
        ("plink2", "--make-pgen vzs", "y.pvar.zst"),
        ("plink2", "--make-bpgen", "y.bim"),
        ("plink2", "--export vcf id-paste=iid", "y.vcf"),
        ("plink2", "--export bcf id-paste=iid", "y.bcf"),
    ],
)
def test_plinks_own_exports_read_back(tmp_path, program, words, name):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    pytest.importorskip("pgenlib" if "pgen" in words else "cyvcf2")
    # VCF wants bases.
    bases = [
        [*row, *("ACGT"[a - 1] for a in own)] for row, own in zip(writers.MAP, writers.ALLELES, strict=True)
    ]
    original = Imported([saved(tmp_path, writers.BED | {"x.bim": writers.table(bases)})], tmp_path)
    command = f"{program} --bfile x --allow-no-sex --threads 1 --memory 700 --out y {words}"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    result = Imported([tmp_path / name], tmp_path)
    assert (result.samples.ids, result.loci.names.tolist()) == (IDS, NAMES)
    if "structure" not in words:
        assert [result.digests[p] for p in ("genotypes", "loci")] == [
            original.digests[p] for p in ("genotypes", "loci")
        ]
    # STRUCTURE format renames the alleles 1 and 2.
    for ours, theirs in zip(result.genotypes, original.genotypes, strict=True):
        assert len(set(zip(ours, theirs, strict=True))) == len(set(ours)) == len(set(theirs))
        assert [(call.count("."), len(set(call))) for call in ours] == [
            (c.count("."), len(set(c))) for c in theirs
        ]


_PIECES = st.lists(st.sampled_from([*'\t\n\r #,;:/|-019xA."\0é', "Pop", "1e999", "9" * 30]), max_size=3)
_TEXT_FILES = [(name, file) for name in TEXTS for file in TEXTS[name] if not name.startswith("STRUCTURE f")]


def damaged(content, data):
    start = data.draw(st.integers(0, 150) | st.integers(0, len(content)))
    stop = start + data.draw(st.sampled_from([0, 1, 1, 5, 60, 10**6]))
    return content[:start] + "".join(data.draw(_PIECES)).encode() + content[stop:]


def assert_result_or_message(folder, path, **options):
    try:
        assert min(Imported([path], folder, **options).shape) > 0
    except InputError as error:
        assert str(folder) in str(error)  # noqa: PT017


@pytest.mark.parametrize(
    ("name", "file"),
    [*_TEXT_FILES, ("pgen", "x.pvar"), ("pgen", "x.psam"), ("GenAlEx workbook", "x.xlsx"), ("npy", "x.npy")],
)
def test_a_damaged_file_gives_a_result_or_a_message(tmp_path, name, file):
    path = written(tmp_path, name)
    whole = (tmp_path / file).read_bytes()

    @settings(derandomize=True, deadline=None, max_examples=30)
    @given(st.data())
    def check(data):
        (tmp_path / file).write_bytes(damaged(whole, data))
        assert_result_or_message(tmp_path, path)

    check()


@pytest.mark.parametrize("option", ["keep", "remove", "extract", "region"])
def test_a_damaged_list_gives_a_result_or_a_message(tmp_path, option):
    path = written(tmp_path, "bed")
    whole = {"extract": "\n".join(NAMES), "region": "1:100-1,000,2:5-600"}.get(option, writers.PSAM)[:150]

    @settings(derandomize=True, deadline=None, max_examples=30)
    @given(st.data())
    def check(data):
        content = damaged(whole.encode(), data)
        value = content.decode() if option == "region" else str(saved(tmp_path, {"list.txt": content}))
        try:
            assert min(Imported([path], tmp_path, **{option: value}).shape) > 0
        except InputError as error:
            assert "list.txt" in str(error) or f"--{option}" in str(error)  # noqa: PT017

    check()


SAMPLES = source.plain_samples(IDS)
SHEET = writers.table(
    [["id", "status", "age", "site"]]
    + [[IDS[i], writers.LABELS[i], 30.5 + i % 5, writers.GROUPS[i]] for i in range(writers.N)],
    ",",
)
MAINPARAMS = "#define NUMINDS 21\n#define NUMLOCI 30\n#define ONEROWPERIND 1\n"
MAINPARAMS += "#define LABEL 1\n#define POPDATA 1 // sites\n"
SHEETS = {
    "labels": (SHEET, lambda path: read_labels(path, "status", SAMPLES)),
    "populations": (SHEET, lambda path: read_groups(path, "site", SAMPLES)),
    "covariates": (SHEET, lambda path: read_covariates(path, None, SAMPLES).values),
    "recessives": ("locus,allele\nrs1,4\nrs4,\nrs7,2\n", lambda path: read_recessives(path, NAMES)[:21]),
    "mainparams": (
        MAINPARAMS,
        lambda path: (
            Imported(
                [written(path.parent, "STRUCTURE in one row")], path.parent, mainparams=str(path)
            ).samples
        ),
    ),
}


@pytest.mark.parametrize("kind", SHEETS)
def test_a_damaged_sheet_gives_a_result_or_a_message(tmp_path, kind):
    whole, read = SHEETS[kind]
    assert len(read(saved(tmp_path, {"sheet.txt": whole}))) == writers.N

    @settings(max_examples=40)
    @given(st.data())
    def check(data):
        try:
            assert len(read(saved(tmp_path, {"sheet.txt": damaged(whole.encode(), data)}))) > 0
        except InputError as error:
            assert str(tmp_path) in str(error)  # noqa: PT017

    check()


def test_what_spreadsheets_and_pandas_do_to_cells(tmp_path, caplog):
    sheet = saved(tmp_path, {"r.csv": "locus,allele\nrs1,4.0\nrs4,n/a\nrs7,-\n"})
    assert read_recessives(sheet, NAMES)[:3] == ["4", "", "-"]
    Imported(
        [saved(tmp_path, {"x.csv": TEXTS["GenAlEx"]["x.csv"].replace("ind3,north", "ind3,North")})], tmp_path
    )
    assert "north and North, which count as different" in caplog.text
    floats = writers.PED["x.ped"].replace(" 0 ", " 0.0 ").replace(" 4\n", " 4.0\n")
    assert Imported([saved(tmp_path, writers.PED | {"x.ped": floats})], tmp_path).genotypes == EXPECTED
    with pytest.raises(InputError, match=r"the allele '\d,'"):
        Imported(
            [saved(tmp_path, writers.PED | {"x.ped": writers.PED["x.ped"].replace("\n", ",\n")})], tmp_path
        )
    pytest.importorskip("pgenlib")
    with pytest.raises(InputError, match=r"x\.pvar, line 12: 6 columns"):
        Imported([writers.pgen(tmp_path, writers.PVAR.replace("\t1000\t", "\t1 000\t"))], tmp_path)


def test_loci_that_would_outgrow_the_memory_are_refused_at_once(tmp_path):
    with pytest.raises(InputError, match=r"import of 400,000,000 loci needs about .* Give --memory"):
        popstrata.import_(np.broadcast_to(np.int8(0), (5, 400_000_000)), out=tmp_path / "s.h5", memory="8G")


@pytest.mark.parametrize("name", ["ped", "GENEPOP", "GenAlEx", "STRUCTURE from dartR"])
def test_a_cut_compressed_file_is_refused(tmp_path, name):
    path = written(tmp_path, name, compressed=True)
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(InputError, match="cut short"):
        Imported([path], tmp_path)


def test_compression_is_told_by_content(tmp_path):
    path = saved(tmp_path, {"x.gen": writers.genepop()}).rename(tmp_path / "x.gen.gz")
    assert Imported([path], tmp_path).genotypes == EXPECTED


def test_input_past_a_limit_is_refused(tmp_path, monkeypatch):
    path = written(tmp_path, "bed")
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(table.MAX_SHEET_BYTES + 1)
    with pytest.raises(InputError, match="limit for a sheet"):
        popstrata.import_(path, pheno=tmp_path / "huge.csv", out=tmp_path / "s.h5")
    with pytest.raises(InputError, match="more than 10,000,000 individuals"):
        Imported(np.broadcast_to(np.int8(0), (source.MAX_INDIVIDUALS + 1, 5)), tmp_path)
    with pytest.raises(InputError, match="more than 500,000,000 loci"):
        Imported(np.broadcast_to(np.int8(0), (5, source.MAX_LOCI + 1)), tmp_path)
    monkeypatch.setattr(text, "MAX_LINE", 1000)
    with pytest.raises(InputError, match="a line of more than 1,000 characters"):
        Imported([saved(tmp_path, {"x.str": "1 " * 50_000})], tmp_path)


_PUBLIC = sorted(
    p for p in DATA.rglob("*") if p.suffix in (".bed", ".ped", ".gz", ".str", ".structure", ".gen")
)


@needs_data
@pytest.mark.parametrize("path", _PUBLIC, ids=lambda path: path.name)
def test_every_public_file_runs_with_no_format_option(path):
    if path.suffix == ".gz":
        pytest.importorskip("cyvcf2")
    quick = {"ancestry": "discrete", "frequencies": "independent", "sweeps": 4, "chains": 1, "threads": 1}
    result = popstrata.run(path, K=2, no_labels=True, no_report=True, seed=1, quiet=True, **quick)
    assert len(result.membership) >= 100
    np.testing.assert_allclose(result.membership[["pop1", "pop2"]].sum(axis=1), 1, atol=1e-3)
