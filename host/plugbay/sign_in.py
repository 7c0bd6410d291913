"""A local account's sign-in to a gateway, sealed in the home."""

import ipaddress
import re
import urllib.parse
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import orjson

from plugbay.errors import PlugbayError
from plugbay.home.vault import Vault
from plugbay.host import Host
from plugbay.models import ModelError

_VERSION = 1
_SILENCE_S = 60  # A gateway writes to a waiting stream every 15 s.


class Admission(NamedTuple):
    """`models` has each model's context size, in tokens."""

    account: str
    organisation: str
    balance: int
    models: dict[str, int]


@dataclass(frozen=True)
class SignIn:
    """Where a gateway is, and the token that it knows. Every method may block."""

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
            "timeout": _SILENCE_S,
        }

    def admission(self) -> Admission:
        """Ask the gateway. Raises `ModelError` unless it admits the token."""
        try:
            import httpx2
        except ModuleNotFoundError as error:
            hint = "Install Plugbay with its models extra: pip install '.[models]' in its folder."
            raise ModelError("missing_import", f"{error.name} is not installed", hint) from None
        try:
            with httpx2.Client(**self.client_options()) as client:
                response = client.get("v1/admission")
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise self.unreachable(error) from None
        try:
            said = orjson.loads(response.content)
            if response.status_code == 200:
                return self._admitted(said)
        except (ValueError, TypeError, KeyError):
            pass
        raise self.refusal(response.status_code, response.content)

    def refusal(self, status: int, body: bytes) -> ModelError:
        """The error that an answer other than the expected one stands for."""
        if 300 <= status < 400:
            message = f"{self.url} answers with a redirect, which is never followed"
            return ModelError("gateway_redirect", message, "Sign in with the final address.")
        try:
            error = orjson.loads(body)["error"]
            return ModelError(*(str(error[part]) for part in ("code", "message", "hint")))
        except (ValueError, TypeError, KeyError):
            message = f"{self.url} does not answer as a Plugbay gateway does (HTTP {status})"
            return ModelError("bad_gateway", message, "Check the address, and any proxy before it.")

    def unreachable(self, error: Exception) -> ModelError:
        message = f"no answer from {self.url}: {str(error) or type(error).__name__}"
        return ModelError("gateway_unreachable", message, "Check that the gateway is running.")

    def _admitted(self, said: Any) -> Admission:
        if said["version"] != _VERSION:
            message = f"{self.url} speaks version {said['version']}, and this Plugbay {_VERSION}"
            raise ModelError("unsupported_version", message, "Upgrade the older of the two.")
        models = {str(model["name"]): int(model["context_tokens"]) for model in said["models"]}
        return Admission(said["account"], said["organisation"], int(said["balance"]), models)


def check_url(url: str) -> None:
    try:
        parts = urllib.parse.urlsplit(url)
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_usable = False
    if not is_usable or not url.isprintable() or re.search(r"[ @?#\\]", url):
        message = "a gateway's address is https://HOST[:PORT][/PATH], with no user name or query"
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
