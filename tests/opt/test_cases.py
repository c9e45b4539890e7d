"""Each file of cases/ is optimized as its `RUN` lines say, matched by FileCheck, and checked."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import lanefold

RUNS = [
    pytest.param(path, target, passes.split(","), id=f"{path.stem}-{target}")
    for path in sorted(Path(__file__).with_name("cases").glob("*.ll"))
    for target, passes in re.findall(r"^; RUN: (\S+) (\S+)$", path.read_text(), re.MULTILINE)
]


@pytest.mark.parametrize(("path", "target", "passes"), RUNS)
def test_output_matches(path, target, passes):
    output = lanefold.optimize(path.read_text(), target, passes)
    command = [sys.executable, "-m", "filecheck", str(path)]
    result = subprocess.run(command, input=output, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(("path", "target", "passes"), RUNS)
def test_output_refines_input(path, target, passes):
    source = path.read_text()
    results = lanefold.check(source, lanefold.optimize(source, target, passes))
    assert not [str(result) for result in results if result.verdict == "refuted"]
    assert sum(result.verdict == "proved" for result in results) >= 0.8 * len(results)
