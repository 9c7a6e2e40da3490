import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from popstrata_kernels.recording import list_effects, list_signals
from popstrata_kernels.signals import SIZE
from tests.support.calls import generators


@settings(max_examples=25)
@given(generators, st.integers(1, 3), st.integers(0, 5), st.sampled_from([0, 0.5, 1]))
def test_only_the_signals_held_are_listed_in_order(rng, n_chains, n_slots, share):
    slots = n_chains, n_slots
    signals, held = rng.integers(1, 4, (*slots, 6), np.int32), rng.random(slots) < share
    signals[..., SIZE] *= held
    gains, n_effects, effects = (
        rng.random(slots),
        rng.integers(1, 8, slots, np.int32),
        rng.random((*slots, 7)),
    )
    found = *list_signals(signals, gains), *list_effects(signals, n_effects, effects)
    used = held[..., None] & (np.arange(7) < n_effects[..., None])
    expected = held.sum(axis=1), signals[held], gains[held], n_effects[held], effects[used].astype(np.float32)
    for own, right in zip(found, expected, strict=True):
        np.testing.assert_array_equal(own, right, strict=True)
