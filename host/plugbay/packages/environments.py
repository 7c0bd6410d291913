"""Locking and installing a package's dependencies with uv. No package code runs here."""

import hashlib
import os
import re
import subprocess
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from plugbay.errors import PackageError
from plugbay.packages import uv_settings
from plugbay.packages.model import Package
from plugbay_abi import folders

PYTHON = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
_INTERPRETER_TAG = hashlib.sha256(f"{PYTHON}\n{sys.version}".encode()).hexdigest()[:12]
_WHEELS = "wheels"
_BUILT = "# built: "
_MOST_BUILDS = 20
_finding_uv = threading.Lock()  # It uses sysconfig, whose first use is not safe among threads.


class Unbuilt(NamedTuple):
    requirement: str
    constraints: str


def lock_id(lock: str) -> str:
    return hashlib.sha256(lock.encode()).hexdigest()[:32]


def folder_name(lock: str) -> str:
    """Includes the interpreter, so a home that moves builds its environments again."""
    return f"{lock_id(lock)}-{_INTERPRETER_TAG}"


def pinned(lock: str) -> list[str]:
    """Each distribution in a lock, as name==version."""
    return [line.split()[0] for line in lock.splitlines() if line[:1].isalnum()]


def built_wheels(lock: str) -> list[str]:
    """The SHA-256 of each wheel that was built for it."""
    return [line.removeprefix(_BUILT) for line in lock.splitlines() if line.startswith(_BUILT)]


def resolve(
    package: Package, place: str, root: Path, scratch: Path, build_wheel: Callable[[Unbuilt], Path]
) -> str:
    """The lock: every distribution needed, with its version and hashes."""
    if not (entries := package.requirements(place)):
        return ""
    requirements = "\n".join(_requirement(entry, root) for entry in entries)
    carried = _carried(package, place, root)
    built: dict[str, Path] = {}
    command = ["pip", "compile", "-", "--generate-hashes", "--no-header", "--no-annotate"]
    command += ["--python", PYTHON]
    while True:
        try:
            lock = _uv_with_wheels(command, requirements, [*carried, *built.values()], scratch)
            break
        except PackageError as error:
            wanted = _without_wheel(error.message)
            if not wanted or wanted in built or len(built) == _MOST_BUILDS:
                raise
            constraints = re.sub(r"\[.*?\]", "", requirements)
            built[wanted] = build_wheel(Unbuilt(wanted, constraints))
    if any(" @ " in line or line.startswith("-") for line in lock.splitlines()):
        raise _refusal("a dependency comes from a URL or a path")
    # Such a wheel may share its name with one on the index, so it must set the lock apart.
    lock += "".join(f"# carried: {file_digest(wheel)}\n" for wheel in carried)
    return lock + "".join(f"{_BUILT}{file_digest(wheel)}\n" for wheel in built.values())


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sources(scratch: Path) -> dict[str, list[str]]:
    """The host's indexes and folders of links, by uv's option for each."""
    command = ["pip", "compile", "-", "--emit-index-url", "--emit-find-links", "--no-header"]
    found = defaultdict(list)
    for line in _uv([*command, "--python", PYTHON], scratch).splitlines():
        option, _, value = line.partition(" ")
        found[option].append(value)
    return found


def uv_program() -> str:
    import uv

    with _finding_uv:
        return uv.find_uv_bin()


def _without_wheel(message: str) -> str | None:
    """What uv says has only source, with the versions that would do."""
    if named := re.search(r"Wheels are required for `([\w.-]+)`", message):
        versions = rf"(?<![\w.-]){re.escape(named[1])}([<>=!~][^ ]*) ha(?:s|ve) no usable wheels"
        return named[1] + (found[1] if (found := re.search(versions, message)) else "")
    return None


