"""The `python` runtime: a tool's module is imported like any other."""

import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from plugbay_abi.errors import ToolError


def load(root: Path, name: str) -> Mapping[str, Any]:
    """Return the names that the package's module `name` defines."""
    module = importlib.import_module(name)
    if not Path(getattr(module, "__file__", None) or "/").is_relative_to(root):
        raise ToolError(
            f"the module {name!r} comes from Python or a dependency, not from the package",
            code="load_failed",
            hint=f"If the package has its own {name}.py, rename it.",
        )
    return vars(module)
