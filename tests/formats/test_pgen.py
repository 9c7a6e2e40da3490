import sys

import numpy as np
import pytest

from popstrata.errors import InputError
from tests.formats.helpers import Imported, named
from tests.formats.writers import CODES, DOSAGES, IDS, LABELS, PSAM, PVAR, pgen, saved, table

pgenlib = pytest.importorskip("pgenlib")


@pytest.mark.parametrize("phased", [False, True])
def test_loci_with_many_alleles(tmp_path, phased):
    calls = np.array([[0, 1, 1, 1, -9, -9], [2, 1, 0, 3, 3, 3], [0, 0, 0, 0, 0, 0]], np.int32)
    options = {"allele_ct_limit": 4, "hardcall_phase_present": phased}
    with pgenlib.PgenWriter(bytes(tmp_path / "x.pgen"), 3, 3, **options) as writer:
        for row, count in zip(calls, (2, 4, 2), strict=True):
            writer.append_alleles(row, phased, count)
    pvar = "#CHROM POS ID REF ALT\n1 5 a A C\n1 6 . A C,G,TT\n1 7 c T .\n"
    saved(tmp_path, {"x.pvar.gz": pvar, "x.psam": "#IID\na\nb\nc\n"})
    for block_bytes in (1, 1 << 20):
        result = Imported([tmp_path / "x"], tmp_path, block_bytes)
        found = [["/".join(call) for call in row] for row in result.genotypes]
        assert found == [["A/C", "C/C", "./."], ["C/G", "A/TT", "TT/TT"], ["T/T"] * 3]
    assert result.loci.names.tolist() == ["a", "1:6", "c"]


def test_dosages_become_calls_by_the_threshold(tmp_path, caplog):
    caplog.set_level("INFO", "popstrata")
    dosages = np.select([DOSAGES == 0, DOSAGES == 1, DOSAGES == 2], [0.1, 0.95, 2], 1.7)
    path = pgen(tmp_path, dosages=dosages)
    assert Imported([path], tmp_path).genotypes == named(CODES)
    assert f"within 0.1 of a whole number became calls, and {(DOSAGES < 0).sum()} of 630" in caplog.text
    assert not (Imported([path], tmp_path, hard_call_threshold=0.3).planes.allele < 0).any()


def test_only_a_phenotype_gives_labels(tmp_path):
    def labels(*rows):
        return Imported(
            [pgen(tmp_path, psam=table(zip(["#IID", *IDS], *rows, strict=True)))], tmp_path
        ).samples.labels

    site, trait = ["site", *["GBR"] * 21], [1 + label for label in LABELS]
    assert labels(site, ["PHENO1", *trait]).tolist() == labels(["asthma", *trait]).tolist() == LABELS
    assert set(labels(site)) == set(labels(site, ["asthma", *trait])) == {-1}
    with pytest.raises(InputError, match=r"Column PHENO1 .* quantitative"):
        labels(["PHENO1", *range(21)])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"pvar": PVAR + "3\t9\tx\tA\tC\n"}, "do not belong together"),
        ({"psam": PSAM + "f\tx\t0\t0\t1\t1\n"}, "do not belong together"),
        ({"psam": PSAM.replace("ind3\t", "ind 3\t")}, "x.psam, line 5: 7 columns"),
        ({"pvar": PVAR.replace("\t200\t", "\t2oo\t", 1)}, "x.pvar, line 4: the position is '2oo'"),
        ({"pvar": PVAR.replace("ALT", "A2")}, "lacks ALT"),
    ],
)
def test_bad_sets(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        Imported([pgen(tmp_path, **files)], tmp_path)


def test_a_cut_pgen_is_refused(tmp_path):
    path = pgen(tmp_path)
    whole = path.read_bytes()
    for size in (0, 2, 11, 30, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match=r"x\.pgen"):
            Imported([path], tmp_path)


def test_without_the_library_the_conversion_is_named(tmp_path, monkeypatch):
    path = pgen(tmp_path)
    monkeypatch.setitem(sys.modules, "pgenlib", None)
    with pytest.raises(InputError, match="plink2 --pfile"):
        Imported([path], tmp_path)
