"""A host whose cloud track goes through a real server and a real device connection."""

import contextlib
import os
import threading
from dataclasses import replace
from functools import partialmethod
from pathlib import Path
from typing import Any, NamedTuple

from plugbay import Cloud, Device, Host, Methods, PlugbayError, Receipt, SignIn
from plugbay.server.running import serving

_CONNECTED = 8  # A trial has an account of its own, and does not come back to an earlier one's.


class _Member(NamedTuple):
    device: Device
    cloud: Cloud
    prefix: str  # Keeps the ids of trials apart, where they share one account on the server.


class RelayedHost(Host):
    """Its own server has an account for each of its own. A given one has just its token's."""

    def __init__(self, folder: Path, sign_in: SignIn | None) -> None:
        super().__init__(folder / "home", key_file=folder / "key")
        self._folder, self._sign_in = folder, sign_in
        self._members: dict[str, _Member] = {}
        self._opened = contextlib.ExitStack()
        self._lock = threading.Lock()

    def receipt(self, call_id: str, **options: Any) -> Any:
        return self._route("receipt", call_id=call_id, **options)

    def close(self) -> None:
        with self._opened, contextlib.ExitStack() as leaving:
            leaving.callback(super().close)
            while self._members:
                leaving.callback(_leave, self._members.popitem()[1])

    def _route(self, verb: str, track: str = "local", account: str = "default", **more: Any) -> Any:
        with self._lock:
            if not SignIn.read(self, account):  # First, since it ends the account's earlier calls.
                (self._sign_in or self._new_sign_in()).keep(self, account)
        if track != "cloud":
            return getattr(super(), verb)(track=track, account=account, **more)
        device, cloud, prefix = self._member(account)
        device.announce()
        if prefix:
            more["call_id"] = prefix + more.get("call_id", os.urandom(8).hex())
        result = getattr(cloud, verb)(**more)
        if isinstance(result, Receipt):
            return replace(
                result, request=result.request._replace(id=result.id.removeprefix(prefix))
            )
        return result

    call = partialmethod(_route, "call")
    run = partialmethod(_route, "run")
    answer = partialmethod(_route, "answer")
    cancel = partialmethod(_route, "cancel")

    def _member(self, account: str) -> _Member:
        with self._lock:
            if account not in self._members:
                if len(self._members) >= _CONNECTED:
                    _leave(self._members.pop(next(iter(self._members))))
                device = Device(self, account=account, name="conformance").__enter__()
                prefix = f"{os.urandom(6).hex()}." if self._sign_in else ""
                self._members[account] = _Member(device, Cloud(self, account=account), prefix)
            return self._members[account]

    def _new_sign_in(self) -> SignIn:
        if not hasattr(self, "_server"):
            self._server = self._opened.enter_context(serving(self._folder))
        return SignIn(self._server.url, self._server.token(f"trial-{os.urandom(6).hex()}"))


def relayed_host(folder: Path, url: str | None = None) -> Methods:
    """With a `url`, through that server, as the account of the token in PLUGBAY_TOKEN."""
    if url is None:
        return Methods(RelayedHost(folder, None))
    if not (token := os.environ.get("PLUGBAY_TOKEN")):
        raise PlugbayError("invalid_option", "server:URL needs a token in PLUGBAY_TOKEN")
    try:
        admission = (sign_in := SignIn(url.rstrip("/"), token)).admission()
    except PlugbayError as error:
        hint = "Check PLUGBAY_TOKEN." if error.code == "unauthorized" else error.hint
        raise PlugbayError(error.code, error.message, hint) from None
    with Cloud(sign_in) as cloud:
        if (
            "approver" not in admission.roles
            or "*" not in cloud.request("GET", "allowed")["allowed"]
        ):
            message = f"{admission.account} must be an approver, and allowed every package"
            hint = "Use an account that `plugbay admin account add` made with no --org."
            raise PlugbayError("forbidden", message, hint)
    return Methods(RelayedHost(folder, sign_in))


def _leave(member: _Member) -> None:
    member.device.close()
    with member.cloud, contextlib.suppress(PlugbayError):
        member.cloud.request("DELETE", f"devices/{member.device.id}")
