"""What a run settles, keeps and says."""

import numpy as np
import pytest

import popstrata
from popstrata.driver.manifest import Manifest
from tests.choice.test_choice import populations, with_markers


def settled(folder, calls, **options):
    popstrata.run(calls.sum(axis=1).T, out=folder, seed=1, threads=1, chains=1, sweeps=4, **options)
    return Manifest.load(folder)


@pytest.mark.parametrize(
    ("options", "prior"),
    [
        ({}, "covarying"),
        ({"K": 2, "ancestry": "admixed"}, "covarying"),
        ({"K": 2, "ancestry": "discrete"}, "auto"),
        ({"K": 1, "ancestry": "admixed"}, "auto"),
        ({"lambda_": 1.0}, "auto"),
        ({"frequencies": "drifted"}, "drifted"),
    ],
)
def test_the_prior_is_settled_only_where_it_is_open(tmp_path, caplog, options, prior):
    manifest = settled(
        tmp_path, populations(np.random.default_rng(1), 2, 0.1, 400, 100, hybrids=20), **options
    )
    assert (manifest.settings.frequencies, "frequencies" in manifest.choice) == (prior, prior == "covarying")
    assert "prior of frequencies" not in caplog.text


def test_few_markers_get_the_drifted_prior(tmp_path, caplog):
    rng = np.random.default_rng(1)
    manifest = settled(tmp_path, with_markers(rng, rng.dirichlet([0.2] * 2, 300), 100), K=2)
    assert (manifest.settings.ancestry, manifest.settings.frequencies) == ("admixed", "drifted")
    assert "few loci carry the ancestry" in caplog.text


def test_an_axis_that_was_not_counted_is_mentioned(tmp_path, caplog):
    rng = np.random.default_rng(1)
    doses = rng.binomial(2, 0.4, 300) / 2
    assert settled(tmp_path, with_markers(rng, np.column_stack([doses, 1 - doses]))).settings.K == 1
    assert "ancestry markers, give -K" in caplog.text
