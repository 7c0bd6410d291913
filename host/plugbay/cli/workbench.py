"""`plugbay workbench`."""

import contextlib
import html
import signal
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from pathlib import Path

import click

import plugbay
from plugbay import PlugbayError
from plugbay.cli import output
from plugbay.cli.shared import open_host


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="[default: a free one]")
@click.option("--no-browser", is_flag=True, help="Only print the link.")
@click.option(
    "--model", help="openai:NAME, anthropic:NAME or gateway:NAME. [default: $PLUGBAY_MODEL]"
)
def workbench(port: int, no_browser: bool, model: str | None) -> None:
    """Open a page with the packages, the journal, a chat, and apps that you share with the model.

    It listens on this machine only. Whoever has the link can do all that you can do there.
    """
    try:
        from plugbay.workbench import Workbench

        desk = plugbay.Desk()
    except ModuleNotFoundError as error:
        raise PlugbayError.missing_extra("workbench", error) from None
    host = open_host(providers=[desk])
    if model:
        _ = plugbay.Conversation(host, model=model).model  # So that a wrong name fails now.
    ended = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: ended.set())
    with (
        contextlib.closing(desk),
        Workbench(host, desk, port=port, model=model) as served,
        contextlib.nullcontext() if no_browser else _in_a_browser(served.url),
    ):
        output.say(served.url)
        output.say("The workbench is at this link. Ctrl-C ends it.", err=True)
        ended.wait()


@contextlib.contextmanager
def _in_a_browser(url: str) -> Iterator[None]:
    """Through a file that only this user can read, since every user can read a command line."""
    with tempfile.NamedTemporaryFile("w", prefix="plugbay-", suffix=".html") as file:
        file.write(f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(url)}">')
        file.flush()
        # Some browsers are waited for until they exit.
        address = Path(file.name).as_uri()
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        yield
