"""Rule files as Mesa and its drivers write them."""

import os
from pathlib import Path

import pytest

from lanefold.errors import Error
from lanefold.ir.ops import FAST, Flag
from lanefold.nir.options import alternatives
from lanefold.proof import prove
from lanefold.rules.files import load_passes, load_rules
from tests.nir.mesa_files import FIRST_LINE, load, write

DRIVER = """\
import argparse, sys
from shared_part import ZERO

def twins(opcode):
    return [tuple([tuple([opcode, name, name]), name]) for name in "ab"]

early = [(("iadd", "a", ZERO), "a")]
early += twins("iand")

def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("-p", "--import-path", required=True)
    parser.add_argument("output")
    args = parser.parse_args()
    sys.path.insert(0, args.import_path)
    import nir_algebraic
    from nir_algebraic import TestStatus
    from nir_opcodes import type_sizes
    late = [
        ((f"fneg@{bits}", nir_algebraic.ignore_exact("fneg", "a")), "a", "true", TestStatus.XFAIL)
        for bits in type_sizes("float")
    ]
    with open(args.output, "w") as file:
        file.write(nir_algebraic.AlgebraicPass("early", early, [("int", "n")]).render())
        file.write(nir_algebraic.AlgebraicPass("late", late).render())

if __name__ == "__main__":
    sys.exit(main())
"""


def test_a_drivers_file_runs_with_no_arguments_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("driver.py").write_text(DRIVER)
    Path("shared_part.py").write_text("ZERO = 0")
    passes = load_passes(tmp_path / "driver.py")
    assert {name: [rule.line for rule in rules] for name, rules in passes.items()} == {
        "early": [7, 8, 8],
        "late": [20, 20, 20],
    }
    assert passes["late"][0].status == "XFAIL"
    assert sorted(each.name for each in tmp_path.iterdir()) == ["driver.py", "shared_part.py"]


@pytest.mark.parametrize("output", ["sys.argv[1]", "parser.parse_known_args()[0].out"])
def test_a_file_does_not_see_our_command_line(tmp_path, monkeypatch, output):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["lanefold", "prove", "--out", "mine"])
    Path("rules.py").write_text(
        "import argparse, sys, nir_algebraic\n"
        "parser = argparse.ArgumentParser()\n"
        "parser.add_argument('--out')\n"
        "mine = nir_algebraic.AlgebraicPass(pass_name='p', transforms=[(('ior', 'a', 0), 'a')])\n"
        f"with open({output}, 'w') as file: file.write(mine.render())"
    )
    assert list(load_passes(tmp_path / "rules.py")) == ["p"]
    assert list(Path().iterdir()) == [Path("rules.py")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("other = [(('ior', 'a', 1), 'a'),\n('a', 'a')]", "3: a rule is"),
        (
            "from nir_algebraic import AlgebraicPass as P; P('p', good); P('p', good * 2)",
            "2: another pass is already named p",
        ),
    ],
)
def test_no_rule_is_left_out_in_silence(tmp_path, text, message):
    (tmp_path / "rules.py").write_text(f"good = [(('ior', 'a', 0), 'a')]\n{text}")
    with pytest.raises(Error, match=message):
        load_passes(tmp_path / "rules.py")


def test_a_file_in_python_2_has_words_for_booleans(tmp_path):
    path = tmp_path / "old.py"
    path.write_text(
        "import nir_algebraic\n"
        "rules = [(('iand', 'a@bool', 1.0), ('b2f', 'a')), (('i2b', ('b2i', 'a')), 'a')]\n"
        "print nir_algebraic.AlgebraicPass('old',\n    rules).render()"
    )
    assert [str(each) for rule in load_rules(path) for each in rule.instances()] == ["32 bits"] * 2
    assert [each.verdict for each in prove(path)] == ["proved"] * 2


def test_a_bare_list_is_a_pass(tmp_path):
    (tmp_path / "list.py").write_text("sizes = [8]\nmine = [(('iadd', 'a', 0), 'a')]")
    assert list(load_passes(tmp_path / "list.py")) == ["mine"]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("import", "# coding: latin-1\n#\xe9\nimport")[:-1].encode(
            "latin-1"
        ),
    ],
)
def test_a_file_as_people_save_it(tmp_path, save):
    path = write(tmp_path, "(('iadd', a, 0), a)")
    path.write_bytes(save(path.read_text()))
    assert list(map(str, load_rules(path))) == ["iadd(a, 0) -> a"]


