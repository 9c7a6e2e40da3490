import hashlib
import shutil
import subprocess

import numpy as np
import pytest

from popstrata.formats.exports import write_plink_covariates, write_summary_metadata, write_summary_statistics
from popstrata.formats.source import plain_samples
from popstrata.genotypes import Samples

HEADER = (
    "chromosome base_pair_location effect_allele other_allele beta standard_error effect_allele_frequency "
    "p_value rsid n locus"
)


def block(chromosomes, **changes):
    n = len(chromosomes)
    return {
        "locus": [f"rs{i}" for i in range(n)],
        "chromosome": np.array(chromosomes, object),
        "base_pair_location": 123_456_789 + np.arange(n),
        "effect_allele": ["a"] * n,
        "other_allele": ["TG"] * n,
        "beta": np.full(n, -0.25),
        "standard_error": np.full(n, 0.1),
        "effect_allele_frequency": np.full(n, 0.3),
        "p_value": np.full(n, 1.5e-300),
        "n": np.full(n, 1_234_567.0),
    } | changes


def rows(path):
    header, *lines = path.read_text().replace("\t", " ").splitlines()
    assert header == HEADER
    return lines


def test_human_summary_statistics(tmp_path, caplog):
    caplog.set_level("INFO", "popstrata")
    untested = block(["1"], p_value=np.array([np.nan]))
    assert write_summary_statistics(
        tmp_path / "s.tsv", [block(["chr01", "22"]), untested, block(["chrX", "Y", "chrM"])]
    )
    lines = rows(tmp_path / "s.tsv")
    assert lines[0] == "1 123456789 A TG -0.25 0.1 0.3 1.5e-300 rs0 1234567 rs0"
    assert [line.split()[0] for line in lines] == ["1", "22", "23", "24", "25"]
    assert not caplog.text
    assert not write_summary_statistics(tmp_path / "s.tsv", [block(["1", "1"]), block(["1"])])
    write_summary_statistics(tmp_path / "s.tsv", [])
    assert rows(tmp_path / "s.tsv") == []


def test_what_the_standard_cannot_hold_is_kept_and_counted(tmp_path, caplog):
    caplog.set_level("INFO", "popstrata")
    odd = block(
        ["X", "Scaffold_7", "0"],
        base_pair_location=np.array([5, 6, 0]),
        effect_allele=["<DEL>", "093", "A"],
        beta=np.array([1, 1, np.nan]),
        locus=["rs1_G", "006", "=x"],
    )
    assert not write_summary_statistics(tmp_path / "s.tsv", [odd], ["X", "chr23"])
    assert [line.replace(" 0.1 0.3 1.5e-300 #NA 1234567", "") for line in rows(tmp_path / "s.tsv")] == [
        "X 5 <DEL> TG 1 rs1_G",
        "Scaffold_7 6 093 TG 1 006",
        "#NA #NA A TG #NA '=x",
    ]
    for fault in (
        "3 rows with a chromosome",
        "1 row with no position",
        "2 rows with alleles",
        "1 row with a miss",
    ):
        assert fault in caplog.text


def test_metadata(tmp_path):
    path = tmp_path / "s.tsv"
    write_summary_statistics(path, [block(["1"])])
    written = write_summary_metadata(path, 3, 4, is_sorted=True, covariates=["no", 'site=a: "b"'])
    assert written.name == "s.tsv-meta.yaml"
    lines = written.read_text().splitlines()
    assert f'data_file_md5sum: "{hashlib.md5(path.read_bytes()).hexdigest()}"' in lines
    assert {"is_sorted: true", "  - sample_size: 7", r'adjusted_covariates: ["no", "site=a: \"b\""]'} < set(
        lines
    )
    assert not any(line.startswith(("genome_assembly", "trait_description")) for line in lines)


def test_ids_with_spaces(tmp_path, caplog):
    write_plink_covariates(tmp_path / "q.cov", plain_samples(["a b"]), np.array([[0.25], [0.75]]))
    assert (tmp_path / "q.cov").read_text() == "FID\tIID\tpop1\n0\ta_b\t0.250000\n"
    assert "a b" in caplog.text


@pytest.mark.parametrize("program", ["plink1.9", "plink2"])
@pytest.mark.parametrize("families", [True, False])
def test_plink_reads_the_covariates(tmp_path, program, families):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    ids = ["006", "NA", "a_b_c", "-x"]
    samples = Samples(ids, ids, [""] * 4, np.zeros(4, np.int8)) if families else plain_samples(ids)
    membership = np.random.default_rng(1).dirichlet([1, 1, 1], 4).T
    write_plink_covariates(tmp_path / "q.cov", samples, membership)
    table = f"#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT {' '.join(ids)}\n1 1 . A G . . . GT{' 0/1' * 4}\n"
    (tmp_path / "g.vcf").write_text("##fileformat=VCFv4.2\n" + table.replace(" ", "\t"))
    naming = "--double-id" if families else "--const-fid" * (program == "plink1.9")
    command = (
        f"{program} --vcf g.vcf {naming} --covar q.cov --write-covar --allow-no-sex --memory 700 --out o"
    )
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    read = np.array([line.split() for line in (tmp_path / "o.cov").read_text().splitlines()[1:]])
    assert read[:, -3].tolist() == ids
    np.testing.assert_allclose(read[:, -2:].astype(float), membership[:2].T, atol=1e-6)
