"""The report and its figures, made from a run's results. This module only knows their files."""

import re
from pathlib import Path

PAGE, FIGURES = "report.html", "figures"
MARK = "Drawn by popstrata"  # in the metadata of every file
_FIGURE = re.compile(r"(ancestry(_by_K|_by_mode)?|choice|manhattan|qq|signal|traces|quality)\d*\.(pdf|png)")
_MARK_WITHIN = 2**16  # of the start, or for a PDF of the end


def is_drawn(path: Path) -> bool:
    """Users give their own figures such names too, so a name alone does not make a file the run's."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(_MARK_WITHIN)
        file.seek(max(path.stat().st_size - _MARK_WITHIN, 0))
        return MARK.encode() in start + file.read()


def report_files(folder: Path) -> list[Path]:
    figures = sorted(path for path in folder.glob(f"{FIGURES}/*") if _FIGURE.fullmatch(path.name))
    return list(filter(is_drawn, [folder / PAGE, *figures]))
