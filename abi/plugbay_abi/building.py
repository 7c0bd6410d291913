"""Building one wheel from source. This runs in a worker, because a build is other people's code."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from plugbay_abi.call import Call
from plugbay_abi.errors import ToolError


def load(root: Path, name: str) -> Mapping[str, Any]:
    return {"wheel": wheel}


def wheel(command: list[str], constraints: str, call: Call) -> None:
    """`command` is `uv pip install`, which leaves what it built in its cache."""
    Path("constraints.txt").write_text(constraints)
    places = ["--cache-dir", "cache", "--target", "target", "--constraints", "constraints.txt"]
    done = subprocess.run([*command, *places], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode != 0:
        raise ToolError(done.stdout.decode(errors="replace")[-3000:].strip())
    installed = {path.stem.lower() for path in Path("target").glob("*.dist-info")}
    for folder, _, names in os.walk("cache"):
        for name in [] if "src" in Path(folder).parts else names:
            if name.endswith(".whl") and "-".join(name.lower().split("-")[:2]) in installed:
                return call.emit_document(name, Path(folder, name))
    raise ToolError("the build left no wheel")
