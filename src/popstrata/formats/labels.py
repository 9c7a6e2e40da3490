"""Case/control labels from the numbers and words in which people write them."""

import math
import re
from collections.abc import Callable, Sequence

import numpy as np

from popstrata.errors import InputError
from popstrata.formats.source import some
from popstrata.genotypes import CASE, CONTROL, UNLABELLED
from popstrata_kernels.arrays import I8

MISSING_WORDS = {"", ".", "-", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "missing", "unknown"}
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # or three decimals
_CASE_WORDS = ("case", "cases", "affected", "yes", "y", "true", "t", "positive", "pos", "patient", "disease")
_CONTROL_WORDS = ("control", "controls", "ctrl", "unaffected", "no", "n", "false", "f", "negative", "neg")
_WORDS = dict.fromkeys(_CASE_WORDS, CASE) | dict.fromkeys((*_CONTROL_WORDS, "healthy"), CONTROL)


def as_number(text: str) -> float | None:
    """The number that a cell holds, with a decimal point or comma."""
    try:
        # Python would read the ID 1_2 as twelve.
        number = float(text.replace(",", ".").replace("−", "-").replace("_", "?"))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def parse_labels(cells: Sequence[str], name: str, place: Callable[[int], str], *, plink: bool = False) -> I8:
    """Labels from a column called `name` in messages, whose cell i lies at `place(i)`.

    With `plink`, 0 is missing. Otherwise it is a control beside 1, and ambiguous beside 2.
    """
    numbers: dict[str, float] = {}
    meaning: dict[str, int] = {}
    for cell in dict.fromkeys(cells):
        word, number = cell.strip().casefold(), as_number(cell)
        if word in MISSING_WORDS or number in (-9, -1) or (plink and number == 0):
            meaning[cell] = UNLABELLED
        elif number is not None:
            numbers[cell] = number
        elif word in _WORDS:
            meaning[cell] = _WORDS[word]
        else:
            raise InputError(
                f"{name} is not a case/control label: {place(cells.index(cell))} has {cell[:40]!r}. "
                "Write 1 for a case and 0 for a control, or case and control, with NA where it is unknown."
            )
    values = set(numbers.values())
    for cell, number in numbers.items():
        if number not in (0, 1, 2):
            raise InputError(
                f"{name} looks like a quantitative trait: {place(cells.index(cell))} has {cell}, among "
                f"the values {some(list(numbers))}. Only case/control labels can be analysed: "
                "write 1 for a case and 0 for a control, with NA where it is unknown."
            )
    if values >= {0, 2}:
        raise InputError(
            f"{name} holds both 0 and 2, so 0 could mean a control or, as in PLINK, a missing label. "
            "Use 1 and 0, or 2 and 1, for cases and controls, and write NA where the label is unknown."
        )
    case = 2 if plink or 2 in values else 1
    meaning |= {cell: CASE if number == case else CONTROL for cell, number in numbers.items()}
    return np.array([meaning[cell] for cell in cells], np.int8)


def own_labels(
    cells: Sequence[str], name: str, place: Callable[[int], str], *, plink: bool = False
) -> tuple[I8, str | None]:
    """A genotype file's labels, or none and the reason, which matters only if no sheet replaces them."""
    try:
        return parse_labels(cells, name, place, plink=plink), None
    except InputError as error:
        return np.full(len(cells), UNLABELLED, np.int8), str(error)


def describe_labels(labels: I8) -> str:
    cases, controls, missing = (int((labels == label).sum()) for label in (CASE, CONTROL, UNLABELLED))
    return f"{cases:,} cases, {controls:,} controls and {missing:,} without a label"
