"""Writing a package as a zip whose bytes depend only on its content and its key."""

import os
import re
import shutil
import stat
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from plugbay.errors import PackageError, PlugbayError
from plugbay.packages import archives, signatures
from plugbay.packages.model import Package
from plugbay.packages.tree import SIGNATURE, Tree
from plugbay_abi.values import encodable

_COMMENT = b"plugbay pack 1"
_ENV_FILE = re.compile(r"\.env(?!.*\.(example|sample|template|dist)$)(\..+)?")
_PRIVATE_KEY = re.compile(rb"-----BEGIN PRIVATE KEY-----\s+MC4CAQAwBQYDK2Vw")  # any Ed25519 key


class Packed(NamedTuple):
    path: Path
    package: Package


def leave_out_earlier_packs(files: Tree) -> None:
    """Or packing twice in one folder would give two different packages."""
    for name, path in list(files.files.items()):
        if name.endswith(".zip") and os.path.getsize(path) > len(_COMMENT):
            with open(path, "rb") as file:
                file.seek(-len(_COMMENT), os.SEEK_END)
                if file.read() == _COMMENT:
                    del files.files[name]


def write(package: Package, root: Path, out: Path, key: Path | None, overwrite: bool) -> Packed:
    files = Tree(root).files
    _check(files)
    signature = b""
    if key:
        publisher, signature = signatures.sign(package, key)
        package = replace(package, publisher=publisher)
    if out.is_dir() or not out.suffix:
        out /= re.sub(r"[^\w.+-]", "-", package.ref) + ".zip"
    out.parent.mkdir(parents=True, exist_ok=True)
    draft = out.with_name(f".{out.name}.{os.urandom(4).hex()}")
    try:
        _zip(draft, package.name, files, signature)
        if out.exists() and not overwrite and out.read_bytes() != draft.read_bytes():
            message = f"{out} already exists, with other content"
            raise PlugbayError("not_saved", message, "Raise the version, or pass --overwrite.")
        draft.replace(out)
    finally:
        draft.unlink(missing_ok=True)
    return Packed(out, package)


def _check(files: dict[str, str]) -> None:
    if sum(map(os.path.getsize, files.values())) > archives.MAX_BYTES:
        raise archives.too_large()
    for name, path in files.items():
        if "\\" in name or encodable(name) != name:
            raise PackageError(
                "invalid_package", f"a zip cannot hold the name {name!r}", "Rename it."
            )
        if _ENV_FILE.fullmatch(os.path.basename(name)):
            message = f"{name} usually holds secrets, and would be published"
            raise PackageError("invalid_package", message, "Move it out of the package.")
        if os.path.getsize(path) < 1024 and _PRIVATE_KEY.search(Path(path).read_bytes()):
            message = f"{name} is a signing key, and would be published"
            raise PackageError("invalid_package", message, "Move it out of the package.")


def _zip(path: Path, top: str, files: dict[str, str], signature: bytes) -> None:
    # Stored, because each build of zlib deflates in its own way.
    with zipfile.ZipFile(path, "x") as archive:
        archive.comment = _COMMENT
        if signature:
            archive.writestr(_entry(f"{top}/{SIGNATURE}", 0o644), signature)
        for name in sorted(files):
            entry = _entry(f"{top}/{name}", os.stat(files[name]).st_mode & 0o777)
            with open(files[name], "rb") as file, archive.open(entry, "w") as member:
                shutil.copyfileobj(file, member)


def _entry(name: str, mode: int) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)
    entry.external_attr = (stat.S_IFREG | mode) << 16
    return entry
