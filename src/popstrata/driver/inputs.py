"""Brings a run's inputs into a store, checks that they can be analysed, and later that they are unchanged."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from popstrata.candidates import Candidates
from popstrata.driver.budget import import_bytes, spare_bytes
from popstrata.driver.interrupts import Interrupts
from popstrata.driver.manifest import Manifest
from popstrata.driver.progress import Progress
from popstrata.errors import InputError
from popstrata.files import file_digest
from popstrata.formats import ReadOptions
from popstrata.formats.arrays import groups_from_array, in_sample_order, labels_from_array
from popstrata.formats.covariate_checks import check_covariates
from popstrata.formats.covariate_coding import Covariates
from popstrata.formats.covariates import covariates_from_array, read_covariates
from popstrata.formats.labels import describe_labels
from popstrata.formats.sheets import read_groups, read_labels
from popstrata.formats.source import counted
from popstrata.genotypes import CASE, CONTROL, UNLABELLED, Samples
from popstrata.importing import input_files, own_store, write_store
from popstrata.sampler.candidates import LARGEST_SCANNED_SET
from popstrata.sampler.sets import SetSpace
from popstrata.settings import Resources, Settings, Sheets
from popstrata.store import BYTES_A_LOCUS, Store
from popstrata_kernels.arrays import I8

log = logging.getLogger("popstrata")

MOST_SETS_A_SEARCH, MOST_SETS_A_RUN = 2e10, 2e13
"""At tens of nanoseconds a set or more: about an hour, and about a month."""
_SMALL_INDEX_BYTES = 1 << 25  # within what the budget sets aside for results


@dataclass(frozen=True)
class Arrays:
    """Inputs that were given in memory, and so cannot be read again."""

    genotypes: Any = None
    labels: Any = None
    groups: Any = None
    covariates: Any = None
    reference: Any = None
    recessive: Any = None


def describe(
    arrays: Arrays, settings: Settings, candidates: Candidates, read_options: ReadOptions, sheets: Sheets
) -> Manifest:
    files = [path.absolute() for path in input_files(arrays.genotypes)]
    store = own_store(files, read_options)
    paths = {name: getattr(sheets, name) for name in ("pheno", "covar", "populations", "recessive")}
    named = [Path(path) for path in (*paths.values(), *read_options.files.values()) if path]
    for path in named:
        if not path.is_file():
            raise InputError(f"There is no file {path}. Check the path.")
    has_covariates = sheets.covar or arrays.covariates is not None
    if sheets.covar_categorical and not has_covariates:
        raise InputError("--covar-categorical names columns, but of no sheet. Give --covar too.")
    if has_covariates and settings.method == "paper":
        raise InputError("The paper's algorithm cannot use covariates. Leave out --covar or --method paper.")
    if candidates.is_grid and len(settings.expected_set_size) > 1:
        raise InputError("--expected-set-size has a value for each population. Give one value, or one -K.")
    digests = {str(path.absolute()): file_digest(path) for path in files * (not store) + named}
    sheets = replace(sheets, **{name: _absolute(path) for name, path in paths.items()})  # type: ignore[arg-type]
    read_options = replace(
        read_options, **{name: _absolute(path) for name, path in read_options.files.items()}
    )  # type: ignore[arg-type]
    in_memory = not files or any(given is not None for given in list(vars(arrays).values())[1:])
    return Manifest(
        settings,
        candidates,
        read_options,
        sheets,
        list(map(str, files)),
        digests,
        store and str(store.resolve()),
        in_memory,
    )


def _absolute(path: str | None) -> str | None:
    return path and str(Path(path).absolute())


def label_reader(sheets: Sheets, given: Any = None) -> Callable[[Samples], I8] | None:
    """What replaces the genotype file's own labels, if anything does."""
    if given is not None and (sheets.pheno or sheets.no_labels):
        raise InputError("labels= was given together with pheno= or no_labels=. Give only one of them.")
    if sheets.no_labels:
        return lambda samples: np.full(len(samples), UNLABELLED, np.int8)
    if given is not None:
        return lambda samples: labels_from_array(in_sample_order(given, samples, "labels"), len(samples))
    if pheno := sheets.pheno:
        return lambda samples: read_labels(Path(pheno), sheets.pheno_name, samples)
    return None


def import_to(
    path: Path,
    source: Any,
    options: ReadOptions,
    labels_for: Callable[[Samples], I8] | None,
    resources: Resources,
    interrupts: Interrupts,
) -> None:
    progress = Progress("loci read")

    def show(done: int, total: int | None) -> None:
        interrupts.check("while importing")
        progress.show(done, total)

    write_store(
        source,
        path,
        options,
        block_bytes=import_bytes(resources),
        labels_for=labels_for,
        progress=show,
        check_room=_room_checker(resources),
    )


