"""The `python` runtime: a tool's module is imported like any other."""

import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from plugbay_abi.errors import ToolError


def load(root: Path, name: str) -> Mapping[str, Any]:
    """Return the names that the package's module `name` defines."""
    path = root.joinpath(*name.split("."))
    if not path.is_dir() and not list(path.parent.glob(f"{path.name}.*")):
        message = f"the package has no {path.relative_to(root)}.py"
        hint = "An entry is module:function, counted from the folder that holds plugin.json."
        raise ToolError(message, code="load_failed", hint=hint)
    module = importlib.import_module(name)
    if not Path(getattr(module, "__file__", None) or "/").is_relative_to(root):
        raise ToolError(
            f"the module {name!r} comes from Python or a dependency, not from the package",
            code="load_failed",
            hint=f"The package's own {name} is hidden by it: rename it.",
        )
    return vars(module)
