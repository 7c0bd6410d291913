"""Which port to listen on.

A tab can save its edits only on the port that it came from. But another user of the machine could
serve a page on a port that they can foresee, so one is used again only for such a tab.
"""

import contextlib
import socket
import time

from plugbay import Host, PlugbayError, listening
from plugbay.home.vault import Vault

KEPT_S = 3600

_ADDRESS = "127.0.0.1"
_ENTRY = "default", "port"


def listen(host: Host, port: int) -> socket.socket:
    """With 0, on the port that was kept if it is free, and otherwise on any."""
    vault = _vault(host)
    if kept := vault.get(*_ENTRY):
        vault.remove(*_ENTRY)
        if not port and time.time() - kept["at"] < KEPT_S:
            with contextlib.suppress(PlugbayError):
                return listening.listen(_ADDRESS, kept["port"])
    return listening.listen(_ADDRESS, port)


def keep(host: Host, port: int) -> None:
    """For the next start."""
    _vault(host).put(*_ENTRY, {"port": port, "at": time.time()})


def _vault(host: Host) -> Vault:
    host._core.check_open()
    return Vault(host._core.home, "workbench")
