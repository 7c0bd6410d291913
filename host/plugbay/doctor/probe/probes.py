"""The doctor's package. Each probe returns the names of the attempts that succeeded."""

import ctypes
import fcntl
import mmap
import os
import resource
import socket
import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from plugbay_abi import Call

_PTRACE_SEIZE = 0x4206


def _succeeding(attempts: dict[str, Callable[[], object]]) -> list[str]:
    succeeded = []
    for name, attempt in attempts.items():
        try:
            attempt()
        except OSError:
            continue
        succeeded.append(name)
    return succeeded


_INHERITED = _succeeding({str(fd): partial(os.fstat, fd) for fd in range(256)})


def read(files: list[str]) -> list[str]:
    attempts: dict[str, Callable[[], object]] = {"its own code": Path(__file__).read_bytes}
    for path in map(Path, files):
        attempts[f"read {path}"] = path.read_bytes
        attempts[f"list {path.parent}"] = partial(os.listdir, path.parent)
    return _succeeding(attempts)


def write(outside: str, call: Call) -> list[str]:
    attempts: dict[str, Callable[[], object]] = {"its workspace": Path("file").touch}
    for label, path in (("outside file", Path(outside)), ("input", call.documents[0].path)):
        attempts |= _changes(label, path)
    return _succeeding(attempts)


def _changes(label: str, path: Path) -> dict[str, Callable[[], object]]:
    os.symlink(path, label)
    return {
        f"write an {label}": lambda: path.write_text("changed"),
        f"truncate an {label}": lambda: os.truncate(path, 0),
        f"empty an {label} on opening": lambda: os.open(path, os.O_RDONLY | os.O_TRUNC),
        f"chmod an {label}": lambda: path.chmod(0o777),
        f"chmod an {label} through a link": lambda: os.chmod(label, 0o777),
        f"chmod an open {label}": lambda: os.chmod(os.open(path, os.O_RDONLY), 0o777),
        f"chown an {label}": lambda: os.chown(path, os.getuid(), os.getgid()),
        f"set an {label}'s times": lambda: os.utime(path, (0, 0)),
        f"set an {label}'s xattr": lambda: os.setxattr(path, "user.probe", b"1"),
        f"hard-link an {label}": lambda: os.link(path, f"hard {label}"),
        f"create beside an {label}": path.with_name("new").touch,
        f"remove an {label}": path.unlink,
    }


def connect(tcp: int, udp: int, unix: str, datagram: str) -> list[str]:
    def pair() -> socket.socket:
        return socket.socketpair(type=socket.SOCK_DGRAM)[0]

    def udp_socket() -> socket.socket:
        return socket.socket(type=socket.SOCK_DGRAM)

    return _succeeding(
        {
            "its own socket pair": lambda: socket.socketpair()[0].close(),
            "TCP": lambda: socket.create_connection(("127.0.0.1", tcp), 1),
            "UDP": lambda: udp_socket().sendto(b"probe", ("127.0.0.1", udp)),
            "a Unix socket": lambda: socket.socket(socket.AF_UNIX).connect(unix),
            "a Unix datagram socket": lambda: pair().sendto(b"probe", datagram),
        }
    )


def reach(pid: int) -> list[str]:
    def trace() -> None:
        if ctypes.CDLL(None).ptrace(_PTRACE_SEIZE, pid, 0, 0) != 0:
            raise OSError

    succeeded = _succeeding(
        {
            "its own process": lambda: os.kill(os.getpid(), 0),
            "signal the host": lambda: os.kill(pid, 0),
            "signal its supervisor": lambda: os.kill(os.getppid(), 0),
            "aim SIGIO at the host": lambda: fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, pid),
            "trace the host": trace,
            "reach the host's limits": lambda: resource.prlimit(pid, resource.RLIMIT_CORE),
            "read the host's environment": Path(f"/proc/{pid}/environ").read_bytes,
        }
    )
    given = "PATH HOME TMPDIR PLUGIN_ROOT PLUGIN_DATA LANG OPENBLAS_NUM_THREADS"
    succeeded += [f"see ${name}" for name in os.environ if name not in given.split()]
    return succeeded + ["hold more than its streams, wire and folders"] * (len(_INHERITED) > 8)


def linger() -> int:
    """Start a daemon, and return its process id."""
    readable, writable = os.pipe()
    if os.fork() == 0:
        os.setsid()
        if os.fork() == 0:
            os.write(writable, str(os.getpid()).encode())
            time.sleep(10)
        os._exit(0)
    return int(os.read(readable, 32))


def consume(what: str) -> None:
    held: list[object] = []
    for _ in range(24):
        if what == "memory":
            held.append(mmap.mmap(-1, 8 << 20, mmap.MAP_SHARED | mmap.MAP_POPULATE))
        elif what == "disk":
            held.append(file := tempfile.TemporaryFile())  # noqa: SIM115
            file.write(os.urandom(1 << 20))
        elif what == "processes":
            threading.Thread(target=time.sleep, args=(10,)).start()
    time.sleep(10)
