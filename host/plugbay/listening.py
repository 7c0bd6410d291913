"""What the HTTP faces have in common: their socket, their names and their token."""

import hmac
import ipaddress
import socket

from plugbay.errors import PlugbayError


def listen(bind: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in bind else socket.AF_INET
    try:
        listener = socket.create_server((bind, port), family=family, backlog=2048)
    except OSError as error:
        message = f"cannot listen on {bind}:{port}: {error}"
        raise PlugbayError("invalid_option", message, "Try another --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url(listener: socket.socket) -> str:
    return f"http://{host_names(listener)[0]}"


def is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def host_names(listener: socket.socket) -> list[str]:
    """The `Host` headers of a loopback listener. Any other comes from a name rebound to it."""
    address, port = listener.getsockname()[:2]
    names = f"[{address}]" if ":" in address else address, "localhost"
    return [f"{name}:{port}" for name in names]


def has_token(authorization: str, token: str) -> bool:
    scheme, _, given = authorization.partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), token.encode())
