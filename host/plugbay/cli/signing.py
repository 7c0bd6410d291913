"""`plugbay pack` and `publisher`."""

from pathlib import Path

import click

import plugbay
from plugbay.cli import output
from plugbay.cli.grants import removed
from plugbay.cli.shared import json_option, open_existing_host, open_host


@click.command()
@click.argument("path", type=click.Path(exists=True, path_type=Path), default=".")
@click.option("--out", type=click.Path(path_type=Path), default=".", help="A folder, or FILE.zip.")
@click.option("--key", type=click.Path(exists=True, dir_okay=False), help="Sign it with this key.")
@click.option("--overwrite", is_flag=True, help="Replace a different archive.")
@json_option
def pack(path: Path, out: Path, key: str | None, overwrite: bool, as_json: bool) -> None:
    """Write a package as a zip. The same files and key always give the same bytes."""
    archive, package = open_host().pack(path, out, key=key, overwrite=overwrite)
    if as_json:
        parts = {
            "ref": package.ref,
            "digest": package.digest,
            "publisher": package.publisher or None,
        }
        output.json_line({"path": str(archive)} | parts)
        return
    output.say(str(archive))
    signed = f"signed by {package.publisher}" if package.publisher else "not signed"
    output.say(f"{package.ref}, digest {package.digest[:12]}, {signed}", err=True)


@click.group()
def publisher() -> None:
    """Make a signing key, and choose whose signatures to trust."""


@publisher.command()
@click.argument("file", type=click.Path(dir_okay=False))
def new(file: str) -> None:
    """Write a new private key to FILE, and print its public key."""
    output.say(plugbay.new_signing_key(file))


@publisher.command()
@click.argument("name")
@click.argument("key")
def trust(name: str, key: str) -> None:
    """Trust a public key, under a name of your choice."""
    open_host().publishers.trust(name, key)
    output.say(f"Trusting {name}", err=True)


@publisher.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the trusted publishers."""
    publishers = open_host().publishers
    if as_json:
        output.json_line({"required": publishers.required, "trusted": publishers.list()})
        return
    output.table(("Publisher", "Key"), [(name, key) for key, name in publishers.list().items()])
    output.say(f"A signature is {'' if publishers.required else 'not '}required.", err=True)


@publisher.command()
@click.argument("name", metavar="NAME_OR_KEY")
def remove(name: str) -> None:
    """Stop trusting a publisher."""
    removed(open_existing_host().publishers.remove(name), name)


@publisher.command()
@click.argument("required", metavar="on|off", type=bool)
def require(required: bool) -> None:
    """Whether only trusted publishers' packages install and run, for every host on this home."""
    open_host().publishers.require(required)
    output.say(f"A signature is {'' if required else 'not '}required.", err=True)
