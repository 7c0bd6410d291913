"""`plugbay skills`."""

from typing import Any

import click

from plugbay import InstalledSkill
from plugbay.cli import output
from plugbay.cli.shared import json_option, open_host

_DESCRIPTION_CHARS = 70


@click.command()
@click.argument("name", metavar="[SKILL]", required=False)
@click.argument("resource", required=False)
@json_option
def skills(name: str | None, resource: str | None, as_json: bool) -> None:
    """List the installed skills, show one's instructions and files, or print one of its files."""
    host = open_host()
    if name is None:
        _list(host.skills(), as_json)
        return
    skill = host.skill(name)
    if resource is not None:
        output.raw(skill.read_bytes(resource))
    elif as_json:
        parts = {part: getattr(skill, part) for part in ("instructions", "resources", "notes")}
        output.json_line(_summary(skill) | parts)
    else:
        output.say(f"{skill.ref}  {skill.description}\n", bold=True)
        output.say(skill.instructions.replace("\r\n", "\n"))
        output.say("\n  ".join(["\nFiles:", *skill.resources]))
        for note in skill.notes:
            output.say(f"Note: {note}", err=True, fg="yellow")


def _list(installed: list[InstalledSkill], as_json: bool) -> None:
    if as_json:
        output.json_line([_summary(skill) for skill in installed])
    elif not installed:
        output.say("No skills are installed. Try `plugbay install PATH`.", err=True)
    else:
        rows = [
            (s.name, s.ref, " ".join(s.description.split())[:_DESCRIPTION_CHARS]) for s in installed
        ]
        output.table(("Skill", "Exactly", "Description"), sorted(rows))


def _summary(skill: InstalledSkill) -> dict[str, Any]:
    parts = {part: getattr(skill, part) for part in ("name", "ref", "description", "folder")}
    return parts | {"package": skill.package.ref}
