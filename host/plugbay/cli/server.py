"""`plugbay serve`."""

import contextlib
import ipaddress
from collections.abc import Callable

import click

from plugbay import PlugbayError
from plugbay.cli import output
from plugbay.home.location import locate
from plugbay.server.limits import AccountLimits
from plugbay.server.store import Store

_Command = Callable[..., None]


def _limit(name: str, text: str) -> Callable[[_Command], _Command]:
    default = getattr(AccountLimits(), name)
    flag = f"--{name.replace('_', '-')}"
    return click.option(flag, type=click.IntRange(1), default=default, show_default=True, help=text)


@click.command()
@click.option(
    "--model",
    "names",
    multiple=True,
    required=True,
    metavar="NAME",
    help="A model to serve, such as openai:NAME. Repeat it for more.",
)
@click.option("--port", type=click.IntRange(0, 65535), default=8700, show_default=True)
@click.option("--bind", default="127.0.0.1", show_default=True, help="The address to listen on.")
@_limit("request_mb", "The largest request, in MiB.")
@_limit("requests_per_minute", "For each account.")
@_limit("streams", "Model calls at once, for each account.")
@_limit("cancels_per_hour", "Cancelled, and so unpaid, calls for each account.")
def serve(names: tuple[str, ...], port: int, bind: str, **limits: int) -> None:
    """Run the gateway, which answers and meters model calls for the accounts of `plugbay admin`."""
    try:
        from plugbay.server import app, running
    except ModuleNotFoundError as error:
        hint = "Install Plugbay with its server extra: pip install '.[server]' in its folder."
        raise PlugbayError("missing_import", f"{error.name} is not installed", hint) from None
    models = running.open_models(names)
    home = locate(click.get_current_context().obj)
    with (
        contextlib.closing(Store(home, create=True)) as store,
        running.listen(bind, port) as listener,
    ):
        address, port = listener.getsockname()[:2]
        output.say(f"http://{f'[{address}]' if ':' in address else address}:{port}")
        if not ipaddress.ip_address(address).is_loopback:
            output.say("This is plain HTTP on a public address: put TLS in front of it.", err=True)
        running.run(app.application(store, models, AccountLimits(**limits)), listener)
