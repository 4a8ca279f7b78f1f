"""Joins a kernel's files into the one string that a run-time compiler takes."""

import re
from pathlib import Path


def expand(code: str, include: re.Pattern[str], folder: Path) -> str:
    """Replaces each match of `include` by the file that it names, or by nothing if that is in already."""
    seen = set()

    def contents(line: re.Match[str]) -> str:
        if line[1] in seen:
            return ""
        seen.add(line[1])
        return include.sub(contents, (folder / line[1]).read_text("utf-8"))

    return include.sub(contents, code)
