"""From the cells of covariates, as people write them, to the columns of a design."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from popstrata.errors import InputError
from popstrata.formats.labels import MISSING_WORDS, THOUSANDS, as_number
from popstrata.formats.source import counted, some
from popstrata_kernels.arrays import F64, Bool

log = logging.getLogger("popstrata")

MAX_LEVELS, MAX_COLUMNS = 100, 200
_MISSING_CODES = (-9, -99, -999, -9999)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(rf"\d+([-/.]) ?\d\d?\1 ?\d|\d{{4}}-[01]\d$|\d+\W*{_MONTH}\b|{_MONTH}\W+\d", re.IGNORECASE)
_WITH_UNIT = re.compile(r"[$€£]? ?[-+]?\d[\d.,'\s]*+(\D*)")
_IF_CATEGORIES = "If these are names of categories, list the column in --covar-categorical."


@dataclass(frozen=True)
class Covariates:
    """A design without its intercept. A categorical covariate has a column `name=level` for each level
    but its reference."""

    names: list[str]
    values: F64  # [individual, column], and a row of NaN for anyone who lacks a value
    levels: dict[str, list[str]] = field(default_factory=dict)  # of categorical covariates, reference first

    @property
    def complete(self) -> Bool:
        return np.asarray(~np.isnan(self.values).any(axis=1))


@dataclass(frozen=True)
class Cells:
    """One covariate as it was written."""

    name: str
    where: str  # for messages, like `place`
    texts: list[str]  # each sample's
    place: Callable[[int], str]
    categorical: bool  # whether the user said so

    def refusal(self, problem: str, text: str, remedy: str) -> InputError:
        return InputError(
            f"{self.where} {problem}: {self.place(self.texts.index(text))} has {text[:40]!r}. {remedy}"
        )


class Variable(NamedTuple):
    name: str
    values: F64  # [individual]: numbers, or indices into `levels`, and NaN where missing
    levels: list[str] | None = None

    def among(self, rows: Bool) -> Variable:
        """With only the levels that these individuals have: the commonest, then the others by name."""
        if (levels := self.levels) is None:
            return self
        known = ~np.isnan(self.values)
        counts = np.bincount(self.values[rows & known].astype(np.int64), minlength=len(levels))
        kept = sorted(np.flatnonzero(counts).tolist(), key=lambda i: levels[i].casefold())
        kept.insert(0, kept.pop(int(counts[kept].argmax())))
        renumbered, values = np.zeros(len(levels)), self.values.copy()
        renumbered[kept] = range(len(kept))
        values[known] = renumbered[values[known].astype(np.int64)]
        return Variable(self.name, values, [levels[i] for i in kept])

    @property
    def column_names(self) -> list[str]:
        return [self.name] if self.levels is None else [f"{self.name}={level}" for level in self.levels[1:]]


def design(variables: list[Variable], complete: Bool) -> Covariates:
    columns = [
        v.values if v.levels is None else v.values[:, None] == np.arange(1, len(v.levels)) for v in variables
    ]
    values = np.column_stack(columns).astype(np.float64, copy=False)
    values[~complete] = np.nan
    names = [name for variable in variables for name in variable.column_names]
    return Covariates(names, values, {v.name: v.levels for v in variables if v.levels is not None})


def coded(columns: Iterable[Cells], where: str) -> Covariates:
    """Decide what each covariate is, and say so."""
    variables: list[Variable] = []
    for cells in columns:
        variables.append(_variable(cells))
        if sum(len(variable.column_names) for variable in variables) > MAX_COLUMNS:
            raise InputError(
                f"The covariates in {where} need more than the limit of {MAX_COLUMNS} columns, counting one "
                "for each level of a category. Choose fewer with --covar-name."
            )
    if repeated := [name for name, count in Counter(v.name for v in variables).items() if count > 1]:
        raise InputError(f"Several covariates in {where} are named {repeated[0]!r}. Rename all but one.")
    missing = np.isnan([variable.values for variable in variables])
    complete = np.asarray(~missing.any(axis=0))
    gaps = some([f"{v.name} {n:,}" for v, n in zip(variables, missing.sum(axis=1), strict=True) if n], 10)
    if not complete.any():
        raise InputError(
            f"Nobody has every covariate in {where} (missing values: {gaps}). Choose fewer with --covar-name."
        )
    variables = [variable.among(complete) for variable in variables]
    numeric = [v.name for v in variables if v.levels is None]
    kinds = [
        f"{v.name} ({counted(len(v.levels), 'level')}, against {v.levels[0]})" for v in variables if v.levels
    ]
    log.info(
        "Covariates from %s. Numeric: %s. Categorical: %s. Individuals who lack a value: %s",
        where,
        some(numeric, 30) or "none",
        ", ".join(kinds) or "none",
        f"{(~complete).sum():,} ({gaps})" if gaps else "none",
    )
    return design(variables, complete)


def _variable(cells: Cells) -> Variable:
    counts = Counter(cells.texts)
    parsed = {text: as_number(text) for text in counts if text.casefold() not in MISSING_WORDS}
    numbers = {text: number for text, number in parsed.items() if number is not None}
    words = [text for text in parsed if text not in numbers]
    real = [text for text, number in numbers.items() if number not in _MISSING_CODES]
    if not words and not real:
        raise InputError(
            f"{cells.where} has no value for any individual. Fill it in, or choose others with --covar-name."
        )
    if not words and not cells.categorical:
        _check_marks(cells, real)
        values = np.array([numbers.get(text, np.nan) for text in cells.texts])
        return Variable(cells.name, _without_codes(cells, values))
    if not cells.categorical:
        _check_words(cells, counts, words, real)
    # Among categories, "none" is an answer, and so is "-" beside "+".
    words += [text for text in counts if text.casefold() == "none" or (text == "-" and "+" in counts)]
    return _categories(cells, Counter({text: counts[text] for text in sorted(words + real)}))


def _check_marks(cells: Cells, numbers: list[str]) -> None:
    """A mark between thousands must not be taken for a decimal one."""
    commas, points = ([text for text in numbers if mark in text] for mark in ",.")
    remedy = "Write all its numbers with a decimal point, and with no mark between thousands."
    if commas and points:
        raise cells.refusal(
            "has numbers with commas and with points", min(commas, points, key=len)[0], remedy
        )
    marked, plain = commas or points, [text.lstrip("+-0") for text in numbers if text.lstrip("+-").isdigit()]
    # With a mark in every number, the two readings differ only in scale.
    if marked and all(map(THOUSANDS.fullmatch, marked)) and any(t and (commas or len(t) == 3) for t in plain):
        raise cells.refusal("has a mark that could part thousands or decimals", marked[0], remedy)


def _without_codes(cells: Cells, values: F64) -> F64:
    """PLINK's -9 and its like are missing, unless the other values reach far enough below zero."""
    others = values[~np.isin(values, _MISSING_CODES) & ~np.isnan(values)]
    low, high = float(others.min()), float(others.max())
    for code in filter(values.__contains__, _MISSING_CODES):
        if low >= 0 or code < low - min(high - low, -3 * low) / 2:
            values[values == code] = np.nan
        else:
            log.warning(
                "%s has other values down to %g, so %d is read as a value. Write NA where it means missing",
                *(cells.where, low, code),
            )
    if cells.name.casefold() == "sex" and set(others.tolist()) == {0, 1, 2}:
        log.warning("%s has 0 beside 1 and 2, which is read as unknown, as in PLINK", cells.where)
        values[values == 0] = np.nan
    return values


