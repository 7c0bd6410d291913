"""What a package and its tools are, whatever format they came in."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from plugbay.calls import Request
from plugbay.validation import Schema


@dataclass(frozen=True)
class Limits:
    timeout_s: float = 60
    memory_mb: int = 2048
    disk_mb: int = 4096
    processes: int = 256


LIMIT_CAPS = Limits(timeout_s=3600, memory_mb=16384, disk_mb=65536, processes=2048)


@dataclass(frozen=True)
class Permissions:
    store: bool = False
    network: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()

    def names(self) -> list[str]:
        named = [f"network {to}" for to in self.network] + [f"secret {s}" for s in self.secrets]
        return ["store", *named] if self.store else named


@dataclass(frozen=True)
class Tool:
    """`records` is the schema of one record. Install derives an absent `input` or `output`."""

    name: str
    entry: str = ""
    runtime: str = "python"
    description: str = ""
    risk: str = "low"
    input: Schema | None = None
    output: Schema | None = None
    records: Schema | None = None


@dataclass(frozen=True)
class ProviderTool:
    """A trusted tool that runs in the host's process. Its `tool.name` is `provider/tool`."""

    tool: Tool
    function: Callable[[Request], Any]
    outside_effects: bool = True


@dataclass(frozen=True)
class Runtime:
    """`loader` is `module:function`. A worker calls it with (root, module) for the names."""

    name: str
    loader: str


@dataclass(frozen=True)
class Package:
    """A package format fills in the first group of fields, and the install the second."""

    name: str
    version: str | None = None
    description: str = ""
    tools: dict[str, Tool] = field(default_factory=dict)
    dependencies: tuple[str, ...] = ()
    permissions: Permissions = Permissions()
    limits: Limits = Limits()
    notes: tuple[str, ...] = ()  # Departures from its format that did not stop the install.

    digest: str = ""
    source: str = ""
    lock: str = field(default="", repr=False)
    granted: Permissions = Permissions()
    development: bool = False

    @property
    def ref(self) -> str:
        """Names exactly this package in `call`, `show` and `remove`."""
        return f"{self.name}@{self.version or self.digest[:12]}"

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Package":
        def frozen(values: dict[str, Any]) -> dict[str, Any]:
            return {k: tuple(v) if isinstance(v, list) else v for k, v in values.items()}

        parts: dict[str, Any] = {
            "tools": {name: Tool(**tool) for name, tool in data["tools"].items()},
            "limits": Limits(**data["limits"]),
            **{name: Permissions(**frozen(data[name])) for name in ("permissions", "granted")},
        }
        return cls(**frozen(data) | parts)


def picks(pin: str, version: str | None, digest: str) -> bool:
    """Whether what follows the `@` of a name picks this version or digest."""
    return pin == version or (len(pin) >= 8 and digest.startswith(pin))
