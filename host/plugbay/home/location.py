"""Choosing the home's folder."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from plugbay.errors import HomeError

MOUNTS = Path("/proc/self/mounts")
_NETWORK = re.compile(
    r"nfs4?|cifs|smb3|smbfs|afpfs|webdav|9p|afs|ceph|lustre|gpfs|beegfs|vboxsf"
    r"|fuse\.(sshfs|glusterfs|rclone|s3fs|gcsfuse|ceph-fuse|davfs|juicefs)"
)


def locate(home: str | os.PathLike[str] | None) -> Path:
    if not (chosen := home or os.environ.get("PLUGBAY_HOME")):
        import platformdirs

        chosen = platformdirs.user_data_dir("plugbay")
    path = Path(chosen).expanduser().resolve()
    if not str(path).isprintable():
        message = f"the home's path {str(path)!a} is not printable UTF-8"
        raise HomeError("home_unusable", message, "Set PLUGBAY_HOME to another folder.")
    if _NETWORK.fullmatch(kind := _file_system(path)):
        raise HomeError(
            "network_home",
            f"{path} is on a network file system ({kind}), where the journal's locks do not hold",
            "Set PLUGBAY_HOME to a folder on a local disk.",
        )
    return path


def _file_system(path: Path) -> str:
    kind, longest = "", 0
    for point, mounted in _mounts():
        if len(point) >= longest and f"{path}/".startswith(point.rstrip("/") + "/"):
            kind, longest = mounted, len(point)
    return kind


def _mounts() -> Iterator[tuple[str, str]]:
    """Each mount point, with its kind of file system."""
    if sys.platform == "darwin":
        import psutil

        yield from ((each.mountpoint, each.fstype) for each in psutil.disk_partitions(all=True))
    else:
        for line in os.fsdecode(MOUNTS.read_bytes()).splitlines():
            _, escaped, kind, *_ = line.split(" ")
            yield re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), escaped), kind
