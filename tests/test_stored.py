"""Run folders written by each released format version must always open, whole, and resume.

Each archive holds 60 sweeps of both methods on 50 simulated individuals and 12 loci. From version 2 they
have missing calls and a scan of pairs, and the default method has a covariate. In version 3 it is
admixed, and there are a point estimate and a grid too. Never make one again.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import popstrata
from popstrata.driver import checkpoint
from tests.support.runs import memberships


@pytest.mark.parametrize("method", ["bayes", "paper"])
@pytest.mark.parametrize(
    "archive", sorted(Path(__file__).with_name("stored").glob("*.zip")), ids=lambda path: path.stem
)
def test_an_old_folder_opens_and_resumes(archive, method, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    folder = tmp_path / method
    old = popstrata.load(folder)
    assert memberships(old).shape == (50, 2)
    assert len(old.traces) == 2 * 30
    assert all(len(getattr(old, name).columns) for name in old.summary["tables"])

    # Tables written again from the checkpoint alone show that all of it was read.
    again = popstrata.resume(folder)
    pd.testing.assert_frame_equal(again.frequencies, old.frequencies)
    assert np.array_equal(memberships(again), memberships(old))

    assert again.association.p.between(0, 1).any()
    assert again.summary["association"]["covariates"] == old.summary.get("association", {}).get(
        "covariates", []
    )
    assert len(popstrata.pairs(folder).pairs)

    assert popstrata.resume(folder, sweeps=70).summary["resumed_at"] == [60]
    assert not (folder / checkpoint.NEWEST).with_suffix(".damaged").exists()
    assert popstrata.run(folder / "genotypes.h5", K=1, sweeps=4).summary["cases"] == old.summary["cases"]


@pytest.mark.parametrize("kind", ["point", "grid"])
def test_an_old_point_estimate_or_grid_is_written_again_from_its_checkpoints(kind, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("stored") / "version3.zip", tmp_path)
    old = popstrata.load(tmp_path / kind)
    assert list(old.by_K) == ([1, 2] if kind == "grid" else [])
    (tmp_path / kind / "summary.json").unlink()
    again = popstrata.resume(tmp_path / kind)
    assert memberships(again) == pytest.approx(memberships(old), abs=1e-4)
    assert not again.summary["resumed_at"]


def test_a_users_file_in_an_old_folder_is_not_taken_for_a_newer_table(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("stored") / "version2.zip", tmp_path)
    (tmp_path / "bayes/fst.tsv").write_text("mine")
    with pytest.raises(popstrata.InputError, match="Move it aside"):
        popstrata.resume(tmp_path / "bayes")
    assert (tmp_path / "bayes/fst.tsv").read_text() == "mine"
