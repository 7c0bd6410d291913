"""What there is to call: the installed packages, and the providers' tools."""

from collections import defaultdict
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from plugbay import Host, Package, Tool, visible
from plugbay.bridge.methods import to_json
from plugbay.packages.scripts import BY_SUFFIX
from plugbay.workbench.showing import TEXT_CHARS, short


def everything(host: Host) -> dict[str, Any]:
    skills = defaultdict(list)
    for each in host.skills():
        described = {"ref": each.ref, "name": each.name, "description": visible(each.description)}
        skills[each.package.digest].append(described)
    provided = defaultdict(list)
    for name, offered in host._core.targets.provider_tools.items():
        provider, _, own = name.partition("/")
        provided[provider].append(
            _tool(provider, replace(offered.tool, name=own), offered.tool.risk)
        )
    packages = [_package(each) | {"skills": skills[each.digest]} for each in host.packages()]
    return {
        "packages": sorted(packages, key=lambda each: each["name"]),
        "providers": [{"ref": n, "name": n, "tools": provided[n]} for n in sorted(provided)],
    }


def skill(host: Host, ref: str) -> dict[str, Any]:
    found = host.skill(ref)
    scripts = [
        path
        for path in map(PurePosixPath, found.resources)
        if path.suffix in BY_SUFFIX or (path.parts[0] == "scripts" and not path.suffix)
    ]
    return {"instructions": short(found.instructions, TEXT_CHARS), "scripts": [*map(str, scripts)]}


def records_schema(host: Host, tool: str) -> Any:
    declared = host.tool(tool)
    return declared and declared.records


def _package(package: Package) -> dict[str, Any]:
    tools = [_tool(package.ref, each, package.risk_of(each)) for each in package.tools.values()]
    notes = [visible(note) for note in package.notes]
    shown = {"tools": tools, "description": visible(package.description), "notes": notes}
    return dict(to_json(package), **shown)


def _tool(owner: str, tool: Tool, risk: str) -> dict[str, Any]:
    return {
        "ref": f"{owner}/{tool.name}",
        "name": tool.name,
        "description": visible(tool.description),
        "risk": risk,
        "input": tool.input,
        "records": tool.records,
    }
