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


def run(toy):
    """The kernel's value, and whether it came from the cache."""
    home = toy.parent / "home"
    environment = os.environ | {
        "HOME": str(home),
        "XDG_CACHE_HOME": str(home / "cache"),
        "NUMBA_CACHE_DIR": "",
    }
    command = [sys.executable, "-c", f"import sys; sys.dont_write_bytecode = True; {SCRIPT}"]
    value, hits = subprocess.check_output(command, cwd=toy.parent, env=environment, text=True).split()
    return int(value), hits == "1"


def forbid(folder):
    """A file in a folder's place cannot be written into, even by root, who ignores permissions."""
    folder.touch()


def test_a_changed_callee_in_another_file_is_not_run_stale(toy):
    assert run(toy) == (1, False)
    assert run(toy) == (1, True)
    (toy / "callee.py").write_text(CALLEE.format(2))
    assert run(toy) == (2, False)


def test_a_read_only_install_caches_in_the_home_folder(toy):
    forbid(toy / "__pycache__")
    assert run(toy) == (1, False)
    assert len(list((toy.parent / "home").rglob("*.nbc"))) == 1


def test_kernels_run_with_nowhere_to_cache(toy):
    forbid(toy / "__pycache__")
    forbid(toy.parent / "home")
    assert run(toy) == (1, False)
