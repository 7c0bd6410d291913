"""`plugbay grants`, `grant`, `revoke`, `files` and `secret`."""

import sys

import click

from plugbay import FileGrant, Package
from plugbay.cli import output
from plugbay.cli.shared import (
    Exit,
    account_option,
    can_ask,
    json_option,
    open_existing_host,
    open_host,
    scope_options,
)

_MOST_READ = 64 * 1024

unattended_option = click.option(
    "--unattended/--attended",
    default=None,
    help="Whether its calls may use the network and secrets with no approval. [default: not]",
)


@click.command()
@json_option
def grants(as_json: bool) -> None:
    """List what each package is granted, and what it asks for in vain."""
    packages = open_host().grants.list()
    if as_json:
        output.json_line([_to_json(package) for package in packages])
    elif not packages:
        output.say("No package has or asks for a grant.", err=True)
    for package in [] if as_json else packages:
        show(package)


@click.command()
@click.argument("package", metavar="PACKAGE[@VERSION]")
@click.argument("names", metavar="[GRANT]...", nargs=-1)
@unattended_option
def grant(package: str, names: tuple[str, ...], unattended: bool | None) -> None:
    """Grant store, shared_memory, network=HOST:PORT or secret=NAME, or all that it asks for."""
    show(open_existing_host().grants.give(package, *names, unattended=unattended))


@click.command()
@click.argument("package", metavar="PACKAGE[@VERSION]")
@click.argument("names", metavar="[GRANT]...", nargs=-1)
def revoke(package: str, names: tuple[str, ...]) -> None:
    """Take back some grants or all, from one version or all. Calls that hold them end."""
    for changed in open_existing_host().grants.revoke(package, *names):
        show(changed)


def show(package: Package) -> None:
    output.say(f"{package.ref} is granted: {', '.join(package.granted.names()) or 'nothing'}")
    if wanted := (package.permissions - package.granted).names():
        output.say(f"  not granted: {', '.join(wanted)}")
    if package.granted.network or package.granted.secrets:
        output.say("  unattended" if package.unattended else "  each call needs approval")


def _to_json(package: Package) -> dict[str, object]:
    parts = {"asks": package.permissions.names(), "granted": package.granted.names()}
    return {"ref": package.ref, "digest": package.digest, "unattended": package.unattended} | parts


@click.group()
def files() -> None:
    """Open files and folders to the file tools."""


@files.command()
@click.argument("path", type=click.Path(exists=True))
@click.option("--conversation", help="For this conversation.")
@click.option("--always", is_flag=True, help="For every conversation on this device.")
@click.option("--read-only", is_flag=True, help="Let no change even be proposed.")
@scope_options
def allow(path: str, conversation: str | None, always: bool, read_only: bool, **scope: str) -> None:
    """Grant a file or a folder, and print its handle."""
    host = open_host()
    given = host.files.allow(
        path, conversation=conversation, always=always, writable=not read_only, **scope
    )
    output.say(given.handle)


@files.command("list")
@account_option
@json_option
def list_files(account: str, as_json: bool) -> None:
    """List the account's file grants."""
    given = open_host().files.list(account=account)
    if as_json:
        output.json_line(given)
    else:
        output.table(("Handle", "Path", "Access", "For"), list(map(_file_row, given)))


def _file_row(given: FileGrant) -> tuple[str, ...]:
    scope = f"{given.track}: {given.conversation}" if given.conversation else "always"
    return given.handle, given.path, "read, change" if given.writable else "read", scope


@files.command("revoke")
@click.argument("handle")
@account_option
def revoke_file(handle: str, account: str) -> None:
    """Take back a file grant."""
    removed(open_existing_host().files.revoke(handle, account=account), handle)


@click.group()
def secret() -> None:
    """Keep secrets for packages."""


@secret.command("set")
@click.argument("package")
@click.argument("name")
@account_option
def set_secret(package: str, name: str, account: str) -> None:
    """Read a secret from the terminal or stdin. It is never an argument, which others can see."""
    host = open_existing_host()
    if can_ask():
        value = click.prompt(output.visible(name), hide_input=True, err=True)
    else:
        value = sys.stdin.read(_MOST_READ).removesuffix("\n").removesuffix("\r")
    host.secrets.set(package, name, value, account=account)
    output.say(f"Set {name} for {package}", err=True)


@secret.command("list")
@account_option
@json_option
def list_secrets(account: str, as_json: bool) -> None:
    """List the names of the account's secrets."""
    names = open_host().secrets.list(account=account)
    if as_json:
        output.json_line([name._asdict() for name in names])
    else:
        output.table(("Package", "Secret"), [name[:2] for name in names])


@secret.command("remove")
@click.argument("package")
@click.argument("name")
@account_option
def remove_secret(package: str, name: str, account: str) -> None:
    """Erase a secret."""
    removed(open_existing_host().secrets.remove(package, name, account=account), name)


def removed(found: bool, name: str) -> None:
    output.say(f"Removed {name}" if found else f"There is no {name} to remove", err=True)
    sys.exit(0 if found else Exit.FAILED)
