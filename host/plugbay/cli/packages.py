"""`plugbay install`, `list`, `show` and `remove`."""

import dataclasses
from typing import Any

import click

from plugbay import Host, Package, PackageError, Permissions, Tool
from plugbay.cli import grants, output
from plugbay.cli.progress import Activity
from plugbay.cli.receipts import listed
from plugbay.cli.shared import can_ask, json_option, open_host
from plugbay.packages.environments import pinned

_NOTES_SHOWN = 8


@click.command()
@click.argument("path")
@click.option(
    "--yes/--no-grants", "-y", default=None, help="Grant all that it asks for, or nothing new."
)
@click.option(
    "--with", "requirements", metavar="REQUIREMENT", multiple=True, help="Add a Python library."
)
@click.option("--allow", metavar="GRANT", multiple=True, help="Grant what it does not ask for.")
@click.option(
    "--limit", "limits", metavar="NAME=N", multiple=True, help="Set a limit, such as timeout_s=600."
)
@grants.unattended_option
@json_option
def install(
    path: str,
    yes: bool | None,
    unattended: bool | None,
    requirements: tuple[str, ...],
    allow: tuple[str, ...],
    limits: tuple[str, ...],
    as_json: bool,
) -> None:
    """Install a package, a skill or a folder of skills.

    PATH is a folder, a zip or tar archive, or a git URL. NAME@VERSION adds to an installed package.
    """
    allowed, raised = Permissions.of(*allow), dict(map(_limit, limits))
    host = open_host()
    with Activity("Installing") as activity:
        package = host.install(
            path,
            grant=yes or (lambda asking: yes is None and _is_granted(host, asking, activity)),
            requirements=requirements,
            allow=allowed,
            limits=raised,
            unattended=unattended,
            on_step=activity.update,
        )
    if as_json:
        output.json_line(_to_json(package))
    else:
        _show_installed(host, package)


def _is_granted(host: Host, package: Package, activity: Activity) -> bool:
    asks = f"{package.ref} asks for: {', '.join((package.permissions - package.granted).names())}"
    if not can_ask():
        raise PackageError("grant_needed", asks, "Pass --yes to grant it, or --no-grants.")
    activity.stop()
    output.say(f"{package.ref} is {_signed(host, package)}.", err=True)
    for note in (note for note in package.notes if "another source" in note):
        output.say(f"Note: {note}", err=True, fg="yellow")
    granted = click.confirm(f"{output.visible(asks, keep='')}. Grant it?", err=True)
    activity.start()
    return granted


def _show_installed(host: Host, package: Package) -> None:
    output.say(
        f"Installed {package.ref}" + (f" ({package.digest[:12]})" if package.version else "")
    )
    if others := [each.ref for each in host.packages() if each.name == package.name][:-1]:
        output.say(f"The name {package.name} now means this version, and not {others[-1]}")
    if package.publisher:
        output.say(f"It is {_signed(host, package)}")
    if package.permissions:
        grants.show(package)
    for name, tool in package.tools.items():
        output.say(f"  {package.name}/{name}({_parameters(tool)})")
    if package.skills:
        output.say(f"  skills: {listed([skill.name for skill in package.skills])}")
    for note in package.notes[:_NOTES_SHOWN]:
        output.say(f"Note: {note}", err=True, fg="yellow")
    if len(package.notes) > _NOTES_SHOWN:
        output.say(f"`plugbay show {package.ref}` has all {len(package.notes)} notes.", err=True)


def _signed(host: Host, package: Package) -> str:
    if not package.publisher:
        return "not signed"
    unknown = f"a key that you do not know, {package.publisher}"
    return f"signed by {host.publishers.list().get(package.publisher, unknown)}"


def _limit(text: str) -> tuple[str, float]:
    name, _, number = text.partition("=")
    try:
        return name, float(number)
    except ValueError:
        message = f"{text!r} is not like timeout_s=600"
        raise click.BadParameter(message, param_hint="--limit") from None


@click.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the installed packages. A bare name reaches the version marked *."""
    packages = open_host().packages()
    latest = {package.name: package for package in packages}
    if as_json:
        output.json_line([_to_json(package) for package in packages])
    elif not packages:
        output.say("No packages are installed. Try `plugbay install PATH`.", err=True)
    else:
        rows = [
            (
                p.name,
                (p.version or "-") + "*" * (latest[p.name] is p),
                p.digest[:12],
                ", ".join(p.tools),
                listed([skill.name for skill in p.skills]),
            )
            for p in sorted(packages, key=lambda package: package.name)
        ]
        output.table(("Package", "Version", "Digest", "Tools", "Skills"), rows)


@click.command()
@click.argument("name", metavar="PACKAGE[@VERSION]")
@json_option
def show(name: str, as_json: bool) -> None:
    """Show a package: its grants, limits, dependencies and tools."""
    package = open_host().package(name.partition("/")[0])
    if as_json:
        output.json_line(_to_json(package))
        return
    locked = [
        (f"{place}: " if place.strip(".") else "") + ", ".join(pinned(lock))
        for place, lock in package.locks.items()
        if lock
    ]
    output.say(f"{package.ref}  {package.description}", bold=True)
    for label, text in (
        ("digest", package.digest),
        ("source", package.source),
        ("publisher", package.publisher),
        ("asks for", ", ".join(package.permissions.names())),
        ("granted", ", ".join(package.granted.names())),
        ("limits", ", ".join(f"{key} {value:g}" for key, value in vars(package.limits).items())),
        *(("locked", text) for text in locked or [""]),
        *(("skill", f"{skill.name}, in {skill.folder}") for skill in package.skills),
        *(("note", note) for note in package.notes),
    ):
        output.say(f"  {label:9} {text or 'nothing'}")
    for tool in package.tools.values():
        output.say(f"\n{package.name}/{tool.name}({_parameters(tool)})", bold=True)
        for line in tool.description.splitlines():
            output.say(f"  {line}")
        if isinstance(tool.records, dict):
            output.say(f"  records: {_members(tool.records)}")
        how = f"returns {_type(tool.output)}; {tool.runtime} runtime"
        output.say(
            f"  {f'runs {tool.script}' if tool.script else how}; {package.risk_of(tool)} risk"
        )


@click.command()
@click.argument("name", metavar="PACKAGE[@VERSION]")
@json_option
def remove(name: str, as_json: bool) -> None:
    """Remove one version of a package, or all of them. Its stored data and receipts stay."""
    removed = [package.ref for package in open_host().remove(name)]
    if as_json:
        output.json_line({"removed": removed})
    else:
        output.say(f"Removed {', '.join(removed)}")


def _to_json(package: Package) -> dict[str, Any]:
    return dataclasses.asdict(package) | {"ref": package.ref}


def _parameters(tool: Tool) -> str:
    return _members(tool.input) if isinstance(tool.input, dict) else ""


def _members(schema: dict[str, Any]) -> str:
    required = schema.get("required", [])
    members = dict.fromkeys(required) | schema.get("properties", {})
    return ", ".join(
        f"{name}{'?' * (name not in required)}: {_type(s)}" for name, s in members.items()
    )


def _type(schema: Any) -> str:
    if not isinstance(schema, dict):
        return "any"
    if "enum" in schema:
        return " | ".join(map(output.pretty, schema["enum"]))
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(map(_type, options))
    kinds = schema.get("type", "any")
    return " | ".join(kinds) if isinstance(kinds, list) else str(kinds)
