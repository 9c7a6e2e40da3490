"""Which sweeps adapt, which are kept, and when a run without a set length looks at convergence."""

import numpy as np

from popstrata.settings import Settings
from popstrata_kernels.arrays import I64

MOST_SWEEPS = 20_000
"""The cap on a run of no set length, at --thin 1."""
FIRST_BURN_IN = 250
_CHECKS = (500, 750, 1000, 2000, 3000, 4000, 8000, 12_000, 16_000, MOST_SWEEPS)
# A run that has not converged by one of these discards what it has kept.
_LONGER_BURN_IN = {1000: 1250, 4000: 5000}
_ADAPTING = frozenset([0, 30, 60, *(125 << i for i in range(40))])
_FORMING = 100


class Schedule:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.sweep = 0
        """How many sweeps are done."""
        self.burn_in = FIRST_BURN_IN * settings.thin if settings.burn_in is None else settings.burn_in
        self.stopped = False
        """Whether a run of no set length has decided to stop."""
        self.forming_until = min(_FORMING, self.burn_in // 2)
        # A burn-in that the user chose delays the checks.
        self._delay = max(0, self.burn_in - FIRST_BURN_IN * settings.thin)

    @property
    def limit(self) -> int:
        return self._settings.sweeps or MOST_SWEEPS * self._settings.thin + self._delay

    @property
    def finished(self) -> bool:
        return self.sweep >= self.limit or (self.stopped and self._settings.sweeps is None)

    @property
    def adapts(self) -> bool:
        return self.sweep <= self.burn_in and (self.sweep in _ADAPTING or self.sweep == self.forming_until)

    @property
    def may_disturb(self) -> bool:
        return 5 * self.sweep <= 4 * self.burn_in

    @property
    def keeps(self) -> bool:
        return self.sweep >= self.burn_in and (self.sweep - self.burn_in + 1) % self._settings.thin == 0

    @property
    def kept(self) -> int:
        return max(0, self.sweep - self.burn_in) // self._settings.thin

    @property
    def checks(self) -> bool:
        """Whether it is time to ask if the chains have converged."""
        return self._settings.sweeps is None and (self.sweep - self._delay) / self._settings.thin in _CHECKS

    def lengthen_burn_in(self) -> bool:
        """After a failed check. Says whether the kept sweeps have become burn-in."""
        longer = _LONGER_BURN_IN.get(self.sweep // self._settings.thin)
        if longer is None or self._settings.burn_in is not None:
            return False
        self.burn_in = longer * self._settings.thin
        return True

    def snapshot(self) -> I64:
        return np.array([self.sweep, self.burn_in, self.stopped], np.int64)

    def restore(self, saved: I64) -> None:
        self.sweep, self.burn_in, self.stopped = int(saved[0]), int(saved[1]), bool(saved[2])
