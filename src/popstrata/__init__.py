"""Infer hidden populations and each one's causal loci together, by MCMC."""

import importlib
from typing import TYPE_CHECKING, Any

from popstrata.errors import InputError, Interrupted

if TYPE_CHECKING:
    from popstrata.api import assign, import_, load, pairs, report, resume, run, simulate
    from popstrata.compatibility import structure
    from popstrata.demonstration import demo
    from popstrata.result import Assignment, Result

__version__ = "0.3.0"
__all__ = [
    "Assignment",
    "InputError",
    "Interrupted",
    "Result",
    "assign",
    "demo",
    "import_",
    "load",
    "pairs",
    "report",
    "resume",
    "run",
    "simulate",
    "structure",
]
_MODULES = {"demo": "demonstration", "structure": "compatibility", "Assignment": "result", "Result": "result"}


def __getattr__(name: str) -> Any:
    """Load NumPy and Numba only when they are needed, so that `popstrata --help` answers at once."""
    if name not in __all__:
        raise AttributeError(f"module 'popstrata' has no attribute {name!r}")
    module = _MODULES.get(name, "api")
    return getattr(importlib.import_module(f"popstrata.{module}"), name)


def __dir__() -> list[str]:
    return __all__
