"""Turns the fields of the option dataclasses into arguments, in groups."""

import argparse
import types
import typing
from collections.abc import Collection, Mapping
from dataclasses import Field, fields
from typing import Any

from popstrata.options import described, flag

_PLACEHOLDERS = {
    **dict.fromkeys(["pheno", "covar", "populations", "recessive", "mainparams"], "FILE"),
    **dict.fromkeys(["pheno_name", "populations_name"], "COLUMN"),
    **dict.fromkeys(["covar_name", "covar_categorical"], "A,B"),
    "memory": "SIZE",
    "checkpoint_every": "SECONDS",
    "scheduler": "ADDRESS",
}


def numbers(text: str) -> tuple[float, ...]:
    return tuple(map(float, text.split(",")))


class _Joined(argparse.Action):
    """Lists may be written 1,2 or 1 2."""

    def __call__(self, _: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        setattr(namespace, self.dest, sum(values, ()))


def _details(option: Field[Any], spaced_lists: bool) -> dict[str, Any]:
    kind: Any = typing.get_args(option.type)[0] if isinstance(option.type, types.UnionType) else option.type
    details = {key: option.metadata[key] for key in ("choices", "required") if key in option.metadata}
    if kind is bool:
        return details | {"action": "store_true"}
    if typing.get_origin(kind) is tuple:
        spaced = {"nargs": "+", "action": _Joined} if spaced_lists else {}
        return details | {"type": numbers, "metavar": "X,Y"} | spaced
    placeholder = {int: "N", float: "X"}.get(kind, option.name.split("_")[-1].upper())
    placeholder = option.metadata.get("metavar", _PLACEHOLDERS.get(option.name, placeholder))
    return details | {"type": kind, "metavar": None if "choices" in details else placeholder}


class Groups:
    """A command's arguments. `first` names the groups that lead its help, each with its options in order."""

    def __init__(self, first: Mapping[str, str] | None = None) -> None:
        self._first = {title: names.split() for title, names in (first or {}).items()}
        self._arguments: dict[str, tuple[str, str, dict[str, Any]]] = {}

    def add(self, title: str, word: str, text: str, **details: Any) -> None:
        name = details.get("dest", word.lstrip("-").replace("-", "_"))
        self._arguments[name] = title, word, details | {"help": text.replace("%", "%%")}

    def add_fields(
        self, title: str, kind: Any, without: Collection[str] = (), spaced_lists: bool = False
    ) -> None:
        """A list with spaces would swallow an input file that follows it, so few commands can allow one."""
        for option in fields(kind):
            if option.name not in without and not option.metadata.get("python_only"):
                details = _details(option, spaced_lists)
                own_title = option.metadata.get("group", title)
                self.add(own_title, flag(option), described(option), dest=option.name, **details)

    def give_to(self, parser: argparse.ArgumentParser) -> None:
        waiting = dict(self._arguments)
        leading = [
            (title, *waiting.pop(name)[1:])
            for title, names in self._first.items()
            for name in names
            if name in waiting
        ]
        groups: dict[str, Any] = {}
        for title, word, details in [*leading, *waiting.values()]:
            groups[title] = groups.get(title) or parser.add_argument_group(title)
            groups[title].add_argument(word, **details)
