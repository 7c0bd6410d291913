"""`plugbay login` and `logout`."""

import sys

import click

from plugbay.cli import output
from plugbay.cli.shared import account_option, json_option, open_host
from plugbay.sign_in import SignIn, check_url


@click.command()
@click.argument("url")
@account_option
@json_option
def login(url: str, account: str, as_json: bool) -> None:
    """Sign in to a gateway, with a token from a hidden prompt or from stdin."""
    check_url(url)
    sign_in = SignIn(url.rstrip("/"), _read_token().strip())
    admission = sign_in.admission()
    sign_in.keep(open_host(), account)
    if as_json:
        output.json_line({"url": sign_in.url, **admission._asdict()})
        return
    who = f"{admission.account} of {admission.organisation}"
    output.say(f"Signed in to {sign_in.url} as {who}, with {admission.balance:,} credits.")
    for name in admission.models:
        output.say(f"  plugbay chat --model gateway:{name}")


@click.command()
@account_option
def logout(account: str) -> None:
    """Forget the gateway's token. Only the gateway's administrator can revoke it."""
    output.say("Signed out." if SignIn.forget(open_host(), account) else "Not signed in.")


def _read_token() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("Token", hide_input=True, err=True))
    return sys.stdin.buffer.readline(1024).decode(errors="replace")
