"""The commands' arguments. Most are made from the fields of the option dataclasses."""

import argparse
import types
import typing
from collections.abc import Callable, Collection
from dataclasses import fields
from typing import Any, NoReturn

import popstrata
from popstrata.candidates import Candidates
from popstrata.errors import InputError
from popstrata.options import flag
from popstrata.settings import AssignOptions, PairOptions, Resources, Settings, Sheets


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def numbers(text: str) -> tuple[float, ...]:
    return tuple(map(float, text.split(",")))


class _Joined(argparse.Action):
    """Lists may be written 1,2 or 1 2."""

    def __call__(self, _: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        setattr(namespace, self.dest, sum(values, ()))


def _add_fields(
    parser: argparse.ArgumentParser, title: str, kind: Any, without: Collection[str] = ()
) -> None:
    groups: dict[str, Any] = {}
    for option in fields(kind):
        if option.name in without or option.metadata.get("python_only"):
            continue
        own_title = option.metadata.get("group", title)
        group = groups[own_title] = groups.get(own_title) or parser.add_argument_group(own_title)
        value_type: Any = (
            typing.get_args(option.type)[0] if isinstance(option.type, types.UnionType) else option.type
        )
        details = {key: option.metadata[key] for key in ("choices", "required") if key in option.metadata}
        if value_type is bool:
            details["action"] = "store_true"
        elif typing.get_origin(value_type) is tuple:
            details |= {"type": numbers, "metavar": "X,Y"}
            # A list with spaces would swallow an input file that follows it.
            details |= {} if kind is Settings else {"nargs": "+", "action": _Joined}
        else:
            placeholder = {int: "N", float: "X"}.get(value_type, option.name.split("_")[-1].upper())
            details |= {"type": value_type, "metavar": None if "choices" in details else placeholder}
        shown = " ".join(map(str, option.default)) if isinstance(option.default, tuple) else option.default
        text = option.metadata["help"] + (
            f" (default: {shown})" if shown not in (None, "") and shown is not False else ""
        )
        group.add_argument(flag(option), dest=option.name, help=text.replace("%", "%%"), **details)


def _add_output(parser: argparse.ArgumentParser, placeholder: str, text: str, required: bool = True) -> None:
    parser.add_argument("--out", metavar=placeholder, required=required, help=text)
    parser.add_argument("--overwrite", action="store_true", help="replace what an earlier command left there")


def _add_input(parser: argparse.ArgumentParser, without: Collection[str] = ()) -> None:
    from popstrata.formats import ReadOptions

    parser.add_argument(
        "genotypes",
        metavar="INPUT",
        nargs="+",
        help="PLINK bed, VCF or BCF, STRUCTURE format, .npy or a store",
    )
    _add_fields(parser, "labels and groups", Sheets, without)
    _add_fields(parser, "reading, where the file leaves doubt", ReadOptions)


def _run(parser: argparse.ArgumentParser) -> None:
    _add_output(parser, "DIR", "the run's folder")
    _add_fields(parser, "number of populations", Candidates)
    _add_fields(parser, "model and chains", Settings, without=("K",))
    _add_input(parser)
    _add_fields(parser, "machine", Resources)


def _resume(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the run's folder")
    parser.add_argument(
        "--sweeps", metavar="N", type=int, help="extend to this many in all, with the same burn-in"
    )
    _add_fields(parser, "machine", Resources)


def _pairs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the folder of a finished run with labels")
    _add_fields(parser, "listing", PairOptions)
    _add_fields(parser, "machine", Resources)


def _assign(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the folder of a finished run, which is not changed")
    _add_output(parser, "DIR2", "the folder for the new individuals' tables")
    _add_fields(parser, "assignment", AssignOptions)
    _add_input(parser, without=[option.name for option in fields(Sheets)])
    _add_fields(parser, "machine", Resources, without=("checkpoint_every",))


def _import(parser: argparse.ArgumentParser) -> None:
    _add_output(parser, "FILE.h5", "the store")
    _add_input(parser, without=("populations", "populations_name", "recessive"))
    _add_fields(parser, "machine", Resources, without=("checkpoint_every", "threads"))


def _simulate(parser: argparse.ArgumentParser) -> None:
    from popstrata.simulation import Scenario

    _add_output(parser, "DIR", "the folder for the PLINK files and the truth")
    parser.add_argument(
        "--seed", metavar="N", type=int, help="random seed (default: drawn, and recorded in truth.json)"
    )
    _add_fields(parser, "scenario", Scenario)


def _demo(parser: argparse.ArgumentParser) -> None:
    _add_output(parser, "DIR", "keep the study and the results here", required=False)
    parser.add_argument("--seed", metavar="N", type=int, help="simulate another study")
    _add_fields(parser, "machine", Resources, without=("checkpoint_every",))


def _structure(parser: argparse.ArgumentParser) -> None:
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
        parser.add_argument(
            f"-{letter}", dest=name, type=kind, metavar="N" if kind is int else "FILE", help=text
        )
    _add_fields(parser, "machine", Resources)


_COMMANDS: dict[str, tuple[str, str, Callable[[argparse.ArgumentParser], None]]] = {
    "demo": ("simulate a small study, analyse it, and say how close it came", "", _demo),
    "simulate": (
        "write a simulated study as PLINK files, with its truth",
        "--out study --individuals 600 --fst 0.01",
        _simulate,
    ),
    "import": (
        "write genotypes to a store that many runs can share",
        "chr*.vcf.gz --pheno traits.csv --out cohort.h5",
        _import,
    ),
    "run": (
        "infer populations and their causal loci",
        "cohort.bed --pheno traits.csv --pheno-name asthma --out run1",
        _run,
    ),
    "resume": ("continue or extend a run", "run1 --sweeps 40000", _resume),
    "pairs": ("test all pairs of loci for interaction, given a finished run", "run1 --max-p 1e-6", _pairs),
    "assign": (
        "assign new individuals to a finished run's populations",
        "run1 new.vcf.gz --out new1",
        _assign,
    ),
    "structure": ("run STRUCTURE's parameter files, and write its result files", "-K 3 -o k3_1", _structure),
}


def parse(words: list[str]) -> dict[str, Any]:
    """The command and the options that were given. Defaults belong to the functions."""
    parser = _Parser(prog="popstrata", description=popstrata.__doc__)
    parser.add_argument("--version", action="version", version=popstrata.__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (summary, example, add_arguments) in _COMMANDS.items():
        command = commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=f"example: popstrata {name} {example}",
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        if name in words:  # the others would load libraries for nothing
            add_arguments(command)
    return vars(parser.parse_args(words))
