"""Runs the manual's examples: the lines of its ``console`` blocks, and its ``python`` blocks."""

import re
import shlex
from pathlib import Path

import pytest
from helpers import run_cli, save_frames, simulate_plexus_sequence

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"
EXAMPLE_PATTERN = re.compile(r"^```(console|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in sorted(DOCS_DIRECTORY.glob("*.md"))
    if EXAMPLE_PATTERN.search(page.read_text(encoding="utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_manual_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_frames(tmp_path / "scans" / "OD", [frame.image for frame in simulate_plexus_sequence()])
    for language, example in EXAMPLE_PATTERN.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(example, {})
        else:
            for line in example.splitlines():
                program, *arguments = shlex.split(line.removeprefix("$ "), comments=True)
                assert program == "subbasal"
                run_cli(*arguments)
