"""The numbers of populations that a run considers: one, a grid, or whichever the data choose."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from numbers import Integral

from popstrata.options import Checked, option
from popstrata.settings import MOST_POPULATIONS

AUTO = "auto"
_RANGE = re.compile(r"\s*([0-9]{1,6})\s*(?:[-–:]\s*([0-9]{1,6})\s*)?")


@dataclass(frozen=True)
class Candidates(Checked):
    K: str = option(
        AUTO, "number of populations, such as 3; a grid, such as 1-8 or 2,4,6; or auto", flag="-K"
    )
    max_K: int = option(12, "the most populations that auto considers")

    def __post_init__(self) -> None:
        given: object = self.K
        self._whole("max_K", 1, MOST_POPULATIONS)
        if isinstance(given, Integral):
            given = str(given)
        elif isinstance(given, Iterable) and not isinstance(given, str):
            given = ",".join(map(str, islice(given, MOST_POPULATIONS + 1)))
        remedy = f"a whole number from 1 to {MOST_POPULATIONS}, a range such as 1-8, or {AUTO}"
        self._require(isinstance(given, str), "K", remedy)
        text = str(given).strip().lower()
        if text.isascii() and text.isdigit() and len(text) < 10:
            self._set("K", int(text))  # a message then shows it without quotes
        if text != AUTO:
            parts = [_RANGE.fullmatch(part) for part in text.split(",")]
            ends = [(int(part[1]), int(part[2] or part[1])) if part else (0, 0) for part in parts]
            self._require(all(1 <= low <= high <= MOST_POPULATIONS for low, high in ends), "K", remedy)
            text = ",".join(map(str, sorted({K for low, high in ends for K in range(low, high + 1)})))
        self._set("K", text)

    @property
    def values(self) -> list[int]:
        """None are listed under auto."""
        return [] if self.K == AUTO else list(map(int, self.K.split(",")))

    @property
    def is_grid(self) -> bool:
        return len(self.values) > 1
