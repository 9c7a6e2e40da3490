"""From any supported input to a store."""

import contextlib
import logging
import os
from collections import ChainMap, Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from popstrata import store
from popstrata.blocks import Block, of_individuals
from popstrata.errors import InputError
from popstrata.formats import (
    ReadOptions,
    allel,
    arrays,
    bed,
    genalex,
    genepop,
    ped,
    pgen,
    plink,
    stored,
    structure,
    vcf,
)
from popstrata.formats.detect import check_readable, detect_format, is_store
from popstrata.formats.labels import describe_labels
from popstrata.formats.selection import Selection
from popstrata.formats.sheets import report_spellings
from popstrata.formats.source import MAX_INDIVIDUALS, MAX_LOCI, Source, check_size, counted, some
from popstrata.genotypes import UNLABELLED, Samples
from popstrata_kernels.arrays import I8

log = logging.getLogger("popstrata")


__all__ = ["input_files", "is_store", "own_store", "write_store"]


def own_store(files: list[Path], options: ReadOptions) -> Path | None:
    """The store that can be used as it is, if the input is one."""
    return files[0] if len(files) == 1 and is_store(files[0]) and not options.selects else None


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
    check_room: Callable[[int], None] = lambda _: None,
) -> None:
    """Import paths, or an array, to a store at `out`, with about `block_bytes` of working memory.

    `labels_for` is called before the genotypes are read, and its result replaces the input's own labels.
    Without it, own labels that are not case/control are an error. `progress` gets the loci done and, where
    it is known, their total. `check_room` gets the fewest loci that the store will have, as that grows.
    """
    if out.exists() and any(file.exists() and out.samefile(file) for file in input_files(inputs)):
        raise InputError(f"{out} is one of the inputs. Choose another name for the store.")
    if out.is_dir() or not out.parent.is_dir() or not os.access(out.parent, os.W_OK):
        raise InputError(f"Cannot write {out}. Name a file in a folder that exists and is writable.")
    source = _open(inputs, options, out.parent)
    log.info("Reading %s", source.description)
    check_size(source.description, len(source.samples), MAX_INDIVIDUALS, "individuals")
    check_size(source.description, source.n_loci or 0, MAX_LOCI, "loci")
    check_room(0 if options.selects else source.n_loci or 0)

    def advanced(done: int, total: int | None) -> None:
        check_room(selection.n_passed)
        if progress:
            progress(done, total)

    selection = Selection(source, options, block_bytes, advanced)
    samples = selection.listed_samples()
    _report_repeats(samples)
    report_spellings(samples.groups, "The genotype file")
    if labels_for is not None:
        samples = replace(samples, labels=labels_for(samples))
    elif source.label_problem:
        raise InputError(f"{source.label_problem} Or give other labels with --pheno, or use --no-labels.")
    labelled = (samples.labels != UNLABELLED).any()
    if source.label_problem and not labelled:
        log.warning("No labels are used. %s", source.label_problem)
    samples = selection.called_samples(samples)

    def outcome() -> store.Provenance:
        description = ". ".join(filter(None, [source.description, selection.in_words()]))
        return store.Provenance(description, *selection.places())

    with contextlib.closing(selection.blocks()) as blocks:  # type: ignore[type-var]
        store.write(out, samples, blocks, outcome, block_bytes)
    for remark in filter(None, [*source.remarks.values(), selection.in_words()]):
        log.info("%s", remark)
    log.info(
        "Read %s at %s: %s",
        counted(len(samples), "individual"),
        counted(selection.n_passed, "locus", "loci"),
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
    check_readable(path)
    kind = plink.set_kind(path)
    return plink.file_set(path, kind) if kind else [path]


def _open(inputs: Any, options: ReadOptions, scratch: Path) -> Source:
    # A pattern such as cohort.* names one set three times.
    paths = list({_files(path)[0].resolve(): path for path in _paths(inputs)}.values())
    formats = [detect_format(path, options.format) for path in paths]
    options.check_for(formats)
    if not paths:
        return arrays.open_array(inputs)
    readers: dict[str, Callable[[Path], Source]] = {
        "bed": bed.open_bed,
        "ped": lambda path: ped.open_ped(path, scratch),
        "pgen": lambda path: pgen.open_pgen(path, options.hard_call_threshold),
        "vcf": lambda path: vcf.open_vcf(path, options.hard_call_threshold),
        "genepop": lambda path: genepop.open_genepop(path, options.ploidy, scratch),
        "genalex": lambda path: genalex.open_genalex(path, options, scratch),
        "allel": lambda path: allel.open_allel(path, scratch),
        "store": stored.open_store,
        "npy": lambda path: arrays.open_npy(path, scratch),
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
        remarks=ChainMap(*(source.remarks for source in reversed(sources))),  # type: ignore[arg-type]
        input_index=None,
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
