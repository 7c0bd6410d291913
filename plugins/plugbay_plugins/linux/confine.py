"""Closing the sandbox around the calling process."""

import errno
import os
import resource

import landlockpy
import seccompy
from landlockpy import AccessFS, AccessNet, RestrictFlag, Scope
from landlockpy.flags import fs_for_abi, net_for_abi, scope_for_abi
from seccompy.notify import Listener

from plugbay_abi.limits import MIB
from plugbay_plugins.linux import processes, syscalls
from plugbay_plugins.sandboxing.limits import limit_resources
from plugbay_plugins.sandboxing.order import Order
from plugbay_plugins.sandboxing.system import DEVICES, system_paths

_READ_FILE = AccessFS.READ_FILE | AccessFS.EXECUTE
_READ = _READ_FILE | AccessFS.READ_DIR
_DEVICE = AccessFS.READ_FILE | AccessFS.WRITE_FILE | AccessFS.TRUNCATE
_WRITE = (
    _READ
    | _DEVICE
    | AccessFS.REFER
    | AccessFS.REMOVE_DIR
    | AccessFS.REMOVE_FILE
    | AccessFS.MAKE_DIR
    | AccessFS.MAKE_REG
    | AccessFS.MAKE_SYM
    | AccessFS.MAKE_FIFO
)
_SHARED_MEMORY = _DEVICE | AccessFS.MAKE_REG | AccessFS.REMOVE_FILE
# Runtimes reserve far more than they touch, so the hard limit sits above the polled one.
_RESERVE_BYTES = 512 * MIB
_SPARE_TASKS = 4096
_SUPERVISED = (
    "another seccomp supervisor already watches this process, and Linux allows one. "
    "On WSL2, set networkingMode=nat. In a container, turn system call interception off"
)


class Walls:
    """The parts of the sandbox that all workers share, built once."""

    def __init__(self, landlock_abi: int) -> None:
        self.missing = _missing_from_kernel()
        if not self.missing:
            self._abi = min(landlock_abi, landlockpy.abi_version())
            self._filter = syscalls.build_filter(self._abi)
            self._system = [(path, _reading(path)) for path in system_paths()]

    def scope_own_signals(self) -> None:
        """Let the calling supervisor signal only what it starts, so it can signal all at once."""
        if Scope.SIGNAL not in scope_for_abi(self._abi):
            return
        with landlockpy.Ruleset(
            handled_fs=AccessFS.REFER, handled_net=AccessNet.NONE, scoped=Scope.SIGNAL
        ) as ruleset:
            ruleset.allow_path("/", AccessFS.REFER)  # A layer without it would stop every rename.
            ruleset.restrict(RestrictFlag.LOG_SAME_EXEC_OFF)
        processes.note_signal_scope()

    def close_around_self(self, order: Order) -> Listener:
        """Confine this process, which must have one thread. Returns the seccomp listener."""
        _limit_resources(order)
        rules = [
            *self._system,
            *((path, _DEVICE) for path in DEVICES),
            *((path, _reading(path)) for path in order.readable),
            *((path, _WRITE) for path in order.writable),
        ]
        if order.shared_memory:
            rules.append(("/dev/shm", _SHARED_MEMORY))
        with landlockpy.Ruleset(
            handled_fs=fs_for_abi(self._abi),
            handled_net=net_for_abi(self._abi),
            scoped=scope_for_abi(self._abi) & (Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET),
        ) as ruleset:
            for path, access in rules:
                ruleset.allow_path(path, access)
            ruleset.restrict()
        try:
            listener = self._filter.load()
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            raise OSError(_SUPERVISED) from None
        assert listener is not None
        return listener


def _reading(path: str) -> AccessFS:
    return _READ if os.path.isdir(path) else _READ_FILE


def _missing_from_kernel() -> str:
    if not landlockpy.supported():
        return "Landlock is off or absent, so files cannot be protected (promises 1 and 2)"
    if not seccompy.supported() or not seccompy.action_supported(seccompy.Action.USER_NOTIF):
        return "seccomp filters are unavailable, so the network cannot be closed (promises 2 to 4)"
    if not os.path.exists(f"/proc/self/task/{os.getpid()}/children"):
        return "/proc lists no child processes, so they cannot be tracked (promises 4 and 5)"
    return ""


def _limit_resources(order: Order) -> None:
    # RLIMIT_NPROC counts all of the user's tasks, so it is only a backstop to the polled limit.
    tasks = processes.machine_tasks() + _SPARE_TASKS
    data = order.memory_mb * MIB + _RESERVE_BYTES
    limit_resources(order, {resource.RLIMIT_DATA: data, resource.RLIMIT_NPROC: tasks})
