"""Starting the launcher. This imports nothing of the host, so it can come before the host."""

import os
import socket
import subprocess

from plugbay_plugins.sandboxing.interpreter import PYTHON, import_path

NEWEST_ABI = 99

# landlockpy and seccompy each run ldconfig to find libc, a fifth of the launcher's start-up. Told
# that it was not found, they use the one that is already loaded.
_BOOT = """\
import gc; gc.disable()
import ctypes, sys, types
sys.path += sys.argv[4:]
ctypes.util = sys.modules["ctypes.util"] = types.SimpleNamespace(find_library=lambda name: None)
from plugbay_plugins.linux.launcher import main
main(*map(int, sys.argv[1:4]))
"""

# Without these, malloc hands each parse buffer back to the kernel and faults in the next.
_ENVIRONMENT = {
    "LANG": "C.UTF-8",
    "MALLOC_MMAP_THRESHOLD_": str(4 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(8 << 20),
}

Launcher = tuple["subprocess.Popen[bytes]", socket.socket]

_started_early: dict[int, Launcher] = {}


def start_early() -> None:
    """For a process that is sure to need one."""
    _started_early[NEWEST_ABI] = start(NEWEST_ABI)


def start(landlock_abi: int) -> Launcher:
    if early := _started_early.pop(landlock_abi, None):
        return early
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    numbers = map(str, (theirs.fileno(), os.getpid(), landlock_abi))
    with theirs:
        # A fresh interpreter with an empty environment: workers inherit all of its memory.
        process = subprocess.Popen(
            [*PYTHON, "-c", _BOOT, *numbers, *import_path()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            env=_ENVIRONMENT,
            cwd="/",
            start_new_session=True,
        )
    return process, ours
