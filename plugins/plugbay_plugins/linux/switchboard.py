"""The host's part of a granted connection: it answers the supervisor with a connected socket."""

import contextlib
import errno
import ipaddress
import select
import socket
import threading
from pathlib import Path

from plugbay import Network
from plugbay_plugins.linux import names
from plugbay_plugins.linux.connections import ANSWER, ASK

_MOST_LOOKUPS = 64
_LOOKUP_S = 5


class Switchboard:
    def __init__(self, supervisor: socket.socket, network: Network) -> None:
        self._supervisor = supervisor
        self._network = network
        self._names = names.Names()
        self._lookups = threading.Semaphore(_MOST_LOOKUPS)
        self._lock = threading.Lock()
        self._connecting = 0
        # A socket stays in an epoll set until its last copy is closed, in whichever process. The
        # host cannot keep a copy instead: the peer would never see the worker close it.
        self._handed_over = select.epoll()
        self._thread = threading.Thread(target=self._serve, name="plugbay-network", daemon=True)
        self._thread.start()

    def has_connections(self) -> bool:
        with self._lock:
            listed = Path(f"/proc/self/fdinfo/{self._handed_over.fileno()}").read_text()
            return self._connecting > 0 or "tfd:" in listed

    def close(self) -> None:
        self._supervisor.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        with self._lock:
            self._supervisor.close()
            self._handed_over.close()

    def _serve(self) -> None:
        with contextlib.suppress(OSError):
            while message := self._supervisor.recv(ASK.size):
                request, packed, port = ASK.unpack(message)
                address = ipaddress.IPv6Address(packed)
                where = self._names.behind(str(address.ipv4_mapped or address)), port
                if where != names.SERVER:
                    threading.Thread(
                        target=self._connect, args=(request, *where), daemon=True
                    ).start()
                elif self._lookups.acquire(blocking=False):
                    threading.Thread(target=self._look_up, args=(request,), daemon=True).start()
                else:
                    self._answer(request, errno.ENOBUFS)

    def _connect(self, request: int, host: str, port: int) -> None:
        with self._lock:
            self._connecting += 1
        connection, error = None, errno.EACCES
        try:
            connection, error = self._network.connect(host, port), 0
        except OSError as refusal:
            error = refusal.errno or error
        finally:
            with self._lock:
                if connection and not self._handed_over.closed:
                    self._handed_over.register(connection, 0)
                self._answer(request, error, connection)
                self._connecting -= 1

    def _look_up(self, request: int) -> None:
        try:
            ours, theirs = socket.socketpair()
        except OSError:
            self._answer(request, errno.ENOBUFS)
        else:
            self._answer(request, 0, theirs)
            with ours, contextlib.suppress(OSError, ValueError):
                ours.settimeout(_LOOKUP_S)
                self._names.serve(ours)
        finally:
            self._lookups.release()

    def _answer(self, request: int, error: int, connection: socket.socket | None = None) -> None:
        with connection or contextlib.nullcontext(), contextlib.suppress(OSError):
            fds = [connection.fileno()] if connection else []
            socket.send_fds(self._supervisor, [ANSWER.pack(request, error)], fds)
