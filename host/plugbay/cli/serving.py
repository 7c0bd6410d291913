"""`plugbay mcp` and `bridge`."""

import os
import sys
from typing import Any

import click
from click.core import ParameterSource

import plugbay
from plugbay import PlugbayError
from plugbay.cli import output
from plugbay.cli.shared import open_host, scope_options

_SHORTEST_TOKEN = 16


@click.command()
@click.option("--http", is_flag=True, help="Serve Streamable HTTP, not stdio.")
@click.option("--port", type=click.IntRange(0, 65535), default=8765, show_default=True)
@click.option("--bind", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--origin", "origins", multiple=True, help="A web page's origin that may call.")
@click.option("--only", multiple=True, metavar="PACKAGE", help="Offer only these packages.")
@click.option("--conversation", help="Make every call in this conversation, one at a time.")
@scope_options
def mcp(
    http: bool, port: int, bind: str, origins: tuple[str, ...], only: tuple[str, ...], **scope: Any
) -> None:
    """Offer the installed tools and skills to an MCP client.

    Over HTTP a client needs a bearer token: $PLUGBAY_MCP_TOKEN, or a new one that is printed.
    """
    import asyncio

    context = click.get_current_context()
    for name in ("port", "bind", "origins"):
        if not http and context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"--{name.removesuffix('s')} needs --http.")
    try:
        from plugbay.mcp_server import handlers, served, stdio
    except ModuleNotFoundError as error:
        raise PlugbayError.missing_extra("mcp", error) from None
    host = plugbay.AsyncHost(context.obj)
    with host.blocking:
        host.blocking.epoch(account=scope["account"])  # So that a bad name fails now.
        _check_offered(host.blocking, only)
        server = handlers.Handlers(served.Served(host, scope, only)).server()
        if http:
            from plugbay.mcp_server.http import serve

            asyncio.run(serve(server, *_listen(bind, port), list(origins)))
        else:
            asyncio.run(stdio.serve(server, *_claim_stdio()))


@click.command()
@click.option("--schemas", is_flag=True, help="Print each method's and event's JSON Schema.")
def bridge(schemas: bool) -> None:
    """Serve the host's API as JSON-RPC on stdin and stdout."""
    from plugbay.bridge.schemas import description
    from plugbay.bridge.server import Server

    if schemas:
        output.say(output.pretty(description()))
        return
    requests, replies = _claim_stdio()
    Server(plugbay.Methods(open_host()), open(requests, "rb", closefd=False), replies).serve()  # noqa: SIM115


def _check_offered(host: plugbay.Host, only: tuple[str, ...]) -> None:
    if not only:
        return
    known = {package.name for package in host.packages()}
    known |= {"plugbay", *(tool.partition("/")[0] for tool in host.tools())}
    for name in only:
        if name not in known:
            hint = "Give --only a name from `plugbay list`, with no version."
            raise PlugbayError("unknown_package", f"there is no package {name}", hint)


def _claim_stdio() -> tuple[int, int]:
    """A provider's stray print, or a program that it starts, must not touch the protocol."""
    sys.stdout.flush()
    claimed = os.dup(0), os.dup(1)
    os.dup2(nothing := os.open(os.devnull, os.O_RDONLY), 0)
    os.close(nothing)
    os.dup2(2, 1)
    for fd in claimed:
        os.set_blocking(fd, True)
    return claimed


def _listen(bind: str, port: int) -> tuple[Any, str]:
    import secrets

    from plugbay import listening

    given = os.environ.get("PLUGBAY_MCP_TOKEN")
    if given is not None and (len(given) < _SHORTEST_TOKEN or not given.isascii()):
        raise click.UsageError(
            f"PLUGBAY_MCP_TOKEN needs {_SHORTEST_TOKEN} or more ASCII characters."
        )
    listener = listening.listen(bind, port)
    token = given or secrets.token_urlsafe(32)
    output.say(f"{listening.url(listener)}/mcp")
    if not given:
        output.say(f"Authorization: Bearer {token}")
    if not listening.is_loopback(listener):
        output.say("This is plain HTTP on a public address: put TLS in front of it.", err=True)
    return listener, token
