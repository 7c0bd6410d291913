"""Plugbay runs other people's packages safely, and keeps a true record of what they did."""

import importlib
from typing import TYPE_CHECKING, Any

from plugbay.calls import (
    CallError,
    CallFailed,
    Document,
    Plan,
    Progress,
    Receipt,
    Request,
    Status,
    View,
)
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
from plugbay.packages.model import Limits, Package, ProviderTool, Runtime, Skill, Tool
from plugbay.packages.permissions import Permissions
from plugbay.packages.skills import InstalledSkill
from plugbay.sandbox import Confinement, Ending, Network, Sandbox, SandboxedProcess
from plugbay.text import visible
from plugbay.trust.files import FileGrant
from plugbay.validation import SchemaError, Validator

if TYPE_CHECKING:
    from plugbay.async_host import AsyncHost
    from plugbay.cli import command_line
    from plugbay.packages.signatures import new_signing_key
    from plugbay.records import csv_layout, read_records

_LAZY = {
    "AsyncHost": "plugbay.async_host",
    "command_line": "plugbay.cli",
    "csv_layout": "plugbay.records",
    "new_signing_key": "plugbay.packages.signatures",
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
    "FileGrant",
    "HomeError",
    "Host",
    "InstalledSkill",
    "JournalError",
    "KeyFile",
    "KeySource",
    "Limits",
    "Network",
    "Package",
    "PackageError",
    "Permissions",
    "Plan",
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
    "View",
    "command_line",
    "csv_layout",
    "hookimpl",
    "new_signing_key",
    "read_records",
    "visible",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'plugbay' has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)
