"""The paper's search keeps a ceiling on the scores of each anchor's sets. Scores are whole numbers."""

import numpy as np

from popstrata_kernels.arrays import F64, I64, U64
from popstrata_kernels.bits import list_common, popcount
from popstrata_kernels.entropy import UNITS_PER_NAT
from popstrata_kernels.jit import kernel
from popstrata_kernels.search import TABLE

_NO_BOUND = 2.0**61


@kernel
def follow_members(members: U64, labels: U64, searched: U64, largest_change: int, ceilings: I64) -> int:
    """Set searched[label, word] to the members with each label, and allow for those who came or went.

    Returns their number.
    """
    moved = 0
    for label in range(len(labels)):
        for word in range(members.size):
            now = members[word] & labels[label, word]
            moved += popcount(now ^ searched[label, word])
            searched[label, word] = now
    for anchor in range(ceilings.size if moved else 0):
        ceilings[anchor] += moved * largest_change
    return moved


@kernel
def listed(mask: U64) -> I64:
    members = np.empty(64 * mask.size + 2, np.int64)
    return members[: list_common(mask, mask, members)]


@kernel
def hopeful_anchors(ceilings: I64, floor: int, excess: F64) -> I64:
    """Those whose ceilings reach the floor, once lowered to excess[anchor] nats above it, if given."""
    for anchor in range(excess.size):
        ceilings[anchor] = min(ceilings[anchor], floor + int(min(excess[anchor] * UNITS_PER_NAT, _NO_BOUND)))
    anchors, count = np.empty(ceilings.size, np.int64), 0
    for anchor in range(ceilings.size):
        anchors[count] = anchor
        count += ceilings[anchor] >= floor
    return anchors[:count]


@kernel
def note_scores(gains: I64, log_priors: I64, anchors: I64, ceilings: I64) -> tuple[int, int, int]:
    """Make these anchors' ceilings exact, from the gains of `best_sets` and log_priors[size].

    Returns the best score, its place among the anchors, and its size. Among equals the first wins.
    """
    best, place, best_size = 0, 0, 0
    for i in range(anchors.size):
        for size in range(1, log_priors.size):
            score = gains[i, TABLE, size - 1] + log_priors[size]
            ceilings[anchors[i]] = score if size == 1 else max(score, ceilings[anchors[i]])
            if score > best or not best_size:
                best, place, best_size = score, i, size
    return best, place, best_size
