"""`plugbay serve`."""

from collections.abc import Callable

import click

from plugbay import listening
from plugbay.cli import output
from plugbay.cli.admin import database_option, open_store
from plugbay.server.limits import Limits

_Command = Callable[..., None]


def _limit(name: str, text: str) -> Callable[[_Command], _Command]:
    default = getattr(Limits(), name)
    flag = f"--{name.replace('_', '-')}"
    return click.option(flag, type=click.IntRange(1), default=default, show_default=True, help=text)


@click.command()
@click.option(
    "--model",
    "names",
    multiple=True,
    metavar="NAME",
    help="A model to serve, such as openai:NAME. Repeat it for more. With none, it only relays.",
)
@click.option("--port", type=click.IntRange(0, 65535), default=8700, show_default=True)
@click.option("--bind", default="127.0.0.1", show_default=True, help="The address to listen on.")
@database_option
@_limit("request_mb", "The largest request, in MiB.")
@_limit("call_mb", "The largest relayed call or receipt, without its documents, in MiB.")
@_limit("storage_mb", "Conversations, calls and documents kept for each account, in MiB.")
@_limit("requests_per_minute", "To the model gateway, for each account.")
@_limit("relays_per_minute", "Cloud-track requests, for each account.")
@_limit("streams", "Gateway model calls at once, for each account.")
@_limit("watchers", "Event streams, waits and transfers at once, for each account.")
@_limit("cancels_per_hour", "Cancelled, and so unpaid, model calls for each account.")
@_limit("open_runs", "Unfinished runs, for each account.")
@_limit("device_wait_s", "How long a call waits for its device's receipt.")
@_limit("takeover_s", "On PostgreSQL, the silence after which a process's runs go to others.")
@_limit("workers", "Runs that this process works on at once. Suspended runs do not count.")
def serve(
    names: tuple[str, ...], port: int, bind: str, database: str | None, **limits: int
) -> None:
    """Run the model gateway and the cloud track, for the accounts of `plugbay admin`."""
    from plugbay.server import running
    from plugbay.server.services import Services

    models = running.open_models(names)
    server = running.prepare(Services(open_store(database, True), models, Limits(**limits)))
    with listening.listen(bind, port) as listener:
        output.say(listening.url(listener))
        if not listening.is_loopback(listener):
            output.say("This is plain HTTP on a public address: put TLS in front of it.", err=True)
        server.run([listener])
