"""Proposals for what each slot holds: births, deaths, jumps and local changes (Green 1995).

They are drawn before any genotype is looked at, so that the driver can fetch just the loci they name.
Candidates come from scans during burn-in and are then frozen, which keeps the moves exact.
"""

import math
from typing import NamedTuple

import numpy as np

from popstrata_kernels.arrays import F64, I32, U64
from popstrata_kernels.bits import wide
from popstrata_kernels.jit import inlined, kernel, subroutine
from popstrata_kernels.random import PROPOSAL_SITE, below, open_stream, pick, uniform
from popstrata_kernels.signals import (
    KIND,
    KIND_WEIGHT,
    LOCI,
    SCOPE,
    SIZE,
    SignalPrior,
    kind_chance,
    log_prior,
    same_set,
    shared_loci,
)

BIRTHS_PER_SWEEP = 2.0
_DEATH, _JUMP, _NEARBY, _RESTYLE, _ADD, _DROP, _SWAP, _SHIFT = range(8)
_MOVE_CHANCES = np.array([0.2, 0.05, 0.15, 0.25, 0.1, 0.1, 0.1, 0.05])
_BLIND_CHANCE = 0.15  # of ignoring the candidates
_HINT_CHANCE = 0.6  # of keeping a candidate's scope, and its kind


class Candidates(NamedTuple):
    """Promising signals. Chances sum to 1 in each chain, and unused rows have none."""

    signals: I32  # [chain, candidate, field]
    chances: F64  # [chain, candidate]
    linkage: int  # single loci this close may be proxies of each other


@inlined
def _copy(source: I32, target: I32) -> None:
    for field in range(source.size):
        target[field] = source[field]


@subroutine
def draw_kind(stream: U64, signal: I32) -> None:
    signal[KIND] = pick(stream, KIND_WEIGHT[min(signal[SIZE], 2) - 1])


@subroutine
def _draw_fresh(stream: U64, prior: SignalPrior, candidates: I32, chances: F64, new: I32) -> None:
    n_scopes, n_sizes = prior.log_odds.shape
    blind = uniform(stream) < _BLIND_CHANCE
    if blind:
        new[SIZE], new[LOCI] = 1 + below(stream, n_sizes - 1), below(stream, prior.reach.size)
        for i in range(LOCI + 1, LOCI + new[SIZE]):
            new[i] = new[i - 1] + 1 + below(stream, prior.window)
    else:
        _copy(candidates[pick(stream, chances)], new)
    if blind or uniform(stream) > _HINT_CHANCE:
        new[SCOPE] = below(stream, n_scopes)
    if blind or uniform(stream) > _HINT_CHANCE:
        draw_kind(stream, new)


@subroutine
def _log_fresh_chance(prior: SignalPrior, candidates: I32, chances: F64, signal: I32) -> float:
    """The chance that _draw_fresh gives this signal."""
    n_scopes, n_sizes = prior.log_odds.shape
    size, kind = signal[SIZE], kind_chance(signal)
    total = (
        _BLIND_CHANCE
        * kind
        / (n_scopes * (n_sizes - 1) * prior.reach.size * math.pow(prior.window, size - 1))
    )
    for i in range(chances.size):
        candidate = candidates[i]
        if same_set(candidate, signal):
            scope_chance = _HINT_CHANCE * (candidate[SCOPE] == signal[SCOPE]) + (1 - _HINT_CHANCE) / n_scopes
            own_kind_chance = _HINT_CHANCE * (candidate[KIND] == signal[KIND]) + (1 - _HINT_CHANCE) * kind
            total += (1 - _BLIND_CHANCE) * chances[i] * scope_chance * own_kind_chance
    return math.log(total)


@subroutine
def _near(left: I32, right: I32, linkage: int) -> bool:
    if left[SIZE] == right[SIZE] == 1:
        return bool(abs(left[LOCI] - right[LOCI]) <= linkage)
    return shared_loci(left, right) > 0


@subroutine
def _log_nearby_chance(candidates: I32, chances: F64, linkage: int, start: I32, end: I32) -> float:
    """The chance of picking `end`'s set from the candidates near `start`."""
    total, matching = 0.0, 0.0
    for i in range(chances.size):
        if _near(candidates[i], start, linkage):
            total += chances[i]
            matching += chances[i] * same_set(candidates[i], end)
    return math.log(matching / total) if matching else -np.inf


@subroutine
def _move_nearby(stream: U64, candidates: I32, chances: F64, linkage: int, old: I32, new: I32) -> float:
    total = 0.0
    for i in range(chances.size):
        if chances[i] and _near(candidates[i], old, linkage):
            total += chances[i]
            if uniform(stream) * total < chances[i]:
                _copy(candidates[i], new)
    if total == 0:
        return -np.inf
    new[SCOPE], new[KIND] = old[SCOPE], old[KIND]
    backward = _log_nearby_chance(candidates, chances, linkage, new, old)
    return backward - _log_nearby_chance(candidates, chances, linkage, old, new)


