"""The examples in the README and the manual run, and print what the page says they print.

A ``python`` block is run, or saved if its first line is a comment with a file name. A ``text`` block right after it is
its output. In a ``console`` block, each line after ``$`` is run.
"""

import contextlib
import io
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    yield tmp_path
    for name in [name for name in sys.modules if name.split(".")[0] == "fitters"]:
        del sys.modules[name]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, workspace):
    text, namespace = page.read_text(), {}
    for language, code, expected in BLOCK.findall(text):
        printed = io.StringIO()
        if language == "python" and (name := re.match(r"# (\w+\.py)\n", code)):
            Path(name[1]).write_text(code)
        elif language == "python":
            with contextlib.redirect_stdout(printed):
                exec(code, namespace)
        elif language == "console":
            for command in re.findall(r"^\$ (.*)", code, re.MULTILINE):
                result = subprocess.run(command, shell=True, capture_output=True, text=True, check=False)
                assert result.returncode == 0, result.stderr
                printed.write(result.stdout)
        if expected and language in ("python", "console"):
            assert printed.getvalue().split() == expected.split()
    for target in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / target).exists()


def test_the_demo_corrects_the_shape(workspace):
    result = subprocess.run([sys.executable, "examples/demo.py"], capture_output=True, text=True, check=True)
    (row,) = re.findall(r"^shape +(\S+) +(\S+) \S+ +(\S+) \((\S+)\)", result.stdout, re.MULTILINE)
    truth, uncorrected, corrected, se = map(float, row)
    assert abs(corrected - truth) < 3 * se < (uncorrected - truth) / 3


@pytest.mark.parametrize("name", ["catalogue", "api"])
def test_a_generated_page_is_fresh(name):
    result = subprocess.run([sys.executable, ROOT / f"tools/{name}_page.py"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout == (ROOT / f"docs/{name}.md").read_text(), f"docs/{name}.md is stale; run: make generate"
