"""Every code block of the manual runs, and each of its links leads somewhere."""

import re
import sys
from pathlib import Path

import pytest

from tests.docs.pages import ROOT, Reader, blocks_of

PATTERNS = "*.md", "docs/**/*.md", "benchmarks/*.md", "examples/**/*.md"
PAGES = sorted(str(path.relative_to(ROOT)) for each in PATTERNS for path in ROOT.glob(each))


@pytest.fixture
def reader(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    reader = Reader()
    yield reader
    for file in reader.files:
        if Path(getattr(sys.modules.get(file.stem), "__file__", "")).parent == tmp_path:
            del sys.modules[file.stem]


@pytest.mark.parametrize("page", PAGES)
def test_page(page, reader):
    reader.read((ROOT / page).read_text("utf-8"), page)


def test_few_blocks_are_not_run():
    blocks = [block for page in PAGES for block in blocks_of((ROOT / page).read_text("utf-8"))]
    assert 0 < sum("not run" in block.marks for block in blocks) <= len(blocks) / 6


def test_links():
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", (ROOT / page).read_text("utf-8")):
            path, _, anchor = link.partition("#")
            target = (ROOT / page).parent / path if path else ROOT / page
            assert target.exists(), f"{page}: {link}"
            if anchor:
                titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
                anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert anchor in anchors, f"{page}: {link}"


@pytest.mark.parametrize(
    ("markdown", "complaint"),
    [
        ("    make demo", "nothing runs"),
        ("- item\n\n  ```c\n  int x;\n  ```", "nothing runs"),
        ("```sh\nfalse\ntrue\n```", "gave 1"),
        ("```console\n$ echo one\ntwo\n```", "it prints"),
        ("```console\n$ echo one\n```", "it prints"),
        ("```pycon\n>>> 1 + 1\n3\n```", "Expected"),
        ("<!-- status: 1 -->\n```sh\ntrue\n```", "gave 0"),
        ("<!-- status: 1 -->\n\nProse.", "no block follows"),
        ("<!-- excerpt: examples/blend.py -->\n```python\ndef mix(\n```", "does not have"),
        ("<!-- not run: slow -->\n```sh\nmake nothing\n```", "gave 2"),
        ("<!-- not run: slow -->\n```sh\nlanefold prove --nothing\n```", "No such option"),
        ("<!-- hidden\n```sh\nfalse\n```\n-->", "gave 1"),
        ("```python\n# idle.py\n```", "never uses"),
    ],
)
def test_a_wrong_page_fails(markdown, complaint, reader):
    with pytest.raises(AssertionError, match=complaint):
        reader.read(markdown, "page.md")
