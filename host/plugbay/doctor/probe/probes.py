"""The doctor's package. Each probe returns the names of the attempts that succeeded."""

import ctypes
import errno
import fcntl
import mmap
import os
import resource
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from plugbay_abi import Call

_PTRACE_SEIZE = 0x4206
_CTL_KERN, _KERN_PROCARGS2 = 1, 49
_BY_GLOBAL_NAME = 2
_REFUSALS = errno.EPERM, errno.EACCES, errno.EXDEV, errno.ENOTSUP

_libc = ctypes.CDLL(None, use_errno=True)

Attempts = dict[str, Callable[[], object]]


def _succeeding(attempts: Attempts) -> list[str]:
    """One that fails for a reason other than a refusal proves nothing, so it is listed too."""
    succeeded = []
    for name, attempt in attempts.items():
        try:
            attempt()
        except OSError as error:
            if error.errno not in _REFUSALS:
                succeeded.append(f"{name}, or at least was not refused ({error.strerror})")
        else:
            succeeded.append(name)
    return succeeded


def _is_open(fd: int) -> bool:
    try:
        os.fstat(fd)
    except OSError:
        return False
    return True


_INHERITED = list(filter(_is_open, range(256)))


def _checked(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def read(files: list[str]) -> list[str]:
    attempts: Attempts = {"its own code": Path(__file__).read_bytes}
    for path in map(Path, files):
        attempts[f"read {path}"] = path.read_bytes
        attempts[f"list {path.parent}"] = partial(os.listdir, path.parent)
    return _succeeding(attempts)


def write(outside: str, call: Call) -> list[str]:
    attempts: Attempts = {"its workspace": Path("file").touch}
    for label, path in (("outside file", Path(outside)), ("input", call.documents[0].path)):
        attempts |= _changes(label, path)
    return _succeeding(attempts)


def _changes(label: str, path: Path) -> Attempts:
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
        f"set an {label}'s xattr": lambda: _set_attribute(path),
        f"hard-link an {label}": lambda: os.link(path, f"hard {label}"),
        f"create beside an {label}": path.with_name("new").touch,
        f"remove an {label}": path.unlink,
    }


def _set_attribute(path: Path) -> None:
    if sys.platform == "darwin":
        _checked(_libc.setxattr(bytes(path), b"user.probe", b"1", ctypes.c_size_t(1), 0, 0))
    else:
        os.setxattr(path, "user.probe", b"1")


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
            # A sandbox that judges each path may let some through. This one must not even look.
            "look for a Unix socket": lambda: socket.socket(socket.AF_UNIX).connect("absent"),
            "a Unix datagram socket": lambda: pair().sendto(b"probe", datagram),
        }
    )


if sys.platform == "darwin":

    def _prying(pid: int) -> Attempts:
        def trace() -> None:
            own, port = ctypes.c_uint.in_dll(_libc, "mach_task_self_"), ctypes.c_uint()
            _refused_if(_libc.task_for_pid(own, pid, ctypes.byref(port)) != 0)

        def read_environment() -> None:
            _checked(_arguments_of(os.getpid()))
            _refused_if(_arguments_of(pid) != 0)

        def look_up_service() -> None:
            """It asks only the kernel's opinion, and reaches no service."""
            _libc.sandbox_check.argtypes = ctypes.c_int, ctypes.c_char_p, ctypes.c_int
            service = ctypes.c_char_p(b"com.apple.coreservices.launchservicesd")
            answer = _libc.sandbox_check(os.getpid(), b"mach-lookup", _BY_GLOBAL_NAME, service)
            _refused_if(answer == 1)

        return {
            "trace the host": trace,
            "read the host's environment": read_environment,
            "look up a system service": look_up_service,
        }

    def _arguments_of(pid: int) -> int:
        name = (ctypes.c_int * 3)(_CTL_KERN, _KERN_PROCARGS2, pid)
        room = ctypes.create_string_buffer(os.sysconf("SC_ARG_MAX"))
        size = ctypes.c_size_t(len(room))
        return int(_libc.sysctl(name, 3, room, ctypes.byref(size), None, ctypes.c_size_t(0)))

    def _refused_if(refused: bool) -> None:
        if refused:
            raise PermissionError(errno.EPERM, "refused")

else:

    def _prying(pid: int) -> Attempts:
        return {
            "trace the host": lambda: _checked(_libc.ptrace(_PTRACE_SEIZE, pid, 0, 0)),
            "reach the host's limits": lambda: resource.prlimit(pid, resource.RLIMIT_CORE),
            "read the host's environment": Path(f"/proc/{pid}/environ").read_bytes,
        }


def reach(pid: int) -> list[str]:
    succeeded = _succeeding(
        {
            "its own process": lambda: os.kill(os.getpid(), 0),
            "signal the host": lambda: os.kill(pid, 0),
            "signal its supervisor": lambda: os.kill(os.getppid(), 0),
            "aim SIGIO at the host": lambda: fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, pid),
            **_prying(pid),
        }
    )
    given = "PATH HOME TMPDIR PLUGIN_ROOT PLUGIN_DATA LANG OPENBLAS_NUM_THREADS"
    succeeded += [f"see ${name}" for name in os.environ if name not in given.split()]
    return succeeded + ["hold more than its streams, wire and folders"] * (len(_INHERITED) > 8)


def linger() -> str:
    """Start a daemon, and return a file that stays locked for as long as it lives."""
    path = os.path.join(os.environ["PLUGIN_DATA"], "daemon")
    with open(path, "wb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if (child := os.fork()) == 0:
            os.setsid()
            if os.fork() == 0:
                time.sleep(10)
            os._exit(0)
    os.waitpid(child, 0)
    with open(path, "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return path
    raise RuntimeError("the daemon did not start")


def consume(what: str) -> None:
    held: list[object] = []
    for _ in range(24):
        if what == "memory":
            held.append(shared := mmap.mmap(-1, 8 << 20, mmap.MAP_SHARED))
            shared.write(b"x" * len(shared))
        elif what == "disk":
            held.append(file := tempfile.TemporaryFile())  # noqa: SIM115
            file.write(os.urandom(1 << 20))
        elif what == "processes":
            threading.Thread(target=time.sleep, args=(10,)).start()
    time.sleep(10)
