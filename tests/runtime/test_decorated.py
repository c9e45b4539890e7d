"""A jitted function among Python's own tools."""

import inspect
import subprocess
import sys

import numpy as np
import pytest

import lanefold

X = np.arange(40, dtype=np.uint8)


class Filter:
    gain = 2

    @lanefold.jit
    def method(self, x, offset=1):
        """Scales."""
        return x * self.gain + offset

    @classmethod
    @lanefold.jit
    def of_class(cls, x):
        return x * cls.gain

    @lanefold.jit(threads=1)
    @classmethod
    def of_class_too(cls, x):
        return x * cls.gain

    @staticmethod
    @lanefold.jit
    def static(x):
        return x * 5

    @lanefold.jit
    @staticmethod
    def static_too(x):
        return x * 5


class Stronger(Filter):
    gain = 3


def test_methods(same):
    own, out = Filter(), np.empty_like(X)
    same(own.method(X), X * 2 + 1)
    own.gain = 7
    assert own.method(X, offset=2, out=out) is out
    same(out, X * 7 + 2)
    for owner, gain in ((Filter, 2), (own, 2), (Stronger, 3), (Stronger(), 3)):
        same((owner.of_class(X), owner.of_class_too(X)), (X * gain, X * gain))
        same((owner.static(X), owner.static_too(X)), (X * 5, X * 5))


def test_inspection():
    assert str(inspect.signature(Filter.method)) == "(self, x, offset=1)"
    assert str(inspect.signature(Filter().method)) == "(x, offset=1)"
    assert str(inspect.signature(Filter.of_class)) == "(x)"
    assert (Filter.method.__name__, inspect.getdoc(Filter().method)) == ("method", "Scales.")
    assert "self.gain + offset" in inspect.getsource(Filter.method)


def test_reference_counts_stay(image):
    fast = lanefold.jit(lambda x, mode, n: (x + n, x.max()))
    x, mode, outs = image(50), ["a"], (np.empty(50, np.uint8), np.empty((), np.uint8))

    def counts_after(calls):
        for _ in range(calls):
            fast(x, mode, 1), fast(x, n=1, out=outs, mode=mode), fast(x, mode, 1, out=(x, outs[1]))
            with pytest.raises(ValueError, match="shape"):
                fast(x, mode, 1, out=(x[1:], outs[1]))
        return [*map(sys.getrefcount, (x, mode, outs, *outs, x.dtype))]

    assert counts_after(2) == counts_after(30)


CELLS = [
    "import numpy as np, lanefold; x = np.arange(3); gain = 2",
    "def scale(x): return x * gain\n",
    "@lanefold.jit\ndef f(x): return scale(x) + 1\n",
    "print(f(x))",
    "gain = 3; print(f(x))",
    "def scale(x): return -x\n",
    "print(f(x))",
    "@lanefold.jit\ndef f(x): return np.unique(x)\n",
    "try: f(x)\nexcept lanefold.UnsupportedError as error: print(error)\n",
]


@pytest.mark.parametrize("shell", ["python", "IPython"])
def test_without_a_source_file(shell, tmp_path, monkeypatch):
    command, typed = ["-i"], "\n".join(CELLS) + "\n"
    if shell == "IPython":
        pytest.importorskip(shell)
        monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
        run_cell = "from IPython import InteractiveShell as S; run = S.instance().run_cell"
        command, typed = ["-c", f"{run_cell}; [*map(run, {CELLS})]"], ""
    run = subprocess.run([sys.executable, *command], input=typed, capture_output=True, text=True)
    assert run.stdout.startswith("[1 3 5]\n[1 4 7]\n[ 1  0 -1]\n"), run.stderr
    assert "np.unique cannot be compiled" in run.stdout


def test_a_python_without_the_gil_is_refused():
    code = "import sys; sys._is_gil_enabled = lambda: False; import lanefold.runtime.cpython"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "UnsupportedError: lanefold.jit needs the GIL" in run.stderr