def _room_checker(resources: Resources) -> Callable[[int], None]:
    """Genotypes are streamed, but a store's index is held whole."""
    room = max(spare_bytes(resources), _SMALL_INDEX_BYTES)

    def check(n_loci: int) -> None:
        if (needed := n_loci * BYTES_A_LOCUS) > room:
            raise InputError(
                f"An import of {n_loci:,} loci needs about {needed >> 20:,}M of memory for their index, and "
                f"has {room >> 20:,}M to spare. Give --memory with more, or select loci with --chr, "
                "--extract or --maf."
            )

    return check


def groups_of(samples: Samples, sheets: Sheets, given: Any) -> list[str]:
    if given is None:
        return (
            read_groups(Path(sheets.populations), sheets.populations_name, samples)
            if sheets.populations
            else samples.groups
        )
    return groups_from_array(in_sample_order(given, samples, "populations"), len(samples))


def covariates_of(samples: Samples, sheets: Sheets, given: Any) -> Covariates | None:
    if sheets.covar is None and given is None:
        return None
    if (samples.labels == UNLABELLED).all():
        raise InputError("There are covariates but no labels. Give --pheno, or leave out --covar.")
    if sheets.covar:
        same_sheet = (
            sheets.pheno and Path(sheets.pheno).exists() and Path(sheets.covar).samefile(sheets.pheno)
        )
        label = sheets.pheno_name if same_sheet else None
        found = read_covariates(
            Path(sheets.covar), sheets.covar_name, samples, sheets.covar_categorical, label
        )
    else:
        found = covariates_from_array(given, samples, sheets.covar_categorical)
    return check_covariates(found, samples.labels, sheets.covar or "covar=")


def check_samples(samples: Samples, manifest: Manifest) -> None:
    settings, source = manifest.settings, manifest.inputs[0] if manifest.inputs else "the genotype array"
    if len(samples) < settings.K:
        raise InputError(
            f"-K is {settings.K}, but {source} has only {len(samples)} individuals. Give a smaller -K."
        )
    if (samples.labels == CASE).any() != (samples.labels == CONTROL).any():
        place = manifest.sheets.pheno or "labels="
        only = "cases" if (samples.labels == CASE).any() else "controls"
        raise InputError(
            f"The labels for these samples in {place} are only {only} ({describe_labels(samples.labels)}). "
            "Give labels with both cases and controls with --pheno, or use --no-labels to only cluster."
        )


def without_placeholders(samples: Samples, manifest: Manifest, given: Any) -> Samples:
    """A genotype file in which everyone is a case, or everyone a control, holds no trait."""
    own = given is None and not manifest.sheets.pheno
    if not own or (samples.labels == CASE).any() == (samples.labels == CONTROL).any():
        return samples
    log.info(
        f"The file's own labels are all alike ({describe_labels(samples.labels)}), so the run only clusters"
    )
    return replace(samples, labels=np.full(len(samples), UNLABELLED, np.int8))


def check_search(store: Store, space: SetSpace, settings: Settings) -> None:
    if settings.use_populations == "known" and (ploidy := store.ploidy.max(initial=1)) > 2:
        raise InputError(
            f"--use-populations known models migrants of ploidy 1 or 2, and these calls have up to {ploidy} "
            "copies. Give --use-populations locations, or --frequencies-from reference --start populations."
        )
    paper = settings.method == "paper"
    searches = settings.K * settings.chains * (settings.sweeps or 1) if paper and settings.K > 1 else 1
    n_sets = np.cumsum(space.counts[: None if paper else LARGEST_SCANNED_SET + 1])
    feasible = (n_sets <= MOST_SETS_A_SEARCH) & (n_sets * searches <= MOST_SETS_A_RUN)
    if not feasible.all():
        raise InputError(
            f"With --max-set-size {settings.max_set_size} and --window {settings.window} there are "
            f"{n_sets[-1]:.1e} sets ({store.description}), and {counted(searches, 'search', 'searches')} of "
            f"them would never finish. Give --max-set-size {max(feasible.sum() - 1, 0)}, "
            f"or a smaller --window{' or --sweeps' * (searches > 1)}."
        )


def check_sources_unchanged(manifest: Manifest) -> None:
    """A source that is gone does no harm once it has been imported."""
    for name, digest in manifest.files.items():
        if Path(name).exists() and file_digest(Path(name), digest) != digest:
            other = ", or move it aside to go on with the data as they were" if manifest.digests else ""
            raise InputError(
                f"{name} has changed since the run began. Restore it{other}, or start a new run."
            )


def check_store_unchanged(path: Path, manifest: Manifest) -> None:
    if not path.exists():
        raise InputError(f"The run's genotypes, {path}, are gone. Put them back there, or start a new run.")
    with Store(path) as store:
        if changed := store.changed_parts(manifest.digests):
            raise InputError(
                f"The {' and '.join(changed)} in {path} have changed since the run began. "
                "Restore it, or start a new run."
            )
