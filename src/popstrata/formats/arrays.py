"""Genotypes and labels from NumPy arrays, pandas DataFrames and .npy files."""

from collections.abc import Callable, Iterator, Mapping
from itertools import compress
from operator import length_hint
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from popstrata.blocks import Block, snp_block
from popstrata.errors import InputError
from popstrata.formats.codes import BYTES_A_CODE, code_block
from popstrata.formats.labels import as_number, parse_labels
from popstrata.formats.source import (
    MAX_INDIVIDUALS,
    Source,
    check_size,
    counted,
    dimensions,
    loci_per_block,
    numbered,
    plain_samples,
    some,
    unplaced_loci,
)
from popstrata.formats.transposing import by_locus, narrowed
from popstrata.genotypes import Samples
from popstrata_kernels.arrays import I8, Array, Bool
from popstrata_kernels.planes import MAX_PLOIDY, MISSING

_File = tuple[Callable[[], Array], Path]  # what maps it, and a folder for scratch files


def open_array(genotypes: Any, name: str = "The genotype array") -> Source:
    """Dosages as [individual, locus], or allele codes as [individual, locus, copy]."""
    ids = names = None
    try:
        if hasattr(genotypes, "iloc") and hasattr(genotypes, "columns"):
            ids, names = list(map(str, genotypes.index)), list(map(str, genotypes.columns))
            plain = all(isinstance(t, np.dtype) and t.kind in "biuf" for t in set(genotypes.dtypes))
            genotypes = genotypes.to_numpy() if plain else genotypes.to_numpy(np.float64, na_value=np.nan)
        array = np.asanyarray(genotypes)
        if array.dtype == object:
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} is not a table of numbers ({error}). Give individuals by loci, with IDs as the index."
        ) from error
    return _source(array, name, ids, names, None)


def open_npy(path: Path, scratch: Path) -> Source:
    def mapped() -> Array:
        try:
            return np.lib.format.open_memmap(path, mode="r")  # type: ignore[no-any-return, no-untyped-call, unused-ignore]
        except (OSError, ValueError, SyntaxError, TokenError) as error:
            raise InputError(
                f"{path} is not a whole .npy file of numbers ({error}). Write it again with numpy.save."
            ) from error

    return _source(mapped(), str(path), None, None, (mapped, scratch))


def _columns(
    array: Array, name: str, file: _File | None, step: int, block_bytes: int
) -> Iterator[tuple[int, Array]]:
    """Whole numbers as [locus, ..., individual]. A file is mapped afresh, so no pages stay resident."""
    if file is not None and array.flags.c_contiguous:
        mapped, scratch = file
        rows = loci_per_block(block_bytes, array[0].size * (3 * array.itemsize + 6))
        tiles = (
            _whole_numbers(mapped()[row : row + rows], row, 0, name) for row in range(0, len(array), rows)
        )
        yield from by_locus(map(narrowed, tiles), step, scratch)
        return
    for start in range(0, array.shape[1], step):
        values = (file[0]() if file else array)[:, start : start + step]
        yield start, np.moveaxis(_whole_numbers(values, 0, start, name), 0, -1)


def _source(
    array: Array, name: str, ids: list[str] | None, names: list[str] | None, file: _File | None
) -> Source:
    if array.dtype.kind not in "biuf" or array.ndim not in (2, 3) or not array.size:
        raise InputError(
            f"{name} has shape {array.shape} and type {array.dtype}. Give numbers: dosages of 0, 1 or 2 as "
            "individuals × loci, or allele codes as individuals × loci × ploidy."
        )
    n, n_loci, ploidy = (*array.shape, 2)[:3]
    if ploidy > MAX_PLOIDY:
        raise InputError(
            f"{name} has shape {array.shape}, and the ploidy can be at most {MAX_PLOIDY}. "
            "Order its axes as individuals × loci × ploidy."
        )
    dosages = array.ndim == 2

    def blocks(block_bytes: int) -> Iterator[Block]:
        each = 3 * array.itemsize + 6 if dosages else ploidy * (3 * array.itemsize + BYTES_A_CODE)
        for start, values in _columns(array, name, file, loci_per_block(block_bytes, n * each), block_bytes):
            stop = start + len(values)
            block_names = names[start:stop] if names else numbered("locus", start, stop)
            if dosages:
                alleles = np.tile(np.array(["0", "1"], object), len(values))
                loci = unplaced_loci(start, block_names, alleles, 2 * np.arange(len(values) + 1))
                yield snp_block(loci, values.astype(np.int8, copy=False))
            else:
                yield code_block(values, start, block_names, name)

    check_size(name, n, MAX_INDIVIDUALS, "individuals")
    kind = "dosages" if dosages else f"allele codes of ploidy {ploidy}"
    samples = plain_samples(ids or numbered("sample", 0, n))
    return Source(samples, n_loci, f"{name}: {kind}, {dimensions(n, n_loci)}", blocks)