def _check_words(cells: Cells, counts: Counter[str], words: list[str], numbers: list[str]) -> None:
    """Refuse text that was probably not meant as categories."""
    if numbers:
        damaged = [text for text in words if any(map(str.isdigit, text))]
        odd = damaged or min(words, numbers, key=lambda texts: sum(counts[text] for text in texts))
        raise cells.refusal(
            "mixes numbers and text",
            odd[0],
            f"Write plain numbers, without units or marks between thousands, or NA. {_IF_CATEGORIES}",
        )
    if all(map(_DATE.match, words)):
        raise cells.refusal(
            "holds dates",
            words[0],
            f"Give a number, such as an age or a year, or choose others with --covar-name. {_IF_CATEGORIES}",
        )
    units = {match and match[1].casefold() for match in map(_WITH_UNIT.fullmatch, words)}
    if len(units) == 1 and None not in units:
        raise cells.refusal(
            "has numbers with a unit or marks between thousands", words[0], f"Remove those. {_IF_CATEGORIES}"
        )


def _level_key(text: str) -> str | float:
    number = as_number(text)
    if number is not None and number.is_integer():
        return number
    return "".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")


def _categories(cells: Cells, counts: Counter[str]) -> Variable:
    spellings: dict[str | float, list[str]] = {}
    for text, _ in counts.most_common():
        spellings.setdefault(_level_key(text), []).append(text)
    levels = [
        f"{key:.0f}" if isinstance(key, float) else " ".join(alike[0].split())
        for key, alike in spellings.items()
    ]
    limit = MAX_LEVELS if cells.categorical else min(MAX_LEVELS, max(10, counts.total() // 2))
    if len(levels) > limit:
        raise InputError(
            f"{cells.where} has {len(levels):,} different values ({some(levels, 3)}) for "
            f"{counted(counts.total(), 'individual')}, and the limit is {limit} categories. "
            "If it holds IDs or notes, choose others with --covar-name. Otherwise merge its rare values."
        )
    for alike in spellings.values():
        if len(alike) > 1:
            log.warning("%s has %s, which are read as one level", cells.where, " and ".join(map(repr, alike)))
    if lone := [alike[0] for alike in spellings.values() if len(alike) == counts[alike[0]] == 1]:
        log.warning("%s has levels of one individual, which may be misspelt: %s", cells.where, some(lone))
    index = {text: i for i, alike in enumerate(spellings.values()) for text in alike}
    return Variable(
        cells.name, np.array([index.get(text, np.nan) for text in cells.texts], np.float64), levels
    )
