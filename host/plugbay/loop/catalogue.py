"""What a host has to offer, as plain data that can travel to a server."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from plugbay.dispatch.targets import PROVIDER
from plugbay.errors import PlugbayError
from plugbay.host import Host
from plugbay.packages.model import Tool, picks

OWN = "plugbay"  # The provider whose tools the loop itself needs.


class Version(NamedTuple):
    """A package, or a provider with the digest "provider"."""

    name: str
    version: str | None
    digest: str


class OfferedSkill(NamedTuple):
    name: str
    ref: str
    description: str
    package: str


@dataclass(frozen=True)
class Catalogue:
    """`packages` has every version, oldest first. `tools` and `skills` are those of the latest."""

    packages: list[Version]
    tools: dict[str, Tool]
    skills: list[OfferedSkill]

    @classmethod
    def of(cls, host: Host) -> "Catalogue":
        providers = dict.fromkeys(n.partition("/")[0] for n in host._core.targets.provider_tools)
        return cls(
            [Version(name, None, PROVIDER) for name in providers]
            + [Version(each.name, each.version, each.digest) for each in host.packages()],
            host.tools(),
            [OfferedSkill(s.name, s.ref, s.description, s.package.name) for s in host.skills()],
        )

    def only(self, names: Collection[str] | None) -> "Catalogue":
        if names is None:
            return self
        kept = {OWN, *names}
        return replace(
            self,
            packages=[each for each in self.packages if each.name in kept],
            tools={n: tool for n, tool in self.tools.items() if n.partition("/")[0] in kept},
            skills=[skill for skill in self.skills if skill.package in kept],
        )

    def latest(self) -> dict[str, Version]:
        return {each.name: each for each in self.packages}

    def find_tool(self, name: str, digest: str = "") -> tuple[Version, str]:
        """Its package, and a name that means this digest of it whatever is installed later."""
        ref, _, tool = name.rpartition("/")
        package = self._package(ref or name, digest)
        return package, name if package.digest == PROVIDER else f"{_pinned(package)}/{tool}"

    def find_skill(self, ref: str, digest: str = "") -> tuple[Version, str]:
        """As `find_tool`."""
        first, slash, name = ref.partition("/")
        named = [skill for skill in self.skills if skill.name.casefold() == ref.casefold()]
        if len(named) > 1:
            hint = f"Name one of: {'; '.join(skill.ref for skill in named)}."
            raise PlugbayError("ambiguous_skill", f"{len(named)} skills are called {ref}", hint)
        if named:
            first, slash, name = named[0].package, "/", named[0].name
        elif not any(skill.package == first.partition("@")[0] for skill in self.skills):
            raise PlugbayError("unknown_skill", f"there is no skill {ref[:80]}")
        package = self._package(first, digest)
        return package, _pinned(package) + slash + name

    def skill(self, ref: str) -> OfferedSkill:
        """However it is spelt."""
        package, pinned = self.find_skill(ref)
        own, name = [s for s in self.skills if s.package == package.name], pinned.partition("/")[2]
        found = [s for s in own if s.ref == ref] or [
            s for s in own if name.casefold() in ("", s.name.casefold())
        ]
        if len(found) != 1:
            hint = f"Name one of: {'; '.join(skill.ref for skill in own)}."
            raise PlugbayError("unknown_skill", f"there is no skill {ref[:80]}", hint)
        return found[0]

    def to_json(self) -> dict[str, Any]:
        """Without what only the host needs, such as where a tool's code is."""
        shown = "description", "risk", "input", "records"
        return {
            "packages": [each._asdict() for each in self.packages],
            "tools": {n: {k: vars(tool)[k] for k in shown} for n, tool in self.tools.items()},
            "skills": [skill._asdict() for skill in self.skills],
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Catalogue":
        return cls(
            [Version(**each) for each in data["packages"]],
            {name: Tool(name, **tool) for name, tool in data["tools"].items()},
            [OfferedSkill(**each) for each in data["skills"]],
        )

    def _package(self, ref: str, digest: str) -> Version:
        name, at, pin = ref.partition("@")
        found = [
            each
            for each in self.packages
            if each.name == name and (not at or picks(pin, each.version, each.digest))
        ]
        if not found:
            hint = "Install it there, and check `plugbay connect --only`."
            raise PlugbayError("unknown_package", f"the device has no package {ref[:80]}", hint)
        if not (same := [each for each in found if digest in ("", each.digest)]):
            message = f"the device has no {ref} with the digest {digest[:64]}"
            raise PlugbayError("package_changed", message, "Make the call again.")
        return same[-1]


def _pinned(package: Version) -> str:
    return f"{package.name}@{package.digest}"
