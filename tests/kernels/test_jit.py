"""The kernel cache, on a copy of its module with two toy kernels beside it."""

import os
import shutil
import subprocess
import sys

import pytest

from popstrata_kernels import jit

CALLEE = "from toy.jit import subroutine\n@subroutine\ndef inner(): return {}\n"
CALLER = "from toy.callee import inner\nfrom toy.jit import kernel\n@kernel\ndef outer(): return inner()\n"
SCRIPT = "from toy.caller import outer; print(outer(), len(outer.stats.cache_hits))"


@pytest.fixture
def toy(tmp_path):
    package = tmp_path / "toy"
    package.mkdir()
    shutil.copy(jit.__file__, package)
    for name, text in {"__init__": "", "callee": CALLEE.format(1), "caller": CALLER}.items():
        (package / f"{name}.py").write_text(text)
    return package


def python(toy, script, **variables):
    home = toy.parent / "home"
    environment = os.environ | {
        "HOME": str(home),
        "XDG_CACHE_HOME": str(home / "cache"),
        "NUMBA_CACHE_DIR": "",
        **variables,
    }
    command = [sys.executable, "-B", "-c", script]
    return subprocess.check_output(command, cwd=toy.parent, env=environment, text=True).split()


def run(toy, **variables):
    """The kernel's value, and whether it came from the cache."""
    value, hits = python(toy, SCRIPT, **variables)
    return int(value), hits == "1"


def forbid(folder):
    """A file in a folder's place cannot be written into, even by root, who ignores permissions."""
    folder.touch()


def test_a_changed_callee_in_another_file_is_not_run_stale(toy):
    assert run(toy) == (1, False)
    assert run(toy) == (1, True)
    (toy / "callee.py").write_text(CALLEE.format(2))
    assert run(toy) == (2, False)


def test_a_cached_kernel_loads_without_the_compilers_library(toy):
    run(toy)
    script = "import sys; from toy.caller import outer; outer(); print('numba.np.linalg' in sys.modules)"
    assert python(toy, script) == ["False"]


def test_a_kernel_is_compiled_around_one_from_the_cache(toy):
    run(toy)
    script = f"from toy.jit import kernel; print(kernel(lambda: outer() + 1)()); {SCRIPT}"
    assert python(toy, f"from toy.caller import outer; {script}") == ["2", "1", "1"]


def test_other_programs_can_compile_what_a_kernel_has_used(toy):
    """Numba keeps its compiled np.zeros and np.sum, and links them into whatever asks next."""
    script = """
import gc, numba, numpy as np
from toy.jit import kernel
def total(count): return np.zeros(count).sum() + np.arange(count).sum()
options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": True}
print(kernel(total)(4), numba.njit(total)(5), numba.njit(**options)(total)(6), gc.isenabled())
"""
    assert python(toy, script) == ["6.0", "10.0", "15.0", "True"]


def test_threads_can_compile_at_once_beside_another_program(toy):
    script = """
import gc, numba, numpy as np
from concurrent.futures import ThreadPoolExecutor
from toy.caller import outer
from toy.jit import kernel
def total(count): return np.arange(count).sum()
ours, theirs = kernel(total), numba.njit(total)
jobs = [outer, lambda: ours(4), lambda: theirs(5)] * 2
print(*ThreadPoolExecutor(6).map(lambda job: job(), jobs), len(ours.signatures), gc.isenabled())
"""
    assert python(toy, script) == ["1", "6", "10", "1", "6", "10", "1", "True"]


def test_kernels_compile_when_another_program_turns_numba_off(toy):
    script = f"""{SCRIPT}
import numba, numpy as np
from toy.jit import kernel
def total(count): return np.argsort(np.arange(count)).sum()
print(kernel(total)(4), numba.njit(total) is total)
"""
    assert python(toy, script, NUMBA_DISABLE_JIT="1") == ["1", "0", "6", "True"]


def test_code_compiled_for_debugging_is_kept_apart(toy):
    assert run(toy, NUMBA_BOUNDSCHECK="1") == (1, False)
    assert run(toy) == (1, False)


def test_a_damaged_entry_is_replaced(toy):
    (toy / "callee.py").write_text(CALLEE.format(0x12345678))
    run(toy)
    [entry] = toy.rglob("*.nbc")
    whole = entry.read_bytes()
    changed = whole.replace((0x5678).to_bytes(2, sys.byteorder), b"\1\1")
    for damaged in (changed, whole[: len(whole) // 2], bytes(4)):
        entry.write_bytes(damaged)
        assert run(toy) == (0x12345678, False)
    assert run(toy) == (0x12345678, True)


def test_a_cache_that_can_no_longer_be_written_costs_only_time(toy):
    script = """
import pathlib, shutil
from toy.caller import double
print(double(1))
shutil.rmtree("toy/__pycache__"); pathlib.Path("toy/__pycache__").touch()
print(double(1.5))
"""
    (toy / "caller.py").write_text(f"{CALLER}@kernel\ndef double(x): return 2 * x\n")
    assert python(toy, script) == ["2", "3.0"]


def test_a_read_only_install_caches_in_the_home_folder(toy):
    forbid(toy / "__pycache__")
    assert run(toy) == (1, False)
    assert len(list((toy.parent / "home").rglob("*.nbc"))) == 1


def test_kernels_run_with_nowhere_to_cache(toy):
    forbid(toy / "__pycache__")
    forbid(toy.parent / "home")
    assert run(toy) == (1, False)
