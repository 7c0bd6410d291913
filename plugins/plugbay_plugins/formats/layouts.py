"""Putting a package together from its manifest, its skills and their requirement files."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from plugbay import Limits, Package, PackageError, Skill, Tool
from plugbay_abi.values import encodable
from plugbay_plugins.formats import agent_plugins, mcp_config, skill_files, vendor_plugins
from plugbay_plugins.formats.requirements import Requirements


def read(root: Path) -> Package | None:
    files = list(_files(root))
    skills, notes = _skills([file for file in files if file.name.lower() == "skill.md"], root)
    package = _manifest(root, skills, notes)
    if package is None and (root / "mcp.json").is_file():
        package = Package(vendor_plugins.package_name(root.name))
    if package is None and notes:
        hint = "Start it with a line of ---, then name: and description:, then another ---."
        raise PackageError("invalid_skill", notes[0], hint)
    if package is None:
        return None
    package = replace(package, servers=mcp_config.read(root, notes))
    if not (package.skills or package.tools or package.servers):
        notes.append(f'it has no skills, and no tools under "{agent_plugins.EXTENSION}"')
    for skill in package.skills:
        if skill.folder != "." and _declares_tools(root / skill.folder):
            package = _with_tools_of(skill, package, root)
    needs = _needs(package, root, files, notes)
    return replace(package, needs=needs, notes=tuple(map(encodable, (*package.notes, *notes))))


def _files(root: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = sorted(set(subfolders) - {"node_modules"})
        paths = (Path(folder, name) for name in sorted(names))
        yield from (path for path in paths if str(path.relative_to(root)).isprintable())


def _skills(files: list[Path], root: Path) -> tuple[list[Skill], list[str]]:
    skills: dict[str, Skill] = {}
    notes, seen = [], set()
    for file in sorted(files, key=lambda file: _is_hidden(file, root)):
        with file.open("rb") as stream:
            content = hashlib.file_digest(stream, "sha256").digest()
        if content in seen and _is_hidden(file, root):
            continue  # Collections mirror their skills in a dot folder for each client.
        seen.add(content)
        skill, departures = skill_files.read(file, root)
        if departures:
            notes.append(f"{file.relative_to(root)}: {'; '.join(departures)}")
        if skill:
            skills.setdefault(skill.folder, skill)
    return list(skills.values()), notes


def _is_hidden(file: Path, root: Path) -> bool:
    return any(part.startswith(".") for part in file.relative_to(root).parts)


def _manifest(root: Path, skills: list[Skill], notes: list[str]) -> Package | None:
    top = next((skill for skill in skills if skill.folder == "."), None)
    name = vendor_plugins.package_name(top.name if top and top.name.isascii() else root.name)
    vendors = vendor_plugins.read(root)
    if (root / "plugin.json").is_file():
        if agent_plugins.is_claimed(root) or not (skills or vendors):
            declared = agent_plugins.read(root, ".", name if top else None)
            return replace(declared, skills=_in_fixed_places(skills, notes))
        notes.append("plugin.json: it is not an Agent Plugins manifest, so it is ignored")
    bare = Package(name, description=top.description if top else "") if skills else None
    package = vendors or bare
    return package and replace(package, skills=tuple(skills))


def _in_fixed_places(skills: list[Skill], notes: list[str]) -> tuple[Skill, ...]:
    kept = [s for s in skills if s.folder == "." or os.path.dirname(s.folder) == "skills"]
    for skill in (skill for skill in skills if skill not in kept):
        notes.append(f"{skill.folder}/{skill.file}: Agent Plugins has skills only in skills/NAME/")
    return tuple(kept)


def _declares_tools(folder: Path) -> bool:
    return (folder / "plugin.json").is_file() and agent_plugins.is_claimed(folder)


def _with_tools_of(skill: Skill, package: Package, root: Path) -> Package:
    """They join the package's tools as SKILL.TOOL, and share its grants, limits and store."""
    prefix = vendor_plugins.package_name(skill.name).replace(".", "-")
    own = agent_plugins.read(root, skill.folder, prefix)
    tools = {f"{prefix}.{n}": replace(t, name=f"{prefix}.{n}") for n, t in own.tools.items()}
    if taken := sorted(tools.keys() & package.tools.keys()):
        message = f"{skill.folder}/plugin.json: the package already has a tool {taken[0]}"
        raise PackageError("invalid_manifest", message, "Rename the skill or the tool.")
    limits = map(max, vars(package.limits).values(), vars(own.limits).values())
    return replace(
        package,
        tools=package.tools | tools,
        needs=package.needs | {skill.folder: own.dependencies},
        permissions=package.permissions | own.permissions,
        limits=Limits(*limits),
        notes=package.notes + own.notes,
    )


def _needs(
    package: Package, root: Path, files: list[Path], notes: list[str]
) -> dict[str, tuple[str, ...]]:
    """A folder's requirements include those above it. A script with its own has only those."""
    if not package.has_scripts and not package.servers:
        return {}
    reader = Requirements(root)
    folders = {".", *(skill.folder for skill in package.skills)}
    own = {f: [*package.needs.get(f, ()), *reader.of_folder(root / f)] for f in sorted(folders)}
    needs = {
        folder: (*own[folder], *(r for up in Path(folder).parents for r in own.get(str(up), ())))
        for folder in own
        if own[folder]
    }
    for file in files:
        if file.suffix in (".py", "") and (inline := reader.of_script(file)):
            needs[file.relative_to(root).as_posix()] = tuple(inline)
    for name, server in package.servers.items():
        if server.requirements:
            needs[Tool(name, server=name).place] = server.requirements
    notes += reader.notes
    return needs
