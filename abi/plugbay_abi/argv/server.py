"""The fork server. It runs one script at a time, and never sees a run's arguments or output."""

import atexit
import contextlib
import gc
import os
import select
import signal
import site
import time
from typing import NamedTuple, NoReturn

from plugbay_abi import ABI, descriptors, process
from plugbay_abi.argv import interpreter, launch, order
from plugbay_abi.argv.imports import Report
from plugbay_abi.argv.preload import Preloaded
from plugbay_abi.limits import CHUNK_BYTES
from plugbay_abi.process import Setup
from plugbay_abi.wire import Channel

_TICK_S = 0.01


class _Spare(NamedTuple):
    """A process that waits for its order, so that no caller waits for a fork."""

    pid: int
    stdin: int

    def is_untouched(self) -> bool:
        return not os.waitid(os.P_PID, self.pid, os.WEXITED | os.WSTOPPED | os.WNOHANG | os.WNOWAIT)

    def discard(self) -> None:
        os.close(self.stdin)
        os.waitpid(self.pid, 0)


class ForkServer:
    def __init__(self, requests: int, replies: int, stdout: int, stderr: int, setup: Setup) -> None:
        self._channel = Channel(requests, replies)
        self._streams = stdout, stderr
        self._setup = setup
        self._preloaded = Preloaded(setup)
        self._report = Report(setup)
        # Opened now, because confinement hides /proc.
        self._children = open(f"/proc/self/task/{os.getpid()}/children", "rb", buffering=0)  # noqa: SIM115

    def serve(self) -> NoReturn:
        os.chdir(self._setup.scratch[0])
        os.umask(0o022)
        self._channel.send({"op": "ready", "abi": ABI})
        atexit._clear()
        interpreter.open_standard_streams()
        site.sethelper()
        site.setcopyright()
        process.enter_environment(self._setup)
        spare = self._fork()
        while True:
            try:
                head, body = self._channel.receive()
            except EOFError:
                os._exit(0)
            if head["op"] == "run":
                spare = self._run(spare, body)
            else:
                spare.discard()
                refused = self._preloaded.add(head["modules"], head["sources"])
                self._channel.send({"op": "preloaded", "refused": refused})
                spare = self._fork()

    def _fork(self) -> _Spare:
        gc.freeze()  # A collection in the run would copy every page that it looked at.
        theirs, ours = os.pipe()
        if (pid := os.fork()) == 0:
            try:
                launch.run((theirs, *self._streams), self._preloaded, self._report)
            finally:
                os._exit(launch.CANNOT_RUN)
        os.close(theirs)
        return _Spare(pid, ours)

    def _run(self, run: _Spare, secrets: bytes) -> _Spare:
        """Returns the next run's process, which is forked while this one works."""
        with contextlib.suppress(BrokenPipeError):
            os.write(run.stdin, secrets)
        self._feed(run)
        if self._preloaded.pages.wanted:
            self._let_go_on(run, 0)
        spare = self._fork()
        while self._let_go_on(run, 0):
            pass
        code = os.waitstatus_to_exitcode(os.waitpid(run.pid, 0)[1])
        is_clean = self._wait_for_stragglers(spare.pid) and spare.is_untouched()
        more = self._report.take() if is_clean else {"retire": True}
        self._channel.send({"op": "exit", "code": code, **more})
        return spare

    def _feed(self, run: _Spare) -> None:
        """Copy the order into its stdin, until the end of the file or of the process."""
        with contextlib.ExitStack() as stack, contextlib.suppress(BrokenPipeError):
            file = os.open(f"{self._setup.inputs}/{order.FILE_NAME}", os.O_RDONLY)
            ended = descriptors.open_process(run.pid)
            for fd in (file, ended, run.stdin):
                stack.callback(os.close, fd)
            os.set_blocking(run.stdin, False)
            while not select.select([ended], [run.stdin], [], _TICK_S)[0]:
                try:
                    if not os.sendfile(run.stdin, file, None, CHUNK_BYTES):
                        return
                except BlockingIOError:
                    self._let_go_on(run, os.WNOHANG)

    def _let_go_on(self, run: _Spare, options: int) -> bool:
        """Wait for it to end or stop. True if it stopped, as a run does to be measured."""
        event = os.waitid(os.P_PID, run.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT | options)
        if not event or event.si_code != os.CLD_STOPPED:
            return False
        if self._preloaded.pages.wanted:
            self._preloaded.pages.measure()
        os.kill(run.pid, signal.SIGCONT)
        return True

    def _wait_for_stragglers(self, spare: int) -> bool:
        """False if a process that the script started is still there."""
        deadline = time.monotonic() + launch.STRAGGLERS_S
        while time.monotonic() < deadline:
            self._children.seek(0)
            if not (others := set(map(int, self._children.readall().split())) - {spare}):
                return True
            if not [pid for pid in others if os.waitpid(pid, os.WNOHANG)[0]]:
                time.sleep(0.001)
        return False
