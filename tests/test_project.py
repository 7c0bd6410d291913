"""The docs' examples, the layering, and installing the project as a user would."""

import ast
import re
import shutil
import subprocess
import sys

import pytest
import uv

from support import FIXTURES, ROOT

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


def test_the_abi_imports_only_the_standard_library_and_orjson():
    imported = set()
    for path in (ROOT / "abi").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = (
                    [node.module]
                    if isinstance(node, ast.ImportFrom)
                    else [n.name for n in node.names]
                )
                imported |= {name.partition(".")[0] for name in names}
    assert imported - sys.stdlib_module_names == {"orjson", "plugbay_abi"}


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_it_installs_from_a_git_url_and_runs_the_demo(tmp_path):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True)

    run(uv.find_uv_bin(), "venv", "-q", "--python", sys.executable, "venv")
    run(uv.find_uv_bin(), "pip", "install", "-q", "--python", "venv", f"git+{ROOT.as_uri()}")
    assert "4 calls verified, 0 problems" in run(tmp_path / "venv/bin/plugbay", "demo").stdout
