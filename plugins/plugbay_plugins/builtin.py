"""Registers what ships with Plugbay. Any other provider's answer to a hook comes before these."""

import dataclasses
import importlib
import logging
import sys
from pathlib import Path
from typing import Any

import plugbay
from plugbay import (
    Ask,
    Host,
    HostUnderTest,
    KeySource,
    Package,
    ProviderTool,
    Receipt,
    Request,
    Runtime,
    Sandbox,
    Tool,
    hookimpl,
)
from plugbay_abi.shapes import closed
from plugbay_plugins import files, key_sources, skill_tools

_MODELS = "openai", "anthropic", "gateway"
_calls = logging.getLogger("plugbay.calls")


@hookimpl
def plugbay_tools(host: Host) -> list[ProviderTool]:
    def list_tools(request: Request) -> list[dict[str, Any]]:
        return [dataclasses.asdict(tool) | {"name": name} for name, tool in host.tools().items()]

    tool = Tool(
        "plugbay/tools",
        description="List the tools that this host can call, with their schemas.",
        input=closed(),
        output={"type": "array"},
    )
    listing = ProviderTool(tool, list_tools, outside_effects=False)
    keep = Tool(
        "plugbay/attach",
        description="Keep the call's documents in the journal, and list their names.",
        input=closed(),
    )
    keeping = ProviderTool(keep, lambda request: [d.name for d in request.documents], False)
    return [listing, keeping, *skill_tools.offer(host), *files.offer(host)]


@hookimpl
def plugbay_read_package(root: Path) -> Package | None:
    from plugbay_plugins.formats import layouts

    return layouts.read(root)


@hookimpl
def plugbay_runtimes() -> list[Runtime]:
    def violations(root: Path, module: str) -> list[tuple[Path, int, str]]:
        from plugbay_plugins import restricted

        return list(restricted.violations(root, module, set()))

    return [
        Runtime("python", "plugbay_abi.python:load"),
        Runtime("restricted", "plugbay_plugins.restricted:load", violations),
    ]


@hookimpl
def plugbay_sandbox() -> Sandbox | None:
    if sys.platform == "darwin":
        from plugbay_plugins.macos.backend import NonoSandbox

        return NonoSandbox()
    if sys.platform != "linux":
        return None
    from plugbay_plugins.linux.backend import LinuxSandbox

    return LinuxSandbox()


@hookimpl
def plugbay_key_sources() -> list[KeySource]:
    return [key_sources.Keyring(), key_sources.ConfigFolder()]


@hookimpl
def plugbay_host_under_test(name: str, folder: Path) -> HostUnderTest | None:
    key = folder / "key"
    if name.startswith("bridge:"):
        variables = {"PLUGBAY_HOME": str(folder / "home"), "PLUGBAY_KEY_FILE": str(key)}
        return plugbay.BridgeClient(name.removeprefix("bridge:"), variables)
    if name.startswith("server:"):
        return plugbay.relayed_host(folder, name.removeprefix("server:"))
    return plugbay.relayed_host(folder) if name == "plugbay" else None


@hookimpl
def plugbay_model(name: str, host: Host | None, account: str) -> "plugbay.Model | None":
    kind, _, rest = name.partition(":")
    if not rest or kind not in _MODELS:
        return None
    try:
        module = importlib.import_module(f"plugbay_plugins.models.{kind}")
    except ModuleNotFoundError as error:
        raise plugbay.ModelError.missing_extra("models", error) from None
    model: plugbay.Model = module.open_model(rest, host, account)
    return model


@hookimpl
def plugbay_opened(host: Host) -> None:
    _calls.debug("opened %s", host.home)


@hookimpl
def plugbay_apps(host: Host) -> "list[plugbay.App]":
    from plugbay_plugins import apps

    return apps.offer(host)


@hookimpl
def plugbay_before_call(request: Request) -> Ask | None:
    return Ask(f"{request.tool} is a high-risk tool") if request.risk == "high" else None


@hookimpl
def plugbay_after_call(receipt: Receipt) -> None:
    if _calls.isEnabledFor(logging.DEBUG):
        _calls.debug("%s %s %s", receipt.request.key, receipt.tool, receipt.status)
