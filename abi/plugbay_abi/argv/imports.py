"""Watching what a run imports, so that the host can have it preloaded for the next."""

import contextlib
import os
import re
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import CodeType

import orjson

from plugbay_abi import limits
from plugbay_abi.process import Setup
from plugbay_abi.wire import Head

_SETS_ENVIRONMENT = re.compile(
    rb"environ\s*(\[.*\]\s*=[^=]|\.\s*(setdefault|update)\b)|putenv|load_dotenv"
)


class Observer:
    """An import hook. It also hands out the script's own modules ready compiled."""

    def __init__(self, compiled: Mapping[str, CodeType]) -> None:
        self.seen: dict[str, bool] = {}  # Whether the environment was still as at the start.
        self.compiled = compiled
        self._environment = _environment().copy()
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def is_undisturbed(self) -> bool:
        return self._environment == _environment()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        self.seen.setdefault(name, self.is_undisturbed())
        spec = PathFinder.find_spec(name, path)
        if spec and (code := self.compiled.get(spec.origin or "")):
            spec.loader.get_code = lambda name: code  # type: ignore[union-attr]
        return spec


class Report:
    """The libraries and own files that one run loaded. The run writes it, and the server reads."""

    def __init__(self, setup: Setup) -> None:
        self._path = Path(setup.scratch[2], ".plugbay-imports")
        self._has_secrets = setup.has_secrets
        self._own = setup.root + "/"
        self._libraries = setup.environment + "/", os.path.dirname(os.__file__) + "/"

    def write(self, observer: Observer) -> None:
        # The script may have replaced anything, and a lost report costs only speed.
        with contextlib.suppress(Exception):
            files = {name: _file(name) for name in ("__main__", *observer.seen)}
            own = [file for file in files.values() if file.startswith(self._own)]
            own = [file for file in own if file.endswith(".py")]
            sources = [file for file in own if file not in observer.compiled]
            modules = self._preloadable(observer, files, own)
            if modules or sources:
                self._path.write_bytes(orjson.dumps({"modules": modules, "sources": sources}))

    def take(self) -> Head:
        try:
            with self._path.open("rb") as file:
                report = orjson.loads(file.read(limits.MIB))
            return {part: report[part][: limits.PRELOADS] for part in ("modules", "sources")}
        except (OSError, ValueError, LookupError, TypeError):
            return {}

    def _preloadable(self, observer: Observer, files: dict[str, str], own: list[str]) -> list[str]:
        """Libraries read variables as they are imported, so one that follows a change must wait."""
        modules = [
            name
            for name, undisturbed in observer.seen.items()
            if undisturbed and files[name].startswith(self._libraries)
        ]
        # On another path through the script, the change could come first.
        could_change = modules and observer.is_undisturbed() and any(map(_sets_environment, own))
        if could_change or self._has_secrets:  # Only a run has them among its variables.
            return [name for name in modules if name.partition(".")[0] in sys.stdlib_module_names]
        return modules


def _environment() -> dict[bytes, bytes]:
    return getattr(os.environ, "_data", {})


def _file(name: str) -> str:
    return vars(sys.modules[name]).get("__file__") or "" if sys.modules.get(name) else ""


def _sets_environment(path: str) -> bool:
    return bool(_SETS_ENVIRONMENT.search(Path(path).read_bytes()))
