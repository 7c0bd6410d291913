"""The manual: its examples run, and what it names exists."""

import re
import shutil
import subprocess
import sys

import click
import pytest

import plugbay
from plugbay.cli.main import cli
from support import COMMAND, FIXTURES, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)(?: title=(\S+))?\n(.*?)^```", re.M | re.S)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.read_text()], ids=lambda p: p.name
)
def test_the_examples_run(page, tmp_path):
    """A block with a title is a file. The other Python blocks are one program."""
    shutil.copytree(FIXTURES, tmp_path / "fixtures")
    program = ""
    for language, title, text in BLOCK.findall(page.read_text()):
        if title:
            (tmp_path / title).parent.mkdir(exist_ok=True)
            (tmp_path / title).write_text(text)
        elif language == "python":
            program += text
    assert "assert" in program
    subprocess.run([sys.executable, "-W", "error", "-c", program], cwd=tmp_path, check=True)


def test_every_error_code_is_documented():
    sources = (
        path.read_text()
        for root in ("abi", "host", "plugins")
        for path in (ROOT / root).rglob("*.py")
        if path.name not in ("starters.py", "witness.py")  # Theirs are a package's own codes.
    )
    raising = r'(?:Error|Ended|Ending|cancelled|check)\(\s*"([a-z]+_?[a-z_]*)",|code="([a-z_]+)"'
    codes = {a or b for source in sources for a, b in re.findall(raising, source)}
    documented = "".join(page.read_text() for page in PAGES)
    assert len(codes) > 40
    assert {code for code in codes if f"`{code}`" not in documented} == set()


def test_the_readmes_commands_run(tmp_path, monkeypatch):
    shutil.copytree(FIXTURES, tmp_path / "fixtures")
    monkeypatch.setenv("PATH", str(COMMAND[0].parent), prepend=":")
    blocks = BLOCK.findall(PAGES[0].read_text())
    [commands] = [text for _, _, text in blocks if text.startswith("plugbay ")]
    subprocess.run(["sh", "-ec", commands], cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)
    assert (tmp_path / "out/report.docx").exists()


def unknown_word(line):
    """The first subcommand or option of a command line that `plugbay` does not have."""
    command, context = cli, click.Context(cli)
    words = iter(re.sub(r"[][,]", " ", line).split())
    for word in words:
        if word in ("--", "|", "#", "&"):
            break
        if word.startswith("--"):
            options = command.get_params(context)
            option = next((o for o in options if word in (*o.opts, *o.secondary_opts)), None)
            if not option:
                return word
            if not option.is_flag:
                next(words, None)
        elif isinstance(command, click.Group) and re.fullmatch("[a-z]+", word):
            command = command.get_command(context, word)
            if not command:
                return word
    return None


def test_every_command_that_it_spells_exists():
    assert unknown_word("--home a journal show --nope") == "--nope"
    text = "\n".join(page.read_text() for page in PAGES).replace("\\\n", "")
    lines = re.findall(r"(?m)(?:^|`|\| )plugbay (?!package 1`)([^`\n]+)", text)
    assert len(lines) > 100
    assert {line: word for line in lines if (word := unknown_word(line))} == {}


def test_every_link_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", page.read_text()))
        return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}

    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, path, anchor))
    assert broken == []
    assert [
        page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()
    ] == []


def test_every_public_name_imports_and_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    assert all(getattr(plugbay, name) for name in plugbay.__all__)
    assert [name for name in plugbay.__all__ if not re.search(rf"[`.]{name}\b", text)] == []
