"""The functions behind the commands."""

import difflib
import logging
import os
import tempfile
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from popstrata import keywords
from popstrata.candidates import AUTO, Candidates
from popstrata.driver import inputs
from popstrata.driver.interrupts import Interrupts
from popstrata.driver.pairs import scan_pairs
from popstrata.driver.progress import reporting
from popstrata.driver.report import draw_report, report_if_wanted
from popstrata.driver.runs import Run
from popstrata.errors import InputError
from popstrata.files import remove_partials
from popstrata.formats import ReadOptions
from popstrata.formats.structure.mainparams import read_mainparams
from popstrata.keywords import PathLike as PathLike
from popstrata.keywords import takes
from popstrata.result import Assignment, Result
from popstrata.settings import AssignOptions, PairOptions, Resources, Settings, Sheets, draw_seed
from popstrata.simulation import Scenario, Study, simulate_study, write_study

log = logging.getLogger("popstrata")


def _plain(value: Any) -> Any:
    return (
        os.fspath(value)
        if isinstance(value, os.PathLike)
        else value.item()
        if isinstance(value, np.generic)
        else value
    )


def _sorted_into(options: dict[str, Any], *kinds: Any) -> list[Any]:
    """Make each dataclass from the options that are its fields."""
    names = [{option.name for option in fields(kind)} for kind in kinds]
    if unknown := sorted(set(options).difference(*names)):
        known = sorted(set().union(*names))
        guess = "".join(f" Did you mean {name}?" for name in difflib.get_close_matches(unknown[0], known, 1))
        raise InputError(f"There is no option {unknown[0]}.{guess} The options are: {', '.join(known)}.")
    plain = {name: _plain(value) for name, value in options.items()}
    return [
        kind(**{name: plain[name] for name in own & set(plain)})
        for kind, own in zip(kinds, names, strict=True)
    ]


@takes(keywords.RunKeywords)
def run(
    genotypes: Any,
    *,
    K: int | str | Iterable[int] = AUTO,
    out: PathLike | None = None,
    labels: Any = None,
    overwrite: bool = False,
    **options: Any,
) -> Result:
    """Infer the populations and their causal loci. K is a number, several (`"1-8"`, `range(1, 9)`) or "auto".

    `genotypes` is a path, a list of paths, or an array of individuals by loci. `labels` has 1 for each case
    and 0 for each control. `out` is the folder for the results and their report, and `overwrite` replaces
    an earlier run there. Without `out` nothing is kept on disk.
    """
    groups, covariates, recessive = (
        None if isinstance(options.get(name), str | os.PathLike) else options.pop(name, None)
        for name in ("populations", "covar", "recessive")
    )
    arrays = inputs.Arrays(genotypes, labels, groups, covariates, options.pop("reference", None), recessive)
    candidates = Candidates(**{"K": _plain(K), "max_K": options.pop("max_K", Candidates.max_K)})
    settings, read_options, sheets, resources = _sorted_into(
        options | {"K": max(candidates.values or [np.size(options.get("expected_set_size", 1))])},
        *(Settings, ReadOptions, Sheets, Resources),
    )
    with reporting(resources.quiet):
        manifest = inputs.describe(arrays, settings, candidates, read_options, sheets)
        if out is not None:
            Run(Path(out), resources).start(manifest, arrays, overwrite)
            return _reported(out, resources)
        with tempfile.TemporaryDirectory(prefix="popstrata-") as folder:
            Run(Path(folder), resources, durable=False).start(manifest, arrays, overwrite)
            result = load(folder)
            result.detach()
    return result


@takes(keywords.ResumeKeywords)
def resume(folder: PathLike, *, sweeps: int | None = None, **options: Any) -> Result:
    """Continue a run, or extend it to `sweeps` in all with the same burn-in."""
    (resources,) = _sorted_into(options, Resources)
    with reporting(resources.quiet):
        Run(Path(folder), resources).resume(sweeps)
        return _reported(folder, resources)


