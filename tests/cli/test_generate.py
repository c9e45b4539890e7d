import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from lanefold.cli.main import app
from tests.generate.hosts import COMPILERS, EXAMPLE, HERE, STRICT, build_host, needs_c, run

OURS = """\
from lanefold.ir.definitions import Operation
from lanefold.ir.terms import Variable, widen
from lanefold.ir.types import u8, u64
from lanefold.rewrite.rule import RuleSet
a = Variable("a")
rule = RuleSet(types=[u8, u64])
"""
NASTY = 'x */ #error /* "\\ ??/ \u00e9 %s \\'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def generate(*arguments):
    return CliRunner().invoke(app, ["generate", *map(str, arguments)])


def write(text, name="rules.py"):
    Path(name).write_text(text)
    return name


def mesa(*rules, passes=("my_pass",)):
    calls = "".join(f"nir_algebraic.AlgebraicPass({name!r}, rules)\n" for name in passes)
    return "import nir_algebraic\nrules = [\n" + "".join(f"{r!r},\n" for r in rules) + "]\n" + calls


ADD_ZERO = ("iadd", "a", 0), "a"


def functions(source):
    return re.findall(r"(?m)^size_t (\w+)\(const lanefold_host \*host\);", source)


@needs_c
def test_the_example_of_the_manual(tmp_path):
    assert generate(EXAMPLE / "nir_rules.py", "-o", "pass.c").exit_code == 0
    host = build_host(tmp_path, EXAMPLE / "main.c", "nir_rules_simplify")
    done = run(host, "fuse_ffma", input=(EXAMPLE / "program.txt").read_text())
    assert "= ffma " in done.stdout
    assert done.stderr + done.stdout in (EXAMPLE.parents[1] / "docs" / "generate.md").read_text()


@needs_c
@pytest.mark.parametrize("compiler", sorted({"gcc", "clang", "clang-22"} & {*COMPILERS}))
@pytest.mark.parametrize("rules", [mesa(ADD_ZERO), mesa((("unheard_of", "a"), "a"))])
def test_the_smallest_files_compile_alone_without_a_warning(compiler, rules):
    write(generate(write(rules)).stdout, "pass.c")
    run(compiler, *STRICT, "-Wshadow", "-Wconversion", "-O2", "-c", "pass.c")


@needs_c
def test_two_files_link_into_one_program():
    for name in ("one", "two"):
        generate(write(OURS + "rule(a + 0, a)", f"{name}.py"), "-o", f"{name}.c")
    main = "int main(int n, char **v) { (void)v; return n > 9 && one_rule(0) + two_rule(0); }\n"
    write('#include "one.h"\n#include "two.h"\n' + main, "main.c")
    run(COMPILERS[0], *STRICT, "main.c", "one.c", "two.c")


@needs_c
@pytest.mark.parametrize(
    "option", [NASTY, NASTY * 200, "a\nb\r??)"], ids=["short", "long", "lines"]
)
def test_users_text_stays_text(tmp_path, option):
    rules = OURS + f"rule(Variable({NASTY!r}) * 0, 0, needs=[{option!r}])"
    name = write(rules, NASTY.replace("/", "") + ".py")
    assert generate(name, "-o", "pass.c", "--prefix", "*/ my").exit_code == 0
    assert Path("pass.c").read_bytes().isascii()
    host = build_host(tmp_path, EXAMPLE / "main.c", "my_rule")
    program = "%0 = input i8\n%1 = const i8 0\n%2 = mul i8 %0 %1\n%3 = output i8 %2\n"
    assert run(host, input=program).stdout == program
    assert run(host, option, input=program).stderr == f"{name}:7 fired\n"


@needs_c
def test_any_pass_gets_a_safe_name():
    names = (
        "my_pass",
        "int",
        "main",
        "size_t",
        "lf_pass",
        "UINT64_MAX",
        "9_x",
        "a_b(); //",
        "",
        "_Bool",
    )
    source = generate(write(mesa(ADD_ZERO, passes=names))).stdout
    assert functions(source)[:4] == ["my_pass", "rules_int", "rules_main", "run_size_t_pass"]
    assert len(functions(source)) == len(names)
    run(COMPILERS[0], *STRICT, "-c", write(source, "pass.c"))


