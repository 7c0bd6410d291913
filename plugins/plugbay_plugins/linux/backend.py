"""The host's side of the Linux sandbox."""

import contextlib
import socket
import threading

import orjson

from plugbay import Confinement, Network
from plugbay_abi.process import Setup
from plugbay_plugins.linux import spawn
from plugbay_plugins.sandboxing.order import Order
from plugbay_plugins.sandboxing.supervised import SupervisedProcess, check_hidden


class LinuxSandbox:
    """`landlock_abi` makes a new kernel act like an older one, to test the promises there."""

    name = "Landlock and seccomp"

    def __init__(self, landlock_abi: int = spawn.NEWEST_ABI) -> None:
        self._landlock_abi = landlock_abi
        self._lock = threading.Lock()
        self._launcher: spawn.Launcher | None = None

    def start(self, confinement: Confinement, setup: Setup) -> SupervisedProcess:
        check_hidden(confinement.hidden)
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:
            process = SupervisedProcess(socket.SOCK_SEQPACKET, setup.forks, ours, theirs)
            order = Order.of(confinement, setup)
            if confinement.network:
                order = _add_network(confinement.network, order, process, ours, theirs)
            process.control.send(orjson.dumps([*order]))
            self._request(process.their_fds)
            return process.started()

    def close(self) -> None:
        with self._lock:
            self._stop_launcher()

    def _request(self, fds: list[int]) -> None:
        with self._lock:
            if self._launcher and self._launcher[0].poll() is not None:
                self._stop_launcher()
            self._launcher = self._launcher or spawn.start(self._landlock_abi)
            socket.send_fds(self._launcher[1], [b"start"], fds)

    def _stop_launcher(self) -> None:
        if self._launcher:
            (process, requests), self._launcher = self._launcher, None
            with requests:
                requests.shutdown(socket.SHUT_RDWR)
            process.wait()


def _add_network(
    network: Network,
    order: Order,
    process: SupervisedProcess,
    ours: contextlib.ExitStack,
    theirs: contextlib.ExitStack,
) -> Order:
    from plugbay_plugins.linux import names
    from plugbay_plugins.linux.switchboard import Switchboard

    host_end, their_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
    process.their_fds.append(theirs.enter_context(their_end).fileno())
    switchboard = ours.enter_context(contextlib.closing(Switchboard(host_end, network)))
    process.has_connections = switchboard.has_connections
    return order._replace(environment=order.environment | names.ENVIRONMENT)
