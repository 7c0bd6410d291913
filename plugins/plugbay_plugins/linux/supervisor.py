"""The trusted parent of one worker.

It answers the system calls that the filter hands over, watches the limits, and at the end kills
everything below it, removes the workspace and tells the host why.
"""

import contextlib
import errno
import itertools
import os
import select
import signal
import socket
import struct
import time
from collections.abc import Callable
from typing import NoReturn

import orjson
from seccompy.notify import Listener, Notification, RespFlag

from plugbay_abi import descriptors
from plugbay_abi.process import Setup
from plugbay_abi.wire import NETWORK_REFUSED
from plugbay_abi.worker import Worker
from plugbay_plugins.linux import metadata, processes, syscalls
from plugbay_plugins.linux.confine import Walls
from plugbay_plugins.linux.connections import Connections, is_plain_tcp
from plugbay_plugins.linux.usage import Usage
from plugbay_plugins.sandboxing import farewell, limits
from plugbay_plugins.sandboxing.limits import Verdict
from plugbay_plugins.sandboxing.order import Order

_INTERVAL_S = 0.05
_PAUSED_INTERVAL_S = 1.0
_HANDED_OVER = (
    *metadata.CALLS,
    *syscalls.SIGNALS,
    *syscalls.TUNING,
    *syscalls.DETACHING,
    "socket",
    "connect",
)
_NAMES = {syscalls.number(name): name for name in _HANDED_OVER}


def supervise(walls: Walls, control_fd: int, logs: int, *wire: int) -> None:
    control = socket.socket(fileno=control_fd)
    order = Order.from_json(orjson.loads(control.recv(1 << 17)))
    processes.adopt_orphans()
    if walls.missing:
        verdict = "sandbox_unavailable", walls.missing
    else:
        verdict = _run_worker(walls, order, control, wire, logs)
    farewell.report(control, verdict, order.workspace)


def _run_worker(
    walls: Walls, order: Order, control: socket.socket, wire: tuple[int, ...], logs: int
) -> Verdict:
    network, wire = (wire[-1], wire[:-1]) if order.has_network else (None, wire)
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    walls.scope_own_signals()
    pid = os.fork()
    if pid == 0:
        control.close()
        ours.close()
        _become_worker(walls, order, theirs, wire, logs)
    theirs.close()
    for fd in wire:
        os.close(fd)
    try:
        problem, fds, _, _ = socket.recv_fds(ours, 4096, 1)
        if fds:
            verdict = _Supervisor(order, pid, control, Listener(fds[0]), logs, network).watch()
        else:
            verdict = limits.not_started(problem.decode())
    finally:
        statuses = processes.kill_descendants()
    return verdict or limits.crashed(os.waitstatus_to_exitcode(statuses.get(pid, 0)))


def _become_worker(
    walls: Walls, order: Order, supervisor: socket.socket, wire: tuple[int, ...], logs: int
) -> NoReturn:
    try:
        os.setsid()
        # A worker that is handed a call must not push the host off its core.
        with contextlib.suppress(PermissionError):  # Leaving SCHED_IDLE takes a privilege.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        processes.adopt_orphans()
        os.dup2(logs, 1)
        os.dup2(logs, 2)
        for fd in wire:
            os.set_inheritable(fd, False)
        kept = [2, *sorted((*wire, supervisor.fileno())), descriptors.LAST]
        for low, high in itertools.pairwise(kept):
            descriptors.close_range(low + 1, high - 1)
        os.environ.clear()
        os.environ.update(order.environment)
        serve = _server(wire, order.setup)
        with walls.close_around_self(order) as listener:
            socket.send_fds(supervisor, [b"confined"], [listener.fileno()])
    except BaseException as error:
        supervisor.send(f"{type(error).__name__}: {error}".encode(errors="replace")[:4096])
        os._exit(1)
    supervisor.close()
    serve()


def _server(wire: tuple[int, ...], setup: Setup) -> Callable[[], NoReturn]:
    if not setup.forks:
        return Worker(wire[0], wire[1], setup).serve
    from plugbay_abi.argv.server import ForkServer

    return ForkServer(wire[0], wire[1], wire[2], wire[3], setup).serve


