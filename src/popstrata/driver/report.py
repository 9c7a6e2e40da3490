"""Draws a finished run's report, within the memory allowed and at no risk to the results."""

import gc
import logging
from pathlib import Path
from typing import Any

from popstrata.driver import budget
from popstrata.driver.folder import locked
from popstrata.driver.interrupts import Interrupts
from popstrata.errors import InputError
from popstrata.reports import PAGE, is_drawn
from popstrata.result import read_summary
from popstrata.settings import Resources

log = logging.getLogger("popstrata")

# For matplotlib, pandas and a small canvas, beyond what every budget leaves for writing; and for taller ones.
_MEGABYTES, _EACH_PANEL, _EACH_ROW_OF_BARS = 80, 15, 3


def _bytes_needed(summary: dict[str, Any]) -> int:
    grid, labelled = summary.get("grid", []), bool(summary["cases"])
    panels, rows = min(summary["K"] - 1, 5) * labelled, min(max(len(grid), len(summary["modes"])), 30)
    drawing = (_MEGABYTES + max(_EACH_PANEL * panels, _EACH_ROW_OF_BARS * rows)) * 2**20
    tables = 64 * summary["loci"] * labelled + summary["individuals"] * (
        150 + 16 * max([summary["K"], *grid])
    )
    return int(drawing + tables)


def draw_report(folder: Path, resources: Resources) -> Path:
    summary = read_summary(folder)  # first, so that a wrong path is not made into a folder
    if (folder / PAGE).exists() and not is_drawn(folder / PAGE):
        raise InputError(f"{folder / PAGE} is not a report of popstrata's. Move it aside.")
    with locked(folder), Interrupts() as interrupts:
        interrupts.advice = f" The results are complete, and `popstrata report {folder}` draws their report."
        with interrupts.at_once("while drawing"):
            if resources.memory:
                gc.collect()  # the sampler's arrays may still be counted
            budget.divide(resources, _bytes_needed(summary), 1, "report", "")
            from popstrata.reports.writing import write_report  # matplotlib is slow to load

            write_report(folder)
    return folder / PAGE


def report_if_wanted(folder: Path, resources: Resources) -> None:
    """After a command that has finished, a failure here is only a warning."""
    if resources.no_report:
        return
    try:
        draw_report(folder, resources)
    except Exception as error:
        reason = str(error) if isinstance(error, InputError) else f"{error!r}."
        log.warning(
            f"The results are complete, but have no report: {reason} `popstrata report {folder}` tries again."
        )
