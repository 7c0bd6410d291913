"""What a package can ask for and be granted."""

import re
from dataclasses import dataclass
from typing import Any

from plugbay.errors import PlugbayError

_FLAGS = ("store", "shared_memory")
_LISTS = {"network": "network", "secret": "secrets"}
_SECRET = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")
_DESTINATION = re.compile(
    r"(\[[0-9a-f:.]+\]|\*|(?:\*\.)?(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63})\.?:(\d{1,5})", re.A
)


@dataclass(frozen=True)
class Permissions:
    """`network` has `HOST:PORT`s, where HOST is a name, `*.name`, `*` or an address."""

    store: bool = False
    network: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()
    shared_memory: bool = False

    def __post_init__(self) -> None:
        for part, checked in (("network", _destination), ("secrets", check_secret_name)):
            given = getattr(self, part)
            entries = map(checked, [given] if isinstance(given, str) else given)
            object.__setattr__(self, part, tuple(dict.fromkeys(entries)))

    @classmethod
    def of(cls, *names: str) -> "Permissions":
        """From `store`, `shared_memory`, `network=HOST:PORT` and `secret=NAME`."""
        parts: dict[str, Any] = {}
        for name in names:
            kind, _, what = name.partition("=")
            if name in _FLAGS:
                parts[name] = True
            elif kind in _LISTS:
                parts.setdefault(_LISTS[kind], []).append(what)
            else:
                hint = "Use store, shared_memory, network=HOST:PORT or secret=NAME."
                raise PlugbayError("invalid_option", f"there is no grant {name[:80]!r}", hint)
        return cls(**parts)

    def names(self) -> list[str]:
        listed = [f"{kind}={each}" for kind, part in _LISTS.items() for each in getattr(self, part)]
        return [flag for flag in _FLAGS if getattr(self, flag)] + listed

    def __bool__(self) -> bool:
        return self.store or self.shared_memory or bool(self.network or self.secrets)

    def __or__(self, other: "Permissions") -> "Permissions":
        return Permissions.of(*self.names(), *other.names())

    def __sub__(self, other: "Permissions") -> "Permissions":
        gone = set(other.names())
        return Permissions.of(*(name for name in self.names() if name not in gone))


def check_secret_name(name: str) -> str:
    if not isinstance(name, str) or not _SECRET.fullmatch(name):
        hint = "Name it like an environment variable, such as API_KEY."
        raise PlugbayError("invalid_option", f"{name!r:.80} is not a secret's name", hint)
    return name


def _destination(text: str) -> str:
    found = _DESTINATION.fullmatch(text.lower()) if isinstance(text, str) else None
    if not found or not 0 < int(found[2]) < 65536 or len(text) > 260:
        hint = "Write it like api.example.com:443, *.example.com:443 or [::1]:25, in ASCII."
        raise PlugbayError("invalid_option", f"{text!r:.80} is not HOST:PORT", hint)
    return f"{found[1]}:{int(found[2])}"
