"""The host's side of the macOS sandbox."""

import contextlib
import os
import socket
import subprocess
import threading
from dataclasses import replace

import orjson

from plugbay import Confinement, SandboxError
from plugbay_abi.process import Setup
from plugbay_plugins.macos import proof
from plugbay_plugins.macos.family import Family
from plugbay_plugins.sandboxing.interpreter import PYTHON, import_path
from plugbay_plugins.sandboxing.order import Order
from plugbay_plugins.sandboxing.supervised import SupervisedProcess, check_hidden

_BOOT = """\
import importlib, sys
sys.path += sys.argv[3:]
importlib.import_module(sys.argv[1]).main(sys.argv[2])
"""


class _Unproven:
    """The sandbox that the proof examines. No setting makes a host use it."""

    name = "nono"

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: dict[threading.Thread, SupervisedProcess] = {}  # by its reaper

    def start(self, confinement: Confinement, setup: Setup) -> SupervisedProcess:
        check_hidden(confinement.hidden)
        if confinement.network:
            raise SandboxError(
                "sandbox_unavailable",
                "on macOS the sandbox cannot give network access, which a network grant needs, "
                "as does building a dependency from source",
                "Revoke the grant, carry the dependency's wheel in wheels/, or use Linux.",
            )
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:
            process = SupervisedProcess(socket.SOCK_STREAM, setup.forks, ours, theirs)
            self._supervise(confinement, replace(setup, adopts_orphans=False), process)
            return process.started()

    def close(self) -> None:
        with self._lock:
            for process in self._running.values():
                process.kill()
            while self._running:
                self._running.popitem()[0].join()

    def _supervise(
        self, confinement: Confinement, setup: Setup, process: SupervisedProcess
    ) -> None:
        python, fds = [*PYTHON, "-B", "-c", _BOOT], process.their_fds
        given = orjson.dumps([[*Order.of(confinement, setup)], fds, os.getpid(), python])
        family = Family(confinement.environment["HOME"])
        supervisor = subprocess.Popen(
            [*python, "plugbay_plugins.macos.supervisor", given, *import_path()],
            stdin=subprocess.DEVNULL,
            stdout=fds[1],
            stderr=fds[1],
            pass_fds=fds,
            env={},
            cwd="/",
            start_new_session=True,
        )
        reaper = threading.Thread(target=_reap, args=(supervisor, family), daemon=True)
        reaper.start()
        with self._lock:
            self._running = {key: each for key, each in self._running.items() if key.is_alive()}
            self._running[reaper] = process


class NonoSandbox(_Unproven):
    """Starts no package's worker until the doctor's probes have passed on this machine."""

    def __init__(self) -> None:
        super().__init__()
        self._proving = threading.Lock()
        self._is_proven = False

    def start(self, confinement: Confinement, setup: Setup) -> SupervisedProcess:
        with self._proving:
            if not self._is_proven:
                proof.require(_Unproven())
                self._is_proven = True
        return super().start(confinement, setup)


def _reap(supervisor: "subprocess.Popen[bytes]", family: Family) -> None:
    if supervisor.wait() != 0:  # It did not live to do this itself.
        family.kill()
