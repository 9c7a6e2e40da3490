import shutil
import subprocess
import tracemalloc

import numpy as np
import pytest

from popstrata.errors import InputError
from popstrata.formats import ReadOptions
from popstrata.importing import input_files, write_store
from tests.formats.helpers import DATA, Imported, named, needs_data

MAP = "1 rs1 0 100\n1 . 0.5 2e+02\n"
PED = "f 006 0 0 1 2 A G 0 T\nf NA 0 0 1 1 C A 0 0\ng c 0 0 1 -9 G G T T\n"
COMPOUND = "f 006 0 0 1 2 AG 0T\nf NA 0 0 1 1 CA NA\ng c 0 0 1 -9 GG TT\n"


def plink(folder, ped=PED, loci=MAP):
    (folder / "x.ped").write_bytes(ped.encode())
    (folder / "x.map").write_bytes(loci.encode())
    return [folder / "x"]


def lines(codes):
    ped = "".join(f"f s{i} 0 0 1 1 {' '.join(map(str, row.ravel()))}\n" for i, row in enumerate(codes))
    return ped, "".join(f"1 m{j} 0 {j}\n" for j in range(codes.shape[1]))


@pytest.mark.parametrize("block_bytes", [1, 1 << 20])
@pytest.mark.parametrize(
    "files",
    [
        {},
        {"ped": COMPOUND, "loci": "1\trs1\t100\n1\t.\t200"},
        {"ped": "\ufeff# Stacks v2\n" + PED.replace(" ", "\t"), "loci": "# Stacks v2\n" + MAP},
        {"ped": PED.replace(" ", "  ").replace("\n", " \r\n\r\n").replace("A  0  0\x20\r", "A . -9\r")},
        {"ped": PED.replace(" ", "\t").replace("A\tG", "A G").replace("f\t006\t0\t0\t1\t", "f 006 0 0 1 ")},
        {"ped": PED.replace(" ", "\t\t")},
        {
            "ped": PED.replace("006", '"006"').replace("A G", '"A" "G"'),
            "loci": '1.0 "rs1" 100.0\n1.0 . 200.0',
        },
    ],
)
def test_a_small_set(tmp_path, files, block_bytes):
    result = Imported(plink(tmp_path, **files), tmp_path, block_bytes)
    assert [list(map("".join, locus)) for locus in result.genotypes] == [
        ["AG", "AC", "GG"],
        [".T", "..", "TT"],
    ]
    assert result.loci.names.tolist() == ["rs1", "1:200"]
    assert (result.samples.families, result.samples.ids) == (["f", "f", "g"], ["006", "NA", "c"])
    assert result.samples.labels.tolist() == [1, 0, -1]


def test_tabs_let_ids_hold_spaces(tmp_path):
    inputs = plink(tmp_path, PED.replace(" ", "\t").replace("006", "J Doe"))
    assert Imported(inputs, tmp_path).samples.ids[0] == "J Doe"


def test_long_and_many_alleles(tmp_path):
    codes = np.random.default_rng(1).integers(0, 400, (70, 9, 2))
    codes[:10] %= 10
    result = Imported(plink(tmp_path, *lines(codes)), tmp_path, block_bytes=10_000)
    assert result.genotypes == named(np.where(codes, codes, -1))


def test_every_file_of_the_set_names_it_and_a_bed_comes_first(tmp_path):
    prefix, files = plink(tmp_path), [tmp_path / "x.ped", tmp_path / "x.map"]
    assert input_files(prefix) == input_files(files[1:]) == files
    assert Imported(files, tmp_path).shape == (3, 2)
    (tmp_path / "x.bed").touch()
    assert input_files(prefix)[0].name == "x.bed"
    files[1].unlink()
    with pytest.raises(InputError, match=r"x\.map does not exist"):
        Imported(files[:1], tmp_path)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"ped": "\n" + PED[:-3]}, r"x\.ped, line 4: 9 columns where 10"),
        ({"ped": PED[:-5]}, "line 3: 8 columns"),
        ({"ped": PED + "Total 3\n"}, "line 4: 2 columns"),
        ({"ped": PED.replace("G G T", "G   T")}, "line 3: 9 columns"),
        ({"loci": MAP + "1 c 0 5\n"}, "line 1: 10 columns where 12.* 3 loci in x.map"),
        ({"loci": "chr id cm bp\n" + MAP}, r"x\.map, line 1: the position is 'bp'"),
        ({"loci": MAP + "end\n"}, r"x\.map, line 3: 1 column where 4"),
        ({"loci": MAP.replace("2e+02", "-5")}, "negative positions"),
        ({"ped": "f a 0 0 1 1 0 1 1 1\n"}, "alleles 0 and 1"),
        ({"ped": "FID IID PAT MAT SEX PHENO a1 a2 b1 b2\n" + PED}, "line 1 .*header"),
        ({"loci": MAP.replace("100", "10,000")}, "the position is '10,000'"),
        ({"loci": MAP.replace("100", "10.000")}, "the position is '10.000'"),
        ({"ped": ""}, "no individuals"),
        ({"loci": ""}, "no loci"),
    ],
)
def test_bad_sets(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        Imported(plink(tmp_path, **files), tmp_path)


def test_alleles_that_may_mean_missing(tmp_path, caplog):
    assert Imported(plink(tmp_path, PED.replace("T T", "N N")), tmp_path).genotypes[1][2] == ("N", "N")
    assert "has N, read as an allele" in caplog.text


def test_memory_stays_near_the_budget(tmp_path):
    inputs = plink(tmp_path, *lines(np.random.default_rng(1).integers(1, 3, (500, 1000, 2))))
    write_store(inputs, tmp_path / "s.h5", ReadOptions(), block_bytes=1 << 21)  # loads the kernels
    with (tmp_path / "x.ped").open("a") as file:
        file.write((tmp_path / "x.ped").read_text() * 15)
    tracemalloc.start()
    write_store(inputs, tmp_path / "s.h5", ReadOptions(), block_bytes=1 << 21)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.6 * (tmp_path / "x.ped").stat().st_size  # most of it is the test of the encoding


@needs_data
@pytest.mark.skipif(not shutil.which("plink1.9"), reason="plink1.9 is not installed")
def test_asthma_is_what_plink_makes_of_it(tmp_path):
    prefix = DATA / "asthma" / "asthma"
    command = ["plink1.9", "--file", prefix, "--make-bed", "--memory", "700", "--out", tmp_path / "b"]
    subprocess.run(command, check=True, capture_output=True)
    assert Imported([prefix], tmp_path, 1 << 19).digests == Imported([tmp_path / "b"], tmp_path).digests
