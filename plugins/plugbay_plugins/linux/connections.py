"""The supervisor's part of a granted connection.

The worker's `connect` never runs. It waits while the host connects, and the host's socket then
takes the place of the worker's.
"""

import contextlib
import errno
import os
import socket
import struct

from seccompy.notify import AddFdFlag, Listener, Notification

from plugbay_plugins.linux import metadata, processes

ASK = struct.Struct("<Q16sH")  # the request's id, the address in IPv6 form, the port
ANSWER = struct.Struct("<Qi")  # the id and an errno; with no errno, a descriptor comes too

_IPV4_IN_IPV6 = bytes(10) + b"\xff\xff"
_MOST_WAITING = 64


def is_plain_tcp(request: Notification) -> bool:
    kind, protocol = request.args[1] & 0xF, metadata.signed(request.args[2])
    return kind == socket.SOCK_STREAM and protocol in (0, socket.IPPROTO_TCP)


class Connections:
    def __init__(self, fd: int, listener: Listener) -> None:
        self.host = socket.socket(fileno=fd)
        self._listener = listener
        self._waiting: dict[int, tuple[int, int]] = {}  # The worker's descriptor and its flags.

    def ask(self, request: Notification) -> None:
        """Raises OSError if it cannot be asked. Otherwise `deliver` answers it later."""
        if len(self._waiting) >= _MOST_WAITING:
            raise OSError(errno.ENOBUFS, "connect")
        fd, size = metadata.signed(request.args[0]), min(request.args[2] & 0xFFFFFFFF, 28)
        fields = processes.read(f"/proc/{request.pid}/fdinfo/{fd}").split()
        address, port = _parse(metadata.read_memory(request, self._listener, request.args[1], size))
        if b"flags:" not in fields:
            raise OSError(errno.EBADF, "connect")
        self.host.send(ASK.pack(request.id, address, port), socket.MSG_DONTWAIT)
        self._waiting[request.id] = fd, int(fields[fields.index(b"flags:") + 1], 8)

    def deliver(self) -> bool:
        """False if the host has gone."""
        message, fds, _, _ = socket.recv_fds(self.host, ANSWER.size, 1)
        if not message:
            return False
        request, error = ANSWER.unpack(message)
        theirs, flags = self._waiting.pop(request)
        for fd in fds:
            try:
                os.set_blocking(fd, not flags & os.O_NONBLOCK)
                place = {"newfd": theirs, "newfd_flags": flags & os.O_CLOEXEC}
                self._listener.addfd(request, fd, flags=AddFdFlag.SETFD, **place)
            except OSError:
                error = errno.ECONNABORTED
            finally:
                os.close(fd)
        with contextlib.suppress(OSError):  # The caller may have died meanwhile.
            self._listener.respond(request, error=error if error or fds else errno.EMFILE)
        return True


def _parse(sockaddr: bytes) -> tuple[bytes, int]:
    (family,), port = struct.unpack_from("H", sockaddr), int.from_bytes(sockaddr[2:4])
    if family == socket.AF_INET and len(sockaddr) >= 8:
        return _IPV4_IN_IPV6 + sockaddr[4:8], port
    if family == socket.AF_INET6 and len(sockaddr) >= 24:
        return sockaddr[8:24], port
    raise PermissionError(errno.EACCES, "connect")
