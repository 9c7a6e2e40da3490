"""Has LLVM optimise a kernel once, together with all that it calls, and load only its machine code.

Left alone, Numba optimises each subroutine and makes machine code of it, and does both again in each of its
callers and in theirs. Only the kernel's copy is ever run.
"""

import contextlib
import gc
from collections.abc import Iterator
from typing import Any

import numba
from llvmlite import binding
from numba.core import codegen
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

# This file leans on Numba's insides, so later versions compile in their own way until they have been tested.
_NEWEST_TESTED = (0, 68)
_ENTRY_FROM_PYTHON = "_ZN7cpython"


class _NoMachineCode:
    """Stands in for the code generator of a subroutine, which has no address to keep its environment at."""

    def set_env(self, *_: Any) -> None:
        pass


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    """The code of one function."""

    _is_subroutine = False

    @property
    def codegen(self) -> Any:
        return _NoMachineCode() if self._is_subroutine else self._codegen

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    def finalize(self) -> None:
        defined = [function for function in self._final_module.functions if not function.is_declaration]
        if any(function.name.startswith(_ENTRY_FROM_PYTHON) for function in defined):
            self._link_callees_into(self._final_module)
            self._linking_libraries.clear()
            super().finalize()
            return
        for function in defined:
            if function.linkage == binding.Linkage.external:
                function.linkage = "linkonce_odr"  # so that the kernel drops it once it is inlined
        for variable in self._final_module.global_variables:
            if variable.linkage == binding.Linkage.common:
                variable.linkage = "linkonce_odr"  # or every cache entry would restore its unused environment
        self._is_subroutine = self._finalized = True

    def _link_callees_into(self, module: Any) -> None:
        # The linker takes only what has been asked for, so each callee comes after all its callers.
        for callee in reversed(_callees(self, {})):
            own = callee._final_module if _deferred(callee) else callee._get_module_for_linking()
            module.link_in(own, preserve=True)

    def _get_module_for_linking(self) -> Any:
        """With all that it calls. Numba keeps what it compiles of NumPy, and other programs may link that."""
        if self._is_subroutine and self._shared_module is None:  # type: ignore[has-type]
            self._shared_module = self._final_module.clone()
            self._link_callees_into(self._shared_module)
        return super()._get_module_for_linking()

    @classmethod
    def _unserialize(cls, generator: Any, state: tuple[str, str, tuple[bytes, bytes]]) -> Any:
        name, _, codes = state
        return _Loaded(generator, name, *codes)


class _Loaded(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A kernel from the cache. Its bitcode is slow to parse, and only a caller being compiled needs it."""

    def __init__(self, generator: Any, name: str, machine_code: bytes, bitcode: bytes) -> None:
        super().__init__(generator, name)
        self._bitcode = bitcode
        self.enable_object_caching()
        self._set_compiled_object(machine_code)
        self._finalize_final_module()

    def get_pointer_to_function(self, name: str) -> int:
        return int(self._codegen._engine.get_function_address(name))

    def _get_module_for_linking(self) -> Any:
        return binding.parse_bitcode(self._bitcode)


def _deferred(library: Any) -> bool:
    return isinstance(library, _Library) and library._is_subroutine


def _callees(library: Any, found: dict[Any, None]) -> dict[Any, None]:
    """Each once, and after all that it calls."""
    for callee in library._linking_libraries:
        if callee not in found:
            if _deferred(callee):
                _callees(callee, found)
            found[callee] = None
    return found


@contextlib.contextmanager
def as_one_module(context: Any) -> Iterator[None]:
    """Applies to what is compiled inside the block, which holds Numba's lock, and so to kernels alone."""
    with global_compiler_lock:
        rtsys.initialize(context)  # Numba's runtime needs machine code of its own
        generator, collecting = context.codegen(), gc.isenabled()
        usual, disabled = generator._library_class, numba.config.DISABLE_JIT
        if numba.version_info.short <= _NEWEST_TESTED:
            generator._library_class = _Library
        numba.config.DISABLE_JIT = False  # that is for a user's own functions: kernels cannot be interpreted
        gc.disable()  # the compiler makes millions of objects, and frees few before it ends
        try:
            yield
        finally:
            generator._library_class, numba.config.DISABLE_JIT = usual, disabled
            if collecting:
                gc.enable()
