"""How a script in a package is started. Its executable bit plays no part."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from plugbay.calls import Ended
from plugbay.packages import missing, skills
from plugbay.packages.tree import Tree

MODULE = "-m "

BY_SUFFIX = {
    ".py": "python",
    **dict.fromkeys((".sh", ".bash"), "bash"),
    **dict.fromkeys((".js", ".mjs", ".cjs"), "node"),
}
_REVIEWED_BYTES = 1024 * 1024
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")


@dataclass(frozen=True)
class Launch:
    command: list[str]
    path: list[str]  # What Python searches before its own folders. "." is the working directory.
    own_modules: list[str]
    source: Path | None  # None for a module of a library.

    def text(self) -> str:
        """For a person to review."""
        if self.source is None:
            return f"{' '.join(self.command)}, from Python or one of the skill's libraries"
        with self.source.open("rb") as file:
            text = file.read(_REVIEWED_BYTES).decode(errors="backslashreplace")
            more = "\nNOT SHOWN: the rest of the script" if file.read(1) else ""
        return f"{self.source}\n\n{text}{more}"


def locate(root: Path, folder: str, script: str) -> str:
    """The package's name for what a skill in `folder` calls `script`."""
    if script.startswith(MODULE):
        if not re.fullmatch(r"\w+(\.\w+)*", script.removeprefix(MODULE)):
            raise Ended("unknown_script", f"{script!r} names no module", "Write -m scripts.name.")
        return script if folder == "." else f"{folder}/{script}"
    inside = skills.within_package(folder, script)
    if inside is not None and os.path.isfile(root / inside):
        return inside
    if os.path.isfile(root / folder / f"{script.replace('.', '/')}.py"):
        hint = f"To run it as a module, write -m {script}."
    else:
        hint = skills.choices(script, runnable(root / folder))
    raise Ended("unknown_script", f"there is no script {script!r} in the skill's folder", hint)


def runnable(folder: Path) -> list[str]:
    files = Tree(folder).files
    return sorted(
        name
        for name in files
        if os.path.splitext(name)[1] in BY_SUFFIX and "node_modules/" not in name
    )


def plan(root: Path, script: str, skill_folder: str) -> Launch:
    path = root / script
    if path.name.startswith(MODULE) and not path.exists():
        module = path.name.removeprefix(MODULE)
        own = _own_modules(path.parent, root / skill_folder)
        place = path.parent / module.replace(".", "/")
        files = [place / "__main__.py", place.with_suffix(".py")]
        if not (place / "__init__.py").is_file():  # Then Python prefers the plain module.
            files.reverse()
        source = next(filter(Path.is_file, files), None)
        # Input files are importable by `-m pytest`, but must not stand in for a skill's imports.
        search = [str(path.parent)] if source else [".", str(path.parent)]
        return Launch(["python", "-m", module], search, own, source)
    command = interpreter(path)
    if command is None:
        hint = "A script is Python, shell or node, by its suffix or its #! line."
        raise Ended("unknown_script", f"{script} is not a script that can be run", hint)
    if command != ["python"] and not find_program(command[0]):
        message = f"{script} needs {command[0]}, which is not installed"
        raise Ended("missing_program", message, missing.program_hint(command[0]))
    own = _own_modules(path.parent, root / skill_folder) if command == ["python"] else []
    return Launch([*command, str(path)], [str(path.parent)], own, path)


def interpreter(path: Path) -> list[str] | None:
    """The program that runs it, with a shell's options from the #! line."""
    with path.open("rb") as file:
        line = file.readline(256).decode(errors="replace")
    words = []
    if line.startswith("#!") and line.count('"') == line.count("'") == 0:
        words = [os.path.basename(word) for word in shlex.split(line[2:].rstrip("\\\r\n"))]
    while words[:1] in (["env"], ["-S"]):
        del words[0]
    known = BY_SUFFIX.get(path.suffix.lower())
    if words and words[0] in _SHELLS and known in (None, "bash"):
        return words
    if not known and words and (named := re.match(r"python|node|uv$", words[0])):
        known = "node" if named[0] == "node" else "python"
    return [known] if known else None


def find_program(name: str) -> str | None:
    """In the system's folders. node is often one user's own, so it may be on the host's PATH."""
    found = shutil.which(name, path=missing.SYSTEM_PATH)
    return found or (shutil.which(name) if name == "node" else None)


def modules_among(files: Iterable[str]) -> list[str]:
    """The top-level names that these could be imported by, from any of their folders."""
    names = {
        os.path.basename(name.removesuffix(".py").removesuffix("/__init__"))
        for name in files
        if name.endswith(".py")
    }
    return sorted(names - {"__main__"})


def _own_modules(beside: Path, skill: Path) -> list[str]:
    """The names that the script might import from its own files, after adding to sys.path."""
    names = {name.partition(".")[0] for name in os.listdir(beside) if name.endswith(".py")}
    for folder, subfolders, files in os.walk(skill):
        if "__init__.py" in files and Path(folder) not in (skill, beside):
            names.add(os.path.basename(folder))
            subfolders.clear()
        else:
            names.update(name[:-3] for name in files if name.endswith(".py"))
    names.update(path.parent.name for path in beside.glob("*/__init__.py"))
    return sorted(name for name in names if name.isidentifier() and name != "__main__")
