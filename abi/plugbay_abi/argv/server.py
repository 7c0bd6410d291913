"""The fork server. It runs one script at a time, and never sees a run's arguments or output."""

import atexit
import contextlib
import gc
import os
import select
import site
import time
from typing import NoReturn

from plugbay_abi import ABI, process
from plugbay_abi.argv import interpreter, launch, order
from plugbay_abi.argv.imports import Report
from plugbay_abi.argv.preload import Preloaded
from plugbay_abi.limits import CHUNK_BYTES
from plugbay_abi.process import Setup
from plugbay_abi.wire import Channel, Head

# A shell's `> >(tee log)` outlives the script by a moment, and holds the end of its output.
_STRAGGLERS_S = 1.0


class ForkServer:
    def __init__(self, requests: int, replies: int, stdout: int, stderr: int, setup: Setup) -> None:
        self._channel = Channel(requests, replies)
        self._streams = stdout, stderr
        self._setup = setup
        self._preloaded = Preloaded(setup)
        self._report = Report(setup)

    def serve(self) -> NoReturn:
        os.chdir(self._setup.scratch[0])
        os.umask(0o022)
        self._channel.send({"op": "ready", "abi": ABI})
        atexit._clear()
        interpreter.open_standard_streams()
        site.sethelper()
        site.setcopyright()
        process.enter_environment(self._setup)
        while True:
            pid, stdin = self._fork()  # Ahead of time, so that no caller waits for it.
            try:
                head, body = self._channel.receive()
            except EOFError:
                os._exit(0)
            if head["op"] == "run":
                self._channel.send(self._run(pid, stdin, body))
            else:
                os.close(stdin)
                os.waitpid(pid, 0)
                refused = self._preloaded.add(head["modules"], head["sources"])
                self._channel.send({"op": "preloaded", "refused": refused})

    def _fork(self) -> tuple[int, int]:
        gc.freeze()  # A collection in the run would copy every page that it looked at.
        theirs, ours = os.pipe()
        if (pid := os.fork()) == 0:
            try:
                launch.run((theirs, *self._streams), self._preloaded, self._report)
            finally:
                os._exit(launch.CANNOT_RUN)
        os.close(theirs)
        return pid, ours

    def _run(self, pid: int, stdin: int, secrets: bytes) -> Head:
        with contextlib.suppress(BrokenPipeError):
            os.write(stdin, secrets)
        _feed(f"{self._setup.inputs}/{order.FILE_NAME}", stdin, pid)
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        if not _wait_for_stragglers():
            return {"op": "exit", "code": code, "retire": True}
        return {"op": "exit", "code": code, **self._report.take()}


def _feed(path: str, pipe: int, pid: int) -> None:
    """Copy the file into the pipe until its end, or the end of the process."""
    with contextlib.ExitStack() as stack, contextlib.suppress(BrokenPipeError):
        file, ended = os.open(path, os.O_RDONLY), os.pidfd_open(pid)
        for fd in (file, ended, pipe):
            stack.callback(os.close, fd)
        os.set_blocking(pipe, False)
        while not select.select([ended], [pipe], [])[0]:
            with contextlib.suppress(BlockingIOError):
                if not os.sendfile(pipe, file, None, CHUNK_BYTES):
                    return


def _wait_for_stragglers() -> bool:
    """False if a process that the script started is still there."""
    deadline = time.monotonic() + _STRAGGLERS_S
    try:
        while time.monotonic() < deadline:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(0.001)
    except ChildProcessError:
        return True
    return False
