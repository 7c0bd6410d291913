"""The hooks through which providers extend a host. Providers are trusted and run unconfined."""

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import pluggy

from plugbay.calls import Receipt, Request
from plugbay.errors import PlugbayError
from plugbay.home.keys import KeySource
from plugbay.packages.model import Package, ProviderTool, Runtime
from plugbay.sandbox import Sandbox

if TYPE_CHECKING:
    from plugbay.desk.apps import App
    from plugbay.host import Host
    from plugbay.models import Model

hookimpl = pluggy.HookimplMarker("plugbay")
_hookspec = pluggy.HookspecMarker("plugbay")


@dataclass(frozen=True)
class Deny:
    """A policy's verdict: the call is refused."""

    message: str
    hint: str = ""


@dataclass(frozen=True)
class Ask:
    """A policy's verdict: the call waits for a person's approval."""

    reason: str


class HostUnderTest(Protocol):
    def request(self, method: str, params: dict[str, Any]) -> Any:
        """One of the bridge's methods, from any thread. Raises `PlugbayError` for an error."""

    def close(self) -> None: ...


@_hookspec
def plugbay_tools(host: "Host") -> Iterable[ProviderTool]:
    """Offer tools that run in the host's process, validated and journaled like any other."""
    raise NotImplementedError


@_hookspec(firstresult=True)
def plugbay_read_package(root: Path) -> Package | None:
    """Read the package in `root`, running none of it. None if it is in another format."""


@_hookspec
def plugbay_runtimes() -> Iterable[Runtime]:
    """Offer ways to load a tool's module inside the worker."""
    raise NotImplementedError


@_hookspec(firstresult=True)
def plugbay_sandbox() -> Sandbox | None:
    """Offer the sandbox back end for this platform."""


@_hookspec
def plugbay_key_sources() -> Iterable[KeySource]:
    """Offer places for the master key, best first."""
    raise NotImplementedError


@_hookspec
def plugbay_before_call(request: Request) -> Deny | Ask | None:
    """Judge a valid call before it is dispatched. An exception stops the call."""


@_hookspec
def plugbay_after_call(receipt: Receipt) -> None:
    """Observe a receipt once it is durable."""


@_hookspec(firstresult=True)
def plugbay_host_under_test(name: str, folder: Path) -> HostUnderTest | None:
    """Open the host that `plugbay conform --host NAME` means. `folder` is empty, and its own."""


@_hookspec(firstresult=True)
def plugbay_model(name: str, host: "Host | None", account: str) -> "Model | None":
    """Open the model that a name such as `openai:NAME` means. On a server there is no host."""


@_hookspec
def plugbay_opened(host: "Host") -> None:
    """Meet a host once it is open, before its first call."""


@_hookspec
def plugbay_apps(host: "Host") -> "Iterable[App]":
    """Offer workbench apps. Only a host with a `Desk` asks."""
    raise NotImplementedError


def flattened(answers: list[Any]) -> Iterator[Any]:
    """An answer that is no list comes through whole, for the caller to take or refuse."""
    for answer in answers:
        yield from answer if isinstance(answer, Iterable) else [answer]


def direct(hook: pluggy.HookCaller, parameter: str) -> Callable[[Any], list[Any]]:
    """For the hooks that meet every call, where pluggy's general loop is a twelfth of its cost."""
    found = hook.get_hookimpls()[::-1]
    if any(each.wrapper or each.hookwrapper or each.argnames != (parameter,) for each in found):
        return lambda value: hook(**{parameter: value})
    functions = [each.function for each in found]
    return lambda value: [answer for each in functions if (answer := each(value)) is not None]


def _check_marked(provider: object) -> None:
    """pluggy passes over an unmarked method, and a policy that is passed over allows everything."""
    for name in dir(provider):
        if name.startswith("plugbay_") and callable(getattr(provider, name)):
            if not hasattr(getattr(provider, name), "plugbay_impl"):
                raise TypeError(f"{name} is not marked with @plugbay.hookimpl")
            if inspect.iscoroutinefunction(getattr(provider, name)):
                raise TypeError(f"{name} is async, and hooks are plain functions")


def load_providers(providers: Iterable[object], discover: bool) -> pluggy.PluginManager:
    """Later registrations come first: those given, then those discovered, then the built-in."""
    import importlib.metadata

    manager = pluggy.PluginManager("plugbay")
    manager.add_hookspecs(sys.modules[__name__])
    found = importlib.metadata.entry_points(group="plugbay")
    if not isinstance(providers, Iterable):
        raise PlugbayError("invalid_option", "providers must be a list", "Write providers=[it].")
    providers, name = list(providers), ""
    try:
        for entry in sorted(found, key=lambda entry: (entry.name != "builtin", entry.name)):
            if discover or entry.name == "builtin":
                name = entry.value
                manager.register(entry.load(), entry.name)
        for provider in providers:
            name = repr(provider)
            manager.register(provider)
        manager.check_pending()
        for provider in manager.get_plugins():
            name = repr(provider)
            _check_marked(provider)
    except Exception as error:
        culprit = "" if isinstance(error, pluggy.PluginValidationError) else f"{name}: "
        message = f"a provider cannot be loaded: {culprit}{error}"
        raise PlugbayError("provider_failed", message, "Fix it or uninstall it.") from error
    return manager
