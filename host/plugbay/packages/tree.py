"""A package's files: their digest, and the read-only copy."""

import contextlib
import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from plugbay.errors import PackageError
from plugbay_abi.limits import CHUNK_BYTES, MIB

MAX_FILES = 50_000
MAX_BYTES = 2048 * MIB
_MAX_DEPTH = 64
# Bytecode is left out because it could say something other than the source beside it.
_LEFT_OUT = frozenset(
    ".git .hg .svn .venv .tox .mypy_cache .pytest_cache .ruff_cache .hypothesis "  # noqa: SIM905
    "__pycache__ .DS_Store".split()
)


def digest(root: Path) -> str:
    """The digest of a stored copy. Nothing is left out, so anything added changes it."""
    return _digest(_files(root, frozenset(), ()), None)


def source_digest(source: Path, hidden: tuple[Path, ...]) -> str:
    return _digest(_files(source, _LEFT_OUT, hidden), None)


def copy(source: Path, target: Path, hidden: tuple[Path, ...]) -> str:
    """Return the digest of what was written, which a source that is being edited cannot spoil."""
    target.mkdir()
    return _digest(_files(source, _LEFT_OUT, hidden), target)


def make_read_only(root: Path) -> None:
    """All but `root` itself, which could not be renamed otherwise."""
    for folder, subfolders, files in os.walk(root):
        for path in (os.path.join(folder, name) for name in (*subfolders, *files)):
            mode = os.lstat(path).st_mode
            if not stat.S_ISLNK(mode):
                os.chmod(path, 0o555 if mode & 0o100 else 0o444)


def _digest(files: list[tuple[str, Path]], target: Path | None) -> str:
    total = hashlib.sha256()
    for name, path in files:
        content = hashlib.sha256()
        with contextlib.ExitStack() as stack:
            file = stack.enter_context(path.open("rb"))
            executable = bool(os.fstat(file.fileno()).st_mode & 0o100)
            if target:
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                copied = stack.enter_context((target / name).open("xb"))
                os.fchmod(copied.fileno(), 0o755 if executable else 0o644)
            while chunk := file.read(CHUNK_BYTES):
                content.update(chunk)
                if target:
                    copied.write(chunk)
        total.update(os.fsencode(name) + (b"\0x" if executable else b"\0-") + content.digest())
    return total.hexdigest()


def _files(
    root: Path, left_out: frozenset[str], hidden: tuple[Path, ...]
) -> list[tuple[str, Path]]:
    # A home or a key that someone keeps in a working folder is no part of the package.
    inside = [path for path in hidden if path.is_relative_to(root)]

    def walk(folder: Path, prefix: str, above: tuple[Path, ...]) -> Iterator[tuple[str, Path, int]]:
        if folder in above or len(above) > _MAX_DEPTH:
            raise _refusal(f"{prefix} loops back on itself or is over {_MAX_DEPTH} folders deep")
        for name in set(os.listdir(folder)) - left_out:
            path = _followed(folder / name, root, prefix + name)
            if any(map(path.is_relative_to, inside)):
                continue
            info = path.stat()
            yield prefix + name, path, info.st_size if stat.S_ISREG(info.st_mode) else -1
            if stat.S_ISDIR(info.st_mode):
                yield from walk(path, f"{prefix}{name}/", (*above, folder))
            elif not stat.S_ISREG(info.st_mode):
                raise _refusal(f"{prefix}{name} is neither a file nor a folder")

    files, size = [], 0
    for count, (name, path, file_size) in enumerate(walk(root, "", ()), 1):
        if file_size >= 0:
            files.append((name, path))
            size += file_size
        if count > MAX_FILES or size > MAX_BYTES:
            message = f"{root} holds over {MAX_FILES:,} files or {MAX_BYTES // MIB:,} MiB"
            raise PackageError("too_large", message, "Move what the package does not need.")
    return sorted(files)


def _followed(path: Path, root: Path, name: str) -> Path:
    if not path.is_symlink():
        return path
    real = Path(os.path.realpath(path))
    if not real.is_relative_to(root) or not real.exists():
        raise _refusal(f"the link {name} leads out of the package, or nowhere")
    return real


def _refusal(message: str) -> PackageError:
    return PackageError("invalid_package", message, "Remove it, or put a real file in its place.")
