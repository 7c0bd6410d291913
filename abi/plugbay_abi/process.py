"""What a worker and a fork server both do to their own process."""

import fcntl
import os
import resource
import site
import sys
import termios
from dataclasses import dataclass

MCP_CLIENT = "plugbay_abi.mcp_client:Server"

_NOTHING_WAITING = bytes(4)


@dataclass(frozen=True)
class Setup:
    """What a worker is told before it starts."""

    root: str
    environment: str
    inputs: str
    scratch: list[str]  # The working directory, HOME and TMPDIR. Emptied between calls.
    loaders: list[str]
    may_store: bool
    has_secrets: bool
    forks: bool  # It is a fork server for scripts, and has pipes for their stdout and stderr.
    lines: str = ""  # A folder for the lines of the package that run, if they are wanted.
    debug: bool = False
    adopts_orphans: bool = True  # Whatever it starts stays its descendant, even a daemon.


def enter_environment(setup: Setup) -> None:
    """Swap the host's libraries for the package's, as if its own interpreter had started."""
    kept = ("__main__",) if setup.forks else ("__main__", "plugbay_abi")
    for name in list(sys.modules):
        top = name.partition(".")[0]
        if top not in sys.stdlib_module_names and top not in kept:
            del sys.modules[name]
    library = os.path.dirname(os.__file__)
    sys.path[:] = [library, f"{library}/lib-dynload"]
    if not setup.forks:
        sys.path.insert(0, setup.root)
    sys.argv[:] = sys.orig_argv[:] = [setup.root]
    sys.prefix = sys.exec_prefix = setup.environment
    sys.executable = f"{setup.environment}/bin/python"
    site.addsitedir(site.getsitepackages([setup.environment])[0])
    site.setquit()


def has_children() -> bool:
    try:
        if hasattr(os, "waitid"):
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        else:
            os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True


def may_have_descendants(setup: Setup) -> bool:
    """Where orphans go to init, any child that has ended may have left one."""
    if has_children():
        return True
    return not setup.adopts_orphans and any(resource.getrusage(resource.RUSAGE_CHILDREN))


def has_logged() -> bool:
    """Whether output waits in the log pipe. Asking here spares the busier host a system call."""
    try:
        return fcntl.ioctl(2, termios.FIONREAD, _NOTHING_WAITING) != _NOTHING_WAITING
    except OSError:
        return True
