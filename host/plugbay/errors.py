"""What goes wrong with the host or an install. What goes wrong with a call is a receipt."""

import contextlib
from collections.abc import Iterator
from typing import Self


class PlugbayError(Exception):
    """Says what happened (`message`), names it (`code`) and says what to do (`hint`)."""

    def __init__(self, code: str, message: str, hint: str = "") -> None:
        super().__init__(code, message, hint)
        self.code = code
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return describe(self.code, self.message, self.hint)

    @classmethod
    def missing_extra(cls, extra: str, error: ModuleNotFoundError) -> Self:
        hint = f"Install Plugbay with its {extra} extra: pip install '.[{extra}]' in its folder."
        return cls("missing_import", f"{error.name} is not installed", hint)


class HomeError(PlugbayError):
    """The home or its key cannot be used."""


class JournalError(PlugbayError):
    """The journal is damaged, or closed after a failed commit."""


class PackageError(PlugbayError):
    """A package cannot be installed, found or trusted."""


class SandboxError(PlugbayError):
    """This machine cannot keep the sandbox's promises, so no package code runs."""


class RecordsError(PlugbayError):
    """A records file cannot be read."""


@contextlib.contextmanager
def blaming(provider: str) -> Iterator[None]:
    """Around a provider's code. An OSError is the caller's to explain."""
    try:
        yield
    except (PlugbayError, OSError):
        raise
    except Exception as error:
        message = f"{provider} failed: {type(error).__name__}: {error}"
        raise PlugbayError("provider_failed", message) from error


def describe(code: str, message: str, hint: str) -> str:
    if not hint:
        return f"{code}: {message}"
    stop = "" if message.endswith((".", "?", "!")) else "."
    return f"{code}: {message}{stop} {hint}"
