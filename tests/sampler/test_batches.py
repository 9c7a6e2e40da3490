"""Many sweeps in one call leave the same bytes as sweeps made one at a time."""

import numpy as np
import pytest

from popstrata.driver import stream
from popstrata.sampler import ancestry
from tests.support.calls import random_calls, random_labels
from tests.support.memory import source_of, started_chains

CALLS = random_calls(np.random.default_rng(1), 70, [2, 2, 5, 1, 2, 3] * 5, missing=0.05)


def started(labels=None, **options):
    plain = {"ancestry": "discrete", "frequencies": "independent", "chains": 3}
    return started_chains(source_of(CALLS), labels, loci_a_chunk=7, **plain | options)


@pytest.mark.parametrize(("most", "threads"), [(1, 1), (7, 2), (1000, 1), (1000, 3)])
@pytest.mark.parametrize(
    "options",
    [{"K": 2, "method": "paper", "lambda_": 0.3}, {"K": 4, "thin": 3, "lambda_": 50}, {"K": 1}],
    ids=str,
)
def test_batches_of_any_length_on_any_threads(monkeypatch, options, most, threads):
    renumbered, relabel = [], ancestry.AncestryModel.relabel
    monkeypatch.setattr(
        ancestry.AncestryModel, "relabel", lambda *given: renumbered.append(given[1]) or relabel(*given)
    )
    monkeypatch.setattr(stream, "_SECONDS_WORTH_A_THREAD", 1e-12)
    singly, batched = (started(sweeps=130, burn_in=31, **options) for _ in range(2))
    while not singly.schedule.finished:
        singly.sweep()
    batched._data.n_threads, calls = threads, 0
    while not batched.schedule.finished:
        batched.advance(most)
        calls += 1
    assert calls <= 130 // most + 3
    assert renumbered or options["K"] < 4
    expected = singly.snapshot()
    assert list(batched.snapshot()) == list(expected)
    for name, array in batched.snapshot().items():
        np.testing.assert_array_equal(array, expected[name], name, strict=True)


def test_a_batch_ends_at_each_check():
    chains, checked = started(K=2, thin=2), []
    while chains.schedule.sweep < 2000:
        chains.advance()
        checked += [chains.schedule.sweep] * chains.schedule.checks
    assert checked == [1000, 1500, 2000]


def test_labels_are_swept_one_at_a_time():
    chains = started(random_labels(np.random.default_rng(1), 70), K=2, method="paper")
    chains.advance()
    assert chains.schedule.sweep == 1
