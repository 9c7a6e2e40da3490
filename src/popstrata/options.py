"""Options as fields of frozen dataclasses. Each field's metadata gives its help on the command line."""

import math
from dataclasses import field, fields
from numbers import Integral, Real
from typing import Any

from popstrata.errors import InputError


def option(default: Any, text: str, **metadata: Any) -> Any:
    return field(default=default, metadata={"help": text, **metadata})


def flag(entry: Any) -> str:
    """The command-line name of a dataclass field."""
    return str(entry.metadata.get("flag", "--" + entry.name.replace("_", "-")))


def described(entry: Any) -> str:
    """A dataclass field's help, with its default."""
    shown = ",".join(map(str, entry.default)) if isinstance(entry.default, tuple) else entry.default
    has_default = shown not in (None, "") and shown is not False
    return str(entry.metadata["help"]) + f" (default: {shown})" * has_default


class Checked:
    """Checks for frozen dataclasses of options. Values are made plain, so that they can be saved as JSON."""

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _require(self, holds: object, name: str, remedy: str) -> None:
        if not holds:
            entry = next(entry for entry in fields(self) if entry.name == name)  # type: ignore[arg-type]
            value = getattr(self, name)
            numbers = isinstance(value, tuple) and all(isinstance(item, Real) for item in value)
            shown = ",".join(f"{item:g}" for item in value) if numbers else repr(value)
            raise InputError(f"{flag(entry)} is {shown}. Give {remedy}.")

    def _whole(self, name: str, least: int, most: float = math.inf, *, optional: bool = False) -> None:
        value = getattr(self, name)
        if value is not None or not optional:
            limits = f"from {least} to {most}" if most < math.inf else f"of {least} or more"
            self._require(
                isinstance(value, Integral) and least <= int(value) <= most, name, f"a whole number {limits}"
            )
            self._set(name, int(value))

    def _real(self, name: str, least: float, most: float, *, optional: bool = False) -> None:
        value = getattr(self, name)
        if value is not None or not optional:
            holds = isinstance(value, Real) and least <= float(value) <= most
            self._require(holds, name, f"a number from {least:g} to {most:g}")
            self._set(name, float(value))
