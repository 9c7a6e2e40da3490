"""From any supported input to a store."""

import contextlib
import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from popstrata import store
from popstrata.blocks import Block, PackedBlock, of_individuals, packed
from popstrata.errors import InputError
from popstrata.formats import ReadOptions, arrays, bed, ped, plink, structure, vcf
from popstrata.formats.detect import HDF5_SIGNATURE, detect_format
from popstrata.formats.labels import describe_labels
from popstrata.formats.source import Source, counted, some
from popstrata.formats.text import first_bytes
from popstrata.genotypes import UNLABELLED, Samples
from popstrata_kernels.arrays import I8

log = logging.getLogger("popstrata")


def is_store(path: Path) -> bool:
    """Whether this is an HDF5 file. Opening it as a Store says what is wrong with a foreign or cut one."""
    return path.is_file() and first_bytes(path, len(HDF5_SIGNATURE)) == HDF5_SIGNATURE


def input_files(inputs: Any) -> list[Path]:
    """Every file that the inputs stand for, each once. An array stands for none."""
    return list(dict.fromkeys(file for path in _paths(inputs) for file in _files(path)))


def write_store(
    inputs: Any,
    out: Path,
    options: ReadOptions,
    *,
    block_bytes: int,
    labels_for: Callable[[Samples], I8] | None = None,
    progress: Callable[[int, int | None], None] | None = None,
) -> None:
    """Import paths, or an array, to a store at `out`, with about `block_bytes` of working memory.

    `labels_for` is called before the genotypes are read, and its result replaces the input's own labels.
    Without it, own labels that are not case/control are an error. `progress` gets the loci done and, where
    it is known, their total.
    """
    if out.exists() and any(file.exists() and out.samefile(file) for file in input_files(inputs)):
        raise InputError(f"{out} is one of the inputs. Choose another name for the store.")
    if out.is_dir() or not out.parent.is_dir() or not os.access(out.parent, os.W_OK):
        raise InputError(f"Cannot write {out}. Name a file in a folder that exists and is writable.")
    source = _open(inputs, options, out.parent)
    samples = source.samples
    log.info("Reading %s", source.description)
    _report_repeats(samples)
    if labels_for is not None:
        samples = replace(samples, labels=labels_for(samples))
    elif source.label_problem:
        raise InputError(f"{source.label_problem} Or give other labels with --pheno, or use --no-labels.")
    labelled = (samples.labels != UNLABELLED).any()
    if source.label_problem and not labelled:
        log.warning("No labels are used. %s", source.label_problem)
    n_loci = 0

    def read() -> Iterator[PackedBlock]:
        nonlocal n_loci
        for block in source.blocks(block_bytes):
            n_loci += len(block.loci)
            yield packed(block)
            if progress is not None:
                progress(n_loci, source.n_loci)
        if not n_loci:
            raise InputError(f"There are no loci in {source.description}. Check the filters that made it.")

    with contextlib.closing(read()) as blocks:  # type: ignore[type-var]
        store.write(out, samples, blocks, source.description, block_bytes)
    log.info(
        "Read %s at %s: %s",
        counted(len(samples), "individual"),
        counted(n_loci, "locus", "loci"),
        describe_labels(samples.labels) if labelled else "no labels",
    )


def _paths(inputs: Any) -> list[Path]:
    items = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    if isinstance(items, Sequence) and all(isinstance(item, str | os.PathLike) for item in items):
        if not items:
            raise InputError("No input was given. Name a genotype file.")
        return [Path(item) for item in items]
    return []


def _files(path: Path) -> list[Path]:
    if not path.is_file():
        detect_format(path)  # says what is wrong with a path that is no prefix either
    kind = plink.set_kind(path)
    return plink.file_set(path, kind) if kind else [path]


def _open(inputs: Any, options: ReadOptions, scratch: Path) -> Source:
    # A pattern such as cohort.* names one set three times.
    paths = list({_files(path)[0].resolve(): path for path in _paths(inputs)}.values())
    formats = [detect_format(path, options.format) for path in paths]
    for name, value in vars(options).items():
        if value is not None and name != "format" and "structure" not in formats:
            raise InputError(
                f"--{name.replace('_', '-')} applies only to files in STRUCTURE format. Leave it out."
            )
    if not paths:
        return arrays.open_array(inputs)
    readers: dict[str, Callable[[Path], Source]] = {
        "bed": bed.open_bed,
        "ped": lambda path: ped.open_ped(path, scratch),
        "vcf": vcf.open_vcf,
        "npy": arrays.open_npy,
        "structure": lambda path: structure.open_structure(path, options, scratch),
    }
    sources = [readers[name](path) for path, name in zip(paths, formats, strict=True)]
    return sources[0] if len(sources) == 1 else _joined(paths, sources)


def _joined(paths: list[Path], sources: list[Source]) -> Source:
    """The loci of several files, for the first file's samples."""
    first = sources[0]
    columns = [
        _columns(first.samples, source.samples, paths[0], path)
        for path, source in zip(paths, sources, strict=True)
    ]

    def blocks(block_bytes: int) -> Iterator[Block]:
        for source, order in zip(sources, columns, strict=True):
            for block in source.blocks(block_bytes):
                yield block if order is None else of_individuals(block, np.array(order))

    counts = [source.n_loci for source in sources]
    return replace(
        first,
        n_loci=None if None in counts else sum(filter(None, counts)),
        description=f"{first.description}, and {counted(len(paths) - 1, 'more file')} of their loci",
        blocks=blocks,
    )


def _columns(wanted: Samples, given: Samples, first: Path, path: Path) -> list[int] | None:
    """Where each wanted sample is among those given, or None if the order is the same."""
    unique = len(set(wanted.ids)) == len(wanted)
    ours, theirs = (s.ids if unique else _full_names(s) for s in (wanted, given))
    if ours == theirs:
        return None
    column = {name: i for i, name in enumerate(theirs)}
    if sorted(ours) != sorted(theirs) or len(column) < len(theirs):
        odd = sorted(set(ours) ^ set(theirs))
        raise InputError(
            f"{path} and {first} do not hold the same individuals"
            + (f": only one of them has {some(odd)}" if odd else ", each once")
            + ". Files that are read together must differ only in their loci."
        )
    return [column[name] for name in ours]


def _full_names(samples: Samples) -> list[str]:
    return [f"{family} {name}".strip() for family, name in zip(samples.families, samples.ids, strict=True)]


def _report_repeats(samples: Samples) -> None:
    repeated = [name for name, count in Counter(_full_names(samples)).items() if count > 1]
    if repeated:
        log.warning("Some IDs are repeated, and are kept as separate individuals: %s", some(repeated))
