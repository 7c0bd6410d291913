"""The layering, and installing the project as a user would."""

import ast
import subprocess
import sys

import pytest
import uv

from support import ROOT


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