class _Supervisor:
    def __init__(
        self,
        order: Order,
        pid: int,
        control: socket.socket,
        listener: Listener,
        logs: int,
        network: int | None,
    ) -> None:
        self._writable = [os.path.realpath(path) for path in order.writable]
        self._usage = Usage(order)
        self._worker = pid
        self._forks = order.setup.forks
        self._control = control
        self._listener = listener
        self._paused = False
        # Its own description of the pipe, so that a full one cannot block it.
        self._logs = os.open(f"/proc/self/fd/{logs}", os.O_RDWR | os.O_NONBLOCK)
        self._poll = select.poll()
        for fd in (
            control.fileno(),
            listener.fileno(),
            descriptors.open_process(pid),
            _on_sigterm(),
        ):
            self._poll.register(fd, select.POLLIN)
        self._connections = None if network is None else Connections(network, listener)
        if self._connections:
            self._poll.register(self._connections.host, select.POLLIN)

    def watch(self) -> Verdict | None:
        """Return when the worker has ended or must end."""
        due = time.monotonic() + _INTERVAL_S
        while True:
            for fd, events in self._poll.poll(max(0.0, due - time.monotonic()) * 1000):
                if fd == self._listener.fileno() and events & select.POLLIN:
                    self._answer()
                elif fd == self._control.fileno() and self._obey():
                    due = 0
                elif not self._deliver(fd):
                    return None
            if time.monotonic() >= due:
                if verdict := self._usage.exceeded():
                    return verdict
                if self._paused:
                    processes.signal_descendants(signal.SIGSTOP)
                due = time.monotonic() + (_PAUSED_INTERVAL_S if self._paused else _INTERVAL_S)

    def _deliver(self, fd: int) -> bool:
        connections = self._connections
        with contextlib.suppress(ConnectionError):
            return bool(connections and fd == connections.host.fileno() and connections.deliver())
        return False

    def _obey(self) -> bool:
        try:
            order = self._control.recv(16)
        except ConnectionError:
            return False
        self._paused = order == b"pause"
        if order == b"resume":
            processes.signal_descendants(signal.SIGCONT)
        return bool(order)

    def _answer(self) -> None:
        with contextlib.suppress(OSError):  # The caller may die or be interrupted at any point.
            request = self._listener.recv()
            try:
                flags = self._decide(request)
            except OSError as error:
                self._listener.respond(request.id, error=error.errno or errno.EPERM)
            except (ValueError, OverflowError, struct.error):
                self._listener.respond(request.id, error=errno.EINVAL)
            else:
                if flags is not None:
                    self._listener.respond(request.id, flags=flags)

    def _decide(self, request: Notification) -> RespFlag | None:
        """None if the answer comes later."""
        name = _NAMES[request.nr]
        if name in metadata.CALLS:
            metadata.perform(name, request, self._listener, self._writable)
            return RespFlag.NONE
        if name in syscalls.DETACHING:
            return RespFlag.CONTINUE
        if name in ("socket", "connect"):
            return self._decide_network(name, request)
        # Letting the call go on is safe here: its target is a register, which cannot change.
        target = metadata.signed(request.args[0])
        if not _is_inside(target) or (name in syscalls.TUNING and self._is_above(request, target)):
            raise PermissionError(errno.EPERM, name)
        return RespFlag.CONTINUE

    def _decide_network(self, name: str, request: Notification) -> RespFlag | None:
        if not self._connections:
            with contextlib.suppress(BlockingIOError):
                os.write(self._logs, NETWORK_REFUSED.encode())
        elif name == "connect":
            self._connections.ask(request)
            return None
        elif is_plain_tcp(request):  # It can do nothing with the socket but `connect`.
            return RespFlag.CONTINUE
        raise PermissionError(errno.EACCES, name)

    def _is_above(self, request: Notification, target: int) -> bool:
        """Later runs would inherit what one did to its fork server, or to the next's process."""
        if str(request.pid) in processes.threads(target):
            return False
        return target == self._worker or (
            self._forks and target in processes.children(self._worker)
        )


def _is_inside(target: int) -> bool:
    """Whether a thread, a process or (if negative) a process group is below this supervisor."""
    for pid in processes.descendants():
        with contextlib.suppress(ProcessLookupError):
            if str(target) in processes.threads(pid) or os.getpgid(pid) == -target:
                return True
    if target > 0 and not os.path.exists(f"/proc/{target}"):
        raise ProcessLookupError(errno.ESRCH, "")
    return False


def _on_sigterm() -> int:
    readable, writable = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(writable)
    signal.signal(signal.SIGTERM, lambda number, frame: None)
    return readable
