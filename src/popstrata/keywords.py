"""The functions' keywords, for editors and `help()`. They are the fields of the option dataclasses.

A type checker takes a function's parameters from its class here, so a new field needs no other change.
"""

import inspect
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Protocol

from popstrata.candidates import AUTO, Candidates
from popstrata.formats import ReadOptions
from popstrata.options import described, option
from popstrata.settings import AssignOptions, PairOptions, Resources, Settings, Sheets
from popstrata.simulation import Scenario

PathLike = str | os.PathLike[str]
Names = str | Sequence[str]


class _Decorator[**Keywords](Protocol):
    def __call__[Returned](self, function: Callable[..., Returned], /) -> Callable[Keywords, Returned]: ...


def takes[**Keywords](keywords: Callable[Keywords, object]) -> _Decorator[Keywords]:
    """Spell out a function's `**options` as the fields of a dataclass."""

    def spell_out(function: Any) -> Any:
        signature = inspect.signature(function)
        own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
        more = [entry for entry in fields(keywords) if entry.name not in signature.parameters]  # type: ignore[arg-type]
        kind = inspect.Parameter.KEYWORD_ONLY
        added = [
            inspect.Parameter(each.name, kind, default=each.default, annotation=each.type) for each in more
        ]
        function.__signature__ = signature.replace(parameters=own + added)
        lines = "".join(f"\n{entry.name}\n    {described(entry)}" for entry in more)
        function.__doc__ = f"{inspect.getdoc(function)}\n\nOther Parameters\n----------------{lines}"
        return function

    return spell_out


@dataclass(frozen=True)
class _Genotypes:
    genotypes: Any


@dataclass(frozen=True)
class _Folder:
    folder: PathLike


@dataclass(frozen=True, kw_only=True)
class _Output:
    out: PathLike | None = None
    overwrite: bool = False


def _as_in(kind: Any, name: str) -> Any:
    """A field with the default and the help of another."""
    entry = kind.__dataclass_fields__[name]
    return option(entry.default, entry.metadata["help"])


@dataclass(frozen=True, kw_only=True)
class _Memory:
    memory: str | int | None = _as_in(Resources, "memory")
    quiet: bool = _as_in(Resources, "quiet")


@dataclass(frozen=True, kw_only=True)
class _Threads(_Memory):
    threads: int | None = _as_in(Resources, "threads")


@dataclass(frozen=True, kw_only=True)
class _Labels(Sheets):
    """Python takes more kinds of value than a command line can."""

    labels: Any = None
    pheno: PathLike | None = _as_in(Sheets, "pheno")  # type: ignore[assignment]


# Fields come in the reverse order of the bases, so the positional ones are last here.
@dataclass(frozen=True, kw_only=True)
class RunKeywords(_Output, Resources, ReadOptions, Settings, _Labels, Candidates, _Genotypes):
    K: int | str | Iterable[int] = AUTO  # type: ignore[assignment]
    covar: Any = option(None, "covariates: a sheet, or an array or DataFrame with a row for each individual")
    covar_name: Names | None = _as_in(Sheets, "covar_name")  # type: ignore[assignment]
    covar_categorical: Names | None = _as_in(Sheets, "covar_categorical")  # type: ignore[assignment]
    populations: Any = option(None, "known sampling groups: a sheet, or a name for each individual")
    recessive: Any = option(None, "recessive or null alleles: a sheet, or an allele for each locus")
    reference: Any = option(None, "for each individual, whether its group is its population")
    expected_set_size: float | Sequence[float] = _as_in(Settings, "expected_set_size")  # type: ignore[assignment]


@dataclass(frozen=True, kw_only=True)
class ResumeKeywords(Resources, _Folder):
    sweeps: int | None = None


@dataclass(frozen=True)
class PairKeywords(Resources, PairOptions, _Folder):
    pass


@dataclass(frozen=True)
class _NewIndividuals(_Genotypes, _Folder):
    out: PathLike | None = None


@dataclass(frozen=True, kw_only=True)
class AssignKeywords(_Threads, ReadOptions, AssignOptions, _NewIndividuals):
    overwrite: bool = False


@dataclass(frozen=True, kw_only=True)
class ImportKeywords(_Output, _Memory, ReadOptions, _Labels, _Genotypes):
    pass


@dataclass(frozen=True, kw_only=True)
class SimulateKeywords(_Output, Scenario):
    seed: int | None = None


@dataclass(frozen=True, kw_only=True)
class DemoKeywords(_Output, _Threads):
    seed: int = 1
    no_report: bool = _as_in(Resources, "no_report")
