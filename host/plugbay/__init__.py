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

_LAZY = {
    "Message": "plugbay.models",
    "Model": "plugbay.models",
    "ModelError": "plugbay.models",
    "ModelTool": "plugbay.models",
    "Prompt": "plugbay.models",
    "Reply": "plugbay.models",
    "ToolCall": "plugbay.models",
    "Usage": "plugbay.models",
    "estimate_tokens": "plugbay.models",
    "AsyncConversation": "plugbay.loop.async_conversation",
    "Conversation": "plugbay.loop.conversation",
    "Event": "plugbay.loop.events",
    "Turn": "plugbay.loop.events",
    "ScriptedModel": "plugbay.loop.scripted",
    "AsyncHost": "plugbay.async_host",
    "BridgeClient": "plugbay.bridge.client",
    "Methods": "plugbay.bridge.methods",
    "command_line": "plugbay.cli",
    "Action": "plugbay.desk.apps",
    "App": "plugbay.desk.apps",
    "Cue": "plugbay.desk.apps",
    "Operation": "plugbay.desk.apps",
    "Writer": "plugbay.desk.apps",
    "Edit": "plugbay.journal.edits",
    "Put": "plugbay.journal.edits",
    "Resource": "plugbay.journal.edits",
    "Desk": "plugbay.desk.desk",
    "Cloud": "plugbay.cloud.client",
    "CloudConversation": "plugbay.cloud.conversation",
    "Device": "plugbay.cloud.device",
    "examine": "plugbay.doctor",
    "csv_layout": "plugbay.records",
    "new_signing_key": "plugbay.packages.signatures",
    "read_records": "plugbay.records",
    "relayed_host": "plugbay.conformance.relayed",
    "SignIn": "plugbay.cloud.sign_in",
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
    if name not in _LAZY:
        raise AttributeError(f"module 'plugbay' has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)
