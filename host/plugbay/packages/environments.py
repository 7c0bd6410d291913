"""Locking and installing a package's dependencies with uv. No package code runs here."""

import hashlib
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from plugbay.errors import PackageError
from plugbay.packages.model import Package
from plugbay_abi import folders

_PYTHON = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
_PYTHON_TAG = hashlib.sha256(f"{_PYTHON}\n{sys.version}".encode()).hexdigest()[:12]
_WHEELS = "wheels"
_finding_uv = threading.Lock()  # It uses sysconfig, whose first use is not safe among threads.


def lock_id(lock: str) -> str:
    return hashlib.sha256(lock.encode()).hexdigest()[:32]


def folder_name(lock: str) -> str:
    """Includes the interpreter, so a home that moves builds its environments again."""
    return f"{lock_id(lock)}-{_PYTHON_TAG}"


def pinned(lock: str) -> list[str]:
    """Each distribution in a lock, as name==version."""
    return [line.split()[0] for line in lock.splitlines() if line[:1].isalnum()]


def resolve(package: Package, place: str, root: Path, scratch: Path) -> str:
    """The lock: every distribution needed, with its version and hashes."""
    if not (entries := package.requirements(place)):
        return ""
    requirements = "\n".join(_requirement(entry, root) for entry in entries)
    wheels = _carried(package, place, root)
    command = ["pip", "compile", "-", "--generate-hashes", "--no-header", "--no-annotate"]
    lock = _uv_with_wheels([*command, "--python", _PYTHON], requirements, wheels, scratch)
    if any(" @ " in line or line.startswith("-") for line in lock.splitlines()):
        raise _refusal("a dependency comes from a URL or a path")
    # A carried wheel may share its name with one on the index, so it must set the lock apart.
    for wheel in wheels:
        with wheel.open("rb") as file:
            lock += f"# carried: {hashlib.file_digest(file, 'sha256').hexdigest()}\n"
    return lock


def build(package: Package, place: str, root: Path, target: Path) -> None:
    def create() -> None:
        # Anew for each attempt: uv runs the interpreter, which would load half-installed wheels.
        folders.remove(target)
        _uv(
            ["venv", "--relocatable", "--no-project", "--python", _PYTHON, str(target)],
            target.parent,
        )

    if not (lock := package.locks[place]):
        create()
        return
    command = ["pip", "install", "--requirements", "-", "--require-hashes", "--no-deps"]
    command += ["--link-mode", "copy", "--no-compile", "--python", str(target)]
    _uv_with_wheels(command, lock, _carried(package, place, root), target.parent, create)
    # uv would compile with the new interpreter, which runs the wheels' .pth files unconfined.
    compiler = [_PYTHON, "-I", "-S", "-m", "compileall", "-qq", "-j0", "-x", "/tests?/"]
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
    import uv

    with _finding_uv:
        program = uv.find_uv_bin()
    # Run outside the package, so that the index is the host's and never from a uv.toml in it.
    command = [program, *arguments, "--no-python-downloads", "--color", "never"]
    done = subprocess.run(command, input=stdin, cwd=scratch, capture_output=True, text=True)
    if done.returncode != 0:
        raise PackageError(
            "dependencies_failed",
            f"uv could not prepare the dependencies: {' '.join(done.stderr.split())[-1500:]}",
            "Only wheels are installed. Check the names and versions, or carry wheels in wheels/.",
        )
    return done.stdout


def _refusal(message: str) -> PackageError:
    hint = 'Write a name such as "openpyxl>=3.1", or "./wheels/NAME.whl" for a wheel it carries.'
    return PackageError("invalid_dependency", message, hint)