def _whole_numbers(values: Array, first_row: int, start: int, name: str) -> Array:
    """Dosages as int8 or codes as int32, negative where they are missing."""
    dosages = values.ndim == 2
    limit, dtype = (2, np.int8) if dosages else (2**31 - 1, np.int32)
    if np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    if values.dtype.kind in "if":
        values = np.fmax(values, MISSING)  # NaN too becomes MISSING
    with np.errstate(invalid="ignore"):
        whole: Array = values.astype(dtype)
    if whole.max() > limit or not np.array_equal(whole, values):
        row, column, *copy = np.argwhere((whole != values) | (whole > limit))[0].tolist()
        remedy = (
            "Dosages must be 0, 1 or 2, and negative or NaN where missing. Round imputed dosages first, and "
            "give polyploid or many-allele loci as individuals × loci × ploidy."
            if dosages
            else "Allele codes must be whole numbers, and negative or NaN where missing."
        )
        place = [first_row + row, start + column, *copy]
        raise InputError(f"{name} has {values[(row, column, *copy)]} at {place}. {remedy}")
    return whole


def labels_from_array(values: Any, n: int, whole: Any = ()) -> I8:
    """Labels for n individuals from 0/1, 1/2, booleans or words. NaN and negative numbers are missing.

    If the values were selected from a `whole`, that shows whether 1 is a case or a control.
    """
    array: Array = np.ma.asarray(values, dtype=object)
    if array.shape not in ((n,), (n, 1)):
        raise InputError(
            f"The labels have shape {array.shape}, but there are {counted(n, 'individual')}. "
            "Give one label for each individual, in the order of the genotypes."
        )
    cells = [str(value) for value in array.ravel().tolist()]
    # Only whole numbers are codes for missing, so that a centred quantitative trait is still noticed.
    cells = ["" if cell[:1] == "-" and cell[1:].removesuffix(".0").isdigit() else cell for cell in cells]
    others = np.asarray(list(whole.values()) if isinstance(whole, Mapping) else whole, object).ravel()
    twos = [cell for cell in set(map(str, others)) if as_number(cell) == 2]
    return parse_labels(cells + twos, "The array of labels", lambda i: f"index {i}")[:n]


def groups_from_array(values: Any, n: int) -> list[str]:
    """Group names, with "" for those that are missing."""
    import pandas as pd

    if np.ndim(values) != 1 or len(values) != n:
        raise InputError(
            f"populations= needs one value for each of the {counted(n, 'individual')}, or a sheet."
        )
    return ["" if pd.isna(value) else str(value) for value in values]


def of_chosen(values: Any, chosen: Bool | None) -> Any:
    """Those of the selected individuals or loci, if there is a value for each that the input has."""
    if chosen is None or isinstance(values, Mapping) or length_hint(values, -1) != len(chosen):
        return values
    return values[chosen] if hasattr(values, "shape") else list(compress(values, chosen))


def _only_counts_rows(n_rows: int, samples: Samples, name: str) -> bool:
    """For pandas' default index, which holds every ID by chance if those are small numbers."""
    chosen = np.ones(len(samples), np.bool_) if samples.chosen is None else samples.chosen
    if n_rows not in (len(samples), len(chosen)):
        return False
    ids, places = np.array(samples.ids).astype(np.int64), np.flatnonzero(chosen)
    if len(set(samples.ids)) < len(samples) or np.array_equal(ids, places + 1):
        return True
    if 0 in ids or np.array_equal(ids, places):
        return False
    raise InputError(
        f"{name}= is indexed by 0, 1, 2, ..., which could be row numbers or the samples' IDs "
        f"({some(samples.ids)}). Give a plain array in the samples' order, or an index of IDs as text."
    )


def in_sample_order(values: Any, samples: Samples, name: str) -> Any:
    """A dict, or a pandas object whose index names the samples, is matched by ID. Others keep their order.

    Those may have a value for each of the input's individuals, or only for the selected ones.
    """
    if not isinstance(values, Mapping) and not hasattr(values, "iloc"):
        return of_chosen(values, samples.chosen)
    import pandas as pd

    table = pd.Series(dict(values)) if isinstance(values, Mapping) else values
    ids = [str(key) for key in table.index]
    if ids == samples.ids:
        return table
    shared, numbers = set(ids) & set(samples.ids), pd.api.types.is_integer_dtype(table.index)
    from_zero = table.index.equals(pd.RangeIndex(len(ids)))
    default_index = from_zero and table is values and table.index.name is None
    by_id = shared and len(set(ids)) == len(ids) and (not numbers or shared == set(samples.ids))
    if by_id and not (default_index and _only_counts_rows(len(ids), samples, name)):
        return table.set_axis(ids).astype(object).reindex(samples.ids)
    row_numbers = from_zero or (numbers and not shared)
    unnamed = numbered("sample", 0, len(samples if samples.chosen is None else samples.chosen))
    if row_numbers or samples.ids == of_chosen(unnamed, samples.chosen):
        return of_chosen(table, samples.chosen)
    raise InputError(
        f"{name}= is indexed by {some(ids)}, which do not name the samples ({some(samples.ids)}) once each. "
        "Index it by sample ID, or give a plain array in the samples' order."
    )
