"""Whole runs of `popstrata structure`."""

import signal
import time
from pathlib import Path

import numpy as np
import pytest

import popstrata
from benchmarks.peers.structure_report import read_report
from popstrata.cli import main
from popstrata.simulation import accuracy
from tests.compatibility.projects import GROUPS, L, N, alleles, rows, write_project
from tests.support.runs import launch

LIKELIHOOD = {"Ln Prob of Data", "ln likelihood"}


def names():
    return sorted(path.name for path in Path().glob("out*"))


@pytest.mark.parametrize(
    ("keys", "means"),
    [
        ({"ANCESTDIST": 1}, "alpha Fst_1 Fst_2"),
        ({"NOADMIX": 1, "ONEFST": 1, "INFERLAMBDA": 1, "ANCESTDIST": 1}, "lambda Fst"),
        (
            {"FREQSCORR": 0, "POPALPHAS": 1, "INFERLAMBDA": 1, "POPSPECIFICLAMBDA": 1},
            "alpha_1 alpha_2 lambda1 lambda2",
        ),
        ({"FREQSCORR": 0, "LOCPRIOR": 1, "LOCISPOP": 1}, "alpha r"),
        ({"FREQSCORR": 0, "LOCPRIOR": 1, "LOCISPOP": 1, "NOADMIX": 1}, "r"),
    ],
)
def test_each_model_finds_the_populations_and_reports_its_parameters(keys, means):
    write_project(**keys, PRINTQHAT=1)
    assert main(["structure", "-D", "1", "--threads", "1"]) == 0
    report = read_report(Path("out_f"))
    assert names() == ["out_f", "out_q"]
    assert report.means.keys() == LIKELIHOOD | set(means.split())
    assert accuracy(report.membership, GROUPS - 1) == 1
    np.testing.assert_allclose(np.loadtxt("out_q", usecols=(2, 3)), report.membership, atol=6e-4)
    assert report.frequencies[1, "102"].argmax() == report.membership[0].argmax()
    assert len(report.locations) == 2 * ("LOCPRIOR" in keys)
    if "ANCESTDIST" in keys:
        assert np.abs(report.intervals - report.membership[:, None]).mean() < 0.1
        assert (report.intervals[:, 0] <= report.intervals[:, 1]).all()
    # A wrapper's series of K begins at 1, whatever the model.
    assert (popstrata.structure(K=1, quiet=True).estimates.membership == 1).all()


def test_known_populations_keep_their_numbers_and_a_migrant_stands_out():
    given = 3 - GROUPS
    given[1] = 1
    write_project(rows(given, np.arange(N) % 2), USEPOPINFO=1, POPFLAG=1, PFROMPOPFLAGONLY=1)
    popstrata.structure(seed=1, quiet=True)
    report = read_report(Path("out_f"))
    assert np.array_equal(report.membership.argmax(axis=1), 2 - GROUPS)
    assert report.migrants.shape == (N // 2, 3, 2)
    assert report.migrants[0, 0, 1] > 0.9
    popstrata.structure(K=1, quiet=True)
    assert (read_report(Path("out_f")).migrants == 1).all()


def test_every_locus_is_listed_even_if_empty_constant_or_named_twice():
    calls = alleles()
    calls[..., 0], calls[..., 1] = -9, 7
    calls[:, 1, 2] = calls[:, 0, 2]
    header = "same " * L + "\n-9 -9 0" + " -9" * (L - 3) + "\n"
    write_project(header + rows(calls=calls), MARKERNAMES=1, RECESSIVEALLELES=1)
    popstrata.structure(seed=1, quiet=True)
    frequencies = read_report(Path("out_f")).frequencies
    assert "Locus 1 : same \n0 alleles\n100.0% missing data\n" in Path("out_f").read_text()
    assert frequencies[2, "7"].tolist() == [1, 1]
    assert frequencies[3, "Null"].min() > 0.2
    assert {locus for locus, _ in frequencies} == set(range(2, L + 1))


def test_seeds():
    def text(**flags):
        return popstrata.structure(quiet=True, **flags).files[0].read_text()

    write_project(SEED=5, RANDOMIZE=0)
    first = text()
    write_project(SEED=5)
    assert text(seed=5) == first != text()


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_the_same_command_finishes_a_stopped_run(stop, caplog):
    write_project(NUMREPS=1500)
    popstrata.structure(seed=1, quiet=True)
    whole = Path("out_f").read_bytes()
    Path("out_f").unlink()
    process = launch("structure", "-D", 1, "--checkpoint-every", 0)
    while not list(Path().glob("out.*.unfinished/run/checkpoint.h5")):
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)
    process.send_signal(stop)
    said = process.communicate()[1]
    assert stop == signal.SIGKILL or said.endswith("Give the same command again to continue.\n")
    assert "popstrata resume" not in said
    assert not Path("out_f").exists()
    popstrata.structure(seed=1)
    assert "Continuing the run" in caplog.text
    assert Path("out_f").read_bytes() == whole
    assert names() == ["out_f"]