@inlined
def _places_around(signal: I32, window: int) -> int:
    return int(signal[LOCI + signal[SIZE] - 1] - signal[LOCI] + 2 * window + 1)


@subroutine
def insert_locus(signal: I32, locus: int) -> None:
    i = LOCI + signal[SIZE]
    while i > LOCI and signal[i - 1] > locus:
        signal[i] = signal[i - 1]
        i -= 1
    signal[i] = locus
    signal[SIZE] += 1


@subroutine
def _add_locus(stream: U64, window: int, signal: I32) -> float:
    """Returns the log ratio of the chances of dropping it again and of adding it."""
    places = _places_around(signal, window)
    insert_locus(signal, signal[LOCI] - window + below(stream, places))
    return math.log(places / signal[SIZE])


@subroutine
def _drop_locus(stream: U64, window: int, signal: I32) -> float:
    size = signal[SIZE]
    for i in range(LOCI + below(stream, size), LOCI + size - 1):
        signal[i] = signal[i + 1]
    signal[SIZE] -= 1
    return math.log(size / _places_around(signal, window))


@subroutine
def _change(
    stream: U64,
    move: int,
    prior: SignalPrior,
    candidates: I32,
    chances: F64,
    linkage: int,
    old: I32,
    new: I32,
) -> float:
    """A move that keeps part of a signal. Returns the log ratio of the reverse and forward chances."""
    n_scopes, n_sizes = prior.log_odds.shape
    log_ratio, size = 0.0, old[SIZE]
    if move == _NEARBY:
        log_ratio = _move_nearby(stream, candidates, chances, linkage, old, new)
    elif move == _RESTYLE:
        new[SCOPE] = below(stream, n_scopes)
    elif move == _ADD:
        log_ratio = _add_locus(stream, prior.window, new) if size + 1 < n_sizes else -np.inf
    elif move == _DROP:
        log_ratio = _drop_locus(stream, prior.window, new) if size > 1 else -np.inf
    elif move == _SWAP and size > 1:
        log_ratio = _drop_locus(stream, prior.window, new) + _add_locus(stream, prior.window, new)
    else:
        # Loci in linkage can lie well beyond the window.
        shift = int(100 ** uniform(stream)) * (2 * below(stream, 2) - 1)
        for i in range(LOCI, LOCI + size):
            new[i] += shift
    if uniform(stream) < 0.5:
        draw_kind(stream, new)
        log_ratio += math.log(kind_chance(old) / kind_chance(new))
    return log_ratio


@subroutine
def _propose(
    stream: U64,
    prior: SignalPrior,
    candidates: I32,
    chances: F64,
    linkage: int,
    birth_chance: float,
    old: I32,
    new: I32,
) -> float:
    _copy(old, new)
    if old[SIZE] == 0 and uniform(stream) > birth_chance:
        return -np.inf
    move = pick(stream, _MOVE_CHANCES) if old[SIZE] else _JUMP
    if move > _JUMP:
        log_ratio = _change(stream, move, prior, candidates, chances, linkage, old, new)
    else:
        log_ratio = math.log(_MOVE_CHANCES[_DEATH] / birth_chance)
        if old[SIZE]:
            log_ratio = _log_fresh_chance(prior, candidates, chances, old) - log_ratio * (move == _DEATH)
        if move == _DEATH:
            new[SIZE] = 0
        else:
            _draw_fresh(stream, prior, candidates, chances, new)
            log_ratio -= _log_fresh_chance(prior, candidates, chances, new)
    for field in range(LOCI + new[SIZE] if new[SIZE] else SCOPE, new.size):
        new[field] = -1
    return log_ratio + log_prior(prior, new) - log_prior(prior, old)


@kernel
def propose_signals(
    first: int,
    last: int,
    keys: U64,
    sweep: int,
    prior: SignalPrior,
    candidates: Candidates,
    signals: I32,
    proposed: I32,
    log_ratios: F64,
) -> None:
    """Fill proposed[chain, slot, field], and log_ratios[chain, slot] with the prior and proposal ratio.

    Where there is nothing to try, the ratio is minus infinity and the proposal is the signal itself.
    """
    n_slots = signals.shape[1]
    birth_chance = min(BIRTHS_PER_SWEEP / n_slots, 1.0)
    for chain in range(first, last):
        stream = open_stream(keys[chain], sweep, wide(PROPOSAL_SITE))
        own, chances = candidates.signals[chain], candidates.chances[chain]
        for slot in range(n_slots):
            old, new = signals[chain, slot], proposed[chain, slot]
            log_ratios[chain, slot] = _propose(
                stream, prior, own, chances, candidates.linkage, birth_chance, old, new
            )
            if not log_ratios[chain, slot] > -np.inf:
                _copy(old, new)
