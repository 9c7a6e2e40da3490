"""Genotypes and labels from NumPy arrays, pandas DataFrames and .npy files."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from popstrata.blocks import Block, snp_block
from popstrata.errors import InputError
from popstrata.formats.labels import parse_labels
from popstrata.formats.source import (
    MAX_ALLELES,
    Source,
    counted,
    loci_per_block,
    named_loci,
    numbered,
    plain_samples,
    some,
)
from popstrata.genotypes import CallBlock, Loci, Samples, offsets
from popstrata_kernels.arrays import I8, I64, Array
from popstrata_kernels.planes import ABSENT, MAX_PLOIDY, MISSING

_MAPPED_ROWS = 256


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
    return _source(array, lambda start, stop: array[:, start:stop], name, ids, names)


def open_npy(path: Path) -> Source:
    def mapped() -> Array:
        try:
            return np.lib.format.open_memmap(path, mode="r")  # type: ignore[no-any-return, no-untyped-call, unused-ignore]
        except (OSError, ValueError) as error:
            raise InputError(
                f"{path} is not a whole .npy file of numbers ({error}). Write it again with numpy.save."
            ) from error

    return _source(mapped(), lambda start, stop: mapped_columns(mapped, start, stop), str(path), None, None)


def mapped_columns(mapped: Callable[[], Array], start: int, stop: int) -> Array:
    """Columns of a file. Mapping it afresh for every few rows keeps its pages out of resident memory."""
    rows = range(0, len(mapped()), _MAPPED_ROWS)
    return np.concatenate([np.array(mapped()[row : row + _MAPPED_ROWS, start:stop]) for row in rows])


def _source(
    array: Array,
    columns: Callable[[int, int], Array],
    name: str,
    ids: list[str] | None,
    names: list[str] | None,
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
        step = loci_per_block(block_bytes, n * (3 * array.itemsize + 6 if dosages else ploidy * 48))
        for start in range(0, n_loci, step):
            stop = min(start + step, n_loci)
            values = _whole_numbers(columns(start, stop), start, name)
            block_names = names[start:stop] if names else numbered("locus", start, stop)
            if dosages:
                alleles = np.tile(np.array(["0", "1"], object), stop - start)
                loci = _unplaced(start, block_names, alleles, 2 * np.arange(stop - start + 1))
                yield snp_block(loci, values.T)
            else:
                yield code_block(np.ascontiguousarray(values.transpose(1, 2, 0)), start, block_names, name)

    kind = "dosages" if dosages else f"allele codes of ploidy {ploidy}"
    size = f"{counted(n, 'individual')} × {counted(n_loci, 'locus', 'loci')}"
    return Source(plain_samples(ids or numbered("sample", 0, n)), n_loci, f"{name}: {kind}, {size}", blocks)


def _whole_numbers(values: Array, start: int, name: str) -> Array:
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
        raise InputError(
            f"{name} has {values[(row, column, *copy)]} at {[row, start + column, *copy]}. {remedy}"
        )
    return whole


def dosage_calls(dosages: I8) -> I8:
    """Diploid calls from dosages[locus, individual], the copies of allele 1, negative where missing."""
    calls = np.empty((len(dosages), 2, dosages.shape[1]), np.int8)
    np.clip(dosages, np.int8(MISSING), np.int8(1), out=calls[:, 0])
    np.clip(dosages >> 1, np.int8(MISSING), np.int8(1), out=calls[:, 1])
    return calls


def code_block(codes: Array, start: int, names: Sequence[str], source: str) -> CallBlock:
    """A block from codes[locus, copy, individual]: numbers that name alleles, or MISSING or ABSENT."""
    flat = codes.reshape(len(codes), -1)
    span = max(int(flat.max()), 0) + 1 - ABSENT
    keys = flat + (np.arange(len(flat)) * span - ABSENT)[:, None]
    if span <= flat.shape[1]:
        seen = np.zeros(len(flat) * span, np.bool_)
        seen[keys] = True
        distinct, rank = np.flatnonzero(seen), (np.cumsum(seen) - 1)[keys]
    else:  # a table of every possible code would outgrow the block
        distinct, rank = np.unique(keys, return_inverse=True)
    locus, code = distinct // span, distinct % span + ABSENT
    counts = np.bincount(locus[code >= 0], minlength=len(flat))
    if counts.max() > MAX_ALLELES:
        raise InputError(
            f"{source} has {counts.max():,} alleles at {names[int(counts.argmax())]}, and the limit is "
            f"{MAX_ALLELES:,}. Check that this column is a locus."
        )
    allele_start = offsets(counts)
    symbol = np.where(code < 0, code, np.cumsum(code >= 0) - 1 - allele_start[locus])
    calls = symbol.astype(np.int8 if counts.max() <= 127 else np.int16)[rank].reshape(codes.shape)
    return CallBlock(_unplaced(start, names, code[code >= 0].astype(str).astype(object), allele_start), calls)


def _unplaced(start: int, names: Sequence[str], alleles: Array, allele_start: I64) -> Loci:
    chromosomes, positions = np.full(len(names), "", object), np.zeros(len(names), np.int64)
    return named_loci(start, np.array(names, object), chromosomes, positions, alleles, allele_start)


def labels_from_array(values: Any, n: int) -> I8:
    """Labels for n individuals from 0/1, 1/2, booleans or words. NaN and negative numbers are missing."""
    array: Array = np.ma.asarray(values, dtype=object)
    if array.shape not in ((n,), (n, 1)):
        raise InputError(
            f"The labels have shape {array.shape}, but there are {counted(n, 'individual')}. "
            "Give one label for each individual, in the order of the genotypes."
        )
    cells = [str(value) for value in array.ravel().tolist()]
    # Only whole numbers are codes for missing, so that a centred quantitative trait is still noticed.
    cells = ["" if cell[:1] == "-" and cell[1:].removesuffix(".0").isdigit() else cell for cell in cells]
    return parse_labels(cells, "The array of labels", lambda i: f"index {i}")


def groups_from_array(values: Any, n: int) -> list[str]:
    """Group names, with "" for those that are missing."""
    import pandas as pd

    if np.ndim(values) != 1 or len(values) != n:
        raise InputError(
            f"populations= needs one value for each of the {counted(n, 'individual')}, or a sheet."
        )
    return ["" if pd.isna(value) else str(value) for value in values]


def in_sample_order(values: Any, samples: Samples, name: str) -> Any:
    """A dict, or a pandas object whose index names the samples, is matched by ID. Others keep their order."""
    if not isinstance(values, Mapping) and not hasattr(values, "iloc"):
        return values
    import pandas as pd

    table = pd.Series(dict(values)) if isinstance(values, Mapping) else values
    ids = [str(key) for key in table.index]
    if ids == samples.ids:
        return table
    shared, numbers = set(ids) & set(samples.ids), pd.api.types.is_integer_dtype(table.index)
    if shared and len(set(ids)) == len(ids) and (not numbers or shared == set(samples.ids)):
        return table.set_axis(ids).astype(object).reindex(samples.ids)
    row_numbers = table.index.equals(pd.RangeIndex(len(ids))) or (numbers and not shared)
    if row_numbers or samples.ids == numbered("sample", 0, len(samples)):
        return table
    raise InputError(
        f"{name}= is indexed by {some(ids)}, which do not name the samples ({some(samples.ids)}) once each. "
        "Index it by sample ID, or give a plain array in the samples' order."
    )
