"""Covariates from a sheet or from Python objects, matched to the samples by ID."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from popstrata.errors import InputError
from popstrata.formats.arrays import in_sample_order
from popstrata.formats.covariate_checks import check_covariates
from popstrata.formats.covariate_coding import Cells, Covariates, coded
from popstrata.formats.sheets import choose_column, matched_columns
from popstrata.formats.source import counted, numbered, some
from popstrata.formats.table import FAMILY_NAME, ID_NAME, Table, read_table
from popstrata.genotypes import Samples

__all__ = ["Covariates", "check_covariates", "covariates_from_array", "read_covariates"]

_PLINK_IDS = ("SID", "PAT", "MAT")
_ENDS_IN_ID = re.compile(r"(?i:(^|[\W_])i?id)$|[a-z]I[Dd]$")


def read_covariates(
    path: Path,
    names: str | None,
    samples: Samples,
    categorical: str | None = None,
    without: str | None = None,
) -> Covariates:
    """The columns in the comma-separated `names`, or else all but the IDs and `without`, the label's column.

    The columns in `categorical` are categories, whatever they look like.
    """
    table = read_table(path, samples, next(iter(_items(names) or _items(categorical)), without))
    categories = _listed(path, table, categorical, "--covar-categorical")
    named = _listed(path, table, names, "--covar-name")
    left_out = table.columns_called(without) if without else []
    chosen = named or [
        j for j in table.value_columns() if j not in left_out and table.name(j) not in _PLINK_IDS
    ]
    if not chosen:
        raise InputError(f"{path} has no column but IDs{' and labels' * bool(left_out)}. Add the covariates.")
    titles = {j: table.name(j) or f"column{j + 1}" for j in range(table.width)}
    if stray := [titles[j] for j in categories if j not in chosen]:
        raise InputError(
            f"--covar-categorical has {some(stray)}, which is not among the covariates taken from {path}. "
            "Add it to --covar-name."
        )

    def columns() -> Iterator[Cells]:
        for j, column in zip(chosen, matched_columns(path, table, chosen, samples), strict=True):
            texts = column.by_sample(samples, column.cells, "")
            if not named and j not in categories and _numbers_individuals(titles[j], texts):
                raise InputError(
                    f"{column.name} looks like IDs or row numbers, since everyone has a different whole "
                    "number. List the covariates with --covar-name, with this one if it is meant."
                )
            yield Cells(titles[j], column.name, texts, column.place, j in categories)

    return coded(columns(), str(path))


def _items(names: str | None) -> list[str]:
    return [name.strip() for name in (names or "").split(",") if name.strip()]


def _listed(path: Path, table: Table, names: str | None, option: str) -> list[int]:
    """Columns by name or number, or as a range such as PC1-PC10."""
    chosen: list[int] = []
    for name in _items(names):
        ends = [table.columns_called(end) for end in name.split("-")]
        if len(ends) == 2 and all(ends) and not table.columns_called(name):
            chosen += range(min(ends)[0], max(ends)[0] + 1)
        else:
            chosen.append(choose_column(path, table, name, option))
    if table.id_column in chosen:
        raise InputError(
            f"{option} includes column {table.id_column + 1} of {path}, which holds the IDs. "
            "Leave it out: column numbers count the IDs too."
        )
    return list(dict.fromkeys(chosen))


def _numbers_individuals(name: str, texts: list[str]) -> bool:
    given = list(filter(None, texts))
    if len(given) < 20 or not all(text.isdecimal() and len(text) < 40 for text in given):
        return False
    numbers = set(map(int, given))
    dense = max(numbers) - min(numbers) < 1.2 * len(numbers)
    return len(numbers) == len(given) and (dense or bool(_ENDS_IN_ID.search(name)))


def covariates_from_array(given: Any, samples: Samples, categorical: str | None = None) -> Covariates:
    """From an array of individuals × covariates, a Series, a DataFrame or a dict of columns."""
    import pandas as pd

    try:
        columns = _named_columns(given, samples)
    except (TypeError, ValueError) as error:
        raise InputError(f"covar= is not a table ({error}). Give individuals × covariates.") from error
    if not columns:
        raise InputError("covar= has no columns. Give individuals × covariates, or leave it out.")
    names, categories = [name for name, _ in columns], _items(categorical)
    if stray := [name for name in categories if name not in names]:
        raise InputError(f"covar= has no column {stray[0]!r} to make categorical. It has {some(names, 20)}.")

    def cells(name: str, column: Any) -> Cells:
        where, values = f"Column {name!r} of covar=", in_sample_order(column, samples, "covar")
        array: Any = np.ma.asarray(values, dtype=object)
        if array.shape != (len(samples),):
            raise InputError(
                f"{where} has shape {array.shape}, but there are {counted(len(samples), 'individual')}. "
                "Give one row for each, in the order of the genotypes or indexed by ID."
            )
        missing = pd.isna(array.data) | np.ma.getmaskarray(array)
        texts = [str(value).strip() for value in np.where(missing, "", array.data)]
        declared = name in categories or isinstance(getattr(column, "dtype", None), pd.CategoricalDtype)
        return Cells(name, where, texts, lambda i: f"individual {samples.ids[i]}", declared)

    return coded((cells(*column) for column in columns), "covar=")


def _named_columns(given: Any, samples: Samples) -> list[tuple[str, Any]]:
    import pandas as pd

    if isinstance(given, Mapping):
        if set(samples.ids).isdisjoint(map(str, given)):
            if not any(ID_NAME.fullmatch(str(name)) for name in given):
                return [(str(name), column) for name, column in given.items()]
        else:
            given = pd.DataFrame(list(given.values()), index=list(given))
    frame = pd.DataFrame(given)
    names = list(map(str, frame.columns))
    if names == list(map(str, range(len(names)))):
        names = numbered("covariate", 0, len(names))
    # A sheet that pandas has read keeps its IDs in a column.
    ids = [j for j, name in enumerate(names) if ID_NAME.fullmatch(name)][:1]
    if ids:
        frame = frame.set_axis(frame.iloc[:, ids[0]].astype(str))
        ids += [j for j, name in enumerate(names) if FAMILY_NAME.fullmatch(name.lstrip("#"))]
    columns = [(name, frame.iloc[:, j]) for j, name in enumerate(names) if j not in ids]
    # The index that an array has just been given says nothing of who is who.
    return columns if ids or hasattr(given, "iloc") else [(name, column.array) for name, column in columns]
