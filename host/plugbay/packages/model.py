"""What a package and its tools are, whatever format they came in."""

import inspect
import shlex
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from plugbay.calls import Plan, Request
from plugbay.errors import PlugbayError
from plugbay.packages.permissions import Permissions
from plugbay.validation import Schema


@dataclass(frozen=True)
class Limits:
    timeout_s: float = 60
    memory_mb: int = 2048
    disk_mb: int = 4096
    processes: int = 256


RISKS = "low", "medium", "high"
LIMIT_CAPS = Limits(timeout_s=3600, memory_mb=16384, disk_mb=65536, processes=2048)
SCRIPT_INPUT = {
    "type": "object",
    "properties": {
        "args": {"type": "array", "items": {"type": "string"}},
        "stdin": {"type": "string"},
    },
    "additionalProperties": False,
}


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
    script: str = ""  # Instead of an entry: a path in the package, or "FOLDER/-m MODULE".
    folder: str = "."  # Where its entry is counted from.
    server: str = ""  # The MCP server that has it, under the name in `entry`.

    def __post_init__(self) -> None:
        if self.risk not in RISKS:  # Or a misspelt "high" would run with no approval.
            message = f"the risk of {self.name} is {self.risk!r:.40}"
            raise PlugbayError("provider_failed", message, f"Use {', '.join(RISKS)}.")

    @property
    def place(self) -> str:
        """What decides its environment."""
        return f"mcp.json/{self.server}" if self.server else self.script or self.folder


@dataclass(frozen=True)
class Server:
    """A stdio MCP server, which runs inside the package's sandbox."""

    command: str
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    cwd: str = "."
    requirements: tuple[str, ...] = ()


@dataclass(frozen=True)
class Skill:
    """`file` holds its instructions, from the byte at `offset` on."""

    name: str
    description: str
    folder: str = "."
    file: str = "SKILL.md"
    offset: int = 0

    def names(self) -> set[str]:
        """What it answers to, in lower case: its name, and its folder's."""
        return {self.name.casefold(), self.folder.rpartition("/")[2].casefold()} - {"."}


@dataclass(frozen=True)
class ProviderTool:
    """A trusted tool that runs in the host's process. Its `tool.name` is `provider/tool`.

    `plan` is called at admission, and must change nothing. Its result is frozen with the call.
    `function` gets the `Request` and, if it is `stoppable`, a `Control`.
    """

    tool: Tool
    function: Callable[..., Any]
    outside_effects: bool = True
    plan: Callable[[Request], Plan] | None = None
    stoppable: bool = False

    def __post_init__(self) -> None:
        if inspect.iscoroutinefunction(self.plan):
            message = f"the plan of {self.tool.name} is async"
            raise PlugbayError("provider_failed", message, "Make it a plain function.")


@dataclass(frozen=True)
class Runtime:
    """`loader` is `module:function`. A worker calls it with (root, module) for the names.

    `plugbay check` gives `check` the same two. It runs none of the module, and yields the file,
    line and text of each thing that the runtime would refuse.
    """

    name: str
    loader: str
    check: Callable[[Path, str], Iterable[tuple[Path, int, str]]] | None = None


@dataclass(frozen=True)
class Package:
    """A package format fills in the first group of fields, and the install the second.

    `needs` has the further requirements of one script, or of all that is in a folder. Its keys are
    places: paths in the package, with "." for the top. The nearest place counts.
    """

    name: str
    version: str | None = None
    description: str = ""
    tools: dict[str, Tool] = field(default_factory=dict)
    dependencies: tuple[str, ...] = ()
    permissions: Permissions = field(default_factory=Permissions)
    limits: Limits = Limits()
    notes: tuple[str, ...] = ()  # Departures from its format that did not stop the install.
    skills: tuple[Skill, ...] = ()
    servers: dict[str, Server] = field(default_factory=dict)
    needs: dict[str, tuple[str, ...]] = field(default_factory=dict)

    digest: str = ""
    source: str = ""  # The first place that it, or a version that it updates, came from.
    other_sources: tuple[str, ...] = ()
    lineage: str = ""  # Names its store and PLUGIN_DATA, which it shares with its updates.
    locks: dict[str, str] = field(default_factory=dict, repr=False)  # by place; "" is the rest
    added: tuple[str, ...] = ()  # Requirements from the person who installed it.
    granted: Permissions = field(default_factory=Permissions)
    unattended: bool = False  # Its network and secret grants do not make its calls `high`.
    publisher: str = ""  # The key that signed it.
    development: bool = False

    @property
    def ref(self) -> str:
        """Names exactly this package in `call`, `show` and `remove`."""
        return f"{self.name}@{self.version or self.digest[:12]}"

    @property
    def has_scripts(self) -> bool:
        return bool(self.skills) or any(tool.script for tool in self.tools.values())

    def risk_of(self, tool: Tool) -> str:
        reaches_out = self.granted.network or self.granted.secrets
        return "high" if reaches_out and not self.unattended else tool.risk

    def noting(self, *notes: str) -> "Package":
        """These come first, as they matter more than its departures from a format."""
        return replace(self, notes=(*notes, *self.notes))

    def granting(self, granted: Permissions, unattended: bool | None) -> "Package":
        """What was allowed unattended says nothing about a wider reach."""
        more = granted - self.granted
        if unattended is None:
            unattended = self.unattended and not (more.network or more.secrets)
        return replace(self, granted=granted, unattended=unattended)

    def place_of(self, path: str) -> str:
        """The place whose lock serves `path`."""
        return _nearest(path, self.locks) or ""

    def skill_of(self, path: str) -> str:
        """The folder of the innermost skill that holds `path` or, with none, its own folder."""
        folder = str(PurePosixPath(path).parent)
        return _nearest(folder, [skill.folder for skill in self.skills]) or folder

    def requirements(self, place: str) -> tuple[str, ...]:
        return tuple(sorted({*self.dependencies, *self.added, *self.needs.get(place, ())}))

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Package":
        def frozen(values: dict[str, Any]) -> dict[str, Any]:
            return {k: tuple(v) if isinstance(v, list) else v for k, v in values.items()}

        parts: dict[str, Any] = {
            "tools": {name: Tool(**tool) for name, tool in data["tools"].items()},
            "limits": Limits(**data["limits"]),
            "skills": tuple(Skill(**skill) for skill in data["skills"]),
            "servers": {name: Server(**frozen(each)) for name, each in data["servers"].items()},
            "needs": frozen(data["needs"]),
            **{name: Permissions(**frozen(data[name])) for name in ("permissions", "granted")},
        }
        return cls(**frozen(data) | parts)


def _nearest(path: str, places: Container[str]) -> str | None:
    upwards = map(str, (PurePosixPath(path), *PurePosixPath(path).parents))
    return next((place for place in upwards if place in places), None)


def grant_hint(package: Package, *names: str) -> str:
    return f"To allow it, run `{shlex.join(['plugbay', 'grant', package.ref, *names])}`."


def limit_hint(name: str) -> str:
    return f'Raise "{name}" under "limits" in its manifest, or install it with --limit {name}=N.'


def picks(pin: str, version: str | None, digest: str) -> bool:
    """Whether what follows the `@` of a name picks this version or digest."""
    return pin == version or (len(pin) >= 8 and digest.startswith(pin))
