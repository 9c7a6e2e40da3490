import numpy as np
import pytest

from popstrata.errors import InputError
from popstrata.formats import ReadOptions
from popstrata.importing import write_store
from tests.formats.helpers import DATA, Imported, needs_data

# Two bits an individual from the low end: 00 is A1/A1, 01 missing, 10 A1/A2 and 11 A2/A2.
BED = bytes([0x6C, 0x1B, 1, 0b11_10_01_00, 0b10, 0xFF, 0b11])
BIM = "1\trs1\t0\t100\tA\tG\n1\t.\t0\t2e+02\t0\tT\n"
FAM = "f1 a 0 0 1 2\nf1 b 0 0 1 1\nf2 a 0 0 1 0\nf2 006 0 0 1 -9\nf3 NA 0 0 1 NA\n"


def plink(folder, bed=BED, bim=BIM, fam=FAM):
    for suffix, content in (("bed", bed), ("bim", bim.encode()), ("fam", fam.encode())):
        (folder / f"x.{suffix}").write_bytes(content)
    return [folder / "x"]


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"fam": FAM.replace("\n", " 3.5 x\r\n") + "\r\n", "bim": BIM.replace("\t", "  ").rstrip()},
        {"fam": "\ufeff" + FAM.replace(" ", "\t"), "bim": "\n" + BIM.replace("\n", "\r")},
    ],
)
def test_a_small_set(tmp_path, files):
    result = Imported(plink(tmp_path, **files), tmp_path, block_bytes=1)
    assert result.genotypes == [[tuple(call) for call in ("AA", "..", "AG", "GG", "AG")], [("T", "T")] * 5]
    assert result.loci.names.tolist() == ["rs1", "1:200"]
    assert (result.samples.families[0], result.samples.ids) == ("f1", ["a", "b", "a", "006", "NA"])
    assert result.samples.labels.tolist() == [1, 0, -1, -1, -1]


def test_every_file_of_the_set_names_it_once(tmp_path):
    plink(tmp_path)
    assert Imported(sorted(tmp_path.iterdir()), tmp_path).shape == (5, 2)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"bed": BED[:-1]}, "6 bytes.* need 7"),
        ({"bed": b"chr1\t1\t2"}, "does not begin"),
        ({"bed": BED[:2] + b"\0" + BED[3:]}, "individual-major"),
        ({"bim": "\n" + BIM.replace("\tT", "")}, "x.bim, line 3: 5 columns"),
        ({"bim": BIM.replace("100", "1o0")}, "line 1: the position is '1o0'"),
        ({"fam": FAM.replace("006", "0 6")}, "x.fam, line 4: 7 columns"),
        ({"fam": FAM.replace("-9", "3.7")}, "quantitative trait: line 4"),
        ({"fam": ""}, "no individuals"),
        ({"bed": BED[:3], "bim": ""}, "no loci"),
    ],
)
def test_bad_sets(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        Imported(plink(tmp_path, **files), tmp_path)


def test_a_missing_file_is_named(tmp_path):
    inputs = plink(tmp_path)
    (tmp_path / "x.fam").unlink()
    with pytest.raises(InputError, match=r"x\.fam does not exist"):
        Imported(inputs, tmp_path)


def test_a_quantitative_fam_does_not_matter_beside_other_labels(tmp_path):
    inputs, labels = plink(tmp_path, fam=FAM.replace("-9", "3.7")), np.zeros(5, np.int8)
    write_store(inputs, tmp_path / "s.h5", ReadOptions(), block_bytes=1, labels_for=lambda _: labels)


def test_repeated_individuals_are_named(tmp_path, caplog):
    Imported(plink(tmp_path, fam=FAM.replace("f2 a", "f1 a")), tmp_path)
    assert "f1 a" in caplog.text


@needs_data
def test_hapmap3(tmp_path):
    assert Imported([DATA / "hapmap3" / "hapmap3.bim"], tmp_path).shape == (957, 14_079)
