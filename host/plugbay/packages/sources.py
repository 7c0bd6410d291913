"""From what a person names (a folder, an archive or a git URL) to a folder of files."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from plugbay.errors import PackageError
from plugbay_abi.values import encodable

_URL = re.compile(r"[\w+]+://|[\w.-]+@[\w.-]+:")
_SUFFIX = re.compile(r"(\.tar)?\.\w+$")

Given = str | os.PathLike[str] | tuple[str, bytes]


class Source(NamedTuple):
    folder: Path
    origin: str  # What a package with no version is known by.


def obtain(given: Given, scratch: Path) -> Source:
    if isinstance(given, tuple):
        name, content = os.path.basename(given[0]), given[1]
        (archive := scratch / "upload" / (name.strip(".") or "archive")).parent.mkdir()
        archive.write_bytes(content)
        return obtain(archive, scratch)._replace(origin=f"upload:{encodable(name)}")
    if isinstance(given, str) and _URL.match(given):
        from plugbay.packages import git

        address = git.Address.parse(given)
        target = _new_folder(scratch, address.name)
        git.export(address, scratch, target)
        return Source(target, encodable(address.origin))
    path = Path(given).expanduser().resolve()
    if path.name.lower() in ("skill.md", "plugin.json") and path.is_file():
        path = path.parent
    if path.is_dir():
        return Source(path, encodable(path))
    if not path.is_file():
        hint = "Give a folder, a zip or tar archive, a git URL, or an installed NAME@VERSION."
        raise PackageError("invalid_package", f"{given} is not a folder or a file", hint)
    from plugbay.packages import archives

    target = _new_folder(scratch, _SUFFIX.sub("", path.name))
    archives.unpack(path, target)
    return Source(_unwrapped(target), encodable(path))


def _new_folder(scratch: Path, name: str) -> Path:
    """A package with no manifest takes its name from its folder."""
    folder = scratch / "unpacked" / (name.strip(".") or "skills")
    folder.mkdir(parents=True)
    return folder


def _unwrapped(folder: Path) -> Path:
    """Most archives hold one folder, and that is the package."""
    inside = [path for path in folder.iterdir() if not path.name.startswith(("._", ".DS_Store"))]
    if len(inside) == 1 and inside[0].is_dir() and not inside[0].is_symlink():
        is_part = inside[0].name == "skills" or inside[0].name.startswith(".")
        return folder if is_part else inside[0]
    return folder
