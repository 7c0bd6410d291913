"""Plugbay runs other people's packages safely, and keeps a true record of what they did."""

import importlib
from typing import TYPE_CHECKING, Any

from plugbay.calls import CallError, CallFailed, Document, Progress, Receipt, Request, Status
from plugbay.errors import (
    HomeError,
    JournalError,
    PackageError,
    PlugbayError,
    RecordsError,
    SandboxError,
)
from plugbay.home.keys import KeyFile, KeySource
from plugbay.hooks import Ask, Deny, hookimpl
from plugbay.host import Host
from plugbay.packages.model import Limits, Package, Permissions, ProviderTool, Runtime, Skill, Tool
from plugbay.packages.skills import InstalledSkill
from plugbay.sandbox import Confinement, Ending, Sandbox, SandboxedProcess
from plugbay.validation import SchemaError, Validator

if TYPE_CHECKING:
    from plugbay.async_host import AsyncHost
    from plugbay.cli import command_line
    from plugbay.records import read_records

_LAZY = {
    "AsyncHost": "plugbay.async_host",
    "command_line": "plugbay.cli",
    "read_records": "plugbay.records",
}

__all__ = [
    "Ask",
    "AsyncHost",
    "CallError",
    "CallFailed",
    "Confinement",
    "Deny",
    "Document",
    "Ending",
    "HomeError",
    "Host",
    "InstalledSkill",
    "JournalError",
    "KeyFile",
    "KeySource",
    "Limits",
    "Package",
    "PackageError",
    "Permissions",
    "PlugbayError",
    "Progress",
    "ProviderTool",
    "Receipt",
    "RecordsError",
    "Request",
    "Runtime",
    "Sandbox",
    "SandboxError",
    "SandboxedProcess",
    "SchemaError",
    "Skill",
    "Status",
    "Tool",
    "Validator",
    "command_line",
    "hookimpl",
    "read_records",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'plugbay' has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)
