"""Each way in loads only what it needs, and leaves the interpreter as it was."""

import gc
import re
import subprocess
import sys

import numpy as np
import pytest

import lanefold

SOLVERS = "bitwuzla|z3|lanefold.(proof|checker|nir)"
KERNEL = """
import lanefold, numpy as np
lanefold.compile(lambda x: x // 3 + 1, np.zeros(99, np.uint8), target={!r})
"""
HELP = """
from lanefold.cli.main import app
app(["--help"], standalone_mode=False)
"""


def loaded_by(program):
    program += "\nimport sys; print(*sys.modules, file=sys.stderr)"
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    return run.stderr.decode().split()


def matching(pattern, modules):
    return [name for name in modules if re.match(pattern, name)]


def folders_of_tables(modules):
    """Every target's `cpus` only names its processors."""
    return {name.split(".")[2] for name in matching(r"lanefold\.targets\.\w+\.(?!cpus)", modules)}


@pytest.mark.parametrize("program", ["import lanefold", HELP], ids=["import", "help"])
def test_starting_loads_no_solver_target_or_llvm(program):
    modules = loaded_by(program)
    assert "lanefold" in modules
    assert not matching(f"{SOLVERS}|llvmlite|numpy|lanefold.targets", modules)


@pytest.mark.parametrize(
    ("target", "folder"), [("x86-64-v3", "x86"), ("hexagon-v66", "hexagon"), ("gfx906", "amdgpu")]
)
def test_a_kernel_loads_only_its_own_tables(target, folder):
    modules = loaded_by(KERNEL.format(target))
    assert folders_of_tables(modules) == {folder}
    assert not matching(f"{SOLVERS}|lanefold.opt", modules)


def test_opt_loads_only_its_own_tables():
    program = "import lanefold; lanefold.optimize('define void @f() { ret void }', 'x86-64-v3')"
    modules = loaded_by(program)
    assert folders_of_tables(modules) == {"x86"}
    assert not matching(f"{SOLVERS}|lanefold.(trace|words)", modules)


def test_the_collector_is_as_it_was_even_after_an_error(request):
    ours = gc.get_threshold()
    request.addfinalizer(lambda: gc.set_threshold(*ours))
    before = (700, 10, 10)  # The suite's own setting is one that lanefold would leave alone.
    gc.set_threshold(*before)
    lanefold.jit(lambda x: x + 1)(np.zeros(9, np.uint8))
    with pytest.raises(lanefold.Error):
        lanefold.optimize("not IR")
    assert gc.get_threshold() == before
