"""Small changes to LLVM IR, most of which leave it valid, and the texts to make them to."""

import functools
import re
from pathlib import Path

from lanefold.llvm import source
from tests.aarch64 import test_llvm_ir as neon
from tests.hexagon import test_llvm_ir as hvx
from tests.opt.random_ir import RandomFunction

FILES = sorted(Path(__file__).parents[1].rglob("*.ll"))
# A word may become any other of its group.
GROUPS = [
    "add sub mul and or xor",
    "shl lshr ashr",
    "udiv sdiv urem srem lshr",
    "fadd fsub fmul fdiv",
    "zext sext",
    "sitofp uitofp",
    "smin smax umin umax",
    "uadd sadd usub ssub",
    "eq ne slt sle sgt sge ult ule ugt uge",
    "oeq olt ole ogt one une uno",
    "poison undef zeroinitializer",
]
FLAGS = {
    **dict.fromkeys(["add", "sub", "mul", "shl", "trunc"], ("nsw", "nuw")),
    **dict.fromkeys(["lshr", "ashr", "udiv", "sdiv"], ("exact",)),
    **dict.fromkeys(["fadd", "fsub", "fmul", "fdiv", "fcmp"], ("nnan", "ninf", "nsz")),
    "or": ("disjoint",),
    "zext": ("nneg",),
    "icmp": ("samesign",),
    "load": ("volatile",),
}
_PEERS = {word: group.split() for group in reversed(GROUPS) for word in group.split()}
_TOKEN = re.compile(r'"[^"]*"|[-%@!#\w.]+|\S')


@functools.cache
def written_functions():
    """Each function of the tests' own files, and the idioms of two targets, as a module."""
    found = [*neon.FUNCTIONS.values(), *(hvx.function(name, 1024) for name in hvx.IDIOMS)]
    for path in (each for each in FILES if "opt" in each.parts[-3:]):
        functions = source.read_file(path).functions
        found += [re.sub(r" #\d+", "", str(each)) for each in functions if each.blocks]
    return found


def some_function(rng):
    if rng.random() < 0.7:
        return rng.choice(written_functions())
    return RandomFunction(rng.getrandbits(32), 3, tidy=rng.random() < 0.5).text


def _replace(rng, text, pattern, change):
    """Changes one match in a function's body, if there is any."""
    places = [*re.compile(pattern).finditer(text, text.find("{") + 1)]
    if not places:
        return text
    found = rng.choice(places)
    return f"{text[: found.start()]}{change(found)}{text[found.end() :]}"


def _other_word(rng, text):
    pattern = rf"(?<![%\w])({'|'.join(_PEERS)})\b"
    return _replace(rng, text, pattern, lambda found: rng.choice(_PEERS[found[0]]))


def _with_flag(rng, text):
    pattern = rf"(?<== )({'|'.join(FLAGS)})\b"
    return _replace(rng, text, pattern, lambda found: f"{found[0]} {rng.choice(FLAGS[found[0]])}")


def _other_number(rng, text):
    def change(found):
        bits, n = int(found[1]), int(found[2])
        near = [n - 1, n + 1, n - 1, n + 1, 2 * n, n // 2, -n, 0, 1 << rng.randrange(bits)]
        half = 1 << bits - 1
        return f"i{bits} {(rng.choice(near) + half) % (2 * half) - half}"

    return _replace(rng, text, r"\bi([1-9]\d{0,2}) (-?\d{1,30})\b", change)


def _other_operand(rng, text):
    """One that was used with the same type before."""

    def change(found):
        peers = re.findall(rf"(?<![\w ] x )\b{re.escape(found[1])} (%\w+)", text[: found.end()])
        return f"{found[1]} {rng.choice(peers or [found[2]])}"

    return _replace(rng, text, r"(\d+ x \w+>|i\d+|float|double) (%\w+)", change)


def _swapped(rng, text):
    return _replace(rng, text, r"(?m)(%\w+), (%\w+)$", lambda found: f"{found[2]}, {found[1]}")


def _other_lanes(rng, text):
    old = rng.choice(re.findall(r"<\d+ x", text) or ["<1 x"])
    return text.replace(old, f"<{rng.choice([1, 2, 3, 4, 6, 8, 16, 32, 64])} x")


def _other_token(rng, text):
    """Mostly invalid: a token goes, or one from elsewhere takes its place or stands before it."""
    new = rng.choice(["", *_TOKEN.findall(text)[:2000]])
    return _replace(rng, text, _TOKEN, lambda found: rng.choice([new, f"{new} {found[0]}"]))


def _odd_name(rng, text):
    """Quotes may hold what elsewhere is syntax."""
    old = rng.choice(re.findall(r"[%@!][\w.]+", text) or ["%x"])
    pieces = [*",;()[]{}<>=#!%@: é", "\\22", "\\5C", "\\0A", "\\00", "label", " to ", ", !dbg !1"]
    new = f'{old[0]}"{"".join(rng.choices(pieces, k=rng.randint(1, 4)))}"'
    return re.sub(rf"{re.escape(old)}(?![\w.])", lambda _: new, text)


def _other_line(rng, text):
    lines = text.split("\n")
    place = rng.randrange(len(lines))
    lines[place : place + rng.randrange(2)] = rng.choices(lines, k=rng.randrange(2))
    return "\n".join(lines)


OF_MEANING = [*[_other_word, _other_number] * 3, _with_flag, _other_operand, _swapped, _other_lanes]
OF_SYNTAX = [*[_other_token, _odd_name, _other_line] * 3, *OF_MEANING]


def mutated(rng, text, changes=OF_MEANING):
    for change in rng.choices(changes, k=rng.choice([1, 1, 1, 2, 3])):
        text = change(rng, text)
    return text
