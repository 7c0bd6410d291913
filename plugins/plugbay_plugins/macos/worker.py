"""A fresh interpreter that closes the sandbox around itself, and then serves."""

import os
import resource
import sys
from collections.abc import Callable
from types import ModuleType
from typing import NoReturn

import orjson

from plugbay_abi.process import Setup
from plugbay_abi.worker import Worker
from plugbay_plugins.macos import seatbelt
from plugbay_plugins.sandboxing.limits import limit_resources
from plugbay_plugins.sandboxing.order import Order
from plugbay_plugins.sandboxing.system import DEVICES, system_paths


def main(text: str) -> NoReturn:
    fields, wire, problems, backstop = orjson.loads(text)
    order = Order.from_json(fields)
    try:
        for fd in wire:
            os.set_inheritable(fd, False)
        os.environ.clear()  # Python and macOS each add some.
        os.environ.update(order.environment)
        serve = _server(wire, order.setup)
        # Linux counts threads against this limit, so there the figure would be too low.
        tasks = {resource.RLIMIT_NPROC: backstop} if sys.platform == "darwin" else {}
        limit_resources(order, tasks)
        _confine(order)
    except BaseException as error:
        os.write(problems, f"{type(error).__name__}: {error}".encode(errors="replace")[:4096])
        os._exit(1)
    os.close(problems)
    serve()


def _server(wire: list[int], setup: Setup) -> Callable[[], NoReturn]:
    if not setup.forks:
        return Worker(wire[0], wire[1], setup).serve
    from plugbay_abi.argv.single import SingleRun

    return SingleRun(wire[0], wire[1], wire[2], wire[3], setup).serve


def _confine(order: Order) -> None:
    # Unused, and it would load pydantic into every worker: nine tenths of nono's import.
    sys.modules["nono_py.audit"] = ModuleType("nono_py.audit")
    import nono_py as nono

    allowed = nono.CapabilitySet()
    for mode, paths in (
        (nono.AccessMode.READ, (*system_paths(), *order.readable)),
        (nono.AccessMode.READ_WRITE, (*filter(os.path.exists, DEVICES), *order.writable)),
    ):
        for path in paths:
            (allowed.allow_path if os.path.isdir(path) else allowed.allow_file)(path, mode)
    allowed.block_network()
    for rule in seatbelt.RULES + seatbelt.WITH_SHARED_MEMORY * order.shared_memory:
        allowed.platform_rule(rule)
    (nono.apply if sys.platform == "darwin" else nono.apply_seccomp)(allowed)
