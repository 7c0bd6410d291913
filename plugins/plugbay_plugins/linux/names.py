"""The only DNS that a worker has. No query leaves the machine.

Each name gets a made-up address. When the worker connects to that, the host knows which name it
meant, and checks and resolves that name itself.
"""

import ipaddress
import re
import socket
import struct
import threading

# glibc then asks 127.0.0.1 over TCP, as it cannot read resolv.conf.
ENVIRONMENT = {"RES_OPTIONS": "use-vc ndots:0 attempts:1"}
SERVER = "127.0.0.1", 53

_FIRST = ipaddress.IPv4Address("198.18.0.1")  # Reserved for benchmarks, so never a real host's.
_MOST_NAMES = 65_536
_HEADER = struct.Struct("!6H")
_A, _NO_SUCH_NAME = 1, 3
_NAME = re.compile(rb"[a-z0-9_-]+")


class Names:
    def __init__(self) -> None:
        self._addresses = {"localhost": ipaddress.IPv4Address("127.0.0.1")}
        self._names: dict[str, str] = {}
        self._lock = threading.Lock()

    def behind(self, address: str) -> str:
        return self._names.get(address, address)

    def serve(self, connection: socket.socket) -> None:
        """Answer queries until the worker closes. Raises OSError or ValueError on a bad one."""
        with connection.makefile("rb") as queries:
            while length := int.from_bytes(queries.read(2)):
                reply = self._reply(queries.read(length))
                connection.sendall(len(reply).to_bytes(2) + reply, socket.MSG_NOSIGNAL)

    def _reply(self, query: bytes) -> bytes:
        labels, at = [], _HEADER.size
        while at < len(query) and (size := query[at]):
            labels.append(query[at + 1 : at + 1 + size].lower())
            at += 1 + size
        if at + 5 > len(query) or at > _HEADER.size + 255:
            raise ValueError("a malformed query")
        address = self._address_of(labels)
        answer = b""
        if address and int.from_bytes(query[at + 1 : at + 3]) == _A:
            answer = struct.pack("!HHHIH", 0xC000 | _HEADER.size, _A, 1, 3600, 4) + address.packed
        flags = 0x8180 | (0 if address else _NO_SUCH_NAME)
        header = _HEADER.pack(int.from_bytes(query[:2]), flags, 1, bool(answer), 0, 0)
        return header + query[_HEADER.size : at + 5] + answer

    def _address_of(self, labels: list[bytes]) -> ipaddress.IPv4Address | None:
        if not labels or not all(map(_NAME.fullmatch, labels)):
            return None
        name = b".".join(labels).decode()
        with self._lock:
            if name not in self._addresses and len(self._names) < _MOST_NAMES:
                address = self._addresses[name] = _FIRST + len(self._names)
                self._names[str(address)] = name
        return self._addresses.get(name)
