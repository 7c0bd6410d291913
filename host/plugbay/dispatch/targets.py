"""From a name such as `tally@1.0.0/hours` to something that can be called."""

import functools
from collections.abc import Callable, Iterable

from plugbay.calls import Ended, Request
from plugbay.errors import PackageError, PlugbayError
from plugbay.home.locks import Locks
from plugbay.packages.catalog import Catalog, Shelved
from plugbay.packages.model import Package, ProviderTool, Tool
from plugbay.validation import Schema, Validator

PROVIDER = "provider"  # Stands for the package digest in a call to a provider's tool.


class Target:
    def __init__(self, tool: Tool, source: Shelved | ProviderTool) -> None:
        self.tool = tool
        self.source = source
        self.package = (
            source.package if isinstance(source, Shelved) else Package(PROVIDER, digest=PROVIDER)
        )
        self.outside_effects = isinstance(source, ProviderTool) and source.outside_effects
        self.grants = tuple(self.package.granted.names())
        self.input = _validator(tool.input)
        self.output = _validator(tool.output)
        self.records = _validator(tool.records)


class Targets:
    """Remembers each name until any host changes the catalog."""

    def __init__(
        self, catalog: Catalog, locks: Locks, provided: Callable[[], Iterable[ProviderTool]]
    ) -> None:
        self._catalog = catalog
        self._bell = locks.bell
        self._provided = provided
        self._known: tuple[bytes, dict[str, Target]] = b"", {}

    def find(self, name: str) -> Target:
        rung, known = self._known
        if rung != self._bell[:]:
            rung, known = self._known = self._bell[:], {}
        if name not in known:
            known[name] = self._resolve(name)
        return known[name]

    def find_again(self, request: Request) -> Target:
        """The tool as it was when `request` was admitted."""
        name, _, tool = request.tool.partition("/")
        if request.package == PROVIDER and request.tool in self.provider_tools:
            return self.find(request.tool)
        for package in self._catalog.versions(name):
            if (package.digest, package.version) == (request.package, request.version):
                return self._target(package, tool)
        raise Ended("unknown_package", f"the version of {name} that this call named was removed")

    def forget(self) -> None:
        self._known = b"", {}

    @functools.cached_property
    def provider_tools(self) -> dict[str, ProviderTool]:
        tools: dict[str, ProviderTool] = {}
        for provided in self._provided():
            name = provided.tool.name
            if name in tools or name.count("/") != 1 or "@" in name:
                message = f"the provider tool {name!r} is offered twice, or is not provider/tool"
                raise PlugbayError("provider_failed", message)
            tools[name] = provided
        return tools

    def _resolve(self, name: str) -> Target:
        if provided := self.provider_tools.get(name):
            return Target(provided.tool, provided)
        ref, _, tool = name.rpartition("/")
        try:
            package = self._catalog.find(ref or name)
        except PackageError as error:
            raise Ended(error.code, error.message, error.hint) from None
        if not ref or tool not in package.tools:
            message = f"{package.ref} has no tool {tool!r}" if ref else f"{name} names no tool"
            known = ", ".join(f"{package.name}/{known}" for known in package.tools)
            raise Ended("unknown_tool", message, f"Its tools are: {known or 'none'}.")
        return self._target(package, tool)

    def _target(self, package: Package, tool: str) -> Target:
        return Target(package.tools[tool], Shelved(self._catalog.shelf, package))


def _validator(schema: Schema | None) -> Validator | None:
    return None if schema in (None, True, {}) else Validator(schema)
