"""A package's files: their digest, and the read-only copy."""

import contextlib
import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from plugbay.errors import PackageError
from plugbay_abi.limits import CHUNK_BYTES, MIB
from plugbay_abi.values import encodable

MAX_FILES = 50_000
MAX_BYTES = 2048 * MIB
MAX_DEPTH = 64
SIGNATURE = ".plugbay-signature"
# Bytecode is left out because it could say something other than the source beside it.
_LEFT_OUT = frozenset(
    ".git .hg .svn .venv .tox .mypy_cache .pytest_cache .ruff_cache .hypothesis "  # noqa: SIM905
    "__pycache__ .DS_Store .coverage".split()
)


class Tree:
    """The files under a folder, with each link that stays inside it read as its target."""

    def __init__(
        self, root: Path, hidden: tuple[Path, ...] = (), left_out: frozenset[str] = _LEFT_OUT
    ) -> None:
        self.root = root
        self.broken_links: list[str] = []
        self._left_out = left_out
        # A home or a key that someone keeps in a working folder is no part of the package.
        self._hidden = tuple(f"{path}/" for path in hidden if path.is_relative_to(root))
        self.files: dict[str, str] = {}  # Each real path, by its name in the package.
        total = 0
        for count, (name, path, size) in enumerate(self._walk(str(root), "", ()), 1):
            if size is not None:
                self.files[name] = path
                total += size
            if count > MAX_FILES or total > MAX_BYTES:
                message = f"{root} holds over {MAX_FILES:,} files or {MAX_BYTES // MIB:,} MiB"
                raise PackageError("too_large", message, "Move what the package does not need.")
        self.signature = self.files.pop(SIGNATURE, None) if left_out else None

    def digest(self, copy_to: Path | None = None) -> str:
        """With a copy, the digest of what was written, which an edit to the source cannot spoil."""
        total = hashlib.sha256()
        for name in sorted(self.files):
            executable, content = _hash(self.files[name], copy_to / name if copy_to else None)
            total.update(os.fsencode(name) + (b"\0x" if executable else b"\0-") + content)
        return total.hexdigest()

    def _walk(
        self, folder: str, prefix: str, above: tuple[str, ...]
    ) -> Iterator[tuple[str, str, int | None]]:
        if folder in above or len(above) > MAX_DEPTH:
            raise _refusal(f"{prefix} loops back on itself or is over {MAX_DEPTH} folders deep")
        with os.scandir(folder) as listing:
            entries = [entry for entry in listing if entry.name not in self._left_out]
        for entry in entries:
            name = prefix + entry.name
            path = self._followed(entry.path, name) if entry.is_symlink() else entry.path
            if not path or f"{path}/".startswith(self._hidden):
                yield name, "", None
            elif entry.is_dir():
                yield name, path, None
                yield from self._walk(path, f"{name}/", (*above, folder))
            elif entry.is_file():
                yield name, path, entry.stat().st_size
            else:
                raise _refusal(f"{name} is neither a file nor a folder")

    def _followed(self, link: str, name: str) -> str | None:
        real = os.path.realpath(link)
        if not Path(real).is_relative_to(self.root):
            raise _refusal(f"the link {name} leads out of the package")
        if os.path.exists(real):
            return real
        self.broken_links.append(name)
        return None


def is_intact(root: Path, digest: str) -> bool:
    """Nothing is left out of a stored copy, so anything added changes it."""
    with contextlib.suppress(OSError, PackageError):
        return Tree(root, left_out=frozenset()).digest() == digest
    return False


def make_read_only(root: Path) -> None:
    """All but `root` itself, which could not be renamed otherwise."""
    for folder, subfolders, files in os.walk(root):
        for path in (os.path.join(folder, name) for name in (*subfolders, *files)):
            mode = os.lstat(path).st_mode
            if not stat.S_ISLNK(mode):
                os.chmod(path, 0o555 if mode & 0o100 else 0o444)


def _hash(path: str, copy: Path | None) -> tuple[bool, bytes]:
    content = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        executable = bool(os.fstat(file.fileno()).st_mode & 0o100)
        if copy is None:
            while chunk := file.read(64 * 1024):
                content.update(chunk)
            return executable, content.digest()
        copy.parent.mkdir(0o755, parents=True, exist_ok=True)
        with copy.open("xb") as copied:
            os.fchmod(copied.fileno(), 0o755 if executable else 0o644)
            while chunk := file.read(CHUNK_BYTES):
                content.update(chunk)
                copied.write(chunk)
    return executable, content.digest()


def _refusal(message: str) -> PackageError:
    hint = "Remove it, or put a real file in its place."
    return PackageError("invalid_package", encodable(message), hint)
