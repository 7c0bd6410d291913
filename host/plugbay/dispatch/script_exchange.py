"""Running one script in a fork of a sandboxed server."""

import contextlib
import logging
import os
from functools import partial
from pathlib import Path

from plugbay import flow
from plugbay.calls import CallError, Ended
from plugbay.dispatch import diagnosis, workspace
from plugbay.dispatch.call import Call
from plugbay.dispatch.exchange import Exchange, Means
from plugbay.dispatch.targets import Target
from plugbay.journal.rows import Outcome
from plugbay.journal.spool import Spool
from plugbay.packages import scripts
from plugbay.packages.shelf import Shelved
from plugbay.pool import frames
from plugbay.pool.pool import Kind, Slot
from plugbay.pool.worker import Worker
from plugbay_abi import folders
from plugbay_abi.argv.order import FILE_NAME, Order, part
from plugbay_abi.wire import Head, frame


class ScriptExchange(Exchange):
    def __init__(self, means: Means, call: Call, target: Target, shelved: Shelved) -> None:
        super().__init__(means, call, target, shelved)
        assert target.launch is not None
        self._launch = target.launch
        self._key = super()._kind(), target.tool.script
        self._lesson = means.lessons.of(self._key)
        self._exit: Head = {}

    def _kind(self) -> Kind:
        return self._key[0]._replace(libraries=self._lesson.libraries)

    async def _ready_worker(self, slot: Slot) -> Worker:
        lessons, watch = self._means.lessons, self._call.watch
        while True:
            if slot.worker and slot.worker.preloading:
                self._check_before_dispatch()
                if not await lessons.settle(slot.worker, watch):
                    slot.empty()
                    self._lesson = lessons.of(self._key)
                    slot.kind = self._kind()
            worker = await self._live_worker(slot)
            if worker.taught.get(self._key) is self._lesson or self._lesson.is_empty():
                return worker
            await lessons.teach(worker, self._key, self._lesson, watch)

    async def _converse(self, worker: Worker) -> Outcome:
        call, streams = self._call, worker.streams
        worker.reusable = False
        if call.request.documents or call.request.frozen_stdin:
            await flow.offload(partial(self._stage, worker))
        else:
            self._stage(worker)
        self._begin(worker)
        if self._redactor:
            streams.redact(self._redactor)
        await worker.send(frame({"op": "run"}, part(dict(self._secrets))), call.watch)
        while not (await flow.readable(streams.fd) and streams.pump(self._emit)):
            call.watch()
        op, self._exit, _ = await worker.receive(call.watch)
        if op != "exit":
            raise frames.protocol_error(f"an unasked-for {op} frame")
        call.stop_clock()
        if self._gateway:
            self._gateway.close()
        if "retire" in self._exit:
            return await self._end_stragglers(worker, worker.scratch[0])
        outcome = await self._collect(worker, worker.scratch[0])
        worker.reusable = True
        return outcome

    def _stage(self, worker: Worker) -> None:
        request, launch = self._call.request, self._launch
        stdin, arguments = request.stdin, request.arguments
        command = launch.command + arguments.get("args", [])
        kind = "pipe" if stdin else "unreadable" if arguments.get("stdin", "") is None else "empty"
        own = launch.own_modules + scripts.modules_among(each.name for each in request.documents)
        order = Order(command, launch.path, own, kind, self._call.line_buffered)
        with open(f"{worker.inputs}/{FILE_NAME}", "xb") as file:
            file.writelines((part(tuple(order)), stdin))
        if request.documents:
            staging = worker.inputs / "files"
            workspace.fill(worker.scratch[0], request.documents, staging, self._call.watch)

    def _emit(self, stream: str, data: bytes) -> None:
        if on_output := self._call.on_output:
            try:
                with self._call.clock_stopped():  # The script waits for a slow reader.
                    on_output(stream, data)
            except Exception:
                logging.getLogger("plugbay").exception("on_output failed")
                self._call.on_output = None

    async def _end_stragglers(self, worker: Worker, work: Path) -> Outcome:
        """Only ending the server is sure to end them, and that removes its workspace."""
        work.chmod(0o700)
        kept = work.rename(work.parent.with_name(f"{work.parent.name}-left"))
        try:
            await worker.stop()
            return await self._collect(worker, kept)
        finally:
            await flow.offload(partial(folders.remove, kept))

    async def _collect(self, worker: Worker, work: Path) -> Outcome:
        call, outcome = self._call, Outcome()
        worker.streams.drain(self._emit)
        outcome.details["exit_code"] = int(self._exit["code"])  # The schema lets 1.0 pass.
        if call.request.documents or _is_used(work):
            spool = Spool(call.scope)
            changes = workspace.Changes(call.request.documents, spool, call.watch, self._redactor)
            try:
                outcome.details |= await flow.offload(partial(changes.find, work))
            except BaseException:
                spool.discard()
                raise
            outcome.spool = spool if "documents" in outcome.details else None
        return outcome

    async def _leave(self, slot: Slot, worker: Worker, outcome: Outcome) -> None:
        worker.logs.drain()
        if worker.reusable:
            await self._tidy(worker)
        if not worker.reusable:
            await worker.dismiss()
            with contextlib.suppress(Ended):
                worker.streams.drain(self._emit)
        details = outcome.details
        details |= worker.streams.take()
        if refused := self._lesson.refused:
            worker.logs.note(f"{refused} cannot be preloaded, so each run imports it")
        details["logs"] = worker.logs.take()
        if details.get("exit_code"):
            said = details["stdout"], details["stderr"], self._network_hint(details["logs"])
            diagnose = partial(
                diagnosis.diagnose, *said, self._shelved, self._launch, self._call.request
            )
            details["error"] = await flow.offload(diagnose) or self._unset_secret()
        if worker.reusable and "modules" in self._exit:
            await self._learn(slot, worker)

    def _unset_secret(self) -> CallError | None:
        unset = [
            name for name in self._shelved.package.granted.secrets if name not in self._secrets
        ]
        account = self._call.scope.account
        return diagnosis.secret_missing(self._shelved.package, unset[0], account) if unset else None

    async def _tidy(self, worker: Worker) -> None:
        """The host does it, so that the next run's clean start rests on no package code."""
        try:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"{worker.inputs}/{FILE_NAME}")
            for folder in filter(_is_used, worker.scratch):
                await flow.offload(partial(folders.empty, folder))
        except OSError:
            worker.reusable = False

    async def _learn(self, slot: Slot, worker: Worker) -> None:
        lessons, was = self._means.lessons, self._lesson
        self._lesson = lessons.learn(self._key, was, self._exit["modules"], self._exit["sources"])
        if self._lesson is not was:
            slot.kind = self._kind()
            with contextlib.suppress(Ended):  # The run is over, whatever happens to its server.
                await lessons.teach(worker, self._key, self._lesson, self._call.watch)


def _is_used(folder: Path) -> bool:
    return os.stat(folder).st_mode & 0o7777 != 0o700 or bool(os.listdir(folder))