def test_a_rule_that_is_left_out_is_named():
    done = generate(write(mesa(ADD_ZERO, (("unheard_of", "a"), "a"), (("ineg", "a(is_blue)"), 0))))
    assert (done.exit_code, functions(done.stdout)) == (0, ["my_pass"])
    assert done.stderr.splitlines() == [
        "rules.py:4: left out: the opcode unheard_of is unknown",
        "rules.py:5: left out: the condition is_blue is unknown",
    ]
    done = generate(write(OURS + "rule(widen(a) + 0, widen(a))"))
    assert done.stderr.startswith("rules.py:7: left out at u64: a constant has more than 64 bits")


def test_a_name_without_a_suffix_gets_no_header():
    assert generate(write(mesa(ADD_ZERO)), "-o", "stream").exit_code == 0
    assert sorted(map(str, Path().iterdir())) == ["rules.py", "stream"]


TWINS = "f, g = Operation(lambda x: x + 1), Operation(lambda x: x + 2)\nrule(f(f(a)), g(a))"


@pytest.mark.parametrize(
    ("rules", "output", "complaint"),
    [
        (mesa(ADD_ZERO, passes=["a_b-c", "a_b_c"]), "pass.c", "are both a_b_c in C"),
        (mesa((("iadd", "a", 0), "b")), "pass.c", "rules.py:3: the replacement uses b"),
        (OURS + "rule(a + widen(a), a)", "pass.c", "rules.py:7: at u8: no add of u8 and u16"),
        (OURS + TWINS, "pass.c", "2 different operations as <lambda>.u8"),
        (mesa(ADD_ZERO), "rules.py", "would overwrite rules.py"),
        (mesa(ADD_ZERO), "link.c", "would overwrite rules.py"),
        (mesa(ADD_ZERO), "pass.h", "another for its header"),
        (mesa(ADD_ZERO), "nowhere/pass.c", "cannot write nowhere/pass.c"),
        (mesa(ADD_ZERO), "folder.c", "cannot write folder.h"),
        (mesa(ADD_ZERO), "mine.c", "would overwrite mine.h"),
    ],
    ids=range(10),
)
def test_an_error_changes_no_file(rules, output, complaint):
    write("old", "pass.c")
    write("int written_by_hand;", "mine.h")
    Path("link.h").symlink_to(write(rules))
    Path("folder.h").mkdir()
    before = {path: path.is_file() and path.read_text() for path in Path().iterdir()}
    done = generate("rules.py", "-o", output)
    assert done.exit_code == 2
    assert complaint in done.stderr
    assert before == {path: path.is_file() and path.read_text() for path in Path().iterdir()}


@pytest.mark.parametrize(
    "rules", [HERE / "varied_rules.py", EXAMPLE / "rules.py"], ids=["nir", "ours"]
)
def test_every_process_writes_the_same_and_loads_no_solver(rules):
    command = [sys.executable, "-X", "importtime", "-c", "from lanefold.cli.main import app; app()"]
    done = subprocess.run(
        [*command, "generate", rules],
        capture_output=True,
        text=True,
        env={**os.environ, "PYTHONHASHSEED": "7"},
    )
    generate(rules, "-o", "other.c")
    assert done.stdout == Path("other.c").read_text()
    assert done.stdout.startswith(Path("other.h").read_text())
    assert "lanefold.generate.tables" in done.stderr
    assert not re.search(r"llvmlite|bitwuzla|z3", done.stderr)


@pytest.mark.parametrize(
    "arguments", ["a + None, a", "a + 1e400, a", "a + 0, a, when=1", "a + 0, a, types=[8]"]
)
def test_a_rule_that_does_not_build_is_bad_input(arguments, tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(
        "from lanefold.rewrite.rule import RuleSet; from lanefold.rules.variables import a\n"
        f"rule = RuleSet(); rule({arguments})"
    )
    result = CliRunner().invoke(app, ["generate", str(path)])
    assert result.exit_code == 2
    assert result.stderr.startswith(f"{path}:2: ")
