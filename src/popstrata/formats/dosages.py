"""Calls from imputed dosages, by a threshold."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from popstrata.formats.read_options import HARD_CALL_THRESHOLD
from popstrata_kernels.arrays import F32, I8
from popstrata_kernels.repacking import round_dosages

_ROUNDING = 3.1e-5  # a pgen keeps multiples of 2⁻¹⁴, and 1.1 as a float is more than 0.1 from 1


@dataclass
class HardCaller:
    """Rounds one file's dosages, and counts those that it sets missing."""

    threshold: float | None
    seen: int = 0
    fractional: int = 0
    dropped: int = 0

    @property
    def _limit(self) -> float:
        return HARD_CALL_THRESHOLD if self.threshold is None else self.threshold

    def whole(self, dosages: F32) -> I8:
        """Negative where a dosage is too far from a whole number, or is negative or NaN."""
        rounded = np.empty(dosages.shape, np.int8)
        seen, fractional, dropped = round_dosages(dosages.ravel(), self._limit + _ROUNDING, rounded.ravel())
        self.seen += seen
        self.fractional += fractional
        self.dropped += dropped
        return rounded

    def remark(self, path: Path) -> str:
        return (
            f"{path} has dosages. Those within {self._limit:g} of a whole number became calls, and "
            f"{self.dropped:,} of {self.seen:,} ({self.dropped / max(self.seen, 1):.2%}) were set to "
            "missing. --hard-call-threshold changes that."
        )
