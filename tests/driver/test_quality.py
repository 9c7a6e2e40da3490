import json
import logging
from dataclasses import replace

import h5py
import numpy as np
import pytest

from popstrata.driver import quality, survey_file
from popstrata.errors import InputError
from popstrata.formats.result_tables import write_table
from popstrata.genotypes import Samples
from popstrata_kernels.planes import MISSING
from tests.support.surveys import common, mate, surveyed

SAMPLES = Samples([f"s{n}" for n in range(60)], [""] * 60, [""] * 60, np.zeros(60, np.int8))


@pytest.fixture(scope="module")
def found():
    rng = np.random.default_rng(1)
    calls = common(rng, 1000, 60)
    mate(rng, calls, 2, 0, 1)
    calls[:, :, 9], calls[:500, :, 59] = calls[:, :, 5], MISSING
    calls[1] = calls[0]
    return surveyed(calls, {"1": 998, "Y": 2})


@pytest.fixture(scope="module")
def little():
    return surveyed(common(np.random.default_rng(2), 5, 60))


def rows(path, blocks):
    write_table(path / "table.tsv", blocks)
    return [line.split("\t") for line in (path / "table.tsv").read_text().splitlines()]


def test_tables(found, little, tmp_path):
    tables = quality.tables(found, SAMPLES, ["no label", *[""] * 59])
    relatives, samples = rows(tmp_path, tables["relatives"]), rows(tmp_path, tables["sample_quality"])
    header = ["sample1", "sample2", "kinship", "relation", "ibs0"]
    assert relatives[:2] == [header, ["s5", "s9", "0.5", "duplicate", "0"]]
    assert [row[3] for row in relatives[2:]] == ["first degree"] * 2
    assert samples[0] == ["sample", "missing", "heterozygosity", "x_copies", "left_out"]
    assert [row[3:] for row in samples[1:3]] == [["NA", "no label"], ["NA", "NA"]]
    assert rows(tmp_path, quality.tables(little, SAMPLES, [""] * 60)["relatives"]) == [header]


def test_families_are_named_where_ids_repeat(found, tmp_path):
    samples = replace(SAMPLES, ids=["1"] * 60, families=SAMPLES.ids)
    assert rows(tmp_path, quality.tables(found, samples, [""] * 60)["relatives"])[1][2:4] == ["s5", "s9"]


def test_summary_and_log(found, little, caplog):
    summary = quality.summary(found)
    assert list(summary["left_out_of_ancestry"].values()) == [2, 1, 0, 0, 0]
    assert list(summary["related_pairs"].values()) == [1, 2, 0, 0]
    assert summary["individuals_with_much_missing"] == 1
    assert quality.reason_names(found)[[0, 1, -1]].tolist() == ["", "linked to a kept locus", "not autosomal"]
    assert json.loads(json.dumps(quality.summary(little), allow_nan=False))["kinship_threshold"] is None
    caplog.set_level(logging.INFO, "popstrata")
    quality.describe(found)
    quality.describe(little)
    assert [record.levelname for record in caplog.records] == ["INFO", "WARNING", "INFO"]
    assert "997 of 1,000 loci" in caplog.text


def test_a_saved_survey_comes_back(found, little, tmp_path):
    for survey in (found, little):
        survey_file.save(tmp_path, "ab12", survey)
        np.testing.assert_equal(vars(survey_file.load(tmp_path, "ab12")), vars(survey))
        assert quality.summary(survey_file.load(tmp_path, "ab12")) == quality.summary(survey)


def test_an_unsound_file_is_passed_over_and_a_newer_one_refused(found, tmp_path):
    path = tmp_path / survey_file.NAME
    assert survey_file.load(tmp_path, "ab12") is None
    survey_file.save(tmp_path, "ab12", found)
    assert survey_file.load(tmp_path, "cd34") is None
    with h5py.File(path, "r+") as file:
        file["panel"][0] = 1
    assert survey_file.load(tmp_path, "ab12") is None
    with h5py.File(path, "r+") as file:
        file.attrs["version"] += 1
    with pytest.raises(InputError, match="newer"):
        survey_file.load(tmp_path, "ab12")
    path.write_bytes(path.read_bytes()[:3000])
    assert survey_file.load(tmp_path, "ab12") is None
