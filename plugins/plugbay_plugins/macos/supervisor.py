"""The trusted parent of one worker. It polls the limits, and outlives a host that is killed."""

import os
import select
import signal
import socket
import subprocess
import sys

import orjson
import psutil

from plugbay_plugins.macos.family import Family
from plugbay_plugins.macos.usage import Usage
from plugbay_plugins.sandboxing import farewell, limits
from plugbay_plugins.sandboxing.limits import Verdict
from plugbay_plugins.sandboxing.order import Order

_INTERVAL_S = 0.05
_PAUSED_INTERVAL_S = 1.0
_SPARE_PROCESSES = 256


def main(text: str) -> None:
    fields, (control_fd, _, *wire), host, python = orjson.loads(text)
    order, control = Order.from_json(fields), socket.socket(fileno=control_fd)
    family, usage = Family(order.environment["HOME"]), Usage(order)
    problems, their_problems = os.pipe()
    worker = _start(order, python, wire, their_problems)
    try:
        family.add(worker.pid)
        verdict = _watch(host, control, worker, family, usage)
    finally:
        family.kill()
    if problem := os.read(problems, 4096):
        verdict = limits.not_started(problem.decode(errors="replace"))
    farewell.report(control, verdict or limits.crashed(worker.wait()), order.workspace)


def _start(
    order: Order, python: list[str], wire: list[int], problems: int
) -> "subprocess.Popen[bytes]":
    backstop = len(psutil.pids()) + order.processes + _SPARE_PROCESSES
    text = orjson.dumps([[*order], wire, problems, backstop])
    worker = subprocess.Popen(
        [*python, "plugbay_plugins.macos.worker", text, *sys.argv[3:]],
        pass_fds=[*wire, problems],
        env=order.environment,
        start_new_session=True,
    )
    for fd in (*wire, problems):
        os.close(fd)
    return worker


def _watch(
    host: int,
    control: socket.socket,
    worker: "subprocess.Popen[bytes]",
    family: Family,
    usage: Usage,
) -> Verdict | None:
    """Return when the worker has ended or must end."""
    poll, paused = select.poll(), False
    poll.register(control, select.POLLIN)
    # The host is watched itself, because a fork of it would keep its socket open.
    while worker.poll() is None and os.getppid() == host:
        if poll.poll(1000 * (_PAUSED_INTERVAL_S if paused else _INTERVAL_S)):
            if not (orders := control.recv(65536)):
                break
            paused = orders.endswith(b"pause")
            if not paused:
                family.signal(signal.SIGCONT)
        if verdict := usage.exceeded(family.members()):
            return verdict
        if paused:
            family.signal(signal.SIGSTOP)
    return None
