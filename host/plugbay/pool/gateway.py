"""One worker's way to the network. The host resolves each name and makes each connection."""

import errno
import ipaddress
import socket
import threading
from collections.abc import Iterable

from plugbay.packages.model import Package, grant_hint

_CONNECT_S = 10
_ADDRESSES_TRIED = 4
_LOCALHOST = ("127.0.0.1", "::1")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")

_Address = ipaddress.IPv4Address | ipaddress.IPv6Address


class Gateway:
    """It is open only while a call runs, and knows whether that call has connected."""

    def __init__(self, package: Package, granted: Iterable[str]) -> None:
        self.connected = False
        self.hint = ""  # About the last connection that did not happen.
        self._package = package
        self._granted = {_parsed(destination) for destination in granted}
        self._lock = threading.Lock()
        self._call: object = None

    def open(self) -> None:
        self.connected, self.hint, self._call = False, "", object()

    def close(self) -> None:
        with self._lock:
            self._call = None

    def connect(self, host: str, port: int) -> socket.socket:
        """Called from any thread. Raises OSError."""
        call, where = self._call, f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        if call is None:
            raise PermissionError(errno.EACCES, "no call is running")
        if not self._covers(host, port):
            self.hint = (
                f"It tried to reach {where}. {grant_hint(self._package, f'network={where}')}"
            )
            raise PermissionError(errno.EACCES, where)
        try:
            connection = _first_to_answer(self._addresses(host, port), port)
        except PermissionError:
            raise
        except OSError as error:
            self.hint = f"The connection to {where} failed: {error}."
            unreachable = isinstance(error, socket.gaierror) or not error.errno
            raise OSError(errno.EHOSTUNREACH if unreachable else error.errno, where) from None
        with self._lock:
            if self._call is not call:
                connection.close()
                raise PermissionError(errno.EACCES, "the call has ended")
            self.connected = True
        return connection

    def _covers(self, host: str, port: int) -> bool:
        if (host, port) in self._granted or ("*", port) in self._granted:
            return True
        if _is_localhost(host):
            aliases = _LOCALHOST if host == "localhost" else ["localhost"]
            return any((name, port) in self._granted for name in aliases)
        parents = (host[at:] for at, character in enumerate(host) if character == ".")
        return _literal(host) is None and any((f"*{p}", port) in self._granted for p in parents)

    def _addresses(self, host: str, port: int) -> list[str]:
        """Checked once and then used as they are, so a second DNS answer changes nothing."""
        if host == "localhost":
            found = list(_LOCALHOST)
        else:
            answers = socket.getaddrinfo(host.encode(), port, type=socket.SOCK_STREAM)
            found = [str(_literal(str(answer[4][0]))) for answer in answers]
        if allowed := [address for address in found if self._may_use(address, host, port)]:
            return allowed
        private = f"[{found[0]}]" if ":" in found[0] else found[0]
        self.hint = (
            f"{host} leads to the private address {found[0]}, which must be granted itself. "
            + grant_hint(self._package, f"network={private}:{port}")
        )
        raise PermissionError(errno.EACCES, host)

    def _may_use(self, address: str, host: str, port: int) -> bool:
        is_local = address in _LOCALHOST and _is_localhost(host)
        names = [address, "localhost"] if is_local else [address]
        return any((name, port) in self._granted for name in names) or _is_public(address)


def _is_localhost(host: str) -> bool:
    return host == "localhost" or host in _LOCALHOST


def _parsed(destination: str) -> tuple[str, int]:
    host, _, port = destination.rpartition(":")
    return str(_literal(host.strip("[]")) or host), int(port)


def _literal(host: str) -> _Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        if address in _NAT64:
            address = ipaddress.IPv4Address(address.packed[-4:])
        elif address.packed[0] >> 5 != 1 or address.sixtofour or address.teredo:
            return False  # Only 2000::/3 is routed, and tunnels can lead anywhere.
    return address.is_global and not address.is_multicast


def _first_to_answer(addresses: list[str], port: int) -> socket.socket:
    # One of each family comes first, since a machine often has a route for only one.
    firsts = {":" in address: address for address in reversed(addresses)}.values()
    ordered = sorted(dict.fromkeys(addresses), key=lambda address: address not in firsts)
    errors = []
    for address in ordered[:_ADDRESSES_TRIED]:
        connection = None
        try:
            connection = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
            connection.settimeout(_CONNECT_S)
            connection.connect((address, port))
        except OSError as error:
            errors.append(error)
            if connection:
                connection.close()
        else:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return connection
    raise errors[0]
