import re
import shutil
import subprocess

import h5py
import numpy as np
import pandas as pd
import pytest

import popstrata
from popstrata.cli import main
from popstrata.driver.manifest import Manifest
from popstrata.errors import InputError
from tests.formats.helpers import Imported, named
from tests.formats.writers import BED, CODES, DOSAGES, IDS, LABELS, NAMES, PED, PEDIGREE, L, N, saved, table

QUICK = {"K": 2, "ancestry": "discrete", "sweeps": 4, "chains": 1, "threads": 1, "seed": 1, "no_report": True}


@pytest.fixture(params=["bed", "ped", "store"])
def path(request, tmp_path):
    text = saved(tmp_path, PED if request.param == "ped" else BED)
    return popstrata.import_(text, out=tmp_path / "all.h5", quiet=True) if request.param == "store" else text


@pytest.mark.parametrize(
    ("options", "individuals", "loci"),
    [
        ({"keep": IDS[9:2:-1], "remove": np.array(["ind4", "nobody"])}, [3, 5, 6, 7, 8, 9], range(L)),
        ({"extract": set(NAMES[5:9]), "exclude": pd.Series(["rs19"])}, range(N), [5, 7, 8]),
        ({"chr": "chr1-2,X", "not_chr": 1}, range(N), range(10, 20)),
        (
            {"region": "CHR1:200-300,3:900-1,000,2:100", "not_region": ["1:300-400"]},
            range(N),
            [1, 10, 28, 29],
        ),
    ],
)
def test_a_selection_is_as_if_the_file_held_nothing_else(path, tmp_path, options, individuals, loci):
    result, codes = Imported([path], tmp_path, 9000, **options), CODES[individuals][:, loci]
    assert result.genotypes == named(codes)
    assert result.digests["genotypes"] == Imported(codes, tmp_path).digests["genotypes"]
    assert result.samples.ids == [IDS[i] for i in individuals]
    assert result.samples.labels.tolist() == [LABELS[i] for i in individuals]
    assert result.loci.names.tolist() == [NAMES[j] for j in loci]
    assert result.input_index.tolist() == list(range(len(loci)))


def test_filters_come_in_plinks_order(path, tmp_path):
    result = Imported([path], tmp_path, 9000, chr="1-2", mind=0.1, geno=0.1, maf=0.25)
    individuals = np.flatnonzero((DOSAGES[:, :20] < 0).sum(axis=1) <= 2)
    dosages = np.ma.masked_less(DOSAGES[individuals, :20], 0)
    loci = np.flatnonzero((dosages.mask.mean(axis=0) <= 0.1) & (abs(dosages.mean(axis=0) - 1) <= 0.5))
    assert 0 < len(individuals) < N
    assert result.genotypes == named(CODES[individuals][:, loci])
    assert f"Left out: {N - len(individuals)} individuals by --mind, 10 loci by --chr" in result.description


@pytest.mark.skipif(not shutil.which("plink2"), reason="plink2 is not installed")
def test_filters_agree_with_plink(tmp_path):
    words = f"--bfile {saved(tmp_path, BED).with_suffix('')} --chr 2-3 --mind 0.15 --geno 0.12 --maf 0.2"
    command = f"plink2 {words} --make-bed --threads 1 --memory 700 --out y"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    assert main(["import", *words.split()[1:], "--out", str(tmp_path / "ours.h5")]) == 0
    assert Imported([tmp_path / "ours.h5"], tmp_path).digests == Imported([tmp_path / "y"], tmp_path).digests


def test_frequencies_count_all_minor_alleles_and_only_copies_that_exist(tmp_path):
    codes = np.array([[[1, 1], [1, 1]], [[2, 3], [1, -9]], [[1, 1], [1, 2]]])
    assert Imported(codes, tmp_path, maf=1 / 3).loci.names.tolist() == ["locus1"]
    assert Imported(codes, tmp_path, geno=1 / 6).shape == (3, 2)
    haploid = saved(tmp_path, {"x.gen": "t\na\nb\nPop\nx, 01 0101\ny, 00 0102\n"})
    assert Imported([haploid], tmp_path, mind=0.3).samples.ids == ["x"]
    assert Imported([haploid], tmp_path, mind=1 / 3, geno=0.4).shape == (2, 1)


@pytest.mark.parametrize(
    "content",
    [
        "ind2\nind8\n",
        '\ufeffsample\r\n\r\n"ind8"\r\nind2',
        "ind2, ind8",
        "north ind2\nsouth ind8\nsouth ind3\n",
        "#FID\tIID\n0\tind2\n0\tind8\n",
        "Kept in May\n\nmother;ID;site\nind1;ind2;a\n;ind8;b\n",
        table([PEDIGREE[2], PEDIGREE[8]], " "),
    ],
)
def test_lists_of_individuals(tmp_path, content):
    keep = str(saved(tmp_path, {"keep.txt": content}))
    assert Imported([saved(tmp_path, BED)], tmp_path, keep=keep).samples.ids == ["ind2", "ind8"]


