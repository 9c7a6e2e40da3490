"""What the page and the figures ask of a result, in one form for every version of its folder."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from popstrata_kernels.arrays import F32

if TYPE_CHECKING:
    import pandas as pd

    from popstrata.result import Result, Tables

FINDING = 0.9  # less probable signals are leads
UNNAMED = ("", "NA")


def numbers_of(tables: Tables, name: str, columns: str) -> F32:
    """[row, column], without the cost of the table's text."""
    return np.concatenate([block.to_numpy(np.float32) for block in tables.blocks(name, columns)])


def memberships_of(tables: Tables) -> F32:
    return numbers_of(tables, "membership", r"pop\d+")


class Facts:
    def __init__(self, result: Result) -> None:
        self.result, self.summary = result, result.summary
        self.settings: dict[str, Any] = self.summary["settings"]
        self.K: int = self.summary["K"]
        self.method: str = self.settings["method"]
        self.admixed = self.summary.get("ancestry") == "admixed"
        self.labelled = "association" in result.tables
        self.signals: list[dict[str, Any]] = self.summary["signals"]
        self.tests: dict[str, Any] = self.summary.get("association") or {}
        self.quality: dict[str, Any] = self.summary.get("quality") or {}
        self.choice: dict[str, Any] = self.summary.get("choice") or {}
        self.grid: list[int] = self.summary.get("grid", [])

    @cached_property
    def memberships(self) -> F32:
        return memberships_of(self.result)

    def table(self, name: str) -> pd.DataFrame:
        """As it was written, whatever a caller has since done to the result's own copy."""
        import pandas as pd

        return pd.concat(self.result.blocks(name), ignore_index=True)

    @cached_property
    def _risks(self) -> pd.DataFrame:
        return self.table("risks")

    @cached_property
    def _credible_sets(self) -> pd.DataFrame | None:
        return self.table("credible_sets") if "credible_sets" in self.result.tables else None

    def risks(self, signal: int, most: int) -> tuple[pd.DataFrame, int]:
        """The reference row and the fullest others, in their order, and how many are left out."""
        rows = self._risks[self._risks.signal == signal]
        sizes = (rows.cases + rows.controls).to_numpy(float, copy=True)
        sizes[:1] = np.inf
        shown = np.sort(np.argsort(-sizes, kind="stable")[: min(most, np.sum(sizes >= 0.5))])
        return rows.iloc[shown], len(rows) - len(shown)

    def credible(self, signal: int) -> list[dict[Any, Any]]:
        table = self._credible_sets
        return [] if table is None else table[table.signal == signal].to_dict("records")

    def where(self, population: str) -> str:
        """The end of a sentence about a signal or a pair."""
        if self.K == 1:
            return ""
        return " in all populations" if population == "all" else f" in population {population}"
