import copy
import html
import json
import os
import pickle
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import lanefold
from lanefold.cli.main import app
from lanefold.ir.journal import open_journal

PLANE = np.zeros((40, 300), np.uint8)
AWKWARD = "</script><img src=x onerror='go()'> &amp; é漢"
KERNEL = f'''\
import numpy as np

def größe(a, b):
    """{AWKWARD}"""
    total = a.astype(np.int32) + b
    mean = (total + 1) >> 1
    return np.where("é<i>" != "", mean * 3, 0).astype(np.uint8)
'''
MODULE = f"""\
; {AWKWARD}
define <16 x i8> @"</script><img>"(<16 x i8> %a, <16 x i8> %"<img>") {{
  %x = zext <16 x i8> %a to <16 x i16>
  %y = zext <16 x i8> %"<img>" to <16 x i16> ; {AWKWARD}
  %sum = add <16 x i16> %x, %y
  %up = add <16 x i16> %sum, splat (i16 1)
  %half = lshr <16 x i16> %up, splat (i16 1)
  %mean = trunc <16 x i16> %half to <16 x i8>
  %ratio = udiv <16 x i8> %mean, %a
  ret <16 x i8> %ratio
}}
"""
CHROMIUM = shutil.which("chromium", path=f"{os.environ['PATH']}:{Path(sys.executable).parent}")


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def check(self):
        """Nothing is fetched, no text became markup, and each link leads somewhere."""
        names = [tag for tag, _ in self.tags]
        assert names.count("script") == 1 and not {"img", "link", "iframe"} & set(names)
        assert not any({"src", "href"} & set(attributes) for _, attributes in self.tags)
        ids = {attributes.get("id") for _, attributes in self.tags}
        for _, attributes in self.tags:
            for key in ("data-operands", "data-origins", "data-go"):
                assert ids.issuperset(attributes.get(key, "").split())
        return self.text


def explain(*args, status=0):
    result = CliRunner().invoke(app, ["explain", *map(str, args)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def page_of(folder, subject, *args):
    explain(subject, *args, "--target", "x86-64-v3", "-o", folder / "report.html")
    return (folder / "report.html").read_text(encoding="utf-8")


@pytest.fixture
def kernel_page(tmp_path):
    path = tmp_path / "<img> \"ü'.py"
    path.write_text(KERNEL, encoding="utf-8")
    return page_of(tmp_path, f"{path}:größe", "--arg", "u8[40,300]", "--arg", "u8[40,300]")


def test_a_kernels_page_has_every_part_and_keeps_text_as_text(kernel_page):
    text = Parsed(kernel_page).check()
    for part in (AWKWARD, "<img> \"ü'.py:7", "from 0 to 765", "0 … 510", "rounding_mean", "vpavgb"):
        assert part in text
    assert re.search(r"→.*\s+rules/lifting.py:\d+", text)
    assert text.index("can wrap") < text.index("traced")
    assert "<svg" in kernel_page


def test_a_modules_page_points_to_the_lines_of_the_file(tmp_path):
    path = tmp_path / "in.ll"
    path.write_bytes(MODULE.replace("\n", "\r\n").encode())
    assert f"{path}:9: line 9 divides by a variable" in explain(path, "--target", "x86-64-v3")
    text = Parsed(page_of(tmp_path, path)).check()
    assert AWKWARD in text and '@"</script><img>", block' in text and "vpavgb" in text


def test_a_line_is_found_however_its_names_are_written(tmp_path):
    (file := tmp_path / "odd.ll").write_text(
        'define <8 x i32> @"f"(<8 x i32> %a, <8 x i32> %b) { %"q" = sdiv <8 x i32> %a, %b\n'
        "  ret <8 x i32> %q\n}\n"
    )
    assert "line 1 divides by a variable" in explain(str(file), "--target", "x86-64-v3")


def test_each_part_of_a_long_sum_leads_on_to_the_next_pass():
    def smoothed(a):
        return sum((k % 7 + 1) * a[:, k : k - 30].astype(np.int32) for k in range(30)) >> 7

    page = Parsed(lanefold.compile(smoothed, PLANE, target="x86-64-v3").explain().html)
    page.check()
    traced = {each["id"] for _, each in page.tags if each.get("id", "").startswith("u0-0-")}
    origins = {old for _, each in page.tags for old in each.get("data-origins", "").split()}
    regrouped = {each["id"] for _, each in page.tags if each.get("id", "").startswith("u0-1-")}
    assert len(traced) > 100 and traced | regrouped <= origins


def test_a_large_module_gives_a_bounded_page(tmp_path):
    chain = "".join(f"  %v{n + 1} = mul <4 x i32> %v{n}, %k\n" for n in range(450))
    long = f"define <4 x i32> @long(<4 x i32> %v0, <4 x i32> %k) {{\n{chain}ret <4 x i32> %v450\n}}"
    short = "define i8 @f{}(i8 %a) {{\n%b = mul i8 %a, %a\nret i8 %b\n}}\n"
    (tmp_path / "in.ll").write_text("\n".join([long, *map(short.format, range(100))]))
    page = page_of(tmp_path, tmp_path / "in.ll")
    assert "and 85 more blocks" in page and "and 52 more values" in Parsed(page).check()


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["missing.ll"], "missing.ll: No such file"),
        (["kernel.py"], "expected FILE.py:FUNC"),
        (["in.ll", "--arg", "3"], "are for a function"),
    ],
)
def test_bad_input(args, message):
    assert message in explain(*args, status=2)