@pytest.mark.parametrize(
    ("rule", "sizes"),
    [
        ("(('iadd', a, 0), a)", ["8 bits", "16 bits", "32 bits", "64 bits"]),
        ("(('iand', a, a), a)", ["1 bit", "8 bits", "16 bits", "32 bits", "64 bits"]),
        ("(('iand', 'a@bool', True), a)", ["1 bit"]),
        ("(('fadd', 'a@16', b), ('fadd', b, a))", ["16 bits"]),
        ("(('ishl@8', a, b), a)", ["8 bits (b@32)"]),
        ("(('f2f32', a), 0.0)", ["32 bits (a@16)", "32 bits", "32 bits (a@64)"]),
        ("(('fmin', a, 65536.0), a)", ["32 bits", "64 bits"]),  # No half equals that.
    ],
)
def test_the_sizes_at_which_a_rule_matches(tmp_path, rule, sizes):
    assert list(map(str, load(tmp_path, rule)[0].instances())) == sizes


def test_freedoms_count_for_the_whole_rule(tmp_path):
    rules = load(
        tmp_path,
        "(('fabs', ('~fneg', a)), ('!fabs', a))",
        "(('fabs(nsz,is_used_once)', ('fneg(contract)', a)), ('fabs(preserve_nan_inf)', a))",
    )
    assert [rule.freedoms for rule in rules] == [FAST, Flag.nsz | Flag.contract]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("(('iadd', a), a)", "iadd takes 2 sources, but iadd(a) has 1"),
        ("(('iadd', a, 0), b)", "the replacement uses b, which the search does not bind"),
        ("(('iadd', a, 0), '#a')", "#a is in the replacement"),
        ("(('iadd', 'a@8', 'b@16'), a)", "b@16 must have 8 bits, but also 16"),
        ("(('ieq', a, a), ('ieq', 0, 0))", "nothing says how many bits 0 has"),
        ("(('iadd', 'a b', 0), a)", "'a b' is not a variable"),
        ("(('i add', a, 0), a)", "'i add' is not an opcode"),
        ("(('iadd', a, None), a)", "None is not a number, a variable, or an opcode"),
        ("(('iadd', a, 0), a, 3)", "3 is neither a rule's one condition nor its status"),
        ("(('iadd', a, 0),)", "a rule is (search, replacement[, condition])"),
        ("('iadd', a, 0), a", "a rule is (search, replacement[, condition])"),
        ("(('iadd', a, z), a)", "NameError: name 'z' is not defined"),
        ("(('iadd', a, 0) a)", "invalid syntax"),
        ("(__import__('functools').reduce(lambda t, _: ('ior', t, t), range(60), a), a)", "20,000"),
    ],
)
def test_a_bad_rule_gets_its_line_and_cause(tmp_path, rule, message):
    with pytest.raises(Error, match=rf"rules\.py:{FIRST_LINE + 1}: ") as caught:
        load(tmp_path, "(('imul', a, 1), a)", rule)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("true", [""]),
        ("!true", []),
        ("options->a && !options->b", ["!b a"]),
        ("!(options->a && (options->b || options->c))", ["!a", "!b !c"]),
        ("options->a && !options->a", []),
        ("(options->mask & (A | B)) != 0", ["A", "B"]),
        ("(options->mask & (A | B)) == A", ["!B A"]),
        ("!options->a & !(options->mask & A)", ["!A !a"]),
        ("info->stage != VERTEX", ["!info->stage == VERTEX"]),
        ("!flushes(info->mode, 16)", ["!flushes(info->mode, 16)"]),
        ("!a ? b : c", ["(!a ? b : c)"]),
    ],
)
def test_a_condition_is_a_formula_over_options(condition, expected):
    assert [" ".join(sorted(each)) for each in alternatives(condition)] == expected


@pytest.mark.skipif("LANEFOLD_MESA" not in os.environ, reason="LANEFOLD_MESA names no Mesa tree")
def test_every_rule_file_of_a_mesa_tree_loads():
    files = Path(os.environ["LANEFOLD_MESA"]).rglob("*.py")
    found = [each for each in files if b"nir_algebraic.AlgebraicPass(" in each.read_bytes()]
    assert sum(len(load_rules(each)) for each in found if each.parent.name != "tests") > 1000
