"""The one place where kernels are compiled and cached.

Numba's own cache watches only the file of the function that is called, so it would run a stale copy of
a callee from another file. Here every entry is named by a hash of the whole package, the signature and
the processor. There is no index file, so processes that share a cache cannot race on one.
"""

import contextlib
import hashlib
import pickle
import sys
import uuid
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba import extending
from numba.core import caching, registry, serialize

from popstrata_kernels.linking import as_one_module

# No fastmath: it assumes that there are no infinities, and lets the compiler reorder sums.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_SUBROUTINE_OPTIONS = {**_OPTIONS, "_nrt": False}


# Variables such as NUMBA_BOUNDSCHECK, set once to debug something else, must not slow every later run.
_SETTINGS = ("OPT", "BOUNDSCHECK", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT")
_CHECKSUM_BYTES = 4


def _package_digest() -> str:
    settings = [getattr(numba.config, name, None) for name in _SETTINGS]
    digest = hashlib.sha256(f"{numba.__version__} {np.__version__} {sys.version} {settings}".encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()


_PACKAGE_DIGEST = _package_digest()


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES)


class _CacheEntries:
    """One file for each compiled signature. A cache that cannot be read or written only costs time.

    Each ends with a checksum, since damaged machine code would load, and give wrong answers.
    """

    def __init__(self, folder: str, name: str) -> None:
        self._folder, self._name = Path(folder), name

    def _path(self, key: object) -> Path:
        digest = hashlib.sha256(f"{_PACKAGE_DIGEST} {key}".encode()).hexdigest()
        return self._folder / f"{self._name}.{digest[:24]}.nbc"

    def load(self, key: object) -> object:
        try:
            entry = self._path(key).read_bytes()
        except OSError:
            return None
        content, checksum = entry[:-_CHECKSUM_BYTES], entry[-_CHECKSUM_BYTES:]
        return pickle.loads(content) if content and checksum == _checksum(content) else None

    def save(self, key: object, compiled: object) -> None:
        partial, content = self._folder / f"{uuid.uuid4().hex}.partial", serialize.dumps(compiled)
        try:
            partial.write_bytes(content + _checksum(content))
            partial.replace(self._path(key))
        finally:
            partial.unlink(missing_ok=True)

    def flush(self) -> None:
        """Entries never go stale, so there is nothing to drop."""


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CacheEntries(self.cache_path, f"{function.__module__}.{function.__name__}")

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all that it knows how to compile, which loading does not need."""
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, compiled)


class _Kernel(registry.CPUDispatcher):  # type: ignore[misc]
    _cache: Any

    def compile(self, signature: Any) -> Any:
        with as_one_module(self.targetctx):
            if not isinstance(self._cache, _Cache):
                # Numba looks beside the source, then in the user's cache folder, and raises if it can write
                # to neither. It finds out by writing, so only kernels that are used should ask.
                with contextlib.suppress(RuntimeError):
                    self._cache = _Cache(self.py_func)
            return super().compile(signature)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls, on first use, and cache it on disk."""
    return cast(Function, _Kernel(function, targetoptions={**_OPTIONS, "_nrt": True, "nopython": True}))


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call. It cannot allocate, and so counts no references."""
    return cast(Function, extending.register_jitable(**_SUBROUTINE_OPTIONS)(function))


def allocating[Function: Callable[..., Any]](function: Function) -> Function:
    """A subroutine that makes arrays."""
    return cast(Function, extending.register_jitable(**_OPTIONS, _nrt=True)(function))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A subroutine that is always inlined, so that the loop around it can be vectorised."""
    return cast(Function, extending.register_jitable(**_SUBROUTINE_OPTIONS, forceinline=True)(function))


def reduction[Function: Callable[..., Any]](function: Function) -> Function:
    """A subroutine whose sum may be split across vector lanes. The order depends only on the length."""
    return cast(Function, extending.register_jitable(**_SUBROUTINE_OPTIONS, fastmath={"reassoc"})(function))


def by_type(specialise: Callable[[Any], Callable[..., Any]]) -> Callable[[Any], Any]:
    """An inlined function of one value, whose body `specialise` builds from that value's Numba type."""

    def name_in_kernels(x: Any) -> Any:
        raise TypeError(f"{specialise.__name__} can only be called from a kernel")

    extending.overload(name_in_kernels, {**_SUBROUTINE_OPTIONS, "forceinline": True}, strict=False)(
        specialise
    )
    return name_in_kernels


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """A function written in LLVM's portable instructions."""
    return cast(Callable[..., Any], extending.intrinsic(prefer_literal=True)(definition))
