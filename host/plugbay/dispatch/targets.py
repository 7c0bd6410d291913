"""From a name such as `tally@1.0.0/hours` to something that can be called."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator

from plugbay.calls import Ended, Request
from plugbay.dispatch.fences import cancelled
from plugbay.errors import PackageError, PlugbayError
from plugbay.home.locks import Locks
from plugbay.packages import scripts, skills
from plugbay.packages.catalog import Catalog
from plugbay.packages.model import RISKS, Package, ProviderTool, Tool
from plugbay.packages.shelf import Shelved
from plugbay.validation import Schema, SchemaError, Validator, check_written

PROVIDER = "provider"  # Stands for the package digest in a call to a provider's tool.


class Target:
    launch: scripts.Launch | None = None
    setup = ""

    def __init__(
        self, name: str, tool: Tool, source: Shelved | ProviderTool, catalog: Catalog
    ) -> None:
        self._catalog = catalog
        self.name = name
        self.tool = tool
        self.source = source
        self.package = (
            source.package if isinstance(source, Shelved) else Package(PROVIDER, digest=PROVIDER)
        )
        self.risk = self.package.risk_of(tool)
        self.grants = tuple(self.package.granted.names())
        self.plan = source.plan if isinstance(source, ProviderTool) else None
        self.outside_effects = bool(self.package.granted.network) or (
            isinstance(source, ProviderTool) and source.outside_effects
        )
        if isinstance(source, Shelved):
            abi = "argv" if tool.script else f"functions in {tool.place}"
            package = source.package
            self.setup = f"{package.granted} {package.limits} {source.environment.path.name} {abi}"
            if tool.script:
                self.launch = scripts.plan(source.root, tool.script, package.skill_of(tool.script))
        self.input = _validator(tool.input)
        self.output = _validator(tool.output)
        self.records = _validator(tool.records)

    def revocation(self) -> Ended | None:
        """Whether a grant that its calls hold has been taken back since."""
        now = self._catalog.current(self.package) if self.grants else None
        if not now and (self.package.granted.network or self.package.granted.secrets):
            return cancelled("revoked", "the package was removed, and its grants with it")
        if now and (gone := (self.package.granted - now.granted).names()):
            return cancelled("revoked", f"the grant {gone[0]} was revoked")
        if now and self.package.unattended and not now.unattended:
            return cancelled("revoked", "the package may no longer run unattended")
        return None


class Targets:
    """Remembers each name until any host changes the catalog."""

    def __init__(
        self,
        catalog: Catalog,
        locks: Locks,
        provided: Callable[[], Iterable[ProviderTool]],
        check_publisher: Callable[[Package], None],
    ) -> None:
        self._check_publisher = check_publisher
        self._catalog = catalog
        self._bell = locks.bell
        self._provided = provided
        self._known: tuple[bytes, dict[object, Target]] = b"", {}

    def find(self, name: str) -> Target:
        if name not in (known := self._remembered()):
            known[name] = self._resolve(name)
        return known[name]

    def find_script(self, skill: str, script: str) -> Target:
        if (skill, script) not in (known := self._remembered()):
            known[skill, script] = self._resolve_script(skill, script)
        return known[skill, script]

    def find_again(self, request: Request) -> Target:
        """The tool as it was when `request` was admitted."""
        name, _, tool = request.tool.partition("/")
        if request.package == PROVIDER and request.tool in self.provider_tools:
            return self.find(request.tool)
        for package in self._catalog.versions(name):
            if (package.digest, package.version) == (request.package, request.version):
                with _ending_the_call():
                    if tool in package.tools:
                        return self._target(package, package.tools[tool])
                    return self._script(package, tool.removeprefix("./"))
        raise Ended("unknown_package", f"the version of {name} that this call named was removed")

    def is_elsewhere(self, request: Request) -> bool:
        return request.package == PROVIDER and request.tool not in self.provider_tools

    def plans(self, name: object) -> bool:
        """Whether admitting a call to it runs a provider's code, which may be slow."""
        provided = self.provider_tools.get(name) if isinstance(name, str) else None
        return bool(provided and provided.plan)

    def forget(self) -> None:
        self._known = b"", {}

    @functools.cached_property
    def provider_tools(self) -> dict[str, ProviderTool]:
        tools: dict[str, ProviderTool] = {}
        for provided in self._provided():
            if not isinstance(provided, ProviderTool):
                message = f"plugbay_tools gave a {type(provided).__name__}"
                raise PlugbayError("provider_failed", message, "Return a list of ProviderTool.")
            name = provided.tool.name
            if name in tools or name.count("/") != 1 or "@" in name:
                message = f"the provider tool {name!r} is offered twice, or is not provider/tool"
                raise PlugbayError("provider_failed", message)
            tools[name] = provided
        return tools

    def _remembered(self) -> dict[object, Target]:
        rung, known = self._known
        if rung != self._bell[:]:
            rung, known = self._known = self._bell[:], {}
        return known

    def _resolve(self, name: str) -> Target:
        if provided := self.provider_tools.get(name):
            _check_schemas(provided.tool)
            return Target(name, provided.tool, provided, self._catalog)
        ref, _, tool = name.rpartition("/")
        with _ending_the_call():
            package, prefix = self._owner(ref or name)
            if not ref or prefix + tool not in package.tools:
                message = f"{package.ref} has no tool {tool!r}" if ref else f"{name} names no tool"
                known = ", ".join(f"{package.name}/{known}" for known in package.tools) or "none"
                how = " A skill's scripts are for `plugbay run`." if package.skills else ""
                raise Ended("unknown_tool", message, f"Its tools are: {known}.{how}")
            return self._target(package, package.tools[prefix + tool])

    def _owner(self, ref: str) -> tuple[Package, str]:
        """The package of that name or, failing that, of the skill, with its tools' prefix."""
        try:
            return self._catalog.find(ref), ""
        except PackageError as no_package:
            try:
                skill = skills.find(self._catalog, ref)
            except PackageError as no_skill:
                raise (no_skill if no_skill.code == "ambiguous_skill" else no_package) from None
        own = [t.name for t in skill.package.tools.values() if t.folder == skill.folder != "."]
        return skill.package, f"{own[0].partition('.')[0]}." if own else ""

    def _resolve_script(self, ref: str, script: str) -> Target:
        with _ending_the_call():
            skill = skills.find(self._catalog, ref)
            shelved = Shelved(self._catalog.shelf, skill.package)
            return self._script(skill.package, scripts.locate(shelved.root, skill.folder, script))

    def _script(self, package: Package, path: str) -> Target:
        # It could import or start any tool of its package, so it is as risky as the riskiest.
        risk = max((tool.risk for tool in package.tools.values()), key=RISKS.index, default="low")
        name = path if "/" in path else f"./{path}"  # No declared tool has a slash in its name.
        return self._target(package, Tool(name, script=path, risk=risk))

    def _target(self, package: Package, tool: Tool) -> Target:
        self._check_publisher(package)
        shelved = Shelved(self._catalog.shelf, package, tool.place)
        return Target(f"{package.name}/{tool.name}", tool, shelved, self._catalog)


@contextlib.contextmanager
def _ending_the_call() -> Iterator[None]:
    try:
        yield
    except PackageError as error:
        raise Ended(error.code, error.message, error.hint) from None
    except OSError as error:
        message = f"the stored copy of the package cannot be read: {error}"
        raise Ended("package_changed", message, "Install it again from its source.") from None


def _check_schemas(tool: Tool) -> None:
    for part in ("input", "output", "records"):
        try:
            check_written(getattr(tool, part) or True)
        except SchemaError as error:
            message = f"the {part} schema of {tool.name} is refused: {error}"
            raise PlugbayError("provider_failed", message) from None


def _validator(schema: Schema | None) -> Validator | None:
    return None if schema in (None, True, {}) else Validator(schema)
