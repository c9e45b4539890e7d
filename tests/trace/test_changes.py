"""Whatever a function reads besides its arguments may change between calls."""

import collections
import enum
import types

import numpy as np
import pytest

import lanefold
from tests.trace.interpreter import assert_same

HELPER = "K = 2\ndef h(v): return v * K\n"
CLASS = """
class C:
    def m(self): return 1
    @classmethod
    def c(cls): return 1
    @property
    def p(self): return 1
    def __call__(self): return 1
    def __getitem__(self, i): return [9][i]
    def __iter__(self): return iter([1, 2])
class D(C): pass
G = D()
"""
METHOD = "K = 2\nclass C({}):\n    A = 1\n    def m(self): return K\n"


@pytest.mark.parametrize(
    ("before", "expression", "change"),
    [
        ("G = 0.0", "x * G", "G = -0.0"),
        ("G = np.ones(40, 'u1')", "x + G", "G[3] = 9"),
        ("G = np.ones(9000, 'u1')", "x + int(G[3])", "G[3] = 9"),
        ("G = collections.Counter(a=2)", "x * G['a']", "G['a'] += 1"),
        ("G = types.SimpleNamespace()", "x * getattr(G, 'b', 1)", "G.b = 3"),
        ("G = {np.uint8: 3}", "x * G[x.dtype.type]", "G[np.uint8] = 4"),
        (HELPER + "G = {h: 3}", "next(iter(G))(x) + G[h]", "K = 3"),
        (HELPER + "G = frozenset([h])", "next(iter(G))(x)", "K = 3"),
        (CLASS, "x * G.m()", "D.m = lambda self: 5"),
        (CLASS, "x * G.m()", "G.__class__ = type('E', (), {'m': lambda self: 5})"),
        (CLASS, "x * D.c()", "C.c = classmethod(lambda cls: 5)"),
        (CLASS, "x * sum(G) + (2 in G)", "C.__iter__ = lambda self: iter([5])"),
        (CLASS, "x * G.p", "C.p = property(lambda self: 5)"),
        (CLASS, "x * G()", "C.__call__ = lambda self: 5"),
        (METHOD.format("enum.Enum") + "G = C.A", "x * G.m() + (G is C.A) + G.value", "K = 3"),
        (
            METHOD.format("collections.namedtuple('N', 'a')") + "G = C(1)",
            "x * G.m() + G.a",
            "K = 3",
        ),
    ],
)
def test_a_change_is_seen(before, expression, change):
    scope = {"np": np, "collections": collections, "enum": enum, "types": types}
    exec(f"{before}\ndef f(x): return {expression}", scope)
    x, fast = np.arange(40, dtype=np.uint8), lanefold.jit(scope["f"])
    for step in ("", change):
        exec(step, scope)
        assert_same(fast(x), scope["f"](x))
