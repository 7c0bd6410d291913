"""Plugbay runs other people's packages safely, and keeps a true record of what they did."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

if sys.platform == "win32":
    raise ImportError(
        "Plugbay has no sandbox for native Windows. Install it inside WSL2: run `wsl --install`, "
        "and then follow the steps for Linux there."
    )

from plugbay.calls import (
    CallError,
    CallFailed,
    Control,
    Document,
    Plan,
    Progress,
    Receipt,
    Request,
    Settled,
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
from plugbay.hooks import Ask, Deny, HostUnderTest, hookimpl
from plugbay.host import Host
from plugbay.packages.model import Limits, Package, ProviderTool, Runtime, Server, Skill, Tool
from plugbay.packages.permissions import Permissions
from plugbay.packages.skills import InstalledSkill
from plugbay.pool.starter import Instruments
from plugbay.sandbox import Confinement, Ending, Network, Sandbox, SandboxedProcess
from plugbay.text import visible
from plugbay.trust.files import FileGrant
from plugbay.validation import SchemaError, Validator

if TYPE_CHECKING:
    from plugbay.async_host import AsyncHost
    from plugbay.bridge.client import BridgeClient
    from plugbay.bridge.methods import Methods
    from plugbay.cli import command_line
    from plugbay.cloud.client import Cloud
    from plugbay.cloud.conversation import CloudConversation
    from plugbay.cloud.device import Device
    from plugbay.cloud.sign_in import SignIn
    from plugbay.conformance.relayed import relayed_host
    from plugbay.desk.apps import Action, App, Cue, Operation, Writer
    from plugbay.desk.desk import Desk
    from plugbay.doctor import examine
    from plugbay.journal.edits import Edit, Put, Resource
    from plugbay.loop.async_conversation import AsyncConversation
    from plugbay.loop.conversation import Conversation
    from plugbay.loop.events import Event, Turn
    from plugbay.loop.scripted import ScriptedModel
    from plugbay.models import (
        Message,
        Model,
        ModelError,
        ModelTool,
        Prompt,
        Reply,
        ToolCall,
        Usage,
        estimate_tokens,
    )
    from plugbay.packages.signatures import new_signing_key
    from plugbay.records import csv_layout, read_records

# Imported at first use, so that a program which only makes a call starts quickly.
_LAZY = {
    "async_host": "AsyncHost",
    "bridge.client": "BridgeClient",
    "bridge.methods": "Methods",
    "cli": "command_line",
    "cloud.client": "Cloud",
    "cloud.conversation": "CloudConversation",
    "cloud.device": "Device",
    "cloud.sign_in": "SignIn",
    "conformance.relayed": "relayed_host",
    "desk.apps": "Action App Cue Operation Writer",
    "desk.desk": "Desk",
    "doctor": "examine",
    "journal.edits": "Edit Put Resource",
    "loop.async_conversation": "AsyncConversation",
    "loop.conversation": "Conversation",
    "loop.events": "Event Turn",
    "loop.scripted": "ScriptedModel",
    "models": "Message Model ModelError ModelTool Prompt Reply ToolCall Usage estimate_tokens",
    "packages.signatures": "new_signing_key",
    "records": "csv_layout read_records",
}

__all__ = [
    "Action",
    "App",
    "Ask",
    "AsyncConversation",
    "AsyncHost",
    "BridgeClient",
    "CallError",
    "CallFailed",
    "Cloud",
    "CloudConversation",
    "Confinement",
    "Control",
    "Conversation",
    "Cue",
    "Deny",
    "Desk",
    "Device",
    "Document",
    "Edit",
    "Ending",
    "Event",
    "FileGrant",
    "HomeError",
    "Host",
    "HostUnderTest",
    "InstalledSkill",
    "Instruments",
    "JournalError",
    "KeyFile",
    "KeySource",
    "Limits",
    "Message",
    "Methods",
    "Model",
    "ModelError",
    "ModelTool",
    "Network",
    "Operation",
    "Package",
    "PackageError",
    "Permissions",
    "Plan",
    "PlugbayError",
    "Progress",
    "Prompt",
    "ProviderTool",
    "Put",
    "Receipt",
    "RecordsError",
    "Reply",
    "Request",
    "Resource",
    "Runtime",
    "Sandbox",
    "SandboxError",
    "SandboxedProcess",
    "SchemaError",
    "ScriptedModel",
    "Server",
    "Settled",
    "SignIn",
    "Skill",
    "Status",
    "Tool",
    "ToolCall",
    "Turn",
    "Usage",
    "Validator",
    "View",
    "Writer",
    "command_line",
    "csv_layout",
    "estimate_tokens",
    "examine",
    "hookimpl",
    "new_signing_key",
    "read_records",
    "relayed_host",
    "visible",
]


def __getattr__(name: str) -> Any:
    for module, names in _LAZY.items():
        if name in names.split():
            found = getattr(importlib.import_module(f"plugbay.{module}"), name)
            return globals().setdefault(name, found)
    raise AttributeError(f"module 'plugbay' has no attribute {name!r}")