def test_families_tell_repeated_ids_apart(tmp_path):
    fam = table([1 + i // 3, 1 + i % 3, 0, 0, 0, 0] for i in range(N))
    keep = str(saved(tmp_path, {"keep.txt": "1 2\n2 2\n3 2\n"}))
    samples = Imported([saved(tmp_path, BED | {"x.fam": fam})], tmp_path, keep=keep).samples
    assert (samples.families, samples.ids) == (["1", "2", "3"], ["2"] * 3)


@pytest.mark.parametrize(
    "files",
    [
        {"a.txt": "rs4\nrs7\n"},
        {"a.txt.gz": "rs7 rs4"},
        {"a.csv": "near,SNP\nrs1,rs4\n,rs7"},
        {"a.map": "1 rs4 0 1\n1 rs7 0 2"},
    ],
)
def test_lists_of_loci(tmp_path, caplog, files):
    extract = str(saved(tmp_path, files))
    assert Imported([saved(tmp_path, BED)], tmp_path, extract=extract).loci.names.tolist() == ["rs4", "rs7"]
    assert not caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": ["IND1"]}, "keep= names none of the individuals"),
        ({"remove": IDS}, "--remove leaves none of the 21"),
        ({"keep": 3}, "--keep is 3"),
        ({"chr": "X"}, "No locus is left .* 30 loci by --chr"),
        ({"region": "1:500-100"}, "--region has '1:500-100'"),
        ({"region": "1:5Mb-6Mb"}, "--region has"),
        ({"maf": 5}, "--maf is 5. Give a number from 0 to 0.5"),
    ],
)
def test_bad_selections(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        Imported([saved(tmp_path, BED)], tmp_path, **options)


@pytest.mark.parametrize(("last", "kept"), [("23", 20), ("29", 30)])
def test_x_is_chromosome_23_only_where_the_numbers_are_human(tmp_path, last, kept):
    bim = re.sub(r"(?m)^3\t", "23\t", BED["x.bim"]).replace("23\trs88", f"{last}\trs88")
    path = saved(tmp_path, BED | {"x.bim": bim})
    assert Imported([path], tmp_path, 9000, not_chr="X,Y").shape == (N, kept)
    assert Imported([path], tmp_path, 9000, region="1:100,chrX:100-200").shape == (N, 3 if kept < L else 1)


def test_what_matches_nothing_is_said(tmp_path, caplog):
    Imported([saved(tmp_path, BED)], tmp_path, remove=["IND1"], exclude=["RS1"], not_chr="X")
    for words in (
        "1 ID that the genotypes lack: IND1",
        "0 of the 1 loci that --exclude",
        "X, which .* 1, 2, 3",
    ):
        assert re.search(words, caplog.text)


def test_a_store_keeps_its_inputs_order_through_a_selection(tmp_path):
    bim = "".join(reversed(BED["x.bim"].splitlines(keepends=True)))
    path = saved(tmp_path, BED | {"x.bim": bim})
    direct = Imported([path], tmp_path, maf=0.2, remove=["ind1"])
    whole = popstrata.import_(path, out=tmp_path / "all.h5")
    assert Imported([whole], tmp_path, maf=0.2, remove=["ind1"]).digests == direct.digests


def test_a_damaged_store_is_not_selected_from(tmp_path):
    whole = popstrata.import_(DOSAGES, out=tmp_path / "all.h5", quiet=True)
    with h5py.File(whole, "r+") as file:
        file["genotypes/bits"][0, 0] ^= 1
    with pytest.raises(InputError, match=r"The genotypes in .*all\.h5 are damaged"):
        Imported([whole], tmp_path, maf=0.1)


def test_a_structure_files_flags_and_recessive_alleles_follow_the_selection(tmp_path):
    rows = [[IDS[i], 1 + i % 2, int(i < 10), *CODES[i].ravel()] for i in range(N)]
    keys = {"NUMINDS": N, "NUMLOCI": L, "ONEROWPERIND": 1, "LABEL": 1, "POPDATA": 1, "POPFLAG": 1}
    files = {
        "x.str": table([[-9, 7, 8] + [-9] * (L - 3), *rows]),
        "params": table(["#define", *pair] for pair in (keys | {"RECESSIVEALLELES": 1}).items()),
    }
    options = {"mainparams": tmp_path / "params", "frequencies_from": "reference", "quiet": True}
    selection = {"remove": IDS[:4], "exclude": ["locus1"]}
    popstrata.run(saved(tmp_path, files), out=tmp_path / "run", **options, **selection, **QUICK)
    manifest = Manifest.load(tmp_path / "run")
    assert manifest.reference == [1] * 6 + [0] * 11
    assert manifest.recessive == ["7", "8"] + [""] * (L - 3)


def test_arrays_beside_the_genotypes_follow_the_selection(tmp_path):
    groups = [f"g{i}" for i in range(N)]
    options = {
        "labels": LABELS,
        "populations": pd.Series(groups),
        "remove": ["sample1", "sample4"],
        "maf": 0.2,
    }
    result = popstrata.run(DOSAGES, out=tmp_path / "run", quiet=True, **options, **QUICK)
    assert Manifest.load(tmp_path / "run").groups == groups[1:3] + groups[4:]
    assert (result.summary["cases"], result.summary["controls"]) == (9, 10)
    assert result.summary["loci"] < L
    assigned = popstrata.assign(tmp_path / "run", DOSAGES, keep=["sample4"], quiet=True)
    assert assigned.membership["sample"].tolist() == ["sample4"]


def test_a_resume_notices_a_changed_list(path, tmp_path):
    keep = saved(tmp_path, {"keep.txt": "\n".join(IDS[:15])})
    options = {"keep": keep, "exclude": NAMES[:3], "no_labels": True, "quiet": True}
    assert len(popstrata.run(path, out=tmp_path / "run", **options, **QUICK).membership) == 15
    assert popstrata.resume(tmp_path / "run", sweeps=6, no_report=True, quiet=True).summary["loci"] == L - 3
    keep.write_text("\n".join(IDS[:16]))
    with pytest.raises(InputError, match=r"keep\.txt has changed"):
        popstrata.resume(tmp_path / "run")