def build(package: Package, place: str, root: Path, built: list[Path], target: Path) -> None:
    def create() -> None:
        # Anew for each attempt: uv runs the interpreter, which would load half-installed wheels.
        folders.remove(target)
        _uv(
            ["venv", "--relocatable", "--no-project", "--python", PYTHON, str(target)],
            target.parent,
        )

    if not (lock := package.locks[place]):
        create()
        return
    command = ["pip", "install", "--requirements", "-", "--require-hashes", "--no-deps"]
    command += ["--link-mode", "copy", "--no-compile", "--python", str(target)]
    _uv_with_wheels(command, lock, _carried(package, place, root) + built, target.parent, create)
    # uv would compile with the new interpreter, which runs the wheels' .pth files unconfined.
    compiler = [PYTHON, "-I", "-S", "-m", "compileall", "-qq", "-j0", "-x", "/tests?/"]
    compiler += ["--invalidation-mode", "unchecked-hash", "-f", str(target / "lib")]
    subprocess.run(compiler, capture_output=True, check=False)


def _requirement(entry: str, root: Path) -> str:
    from packaging.requirements import Requirement
    from packaging.utils import parse_wheel_filename

    try:
        if entry.startswith("./"):
            name, version, _, _ = parse_wheel_filename(_wheel(entry, root).name)
            return f"{name}=={version}"
        requirement = Requirement(entry)
    except ValueError:
        raise _refusal(
            f"the dependency {entry!r} is not a name with versions, or a wheel"
        ) from None
    # uv takes a name that ends like an archive for a file.
    archive = requirement.name.lower().endswith(
        (".whl", ".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz")
    )
    if requirement.url or archive or not entry.isprintable():
        raise _refusal(f"the dependency {entry!r} names a URL or a path")
    return str(requirement)


def _wheel(entry: str, root: Path) -> Path:
    path = (root / entry).resolve()
    if not path.is_relative_to(root) or not path.is_file():
        raise _refusal(f"the dependency {entry!r} is not a file inside the package")
    return path


def _carried(package: Package, place: str, root: Path) -> list[Path]:
    entries = package.requirements(place)
    wheels = {_wheel(entry, root) for entry in entries if entry.startswith("./")}
    for folder in (Path(place), *Path(place).parents):
        wheels.update((root / folder / _WHEELS).glob("*.whl"))
    return sorted(wheels)


def _uv_with_wheels(
    command: list[str],
    stdin: str,
    wheels: list[Path],
    scratch: Path,
    before: Callable[[], None] = lambda: None,
) -> str:
    command = [*command, "--only-binary", ":all:"]
    before()
    if not wheels:
        return _uv(command, scratch, stdin)
    # uv sees only the wheels, by a path that it cannot mistake for a list of several.
    links = scratch / os.urandom(8).hex()
    links.mkdir()
    for name, wheel in {wheel.name: wheel for wheel in wheels}.items():
        os.link(wheel, links / name)
    command += ["--find-links", links.name]
    try:
        return _uv([*command, "--no-index", "--offline"], scratch, stdin)
    except PackageError:
        before()
        return _uv(command, scratch, stdin)


def _uv(arguments: list[str], scratch: Path, stdin: str = "") -> str:
    with tempfile.NamedTemporaryFile(dir=scratch, suffix=".toml", buffering=0) as settings:
        settings.write(uv_settings.config_file().encode())
        options = "--config-file", settings.name, "--no-python-downloads", "--color", "never"
        done = subprocess.run(
            [uv_program(), *arguments, *options],
            input=stdin,
            cwd=scratch,
            env=uv_settings.environment(),
            capture_output=True,
            encoding="utf-8",
        )
    if done.returncode != 0:
        raise PackageError(
            "dependencies_failed",
            f"uv could not prepare the dependencies: {' '.join(done.stderr.split())[-1500:]}",
            "Check the names and versions, or carry wheels in wheels/.",
        )
    return done.stdout


def _refusal(message: str) -> PackageError:
    hint = 'Write a name such as "openpyxl>=3.1", or "./wheels/NAME.whl" for a wheel it carries.'
    return PackageError("invalid_dependency", message, hint)