def test_an_explanation_is_a_str_that_a_notebook_shows_as_the_page(tmp_path):
    namespace = {}
    exec("def add(a, b):\n    return a + b", namespace)
    explanation = lanefold.compile(namespace["add"], PLANE, PLANE, target="x86-64-v3").explain()
    assert isinstance(explanation, str)
    assert explanation.startswith(
        "out.0: in vectors, 1 x 32 positions a step\n\n<string>:2: line 2"
    )
    assert pickle.loads(pickle.dumps(explanation)) == copy.deepcopy(explanation) == explanation
    assert "There is no source text" in Parsed(explanation.html).check()

    ((tag, attributes),) = Parsed(explanation._repr_html_()).tags
    assert (tag, attributes["sandbox"]) == ("iframe", "allow-scripts")
    assert attributes["srcdoc"] == explanation.html
    explanation.save(tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text(encoding="utf-8") == explanation.html


def test_a_jitted_call_keeps_no_journal(monkeypatch):
    from lanefold.loops.schedule import Schedule

    seen, select = [], Schedule.select
    monkeypatch.setattr(
        Schedule, "select", lambda self: (seen.append(open_journal()), select(self))
    )
    lanefold.compile(lambda a: a >> 1, PLANE, target="hexagon-v66")
    lanefold.jit(lambda a: a >> 1)(PLANE)
    assert seen[0] and seen[-1] is None


VISITOR = """
<script>
const texts = (selector) => all(selector).map((each) => each.textContent.trim());
const press = (key) =>
  document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
const shift = all(".value").find((row) => row.querySelector("b").textContent === "ashr");
shift.focus();
shift.click();
const seen = {
  operands: texts(".row.operand b"),
  users: texts(".row.user b"),
  lines: texts(".source .kin"),
  became: texts(".row.kin b"),
  assembly: texts(".assembly .kin"),
  inspector: inspector.innerText,
};
for (let count = 0; count < 20; count++) press("ArrowRight");
seen.last = document.querySelector(".selected").closest(".column").querySelector("h3").innerText;
press("Escape");
seen.left = texts(".row.selected, .row.kin");
document.title = JSON.stringify(seen);
</script>
"""


@pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="chromium could not be found")
def test_a_click_in_a_browser_links_a_value_to_its_line_and_its_instruction(kernel_page, tmp_path):
    path = tmp_path / "visited.html"
    path.write_text(kernel_page + VISITOR, encoding="utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)  # It does not start as root otherwise.
    command = [CHROMIUM, *flags, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    dom = subprocess.run([*command, path.as_uri()], capture_output=True, check=True, timeout=120)
    seen = json.loads(html.unescape(re.search("<title>(.*)</title>", dom.stdout.decode())[1]))
    assert seen["operands"] == ["add", "umin"] and seen["users"] == ["mul"]
    assert seen["lines"] == ["6    mean = (total + 1) >> 1"]
    assert any("rounding_mean" in name for name in seen["became"])
    assert {line.split()[0] for line in seen["assembly"]} == {"vmovdqu", "vpavgb"}
    assert "Became" in seen["inspector"]
    assert (seen["last"], seen["left"]) == ("assembly", [])
