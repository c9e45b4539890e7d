"""The generated C, in the example host, against the Python engine and the evaluator."""

import pytest

from lanefold.ir.graph import walk
from lanefold.ir.ops import FAST, Flag
from lanefold.rules import catalog
from lanefold.rules.files import load_rules
from tests.generate.hosts import EXAMPLE, HERE, build_host, needs_c, run, write_pass
from tests.generate.programs import Programs, numbered

pytestmark = needs_c

SOURCES = {
    "Mesa's syntax": lambda: load_rules(HERE / "varied_rules.py"),
    "our syntax": lambda: [*load_rules(EXAMPLE / "rules.py"), *catalog.IDENTITIES],
    "fixed point": lambda: [rule for rule in catalog.FIXED_POINT if not rule.bits],
}


class Built:
    def __init__(self, name, folder):
        self.rules, self.folder = numbered(SOURCES[name]()), folder
        write_pass(self.rules, folder)
        self.offers = build_host(folder, HERE / "offers.c")


@pytest.fixture(scope="module", params=SOURCES)
def built(request, tmp_path_factory):
    return Built(request.param, tmp_path_factory.mktemp("host"))


@pytest.fixture(scope="module")
def varied(tmp_path_factory):
    return Built("Mesa's syntax", tmp_path_factory.mktemp("host")).offers


def test_both_matchers_offer_the_same_replacements_in_order(built):
    offered = set()
    for seed in range(8):
        programs = Programs(built.rules, seed)
        roots = programs.roots(1 + 100 // len(built.rules))
        offered |= programs.compare_offers(built.offers, roots, programs.options(), seed % 4 > 0)
    assert len(offered) >= 0.95 * sum(bool(rule.alternatives) for rule in built.rules)


def test_whole_programs_keep_their_values(built):
    host = build_host(built.folder, EXAMPLE / "main.c")
    programs = Programs(built.rules, 0, flags=False)
    roots = programs.roots(1 + 100 // len(built.rules), near_misses=False)
    roots = [root for root in roots if all(node.type.bits <= 64 for node in walk([root]))]
    results, _ = programs.compare_values(host, roots, programs.options())
    assert sum(new is not old for new, old in zip(results, roots, strict=True)) > len(roots) / 3


def lines(*instructions):
    return "".join(f"%{place} = {each}\n" for place, each in enumerate(instructions))


def test_the_host_is_asked_only_what_constants_cannot_tell(varied):
    program = lines(
        *("input i32", "const i32 0x40400000", "isub i32 %0 %1", "ineg i32 %2", "iabs i32 %3"),
        *("ffloor i32 %1", "ffloor i32 %4", "iadd i32 %5 %6", "ilt i1 %7 %6", "output i1 %8"),
    )
    assert run(varied, "yes", input=program).stderr.splitlines() == [
        "is_used_once as i of %2",
        "is_not_const as i of %1",
        "is_not_negative as i of %3",
        "is_integral as f of %4",
        "no_signed_wrap as u of %7",
    ]


def test_a_replacement_keeps_the_flags_that_all_had_unless_it_is_exact(varied):
    fast = " ".join(flag.name for flag in FAST)
    program = lines(
        *("input i32", f"fsub i32 {fast} %0 %0", "fabs i32 nnan nsz %1", "const i32 0x80000000"),
        *("fadd i32 ninf nsz %2 %3", "output i32 %4"),
    )
    printed = run(varied, "no", "LOWER_B", input=program).stdout
    assert f"%1 = fneg i32 {fast} %0\n%2 = fadd i32 %0 %1\n" in printed
    assert " = fabs i32 nsz %3\n" in printed


def test_the_headers_flags_are_the_engines(built):
    header = (built.folder / "pass.h").read_text()
    for name, flag in {**{flag.name: flag for flag in FAST}, "fast": FAST}.items():
        assert f"LANEFOLD_{name.upper()} = {flag // Flag.nnan}" in header


def test_an_instruction_with_too_few_sources_is_left_alone(varied):
    program = lines("input i32", "iadd i32 %0", "ffma i32", "output i32 %1", "output i32 %2")
    assert run(varied, "yes", input=program).stdout == program
