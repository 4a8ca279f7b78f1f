"""Runs the snippets of README.md and docs/, so that the manual cannot drift from the library."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from conftest import PACKAGES
from gemm_ext import DeviceError, backends, cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def snippets(page, *languages):
    """The fenced blocks, each after enough blank lines that a traceback gives its place in the page."""
    text = page.read_text()
    blocks = re.finditer(rf"^```(?:{'|'.join(languages)})\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in blocks]


def needs(snippet):
    """The optional packages that it imports, and "cuda" if it names that device outside a comment."""
    code = re.sub("#.*", "", snippet)
    packages = {name for name in PACKAGES if re.search(rf"^\s*(import|from) {name}\b", code, re.MULTILINE)}
    return frozenset(
        packages | ({"cuda"} if "cupy" in packages or re.search(r"[\".]cuda\b", code) else set())
    )


def python_cases():
    for page in PAGES:
        for needed in sorted(set(map(needs, snippets(page, "python"))), key=sorted):
            marks = [pytest.mark.devices("cuda" if "cuda" in needed else "cpu")]
            marks += [pytest.mark.xdist_group(name) for name in sorted(needed - {"cuda"})[:1]]
            yield pytest.param(page, needed, marks=marks, id="-".join([page.name, *sorted(needed)]))


def commands():
    lines = (line for page in PAGES for block in snippets(page, "sh", "bash") for line in block.splitlines())
    found = (re.match(r"(?:gemm-ext|python -m gemm_ext) (.*)", line) for line in lines)
    return sorted({shlex.join(shlex.split(match[1], comments=True)) for match in found if match})


@pytest.mark.parametrize(("page", "needed"), list(python_cases()))
def test_python_snippets(page, needed, import_optional, lacking, tmp_path, monkeypatch):
    """A page's snippets share their names, and run in order. Each run takes those that need no more."""
    if "cuda" in needed:
        try:
            backends.family("cuda")
        except DeviceError as error:
            lacking("cuda", str(error))
    for package in needed - {"cuda"}:
        import_optional(package)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for snippet in snippets(page, "python"):
        if needs(snippet) <= needed:
            exec(compile(snippet, page, "exec"), names)
    assert "gemm_ext" in names


@pytest.mark.parametrize("command", commands())
def test_commands(command, tmp_path, monkeypatch):
    """Each runs on the CPU. A benchmark, which is sized for a GPU, only has its arguments parsed."""
    name, *arguments = shlex.split(command)
    monkeypatch.chdir(tmp_path)
    for argument in arguments:
        if argument.endswith(".npy"):
            np.save(argument, np.eye(3, dtype=np.float32))
    if name == "bench":
        monkeypatch.setattr(cli.bench, "run", lambda args: True)
    assert cli.main([name, *arguments, *(["--device", "cpu"] if name != "info" else [])]) == 0
