"""Each anchor's best sets in each of several groups of individuals, by whichever search is quicker."""

from collections.abc import Iterator

import numpy as np

from popstrata.chunks import Block, Genotypes, to_mask
from popstrata.genotypes import CASE, CONTROL, UNLABELLED, offsets
from popstrata.sampler.sets import SetSpace
from popstrata_kernels.arrays import I8, I32, I64, U32, Bool
from popstrata_kernels.bits import by_individual
from popstrata_kernels.classes import Classes
from popstrata_kernels.entropy import UNITS_PER_NAT, tabulate_costs
from popstrata_kernels.search import NO_SET, best_sets
from popstrata_kernels.snp_sets import CLASSES, LARGEST_SET, LONGEST_RUN, Runs, best_snp_sets

_FEWEST_LOCI = 8192  # a smaller scan would not repay compiling a second kernel
_WIDEST_WINDOW = 64
_WORD = 32  # individuals
_MOST_FILLED = 0.02  # of a locus's calls


def _atoms(groups: list[Bool]) -> tuple[Bool, I64]:
    """The distinct rows [atom, group] of who is in which group, and each individual's."""
    return np.unique(np.transpose(groups), axis=0, return_inverse=True)


def _families(groups: list[Bool]) -> Iterator[list[Bool]]:
    """Consecutive groups that cut the sample into few parts, as one chain's populations do."""
    family: list[Bool] = []
    for group in groups:
        if family and len(_atoms([*family, group])[0]) > 2 * len(family) + 2:
            yield family
            family = []
        family.append(group)
    yield family


def _sorted_into_runs(groups: list[Bool], labels: I8) -> tuple[I64, Runs]:
    """The individuals in their new order, with one who does not exist to fill the words."""
    inside, atom = _atoms([group & (labels != UNLABELLED) for group in groups])
    rng = np.random.default_rng(0)  # neighbours fill each other's gaps, and so must not share a batch
    pieces = [
        (members[start : start + _WORD * LONGEST_RUN], label == CASE, inside[number])
        for number in np.flatnonzero(inside.any(axis=1))
        for label in (CONTROL, CASE)
        for members in [rng.permutation(np.flatnonzero((atom == number) & (labels == label)))]
        for start in range(0, len(members), _WORD * LONGEST_RUN)
    ]
    order = [np.pad(own, (0, -len(own) % _WORD), constant_values=len(labels)) for own, _, _ in pieces]
    everyone = np.concatenate([np.zeros(0, np.int64), *order])
    runs = Runs(
        offsets([len(own) // _WORD for own in order]),
        np.array([label for _, label, _ in pieces], np.int64),
        np.array([own for _, _, own in pieces], bool).reshape(len(pieces), len(groups)),
        to_mask(everyone < len(labels)).view(np.uint32),
        np.array([[np.sum(own & (labels == label)) for label in (CONTROL, CASE)] for own in groups], "f4"),
    )
    return everyone, runs


def _by_class(classes: Classes, n_classes: I64) -> list[U32]:
    """For each of the first classes, [individual, locus // 32], with one more individual who is in none."""
    result = []
    for number in range(CLASSES):
        columns = np.minimum(classes.start[:-1] + number, len(classes.bits) - 1)
        rows, present = by_individual(classes.bits, columns, 0), to_mask(number < n_classes).view(np.uint32)
        own = np.zeros((rows.shape[1] + 1, len(present)), np.uint32)
        np.bitwise_and(rows.T, present[: len(rows)], out=own[:-1, : len(rows)])
        result.append(own)
    return result


class SetScanner:
    """Threads may use it at once."""

    def __init__(
        self, data: Genotypes, space: SetSpace, labels: I8, groups: list[Bool], max_size: int
    ) -> None:
        self._space, self._n_individuals, self._max_size = space, data.n_individuals, max_size
        self._costs = tabulate_costs(labels == CASE, labels == CONTROL)
        self._masks = [
            (to_mask(own & (labels == CASE)), to_mask(own & (labels == CONTROL))) for own in groups
        ]
        dense = data.n_loci >= _FEWEST_LOCI and space.window <= _WIDEST_WINDOW and max_size <= LARGEST_SET
        self._families = [_sorted_into_runs(family, labels) for family in _families(groups)] if dense else []

    def best(self, block: Block) -> tuple[I64, I32]:
        """gains[group, anchor, pattern, size - 1] and sets, as best_sets gives them for one group."""
        space, size, n_anchors = self._space, self._max_size, block.stop - block.start
        gains = np.empty((len(self._masks), n_anchors, 2, size), np.int64)
        sets, anchors = np.empty((*gains.shape, size), np.int32), np.arange(n_anchors)
        if self._families:
            anchors = self._search_snps(block, gains, sets)
        if anchors.size:
            region = space.region(block, self._n_individuals)
            for group, masks in enumerate(self._masks):
                found = best_sets(region, self._costs, *masks, anchors, size, 2)
                gains[group, anchors], sets[group, anchors] = found
        return gains, sets

    def _search_snps(self, block: Block, gains: I64, sets: I32) -> I64:
        """Returns the anchors that are left, because their sets may hold a locus with more classes."""
        classes, reach = self._space.classes(block, self._n_individuals)
        n_classes, anchors = np.diff(classes.start) - classes.has_missing, np.arange(gains.shape[1])
        ends, others = anchors + 1, offsets(n_classes > CLASSES)
        for _ in range(self._max_size - 1):
            ends = reach[ends - 1]
        left = np.flatnonzero(others[ends] > others[anchors])
        if len(left) < len(anchors):
            rows, first = _by_class(classes, n_classes), 0
            missing = np.bitwise_count(classes.bits[classes.start[1:] - 1]).sum(axis=1) * classes.has_missing
            gappy = offsets(missing > _MOST_FILLED * self._n_individuals)
            for order, runs in self._families:
                columns = np.array([by_individual(own.view(np.uint64), order, 0) for own in rows])
                nats, found = best_snp_sets(
                    columns, gappy, runs, reach, len(anchors), self._space.window, self._max_size
                )
                groups, first = slice(first, first + len(nats)), first + len(nats)
                gains[groups], sets[groups] = np.maximum(nats * np.float64(UNITS_PER_NAT), NO_SET), found
        return left
