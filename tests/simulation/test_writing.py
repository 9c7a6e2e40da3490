import json

import numpy as np
import pandas as pd
import pytest
from bed_reader import open_bed

from popstrata.errors import InputError
from popstrata.simulation import Scenario, simulate_study, write_study


@pytest.fixture
def study():
    return simulate_study(Scenario(37, 600, frequency_range=(0.1, 0.5), missing_rate=0.1), 3)


def test_another_reader_sees_the_same_study(study, tmp_path):
    with open_bed(write_study(study, tmp_path / "new")) as bed:
        assert "genotypes" not in vars(study), "writing must not hold the genotypes"
        assert np.array_equal(np.nan_to_num(bed.read(), nan=-1), study.genotypes)
        assert np.array_equal(bed.pheno.astype(int) - 1, study.labels)
        assert (bed.iid[0], bed.sid[-1]) == ("ind1", "snp600")


def test_the_truth_is_enough_to_replay(study, tmp_path):
    write_study(study, tmp_path)
    truth = json.loads((tmp_path / "truth.json").read_text())
    replayed = simulate_study(Scenario(**truth["scenario"]), truth["seed"])
    assert replayed.scenario == study.scenario
    assert np.array_equal(replayed.genotypes, study.genotypes)
    assert truth["populations"][1]["risks"] == study.risks[1].tolist()

    members = pd.read_table(tmp_path / "truth_membership.tsv")
    assert np.array_equal(members["population"] - 1, study.populations)
    np.testing.assert_allclose(members[["oracle_pop1", "oracle_pop2"]], study.oracle(), atol=1e-6)
    sets = pd.read_table(tmp_path / "truth_sets.tsv", index_col="population")["loci"]
    assert sets[2] == ",".join(f"snp{locus + 1}" for locus in study.sets[1])


def test_a_file_in_the_folders_place_is_refused(study, tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(InputError, match=r"taken.*--out"):
        write_study(study, tmp_path / "taken")
