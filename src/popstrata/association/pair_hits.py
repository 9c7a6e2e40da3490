"""The pairs that are kept, in an order that depends on nothing but themselves."""

import numpy as np
from scipy import special

from popstrata.association.pvalues import chi_square
from popstrata_kernels.arrays import F64, Array
from popstrata_kernels.pair_fit import ANCHOR, DF, PARTNER, SCALE, STATISTIC, TEST

_USUAL_MAX_P, _LISTED_BY_CHANCE = 1e-5, (1000, 50_000)

HIT = np.dtype(
    [
        ("log_p", "f8"),
        ("test", "i4"),  # counts the populations that are tested, with the overall test last
        ("first", "i4"),
        ("second", "i4"),
        ("df", "i4"),
        ("statistic", "f8"),
        ("scale", "f8"),
    ]
)


def default_max_p(n_tests: int) -> float:
    """A threshold that lists the best pairs of a small study, and leaves a large one's list manageable."""
    fewest, most = (count / max(n_tests, 1) for count in _LISTED_BY_CHANCE)
    return float(f"{min(max(_USUAL_MAX_P, fewest), most, 1):.2g}")


def critical_values(p: float) -> F64:
    """The chi-square that has this tail, for 0 to 4 degrees of freedom."""
    return np.append(np.inf, special.chdtri(np.arange(1, 5), p))


def from_fields(fields: F64, first: int, second: int) -> Array:
    """Hits from a kernel's [hit, field], whose anchors and partners count from these loci."""
    hits = np.empty(len(fields), HIT)
    hits["first"], hits["second"] = first + fields[:, ANCHOR], second + fields[:, PARTNER]
    hits["test"], hits["df"], hits["statistic"], hits["scale"] = fields.T[[TEST, DF, STATISTIC, SCALE]]
    set_p(hits)
    return hits


def set_p(hits: Array) -> None:
    hits["log_p"] = chi_square(hits["statistic"] / hits["scale"], hits["df"])


def in_order(hits: Array) -> Array:
    ordered: Array = hits[np.lexsort([hits[name] for name in ("second", "first", "test", "log_p")])]
    return ordered


class Shortlist:
    """The best `room` of all hits that are added, in whatever order they come."""

    def __init__(self, room: int) -> None:
        self.found = 0
        self._room, self._held, self._parts = room, 0, [np.empty(0, HIT)]

    def add(self, hits: Array, found: int | None = None) -> None:
        """`found` is how many there were, if these are only the best of them."""
        self.found += len(hits) if found is None else found
        self._held += len(hits)
        self._parts += [hits] if len(hits) else []
        if self._held > 2 * self._room:
            self.best()

    def best(self) -> Array:
        self._parts = [in_order(np.concatenate(self._parts))[: self._room].copy()]
        self._held = len(self._parts[0])
        return self._parts[0]
