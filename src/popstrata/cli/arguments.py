"""The commands and their arguments. Nothing here imports NumPy, so that `--help` answers at once."""

import argparse
from collections.abc import Callable, Collection
from dataclasses import fields
from typing import Any, NamedTuple, NoReturn

import popstrata
from popstrata.candidates import Candidates
from popstrata.cli.fields import Groups
from popstrata.errors import InputError
from popstrata.formats import ReadOptions
from popstrata.settings import AssignOptions, PairOptions, Resources, Settings, Sheets

_MAIN, _MACHINE = "main options", "machine and output, which change no result"
# Options that are not named here follow, in the group of their dataclass.
_FIRST_OF_RUN = {
    _MAIN: "genotypes out K pheno pheno_name covar covar_name populations populations_name seed overwrite",
    _MACHINE: "threads memory no_report quiet",
    "labels and groups": "no_labels prevalence",
    "model": "method ancestry max_K",
    "length of the chains": "sweeps burn_in thin chains start",
    "causal sets and tests": "max_set_size window expected_set_size max_signals correction",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def _add_output(groups: Groups, placeholder: str, text: str, required: bool = True) -> None:
    groups.add(_MAIN, "--out", text, metavar=placeholder, required=required)
    groups.add(_MAIN, "--overwrite", "replace what an earlier command left there", action="store_true")


def _add_input(groups: Groups, without: Collection[str] = ()) -> None:
    text = "genotypes: PLINK, VCF, BCF, STRUCTURE or another supported format, or a store"
    groups.add(_MAIN, "genotypes", text, metavar="INPUT", nargs="+")
    groups.add_fields("labels and groups", Sheets, without)
    groups.add_fields("reading, where the file leaves doubt", ReadOptions)


def _add_machine(groups: Groups, names: str) -> None:
    unused = {option.name for option in fields(Resources)} - set(names.split())
    groups.add_fields(_MACHINE, Resources, unused)


def _run(groups: Groups) -> None:
    _add_output(groups, "DIR", "the run's folder")
    _add_input(groups)
    groups.add_fields("model", Candidates)
    groups.add_fields("model", Settings, without=("K",))
    groups.add_fields(_MACHINE, Resources)


def _resume(groups: Groups) -> None:
    groups.add(_MAIN, "folder", "the run's folder", metavar="DIR")
    groups.add(_MAIN, "--sweeps", "extend to this many in all, with the same burn-in", metavar="N", type=int)
    groups.add_fields(_MACHINE, Resources)


def _report(groups: Groups) -> None:
    groups.add(_MAIN, "folder", "the folder of a finished run", metavar="DIR")
    _add_machine(groups, "memory quiet")


def _pairs(groups: Groups) -> None:
    groups.add(_MAIN, "folder", "the folder of a finished run with labels", metavar="DIR")
    groups.add_fields("listing", PairOptions)
    _add_machine(groups, "threads memory checkpoint_every scheduler no_report quiet")


def _assign(groups: Groups) -> None:
    groups.add(_MAIN, "folder", "the folder of a finished run, which is not changed", metavar="DIR")
    _add_output(groups, "DIR2", "the folder for the new individuals' tables")
    groups.add_fields("assignment", AssignOptions)
    _add_input(groups, without=[option.name for option in fields(Sheets)])
    _add_machine(groups, "threads memory quiet")


def _import(groups: Groups) -> None:
    _add_output(groups, "FILE.h5", "the store")
    _add_input(groups, without=("populations", "populations_name", "recessive"))
    _add_machine(groups, "memory quiet")


def _simulate(groups: Groups) -> None:
    from popstrata.simulation import Scenario

    _add_output(groups, "DIR", "the folder for the PLINK files and the truth")
    groups.add(_MAIN, "--seed", "random seed (default: drawn, and in truth.json)", metavar="N", type=int)
    groups.add_fields("scenario", Scenario, spaced_lists=True)


def _demo(groups: Groups) -> None:
    _add_output(groups, "DIR", "keep the study, the results and their report here", required=False)
    groups.add(_MAIN, "--seed", "simulate another study", metavar="N", type=int)
    _add_machine(groups, "threads memory no_report quiet")


def _structure(groups: Groups) -> None:
    for letter, name, kind, text in (
        ("m", "mainparams", str, "the file of main parameters (default: mainparams)"),
        ("e", "extraparams", str, "the file of extra parameters (default: extraparams)"),
        ("s", "stratparams", str, "accepted and not read, as in STRUCTURE"),
        ("K", "K", int, "overrides MAXPOPS"),
        ("L", "loci", int, "overrides NUMLOCI"),
        ("N", "individuals", int, "overrides NUMINDS"),
        ("i", "genotypes", str, "overrides INFILE"),
        ("o", "out", str, "overrides OUTFILE, to which _f and _q are added"),
        ("D", "seed", int, "overrides SEED and RANDOMIZE"),
    ):
        placeholder = "N" if kind is int else "FILE"
        groups.add("STRUCTURE's flags", f"-{letter}", text, dest=name, type=kind, metavar=placeholder)
    _add_machine(groups, "threads memory checkpoint_every quiet")


class Command(NamedTuple):
    summary: str
    usage: str
    add_arguments: Callable[[Groups], None]
    examples: dict[str, str]  # what for, and the arguments


COMMANDS = {
    "demo": Command(
        "simulate a small study, analyse it, and say how close it came",
        "[--out DIR]",
        _demo,
        {"Keep the results, and open demo1/report.html": "--out demo1"},
    ),
    "run": Command(
        "infer populations and their causal loci",
        "INPUT... --out DIR",
        _run,
        {
            "Populations and causal loci": "cohort.bed --pheno traits.csv --pheno-name asthma --out run1",
            "Ancestry at each K, with replicates": "cattle.str -K 1-8 --out cattle",
            "Maximum-likelihood ancestry, quickly": "chr*.vcf.gz -K 5 --method point --out run2",
        },
    ),
    "resume": Command(
        "continue or extend a run",
        "DIR",
        _resume,
        {"After an interruption": "run1", "Run on": "run1 --sweeps 40000"},
    ),
    "report": Command(
        "write a run's report.html and figures again",
        "DIR",
        _report,
        {"After a run with --no-report": "run1"},
    ),
    "pairs": Command(
        "test all pairs of loci for interaction, given a finished run",
        "DIR",
        _pairs,
        {"List the pairs up to a p-value": "run1 --max-p 1e-6"},
    ),
    "assign": Command(
        "assign new individuals to a finished run's populations",
        "DIR INPUT... --out DIR2",
        _assign,
        {"From a VCF with some of the run's loci": "run1 new.vcf.gz --out new1"},
    ),
    "import": Command(
        "write genotypes to a store that many runs can share",
        "INPUT... --out FILE.h5",
        _import,
        {"One file a chromosome": "chr*.vcf.gz --pheno traits.csv --out cohort.h5"},
    ),
    "simulate": Command(
        "write a simulated study as PLINK files, with its truth",
        "--out DIR",
        _simulate,
        {"With drift at all loci": "--out study --individuals 600 --fst 0.01"},
    ),
    "structure": Command(
        "run STRUCTURE's parameter files, and write its result files",
        "[-m FILE] [-e FILE]",
        _structure,
        {"With mainparams and extraparams in this folder": "-K 3 -o k3_1"},
    ),
}
_FIRST_STEPS = """\
first steps:
  popstrata demo --out demo1             then open demo1/report.html
  popstrata run cohort.bed --out run1    your own genotypes
  popstrata run --help                   a command's options and examples"""


def parse(words: list[str]) -> dict[str, Any]:
    """The command and the options that were given. Defaults belong to the functions."""
    style: dict[str, Any] = {"formatter_class": argparse.RawDescriptionHelpFormatter}
    parser = _Parser(prog="popstrata", description=popstrata.__doc__, epilog=_FIRST_STEPS, **style)
    parser.add_argument("--version", action="version", version=popstrata.__version__)
    commands = parser.add_subparsers(title="commands", dest="command", required=True, metavar="COMMAND")
    for name, (summary, usage, add_arguments, examples) in COMMANDS.items():
        shown = "\n".join(f"  # {aim}\n  popstrata {name} {rest}" for aim, rest in examples.items())
        command = commands.add_parser(
            name,
            help=summary,
            usage=f"%(prog)s {usage} [options]",
            description=f"{summary[0].upper()}{summary[1:]}.\n\nexamples:\n{shown}",
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
            **style,
        )
        if [name] == words[:1]:  # the others would load libraries for nothing
            groups = Groups(_FIRST_OF_RUN if name == "run" else None)
            add_arguments(groups)
            groups.give_to(command)
    return vars(parser.parse_args(words))
