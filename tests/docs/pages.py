"""Finds the code blocks of a Markdown page, and runs them in order in a scratch folder.

| Block | What happens |
| --- | --- |
| `sh`, `python` | It runs. A page's Python shares one namespace |
| `console`, `pycon` | It runs, and must print what it shows. `...` stands for anything |
| One whose first line is a comment with only a file's name | It is saved, and must be used |
| After `<!-- status: 1 -->` | Its last command must end with that status |
| After `<!-- excerpt: PATH -->` | Its lines must be in that file, which a block may have written |
| After `<!-- not run: REASON -->` | It must parse, and its targets, options and files exist |
| Inside a comment that starts `<!-- hidden` | The same as above, but readers do not see it |

Any other block is an error. The folder has links to `examples` and `src`, as a clone would.
"""

import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from llvmlite import binding
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from lanefold.cli.main import app

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
# What the pages call a tool, and where it may be. `.ci/clang` fills the last folder.
TOOLS = {
    "cc": ["cc"],
    "clang": ["clang-22"],
    "clang-22": ["clang-22"],
    "ld.lld": ["ld.lld-22", "ld.lld"],
}
TOOL_PATH = os.pathsep.join([str(BIN), os.environ["PATH"], str(BIN.parent / "clang")])
MARK = re.compile(r"<!-- (status|excerpt|not run): (\S.*?) -->\s*", re.DOTALL)
HIDDEN = re.compile(r"<!-- hidden\n(.*)-->\s*", re.DOTALL)
FILE = re.compile(r"(?:#|//|;) ([\w-]+\.(?:py|c|ll))\n")


class Block(NamedTuple):
    line: int
    language: str
    text: str
    marks: dict[str, str]


def blocks_of(markdown, offset=1):
    marks = {}
    for token in MarkdownIt().parse(markdown):
        if token.type in ("fence", "code_block"):
            yield Block(token.map[0] + offset, token.info, token.content, marks)
            marks = {}
            continue
        assert not marks, f"line {token.map and token.map[0] + offset}: no block follows {marks}"
        if token.type == "html_block":
            assert "<pre" not in token.content, "use a fenced block"
            if mark := MARK.fullmatch(token.content):
                marks = {mark[1]: mark[2]}
            elif hidden := HIDDEN.fullmatch(token.content):
                yield from blocks_of(hidden[1], token.map[0] + offset + 1)


def pattern_of(shown):
    """Any white space is like any other, and `...` is anything."""
    parts = (r"\s+".join(map(re.escape, part.split())) for part in shown.split("..."))
    return re.compile(".*?".join(parts), re.DOTALL)


class Reader:
    """Does what a page says, in the current folder."""

    def __init__(self):
        self.namespace, self.files, self.commands = {"__name__": "__main__"}, [], ""
        for name in ("examples", "src"):
            Path(name).symlink_to(ROOT / name)
        (tools := Path(".tools").resolve()).mkdir()
        self.missing = []
        for tool, names in TOOLS.items():
            if path := next(filter(None, (shutil.which(n, path=TOOL_PATH) for n in names)), None):
                (tools / tool).symlink_to(path)
            else:
                self.missing.append(tool)
        path = os.pathsep.join([str(tools), TOOL_PATH])
        self.environment = {**os.environ, "PATH": path, "PYTHONUNBUFFERED": "1", "COLUMNS": "100"}
        for name in ("FORCE_COLOR", "MAKEFLAGS"):
            self.environment.pop(name, None)

    def read(self, markdown, name):
        for block in blocks_of(markdown):
            try:
                self.follow(block)
            except Exception as error:
                error.add_note(f"in the block at {name}:{block.line}")
                raise
        for file in self.files:
            assert re.search(rf"\b{file.stem}\b", self.commands), f"{name} never uses {file}"
            if file.suffix == ".c":  # Only now is a generated header there.
                self.shell(f"cc -fsyntax-only -Wall -Werror {file}")

    def follow(self, block):
        _, language, text, marks = block
        status = int(marks.get("status", 0))
        if "not run" in marks:
            if language != "text":
                self.inspect(text)
        elif path := marks.get("excerpt"):
            assert pattern_of(text).search(Path(path).read_text()), f"{path} does not have this"
        elif name := FILE.match(text):
            self.files.append(file := Path(name[1]))
            file.write_text(text)
            if file.suffix == ".ll":
                binding.parse_assembly(text).verify()
        else:
            self.commands += text
            if language == "sh":
                self.shell(text, status)
            elif language == "console":
                self.converse(text, status)
            elif language == "python":
                exec(compile(text, f"<line {block.line}>", "exec"), self.namespace)
            else:
                assert language == "pycon", "nothing runs this block; see tests/docs/pages.py"
                self.prompt(text)

    def shell(self, commands, status=0, folder=None):
        lacking = sorted({*self.missing} & {*commands.split()})
        if lacking and not os.environ.get("CI"):
            pytest.skip(f"needs {lacking[0]}")
        done = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", commands],
            cwd=folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )
        assert done.returncode == status, f"{commands}\ngave {done.returncode}:\n{done.stdout}"
        return done.stdout

    def converse(self, text, status):
        before, *parts = re.split(r"(?m)^\$ ((?:.*\\\n)*.*)\n", text)
        assert parts and not before, "a console block starts with '$ '"
        for at in range(0, len(parts), 2):
            printed = self.shell(parts[at], status if at + 2 == len(parts) else 0)
            assert pattern_of(parts[at + 1]).fullmatch(printed.strip()), f"it prints:\n{printed}"

    def prompt(self, text):
        test = doctest.DocTestParser().get_doctest(text, {}, "block", None, 0)
        test.globs, report = self.namespace, []
        runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
        failed, attempted = runner.run(test, out=report.append, clear_globs=False)
        assert attempted and not failed, "".join(report)

    def inspect(self, text):
        subprocess.run(["sh", "-n"], input=text, text=True, check=True)
        for line in text.replace("\\\n", "").splitlines():
            program, *words = shlex.split(line, comments=True)
            for word in words:
                if word.startswith(("examples/", "benchmarks/", "tests/")):
                    assert (ROOT / word.partition(":")[0]).exists(), f"there is no {word}"
            if program == "make":
                self.shell(shlex.join(["make", "-n", "CUDA=13", *words]), folder=ROOT)
            elif program == "lanefold":  # It reads all the options before it helps.
                helped = CliRunner().invoke(app, [*words, "--help"])
                assert helped.exit_code == 0, helped.output
