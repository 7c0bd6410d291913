"""The command for a fresh interpreter that can import the host's libraries, and has run nothing."""

import importlib.util
import os
import sys

PYTHON = [sys.executable, "-I", "-S", "-u", "-X", "utf8"]


def import_path() -> list[str]:
    return [*map(_root_of, ("plugbay_abi", "plugbay_plugins")), *filter(os.path.isabs, sys.path)]


def _root_of(package: str) -> str:
    spec = importlib.util.find_spec(package)
    assert spec is not None and spec.origin is not None
    return os.path.dirname(os.path.dirname(os.path.abspath(spec.origin)))
