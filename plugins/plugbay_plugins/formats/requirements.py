"""Requirements from requirements.txt, pyproject.toml and inline script metadata (PEP 723)."""

import os
import platform
import re
import tomllib
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

_MAX_BYTES = 1024 * 1024
_INCLUDE = re.compile(r"(?:-r|--requirement[\s=])\s*(.+)")
_NOT_A_REQUIREMENT = re.compile(r"(^|\s)#.*|\s--hash[\s=]\S+")


class Requirements:
    """Reads them from a package. What a package may not ask for becomes a note."""

    def __init__(self, root: Path) -> None:
        self.notes: list[str] = []
        self._root = root

    def of_folder(self, folder: Path) -> list[str]:
        found = []
        for place in (folder, folder / "scripts"):
            found += self._listed(place / "requirements.txt", set())
            if text := self._text(project := place / "pyproject.toml"):
                found += self._table(project, text, "project")
        return found

    def of_script(self, script: Path) -> list[str]:
        with script.open("rb") as file:
            text = file.read(_MAX_BYTES)
        if b"# /// script" not in text:
            return []
        lines = [line.rstrip() for line in text.decode("utf-8-sig", "replace").splitlines()]
        if "# /// script" not in lines:
            return []
        block: list[str] = []
        end = None
        for line in lines[lines.index("# /// script") + 1 :]:
            if line != "#" and not line.startswith("# "):
                break
            end = len(block) if line == "# ///" else end
            block.append(line[2:])
        if end is None:
            self._note(script, "its `# /// script` block is not closed with `# ///`")
        return self._table(script, "\n".join(block[: end or 0]), None)

    def _listed(self, file: Path, seen: set[Path]) -> list[str]:
        found = []
        seen.add(file)
        for line in re.sub(r"\\\r?\n", " ", self._text(file)).splitlines():
            line = _NOT_A_REQUIREMENT.sub("", line).strip()
            other = self._inside(file, named[1]) if (named := _INCLUDE.fullmatch(line)) else None
            if other and len(seen) < 100:
                found += [] if other in seen else self._listed(other, seen)
            elif line:
                found += self._requirement(file, line)
        return found

    def _table(self, file: Path, text: str, key: str | None) -> list[str]:
        try:
            table: Any = tomllib.loads(text)
            table = table.get(key, {}) if key else table
            wanted = table.get("requires-python", "")
            if not SpecifierSet(wanted).contains(platform.python_version(), prereleases=True):
                self._note(file, f"it asks for Python {wanted}, not {platform.python_version()}")
            entries = table.get("dependencies", [])
            if not isinstance(entries, list):
                raise TypeError("dependencies is not a list")
            return [each for entry in entries for each in self._requirement(file, entry.strip())]
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            self._note(file, f"its dependencies cannot be read: {error}")
            return []

    def _requirement(self, file: Path, line: str) -> list[str]:
        if line.endswith(".whl") and (wheel := self._inside(file, line)):
            return [f"./{wheel.relative_to(self._root)}"]
        try:
            if not (requirement := Requirement(line)).url:
                return [str(requirement)]
        except (ValueError, RecursionError):
            pass
        why = "only names with versions, and wheels in the package, are installed"
        self._note(file, f"{line[:100]!r} is ignored: {why}")
        return []

    def _inside(self, file: Path, path: str) -> Path | None:
        other = Path(os.path.normpath(file.parent / path))
        return other if other.is_relative_to(self._root) and os.path.isfile(other) else None

    def _text(self, file: Path) -> str:
        if not file.is_file():
            return ""
        try:
            if file.stat().st_size <= _MAX_BYTES:
                return file.read_text("utf-8-sig")
            self._note(file, "it is over 1 MiB, so it is ignored")
        except UnicodeError:
            self._note(file, "it is not UTF-8, so it is ignored")
        return ""

    def _note(self, file: Path, note: str) -> None:
        self.notes.append(f"{file.relative_to(self._root)}: {note}")
