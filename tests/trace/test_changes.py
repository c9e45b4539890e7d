"""Whatever a function reads besides its arguments may change between calls."""

import collections
import enum
import pathlib
import types
import typing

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
VALUES = """
K = 2
class Mixin:
    def mixed(self): return K
class Mode(Mixin, enum.Enum):
    A = 1
    B = 2
    def m(self): return self.value * K
    @enum.property
    def p(self): return K
    @classmethod
    def default(cls): return cls.B if K > 2 else cls.A
class Level(enum.IntEnum):
    A = 1
    def m(self): return K
class Name(enum.StrEnum):
    A = "a"
    def m(self): return K
class Source(enum.Enum):
    A = pathlib.Path("a")
    def m(self): return K
class Side(enum.Flag):
    A = 1
    B = 2
    @property
    def p(self): return self.value * K
class Taps(enum.Enum):
    A = [1, 2]
class Pair(typing.NamedTuple):
    low: int
    high: int = 9
    def m(self): return self.high * K
class Triple(Pair):
    def m(self): return super().m() + 1
class Table(dict):
    def __missing__(self, key): return K
    def m(self): return self.extra
class Doubled(dict):
    def __getitem__(self, key): return 2 * super().__getitem__(key)
class Attributes(dict):
    def __init__(self, **items): super().__init__(items); self.__dict__ = self
class Dotted(dict):
    __getattr__ = dict.get
class Ordered(collections.OrderedDict):
    @property
    def p(self): return self["a"]
    @p.setter
    def p(self, value): self["a"] = value * K
def ordered(): made = Ordered(a=1); made.p = 2; return made
class Row(list):
    scale = 1
    def m(self): return self[0] * self.scale
class Gain(float):
    def m(self): return self * K
class Indexed:
    def __getitem__(self, i): return [1, K][i]
P, Q, T, D, R = Pair(1), Triple(1), Table(a=1), Doubled(a=1), Row([1, 2])
G, I, M, A = Gain(2), Indexed(), Mode.A, Attributes(a=1)
T.extra, B, O = 1, Dotted(a=1), Ordered(b=2, a=1)
"""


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
        (CLASS + "C.__str__ = lambda self: 'a'", "x * len(str(G))", "C.__str__ = lambda self: ''"),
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
    check_change(before, expression, change)


@pytest.mark.parametrize(
    ("expression", "change"),
    [
        ("sum(x * each.m() for each in Mode) + len(Mode)", "K = 3"),
        ("x * Mode(2).m() + Mode['A'].mixed() + (M in Mode) + bool(M)", "K = 3"),
        ("x + (Mode.default() is M) + isinstance(M, Mixin) + (type(M) is Mode)", "K = 3"),
        ("x + {Mode.A: 1, Mode.B: 5}[M] + len(M.name)", "M = Mode.B"),
        ("x * Level.A.m() + Level.A", "K = 3"),
        ("x * Name.A.m() + (Name.A == 'a')", "K = 3"),
        ("x * (Side.A | Side.B).p + (Side.A in ~Side.B)", "K = 3"),
        ("x * Taps.A.value[0]", "Taps.A.value[0] = 5"),
        ("np.clip(x, *P) + P[1] + P.m() + len(P + (1,)) + (P == (1, 9))", "K = 3"),
        ("np.pad(x, P) + np.array(P).sum() + P._replace(high=4).m()", "K = 3"),
        ("Pair(1, x).m()", "K = 3"),
        ("x * Q.m() + isinstance(Q, Pair)", "K = 3"),
        ("x * P.m()", "Pair.m = lambda self: 7"),
        ("x * T['b'] + T.get('a') + sum(T.values())", "K = 3"),
        ("x * T.m()", "T.extra = 4"),
        ("x * D['a']", "D['a'] = 4"),
        ("x * A.a", "A.a = 4"),
        ("x * B.a", "B['a'] = 4"),
        ("x * ordered().p + O.p + list(O.values())[0]", "O.move_to_end('b'); K = 3"),
        ("x * Source.A.m()", "K = 3"),
        ("x * M.p", "K = 3"),
        ("x * R.m() + sum(R)", "R[0] = 4"),
        ("x * R.m()", "Row.scale = 4"),
        ("x * G.m()", "K = 3"),
        ("x * sum(I) + (3 in I)", "K = 3"),
    ],
)
def test_enums_and_subclasses_of_builtins_keep_their_ways(expression, change):
    check_change(VALUES, expression, change)


def check_change(before, expression, change):
    scope = {"np": np} | {
        each.__name__: each for each in (collections, enum, pathlib, types, typing)
    }
    exec(f"{before}\ndef f(x): return {expression}", scope)
    x, fast = np.arange(40, dtype=np.uint8), lanefold.jit(scope["f"])
    for step in ("", change):
        exec(step, scope)
        assert_same(fast(x), scope["f"](x))


def test_equal_tuples_may_differ_in_their_attributes():
    class Taps(tuple):
        def __init__(self, items):
            self.gain = 1

    x, fast = np.arange(40, dtype=np.uint8), lanefold.jit(lambda x, taps: x * taps.gain + taps[0])
    first, second = Taps([1]), Taps([1])
    second.gain = 2
    for taps in (first, second):
        assert_same(fast(x, taps), x * taps.gain + 1)
