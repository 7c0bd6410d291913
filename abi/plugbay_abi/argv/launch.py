"""Turning a fork of the server into one run of a script."""

import fcntl
import os
import signal
import sys
from typing import NoReturn

from plugbay_abi import descriptors
from plugbay_abi.argv import interpreter
from plugbay_abi.argv.imports import Observer, Report
from plugbay_abi.argv.order import Order, read_order
from plugbay_abi.argv.preload import Preloaded
from plugbay_abi.instruments import Lines

CANNOT_RUN = 126  # as in a shell
# A shell's `> >(tee log)` outlives the script by a moment, and holds the end of its output.
STRAGGLERS_S = 1.0


def run(streams: tuple[int, int, int], preloaded: Preloaded, report: Report) -> NoReturn:
    _take_streams(streams)
    descriptors.close_range(3)
    preloaded.pages.copy()
    preloaded.reseed()
    order = _take_order()
    if not sys.modules.keys().isdisjoint(order.own_modules):
        _execute_python(order)  # This one has loaded a module that the script has its own of.
    _run_python(order, preloaded, report)


def run_afresh(streams: tuple[int, int, int]) -> NoReturn:
    """The caller's other descriptors must all close on exec."""
    _take_streams(streams)
    _execute_python(_take_order())


def _take_streams(streams: tuple[int, int, int]) -> None:
    os.setsid()  # A script's `kill 0` must not reach the server.
    for standard, fd in enumerate(streams):
        os.dup2(fd, standard)


def _take_order() -> Order:
    """Returns only for a Python script."""
    secrets, order = read_order(0)
    os.environ.update(secrets)
    for shared in (1, 2):
        fcntl.fcntl(shared, fcntl.F_SETFL, 0)  # An earlier run may have made it non-blocking.
    if order.stdin != "pipe":
        nothing = os.open(os.devnull, os.O_RDONLY if order.stdin == "empty" else os.O_WRONLY)
        os.dup2(nothing, 0)
        os.close(nothing)
    if order.command[0] != "python":
        _execute(order.command)
    return order


def _run_python(order: Order, preloaded: Preloaded, report: Report) -> NoReturn:
    pid, observer = os.getpid(), Observer(preloaded.code)
    if order.line_buffered:
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    sys.path[:0] = map(os.path.abspath, order.path)
    lines = Lines(preloaded.setup.root, preloaded.setup.lines) if preloaded.setup.lines else None
    code = interpreter.run_main(order.command[1:], preloaded.code)
    if lines:
        lines.save()
    if os.getpid() == pid:
        report.write(observer)
    code = interpreter.finalise(code, observer.seen)
    if os.getpid() == pid and preloaded.pages.wanted:
        signal.raise_signal(signal.SIGSTOP)  # The server measures, and then lets it go on.
    interpreter.leave(code)


def _execute_python(order: Order) -> NoReturn:
    if order.line_buffered:
        os.environ["PYTHONUNBUFFERED"] = "1"
    if order.command[1] != "-m":
        _execute(order.command)
    os.environ["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, order.path))
    _execute(["python", "-P", *order.command[1:]])


def _execute(command: list[str]) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        os.write(2, f"{command[0]}: {error.strerror}\n".encode())
        os._exit(CANNOT_RUN)
