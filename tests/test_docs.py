"""The manual's Python runs, its commands are understood, and its links lead somewhere."""

import importlib
import re
import shlex
import sys
from pathlib import Path

import pytest

from zoo.recipes import load_recipe

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text("utf-8")
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
}
NEEDS_GPU = {"docs/cuda.md"}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python") and page not in NEEDS_GPU])
def test_python_blocks_run(page, tmp_path, monkeypatch):
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    monkeypatch.chdir(tmp_path)
    for command in re.findall(r"^python -m zoo\.export (.*)", "".join(blocks(page, "bash")), re.MULTILINE):
        importlib.import_module("zoo.export").main(shlex.split(command, comments=True))
    names = {"__name__": "page"}
    for block in blocks(page, "python"):
        exec(compile(block, page, "exec"), names)
    assert len(names) > 2


@pytest.mark.parametrize(
    ("command", "arguments"),
    [
        found
        for page in PAGES
        for found in re.findall(r"-m zoo\.(\w+) (.*)", "".join(blocks(page, "bash")).replace("\\\n", ""))
    ],
)
def test_commands_are_understood(command, arguments, monkeypatch):
    """They are not run: most train for hours, or name files that users bring."""
    words = shlex.split(arguments, comments=True)
    monkeypatch.setattr(sys, "argv", [command, *words])
    parse = importlib.import_module(
        "zoo.leaderboard.__main__" if command == "leaderboard" else f"zoo.{command}"
    ).parse_arguments
    assert parse(words) if parse.__code__.co_argcount else parse()
    if command == "train" and "/" not in words[0]:
        assert load_recipe(words[0])


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
