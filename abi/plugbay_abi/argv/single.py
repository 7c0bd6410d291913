"""A server for one run, where the fork server cannot work.

That needs Linux, to see what a run or an import left behind. This one asks to be retired instead,
which ends all that the script started.
"""

import contextlib
import os
import shutil
import threading
import time
from typing import NoReturn

from plugbay_abi import ABI
from plugbay_abi.argv import launch, order
from plugbay_abi.process import Setup
from plugbay_abi.wire import Channel


class SingleRun:
    def __init__(self, requests: int, replies: int, stdout: int, stderr: int, setup: Setup) -> None:
        self._channel = Channel(requests, replies)
        self._streams = stdout, stderr
        self._setup = setup

    def serve(self) -> NoReturn:
        os.chdir(self._setup.scratch[0])
        os.umask(0o022)
        self._channel.send({"op": "ready", "abi": ABI})
        with contextlib.suppress(EOFError):
            code = self._run(self._channel.receive()[1])
            self._channel.send({"op": "exit", "code": code, "retire": True})
            self._channel.receive()  # Leaving now would remove the workspace before it is read.
        os._exit(0)

    def _run(self, secrets: bytes) -> int:
        theirs, ours = os.pipe()
        if (pid := os.fork()) == 0:
            try:
                launch.run_afresh((theirs, *self._streams))
            finally:
                os._exit(launch.CANNOT_RUN)
        os.close(theirs)
        threading.Thread(target=self._feed, args=(ours, secrets), daemon=True).start()
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        _wait_for_group(pid)
        return code

    def _feed(self, stdin: int, secrets: bytes) -> None:
        with (
            contextlib.suppress(BrokenPipeError),
            open(stdin, "wb") as pipe,
            open(f"{self._setup.inputs}/{order.FILE_NAME}", "rb") as file,
        ):
            pipe.write(secrets)
            shutil.copyfileobj(file, pipe)


def _wait_for_group(group: int) -> None:
    deadline = time.monotonic() + launch.STRAGGLERS_S
    with contextlib.suppress(ProcessLookupError, PermissionError):
        while time.monotonic() < deadline:
            os.killpg(group, 0)
            time.sleep(0.005)
