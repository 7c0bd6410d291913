"""`plugbay login` and `logout`."""

import contextlib
import sys

import click

from plugbay import Host, PlugbayError
from plugbay.cli import output
from plugbay.cli.shared import account_option, json_option, open_host
from plugbay.cloud import enrolment
from plugbay.cloud.link import PASSING
from plugbay.cloud.sign_in import SignIn, check_url
from plugbay.home.home import TRACKS


@click.command()
@click.argument("url")
@account_option
@json_option
def login(url: str, account: str, as_json: bool) -> None:
    """Sign in to a server, with a token from a hidden prompt or from stdin."""
    check_url(url)
    sign_in = SignIn(url.rstrip("/"), _read_token().strip())
    admission = sign_in.admission()
    if SignIn.read(host := open_host(), account) != sign_in:
        _leave(host, account)
    _warn_of_waiting(host, account)
    sign_in.keep(host, account)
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
    """Forget the server's token, and remove this device. Only its operator can revoke the token."""
    if not SignIn.read(host := open_host(), account):
        return output.say("Not signed in.")
    _leave(host, account)
    _warn_of_waiting(host, account)
    SignIn.forget(host, account)
    return output.say("Signed out.")


def _warn_of_waiting(host: Host, account: str) -> None:
    """Nothing that was asked for under one identity goes on under another."""
    for track in TRACKS:
        for receipt in host.pending(track=track, account=account):
            output.say(f"This cancels {receipt.id}, which waited: {receipt.tool}", err=True)


def _leave(host: Host, account: str) -> None:
    sign_in = SignIn.read(host, account)
    if sign_in and (device := enrolment.read(host, account, sign_in)):
        enrolment.forget(host, account, device.id)
        try:
            with contextlib.closing(sign_in.link()) as link:
                link.ask("DELETE", f"devices/{device.id}")
        except PlugbayError as error:
            if error.code in PASSING:
                output.say(
                    f"The server still lists the device {device.id}: {error.message}", err=True
                )


def _read_token() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("Token", hide_input=True, err=True))
    return sys.stdin.buffer.readline(1024).decode(errors="replace")
