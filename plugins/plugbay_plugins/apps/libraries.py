"""Browser libraries, from the builds that NiceGUI's distribution carries. It is never imported."""

import importlib.util
from pathlib import Path


def find(pattern: str) -> Path:
    spec = importlib.util.find_spec("nicegui")
    found = sorted(Path(spec.origin).parent.glob(pattern)) if spec and spec.origin else []
    if not found:
        raise ModuleNotFoundError(name=f"a nicegui with {pattern}")
    return found[0]
