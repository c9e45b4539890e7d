"""`lanefold prove`, as a user runs it."""

import json
import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from typer.testing import CliRunner

from lanefold.cli.main import app

HEADER = """\
from lanefold.ir.ops import Flag; from lanefold.ir.terms import power
from lanefold.ir.types import FLOATS, u8, u64
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.variables import a, b
rule = RuleSet()
"""
HARD = """\
for n in range({}):
    rule((a | b) * (a & b) + (a & ~b) * (~a & b) + n, a * b + n, types=[u64])
"""
COMMAND = [sys.executable, "-c", "from lanefold.cli.main import app; app()", "prove"]


@pytest.fixture
def rules(tmp_path):
    def write(body):
        (tmp_path / "mine.py").write_text(HEADER + body)
        return str(tmp_path / "mine.py")

    return write


def run(*args):
    return CliRunner().invoke(app, ["prove", *args])


@pytest.mark.parametrize(
    ("body", "status", "summary"),
    [
        ("rule(a + 0, a)", 0, "1 proved"),
        ("rule(a + 0.0, a, types=FLOATS, freedoms=Flag.nsz)", 0, "1 inexact"),
        ("rule(a + b + a, a + a + b, types=FLOATS, freedoms=Flag.reassoc)", 0, "1 inexact"),
        ("rule(power(a, 1), a, types=FLOATS)", 3, "1 tested"),
        (
            "rule(a + 1, a); rule(power(a, 1), a, types=FLOATS)",
            1,
            "1 refuted, 1 tested",
        ),
    ],
)
def test_the_status_follows_the_worst_verdict(rules, body, status, summary):
    result = run(rules(body))
    assert (result.exit_code, result.stdout.splitlines()[-1], result.stderr) == (
        status,
        summary,
        "",
    )


def test_json_is_all_that_is_printed(rules):
    result = run(rules("print('hello')\nrule(a + 0, a)\nrule(a - a, 0.0, types=FLOATS)"), "--json")
    sound, wrong = json.loads(result.stdout, parse_constant=pytest.fail)
    assert (sound["rule"], sound["verdict"], sound["counterexample"]) == (
        "a + 0 -> a",
        "proved",
        None,
    )
    assert (wrong["verdict"], wrong["line"]) == ("refuted", 8)
    assert wrong["counterexample"]["source"] == "nan"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("rule(a +, a)", "mine.py:6: invalid syntax"),
        ("\nrule(a + c, a)", "mine.py:7: NameError: name 'c' is not defined"),
        ("rule(a + 0, a, when=0 < a < 8)", "mine.py:6: `a > 0` has no truth value"),
        ("rule(a + 0, b)", "mine.py:6: at u8: `b` is used"),
        ("rule(a + 0, a, types=[8])", "mine.py:6: "),
        ("raise SystemExit(0)", "mine.py:6: SystemExit"),
        ("\0", "null bytes"),
        ("", "mine.py: no rules"),
    ],
)
def test_a_bad_file_gets_its_place_and_cause(rules, body, message):
    result = run(rules(body))
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_a_missing_file_is_bad_input(tmp_path):
    result = run(str(tmp_path / "absent.py"))
    assert result.exit_code == 2
    assert "absent.py: No such file" in result.stderr


def test_the_solver_is_not_loaded_until_it_is_needed():
    program = "import sys, lanefold.cli.prove; sys.exit('bitwuzla' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_a_terminal_gets_a_progress_bar(rules):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    subprocess.run([*COMMAND, rules("rule(a + 0, a)")], stderr=theirs, env=environment, check=True)
    assert b"Proving" in os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)


@pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs /proc and two cores"
)
def test_an_interrupt_leaves_no_workers(rules):
    with subprocess.Popen([*COMMAND, rules(HARD.format(32))], stderr=subprocess.PIPE) as process:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        while len(workers := children.read_text().split()) < 2:
            assert process.poll() is None
            time.sleep(0.05)
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        assert process.wait(5) == 130
        assert process.stderr.read() == b""
    assert not any(Path(f"/proc/{worker}").exists() for worker in workers)


def test_an_interrupt_stops_the_solver(rules):
    path = rules(HARD.format(1) + "print('loaded')")
    with subprocess.Popen([*COMMAND, path], stderr=subprocess.PIPE) as process:
        assert process.stderr.readline() == b"loaded\n"
        time.sleep(0.8)
        process.send_signal(signal.SIGINT)
        assert process.wait(5) == 130
        assert process.stderr.read() == b""
