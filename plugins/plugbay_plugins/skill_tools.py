"""The tools through which a model finds skills and loads them, a part at a time."""

from typing import Any

from plugbay import Host, PackageError, ProviderTool, Request, Tool
from plugbay_abi import ToolError
from plugbay_abi.limits import MIB
from plugbay_abi.shapes import TEXT, closed

_MAX_RESOURCE_BYTES = 4 * MIB
_LIST = Tool(
    "plugbay/skills",
    description="List the installed skills, with what each is for.",
    input=closed(),
)
_READ = Tool(
    "plugbay/read_skill",
    description="Read a skill's instructions and list its files or, with `resource`, read one.",
    input=closed({"skill": TEXT}, resource=TEXT),
)


def offer(host: Host) -> list[ProviderTool]:
    def list_skills(request: Request) -> list[dict[str, str]]:
        return [{"name": s.name, "ref": s.ref, "description": s.description} for s in host.skills()]

    def read_skill(request: Request) -> dict[str, Any]:
        try:
            return _read(host, **request.arguments)
        except PackageError as error:
            raise ToolError(error.message, code=error.code, hint=error.hint) from None

    return [ProviderTool(_LIST, list_skills, False), ProviderTool(_READ, read_skill, False)]


def _read(host: Host, skill: str, resource: str | None = None) -> dict[str, Any]:
    found = host.skill(skill)
    if resource is None:
        return {"instructions": found.instructions, "resources": found.resources}
    if found.path(resource).stat().st_size > _MAX_RESOURCE_BYTES:
        raise ToolError(f"{resource} is over 4 MiB", code="too_large")
    try:
        return {"text": found.read_text(resource)}
    except UnicodeError:
        raise ToolError(f"{resource} is not UTF-8 text", code="not_text") from None
