"""A supervisor's last acts, once everything below it is gone."""

import contextlib
import socket

import orjson

from plugbay_abi import folders
from plugbay_plugins.sandboxing.limits import Verdict


def report(control: socket.socket, verdict: Verdict, workspace: str) -> None:
    with contextlib.suppress(OSError):
        control.send(orjson.dumps({"code": verdict[0], "message": verdict[1]}))
    with contextlib.suppress(OSError):  # The host's own sweep may be at it too.
        folders.remove(workspace)
