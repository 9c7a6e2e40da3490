"""The rules by which the benchmarks judge a method against a simulated truth."""

import numpy as np
import pytest
from scipy import stats

pytest.importorskip("sklearn", reason="needs the benchmark extra")

from benchmarks.paper import scores
from benchmarks.paper.experiments import plan
from benchmarks.paper.jobs import FIRST_SEED


def outcome(*rows):
    """The clusters are the true populations, swapped."""
    signals = [dict(zip(("population", "loci", "probability"), row, strict=True)) for row in rows]
    return {"true_sets": [[3], [10, 12]], "relabelling": [1, 0], "signals": signals}


def test_a_set_is_judged_by_its_populations_first_row():
    assert scores.recoveries(outcome(("1", [10, 12], 1), ("2", [3, 4], 1))) == [(1, 1, False), (2, 2, True)]
    assert scores.recoveries(outcome(("all", [3], 1), ("1", [10, 12], 1))) == [(1, 1, True), (2, 0, False)]
    assert scores.recoveries(outcome()) == [(1, 0, False), (2, 0, False)]


def test_a_ranking_gets_as_many_loci_as_are_causal():
    record = {"true_sets": [[3], [10, 12]], "ranking": [12, 7, 3, 10]}
    assert scores.recoveries(record) == [(1, 1, True), (2, 1, False)]


def test_a_signal_is_true_only_in_its_own_population():
    record = outcome(("1", [12, 13], 0.9), ("1", [3], 1), ("all", [3], 1), ("2", [3], 0.5))
    assert scores.confident_signals(record) == [True, False, True]


def test_estimates():
    values = [0.1, 0.5, 0.4, 0.9]
    assert scores.mean(values) == pytest.approx((np.mean(values), stats.sem(values)))
    assert scores.ratio([1, 2], [2, 4]) == (0.5, 0)
    assert scores.border([10, 100, 10_000], [0.5, 0.7, 0.9], 0.8) == pytest.approx(1000)
    assert np.isnan(scores.border([10, 100], [0.5, 0.7], 0.8))


def test_no_seed_is_a_tuning_seed_or_serves_two_scenarios():
    data_sets = {(job.scenario, job.seed) for jobs in plan().values() for job in jobs}
    seeds = {seed for _, seed in data_sets}
    assert len(seeds) == len(data_sets)
    assert min(seeds) >= FIRST_SEED


def test_the_command_resumes_and_reports_with_results_missing(tmp_path, capsys):
    pytest.importorskip("matplotlib", reason="needs the benchmark extra")
    from benchmarks.reproduce import main

    command = [
        "--work",
        str(tmp_path),
        "--figures",
        str(tmp_path),
        "--experiments",
        "noise",
        "--methods",
        "oracle",
    ]
    assert main(command) == 0
    assert "oracle" in capsys.readouterr().err
    assert main(command) == 0
    assert capsys.readouterr().err == ""
    assert "| 500 | Oracle | 40 |" in (tmp_path / "results.md").read_text(encoding="utf-8")
