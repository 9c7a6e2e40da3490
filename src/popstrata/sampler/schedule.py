"""Which sweeps adapt, which are kept, and when a run without a set length looks at convergence.

Burn-in begins with a forming stage, in which drift and population sizes are held still. Until clusters have
formed they would shrink to nothing, and never let them form. A run of no set length that has not converged
by the last of its first checks discards what it has kept, and has a longer forming stage and burn-in.
"""

from typing import Any, NamedTuple

import numpy as np

from popstrata.settings import Settings
from popstrata_kernels.arrays import I64, Bool


class Lengths(NamedTuple):
    """Of a run of no set length. They are multiplied by --thin."""

    burn_in: int
    first_checks: tuple[int, ...]
    second_burn_in: int
    second_checks: tuple[int, ...]


DISCRETE = Lengths(250, (500, 750, 1000), 1800, (2500, 3000, 4000, 5000, 7500, 10_000))
ADMIXED = Lengths(200, (350, 500, 750, 1000), 1200, (1600, 2000, 3000))
"""These sweeps cost far more, begin near a mode, and update the signals more often."""

_LONGEST_FORMING = 1000
_FIRST_ADAPTATION, _SHARED_FROM = 5, 60
_ADAPTING = frozenset([30, 60, *(125 << i for i in range(40))])


class Schedule:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lengths = lengths = ADMIXED if settings.ancestry == "admixed" and settings.K > 1 else DISCRETE
        self.thin, self.sweep = settings.thin, 0
        """How many sweeps are done."""
        self.burn_in = lengths.burn_in * settings.thin if settings.burn_in is None else settings.burn_in
        self.stopped = False
        """Whether a run of no set length has decided to stop."""
        self._began = 0  # the sweep at which this try began
        self.shared_from = min(_SHARED_FROM, self._formed_at)
        """Until this sweep, every signal is one population's own."""
        self._delay = max(0, self.burn_in - lengths.burn_in * settings.thin)  # of the checks
        checks = () if settings.sweeps else lengths.first_checks + lengths.second_checks
        self._check_sweeps = [check * self.thin + self._delay for check in checks]

    @property
    def limit(self) -> int:
        return self._settings.sweeps or self._lengths.second_checks[-1] * self.thin + self._delay

    @property
    def finished(self) -> bool:
        return self.sweep >= self.limit or (self.stopped and self._settings.sweeps is None)

    @property
    def _formed_at(self) -> int:
        return self._began + min((self.burn_in - self._began) // 2, _LONGEST_FORMING)

    @property
    def forming(self) -> bool:
        return self.sweep < self._formed_at

    @property
    def age_in_burn_in(self) -> int:
        """How many sweeps this try has had, or 0 once burn-in is over."""
        return (self.sweep - self._began) * (self.sweep <= self.burn_in)

    @property
    def just_begun(self) -> bool:
        return self.forming and self.sweep - self._began < _FIRST_ADAPTATION

    @property
    def curves(self) -> bool:
        """Whether the curvatures for moving ancestry proportions are found again. They cost a few sweeps."""
        age = self.age_in_burn_in
        return self.sweep in (self._began, self.burn_in) or age.bit_count() == 1

    @property
    def adapts(self) -> bool:
        return self.sweep <= self.burn_in and (self.sweep - self._began in _ADAPTING or self.consults)

    @property
    def consults(self) -> bool:
        """Whether the offset is fitted: at the start, and again when clusters and signals have formed."""
        return self.sweep in (min(self._began + _FIRST_ADAPTATION, self._formed_at), self._formed_at)

    @property
    def may_disturb(self) -> bool:
        """Whether enough burn-in is left for the chains to recover from a change."""
        return self.sweep <= (self._began + self.burn_in) // 2

    @property
    def keeps(self) -> bool:
        return bool(self._keeps(self.sweep))

    def _keeps(self, sweep: Any) -> Any:
        return (sweep >= self.burn_in) & ((sweep - self.burn_in + 1) % self.thin == 0)

    def stretch(self, most: int) -> Bool:
        """Which of the next sweeps are kept. They end with the forming stage, a check or the run."""
        ends = (self._formed_at, *self._check_sweeps, self.limit, self.sweep + most)
        keeps: Bool = self._keeps(np.arange(self.sweep, min(end for end in ends if end > self.sweep)))
        return keeps

    @property
    def kept(self) -> int:
        return max(0, self.sweep - self.burn_in) // self.thin

    @property
    def checks(self) -> bool:
        """Whether it is time to ask if the chains have converged."""
        return self.sweep in self._check_sweeps

    @property
    def has_another_try(self) -> bool:
        """A burn-in that the user chose is never changed."""
        return self._settings.burn_in is None and not self._began

    @property
    def doubts_lesser_modes(self) -> bool:
        """Whether their chains get one more start. Admixed ones began near a maximum already."""
        return self.has_another_try and self._lengths is DISCRETE

    def try_again(self) -> bool:
        """After a failed check. Says whether the kept sweeps have become burn-in."""
        if not self.has_another_try or self.sweep != self._lengths.first_checks[-1] * self.thin:
            return False
        self._began, self.burn_in = self.sweep, self._lengths.second_burn_in * self.thin
        return True

    def snapshot(self) -> I64:
        return np.array([self.sweep, self.burn_in, self._began, self.stopped], np.int64)

    def restore(self, saved: I64) -> None:
        self.sweep, self.burn_in, self._began, stopped = map(int, saved)
        self.stopped = bool(stopped)
