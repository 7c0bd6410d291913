"""A local account's sign-in to a server, sealed in the home."""

import contextlib
import ipaddress
import re
import urllib.parse
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from plugbay.cloud import link
from plugbay.cloud.link import Link
from plugbay.errors import PlugbayError
from plugbay.home.vault import Vault
from plugbay.host import Host
from plugbay.models import ModelError

_VERSION = 1


class Admission(NamedTuple):
    """`models` has each model's context size, in tokens."""

    account: str
    organisation: str
    balance: int
    models: dict[str, int]
    roles: list[str]


@dataclass(frozen=True)
class SignIn:
    """Where a server is, and the token that it knows. Every method may block."""

    url: str
    token: str = field(repr=False)

    def __post_init__(self) -> None:
        check_url(self.url)
        if not re.fullmatch(r"[!-~]{1,512}", self.token):
            hint = "Give the one line that `plugbay admin token new` printed."
            raise PlugbayError("invalid_option", "that is not a token", hint)

    @classmethod
    def read(cls, host: Host, account: str = "default") -> "SignIn | None":
        kept = _vault(host).get(account, "gateway")
        return cls(**kept) if kept else None

    @classmethod
    def require(cls, host: Host, account: str = "default") -> "SignIn":
        if sign_in := cls.read(host, account):
            return sign_in
        message = f"the account {account} is not signed in to a server"
        raise ModelError("not_signed_in", message, "Run `plugbay login URL`.")

    def keep(self, host: Host, account: str = "default") -> None:
        """The epoch moves first, so that no earlier run goes on under the new identity."""
        host.new_epoch(account=account)
        _vault(host).put(account, "gateway", asdict(self))

    @staticmethod
    def forget(host: Host, account: str = "default") -> bool:
        """False if the account was not signed in."""
        host.new_epoch(account=account)
        return _vault(host).remove(account)

    def client_options(self) -> dict[str, Any]:
        """For an httpx2 client. Neither a redirect nor a proxy gets to read the token."""
        return {
            "base_url": self.url,
            "headers": {"Authorization": f"Bearer {self.token}"},
            "follow_redirects": False,
            "trust_env": not _is_loopback(urllib.parse.urlsplit(self.url).hostname or ""),
            "timeout": link.SILENCE_S,
        }

    def link(self) -> Link:
        return Link(self.url, self.token)

    def admission(self) -> Admission:
        """Ask the server. Raises `ModelError` unless it admits the token."""
        try:
            with contextlib.closing(self.link()) as opened:
                return self._admitted(opened.ask("GET", "admission"))
        except PlugbayError as error:
            hint = "Give the server's address alone, with no /v1." * (error.code == "not_found")
            raise ModelError(error.code, error.message, hint or error.hint) from None
        except (ValueError, TypeError, KeyError):
            raise self.refusal(200, b"") from None

    def refusal(self, status: int, body: bytes) -> ModelError:
        """The error that an answer other than the expected one stands for."""
        return ModelError(*link.refusal(self.url, status, body).args)

    def unreachable(self, error: Exception) -> ModelError:
        return ModelError(*link.unreachable(self.url, error).args)

    def _admitted(self, said: Any) -> Admission:
        if said["version"] != _VERSION:
            message = f"{self.url} speaks version {said['version']}, and this Plugbay {_VERSION}"
            raise ModelError("unsupported_version", message, "Upgrade the older of the two.")
        models = {str(model["name"]): int(model["context_tokens"]) for model in said["models"]}
        who = said["account"], said["organisation"]
        return Admission(*who, int(said["balance"]), models, list(said.get("roles", ())))


def check_url(url: str) -> None:
    try:
        parts = urllib.parse.urlsplit(url)
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_usable = False
    if not is_usable or not url.isprintable() or re.search(r"[ @?#\\]", url):
        message = "a server's address is https://HOST[:PORT][/PATH], with no user name or query"
        raise PlugbayError("invalid_option", message)
    if parts.scheme == "http" and not _is_loopback(parts.hostname or ""):
        message = f"plain HTTP to {parts.hostname} would expose the token and the conversation"
        raise PlugbayError("insecure_url", message, "Use https://, or a tunnel to 127.0.0.1.")


def _is_loopback(name: str) -> bool:
    try:
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def _vault(host: Host) -> Vault:
    host._core.check_open()
    return Vault(host._core.home, "sign-in")
