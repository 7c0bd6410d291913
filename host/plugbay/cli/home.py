"""`plugbay doctor`, `backup` and `key`."""

import sys
from pathlib import Path

import click

from plugbay import PlugbayError
from plugbay.cli import output
from plugbay.cli.progress import Activity
from plugbay.cli.shared import Exit, json_option, open_existing_host, open_host

_PATH = click.Path(path_type=Path)


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Open the home, and prove each of the sandbox's promises with a real worker."""
    from plugbay.doctor import Finding, examine

    findings, secrets = [], []
    with Activity("Probing the sandbox"):
        try:
            host = open_host()
            secrets = [host.home / "home.db", *filter(None, [host.key_path])]
            key = f"its key is in {host.key_path or 'the keyring'}"
            findings.append(Finding(f"The home {host.home} opens, and {key}", []))
        except PlugbayError as error:
            findings.append(Finding("The home opens", [str(error)]))
        try:
            findings += examine(secrets=secrets)
        except PlugbayError as error:
            findings.append(Finding("A sandboxed worker starts", [str(error)]))
    healthy = not any(finding.problems for finding in findings)
    if as_json:
        output.json_line({"ok": healthy, "findings": findings})
    else:
        for finding in findings:
            mark, colour = ("FAIL", "red") if finding.problems else ("ok  ", "green")
            output.say(
                "\n      ".join([f"{mark}  {finding.promise}", *finding.problems]), fg=colour
            )
    sys.exit(0 if healthy else Exit.FAILED)


@click.command()
@click.argument("folder", type=_PATH)
@click.option("--key", "key_file", type=_PATH, required=True, help="Write the home's key here.")
def backup(folder: Path, key_file: Path) -> None:
    """Copy the home to a new folder, even while it is in use."""
    host = open_existing_host()
    with Activity(f"Copying {host.home}"):
        host.backup(folder, key_file)
    output.say(
        f"Backed up to {folder}. It opens only with {key_file}, so keep that apart and safe."
    )
    output.say(f"To use it elsewhere: plugbay --home {folder} key import {key_file}")


@click.group()
def key() -> None:
    """Manage the home's master key."""


@key.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def import_(file: Path) -> None:
    """Keep a backup's key on this machine, so that its home opens here."""
    host = open_existing_host(key_file=file)
    output.say(f"The key of {host.home} is now in the {host.keep_key()}.")


@key.command()
@click.argument("file", type=click.Path(dir_okay=False), required=False)
def rotate(file: str | None) -> None:
    """Move to a new master key, kept beside the old or in a new FILE."""
    host = open_existing_host()
    old, place = host.key_path or "the keyring", host.rotate_key(file)
    output.say(f"The new key of {host.home} is in {host.key_path or f'the {place}'}.")
    output.say(f"The old one no longer opens it. It stays in {old}, for copies made before now.")
    if file:
        output.say(f"Set PLUGBAY_KEY_FILE={host.key_path} from now on.")
