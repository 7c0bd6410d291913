"""A home's identity as a device of a server, sealed in the home."""

import contextlib
import socket
from collections.abc import Collection
from typing import NamedTuple

from plugbay.cloud.sign_in import SignIn
from plugbay.home.vault import Vault
from plugbay.host import Host


class Enrolment(NamedTuple):
    id: str
    token: str
    key: str  # The server's public key, which signs authorities.
    account: str  # These two as the server names them.
    organisation: str


def read(host: Host, account: str, sign_in: SignIn) -> Enrolment | None:
    kept = _vault(host).get(account, "enrolment")
    is_ours = kept and kept["for"] == _identity(host, sign_in)
    return Enrolment(*kept["enrolment"]) if is_ours else None


def ensure(host: Host, account: str, sign_in: SignIn, name: str | None) -> Enrolment:
    with host._core.home.locks.exclusive(f"enrol {account}"):
        if found := read(host, account, sign_in):
            return found
        with contextlib.closing(sign_in.link()) as link:
            said = link.ask("POST", "devices", {"name": name or socket.gethostname()})
        made = Enrolment(*(said[part] for part in Enrolment._fields))
        _vault(host).put(
            account, "enrolment", {"for": _identity(host, sign_in), "enrolment": [*made]}
        )
        return made


def forget(host: Host, account: str, device: str) -> None:
    with host._core.home.locks.exclusive(f"enrol {account}"):
        if (kept := _vault(host).get(account, "enrolment")) and kept["enrolment"][0] == device:
            _vault(host).remove(account, "enrolment")


def served(host: Host, account: str) -> list[str] | None:
    """The only packages that the server may call, if the person has named some."""
    names: list[str] | None = _vault(host).get(account, "only")
    return names


def serve_only(host: Host, account: str, names: Collection[str] | None) -> None:
    if (names := None if names is None else sorted(names)) != served(host, account):
        _vault(host).put(account, "only", names)


def _identity(host: Host, sign_in: SignIn) -> list[object]:
    """A restored copy of a home lacks later calls and would repeat them, so it is a new device."""
    return [sign_in.url, sign_in.token, host._core.home.copy_mark()]


def _vault(host: Host) -> Vault:
    host._core.check_open()
    return Vault(host._core.home, "device")