def _reported(folder: PathLike, resources: Resources) -> Result:
    report_if_wanted(Path(folder), resources)
    return load(folder)


def report(folder: PathLike, *, memory: str | int | None = None, quiet: bool = False) -> Path:
    """Write a finished run's report.html and figures again, and return the page's path."""
    if not isinstance(folder, str | os.PathLike):
        raise InputError("A report needs the folder of a run. Give that run out=, and name it here.")
    with reporting(quiet):
        return draw_report(Path(folder), Resources(memory=memory, quiet=quiet))


@takes(keywords.PairKeywords)
def pairs(folder: PathLike, **options: Any) -> Result:
    """Test all pairs of loci for interaction, given a finished run. The result's `pairs` lists the best.

    A scan that was stopped continues when it is called again.
    """
    listing, resources = _sorted_into(options, PairOptions, Resources)
    with reporting(resources.quiet):
        scan_pairs(Path(folder), listing, resources)
        return _reported(folder, resources)


@takes(keywords.AssignKeywords)
def assign(
    folder: PathLike, genotypes: Any, out: PathLike | None = None, *, overwrite: bool = False, **options: Any
) -> Assignment:
    """Assign new individuals to the populations of the finished run in `folder`, which is not changed.

    `genotypes` is as for `run`. Without `out` nothing is kept on disk.
    """
    from popstrata.driver.assignment.assigner import Assigner  # only this command needs pandas from the start

    if not isinstance(folder, str | os.PathLike):
        raise InputError("Assigning needs the folder of a run. Give that run out=, and name it here.")
    own, read_options, resources = _sorted_into(options, AssignOptions, ReadOptions, Resources)
    with reporting(resources.quiet), tempfile.TemporaryDirectory(prefix="popstrata-") as scratch:
        place = Path(scratch if out is None else out)
        Assigner(Path(folder), place, own, resources).assign(genotypes, read_options, overwrite)
        assignment = Assignment(place)
        if out is None:
            assignment.detach()
    return assignment


def load(folder: PathLike) -> Result:
    """The results in a run's folder."""
    return Result(Path(folder))


@takes(keywords.ImportKeywords)
def import_(
    genotypes: Any, *, out: PathLike, labels: Any = None, overwrite: bool = False, **options: Any
) -> Path:
    """Write any supported input, with its labels, to a store that many runs can share."""
    read_options, sheets, resources = _sorted_into(options, ReadOptions, Sheets, Resources)
    if sheets.populations or sheets.covar or sheets.recessive:
        raise InputError(
            "A store does not take --populations, --covar or --recessive. Give them to `popstrata run`."
        )
    if Path(out).exists() and not overwrite:
        raise InputError(f"{out} already exists. Give another --out, or replace it with --overwrite.")
    remove_partials(Path(out))
    with reporting(resources.quiet), Interrupts() as interrupts:
        inputs.import_to(
            Path(out), genotypes, read_options, inputs.label_reader(sheets, labels), resources, interrupts
        )
        if read_options.mainparams and read_mainparams(Path(read_options.mainparams)).on("RECESSIVEALLELES"):
            log.warning(
                "A store does not keep the row of recessive alleles. Give them to runs with --recessive."
            )
        interrupts.check("once the store was complete")
    return Path(out)


@takes(keywords.SimulateKeywords)
def simulate(
    *, out: PathLike | None = None, seed: int | None = None, overwrite: bool = False, **scenario: Any
) -> Study:
    """Simulate a study, and with `out` write it there as PLINK files beside the truth.

    The defaults are the paper's scenario.
    """
    if (
        out is not None
        and not overwrite
        and (earlier := [*Path(out).glob("study.[bf][eia][dm]"), *Path(out).glob("truth*")])
    ):
        raise InputError(f"{earlier[0]} already exists. Give another --out, or replace it with --overwrite.")
    study = simulate_study(_sorted_into(scenario, Scenario)[0], draw_seed() if seed is None else seed)
    if out is not None:
        write_study(study, Path(out))
    return study
