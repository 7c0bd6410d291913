"""Running one call in a sandboxed worker."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING

import orjson

from plugbay import calls, flow
from plugbay.calls import CallError, Ended, Progress, Status
from plugbay.dispatch import diagnosis, emitted, inputs, views
from plugbay.dispatch.call import Call
from plugbay.dispatch.emitted import Emitted
from plugbay.dispatch.targets import Target
from plugbay.dispatch.turns import Turns
from plugbay.errors import PackageError, SandboxError
from plugbay.home.database import Fuse
from plugbay.journal.rows import Outcome
from plugbay.journal.store import StoreView
from plugbay.packages.model import Package, grant_hint
from plugbay.packages.shelf import Shelved
from plugbay.pool import frames, loading
from plugbay.pool.lessons import Lessons
from plugbay.pool.loading import ToolFailure
from plugbay.pool.pool import Kind, Pool, Slot
from plugbay.pool.starter import Starter
from plugbay.pool.worker import Worker
from plugbay.redaction import Redactor
from plugbay_abi import folders
from plugbay_abi.wire import NETWORK_REFUSED, Head, frame

if TYPE_CHECKING:
    from plugbay.pool.gateway import Gateway


@dataclass(frozen=True)
class Means:
    """What every exchange uses."""

    pool: Pool
    starter: Starter
    turns: Turns
    fuse: Fuse
    lessons: Lessons
    secrets: Callable[[Package, str], dict[str, str]]  # Those granted to it, for an account.


class Exchange:
    _emitted: Emitted | None = None
    _store: StoreView | None = None
    _redactor: Redactor | None = None
    _gateway: "Gateway | None" = None
    _secrets: Mapping[str, str] = MappingProxyType({})

    def __init__(self, means: Means, call: Call, target: Target, shelved: Shelved) -> None:
        self._means = means
        self._call = call
        self._target = target
        self._shelved = shelved

    async def run(self) -> Outcome:
        pool = self._means.pool
        slot = pool.take(self._kind())
        if not isinstance(slot, Slot):
            slot = await self._call.wait(slot, pool.give_back)
        try:
            outcome = await self._attempt(slot)
            if slot.worker:
                if self._gateway:
                    _hang_up(self._gateway, slot.worker, outcome)
                await self._leave(slot, slot.worker, outcome)
        except BaseException:
            if self._gateway:
                self._gateway.close()
            slot.empty()
            raise
        finally:
            pool.give_back(slot)
        return outcome

    def _kind(self) -> Kind:
        shelved = self._shelved
        return Kind(shelved.state, shelved.package.digest, self._call.scope.tag, self._target.setup)

    async def _attempt(self, slot: Slot) -> Outcome:
        try:
            outcome = await self._converse(await self._ready_worker(slot))
        except ToolFailure as failure:
            outcome = Outcome.ended_by(failure, traceback=failure.traceback)
        except Ended as ended:
            outcome = Outcome.ended_by(ended)
        except (PackageError, SandboxError) as error:
            outcome = Outcome.of(Status.FAILED, CallError(error.code, error.message, error.hint))
        except OSError as error:
            problem = CallError("workspace_failed", f"the worker could not be prepared: {error}")
            outcome = Outcome.of(Status.FAILED, problem)
        if self._emitted and outcome.spool is None:
            self._emitted.spool.discard()
        return outcome

    async def _ready_worker(self, slot: Slot) -> Worker:
        worker, tool = await self._live_worker(slot), self._target.tool
        if tool.name not in worker.loaded:
            self._check_before_dispatch()
            await loading.load(self._means.starter, worker, tool, self._call.watch, [])
        return worker

    async def _live_worker(self, slot: Slot) -> Worker:
        if slot.worker and slot.worker.is_quiet():
            return slot.worker
        self._check_before_dispatch()
        call, starter, tool = self._call, self._means.starter, self._target.tool
        return await loading.start(starter, slot, self._shelved, tool, call.scope.tag, call.watch)

    async def _converse(self, worker: Worker) -> Outcome:
        call, request = self._call, self._call.request
        documents: object = ()
        if request.documents:
            documents = await flow.offload(partial(worker.stage, request.documents, call.watch))
        self._begin(worker)
        if request.frozen_records:
            for line in calls.lines(calls.load(request.frozen_records)):
                await worker.send(frame({"op": "records"}, line), call.watch)
        order = {"op": "call", "tool": self._target.tool.name, "documents": documents}
        if call.step and call.step.pending.view:
            order["step"] = call.step.answer, call.step.state
        await worker.send(frame(order, calls.load(request.frozen_arguments)), call.watch)
        while True:
            op, head, body = await worker.receive(call.watch)
            if self._redactor:
                head, body = _redacted(self._redactor, op, head, body)
            if op == "end":
                return self._outcome(head, body)
            await self._handle(worker, op, head, body)
            worker.logs.drain()
            call.watch()

    def _begin(self, worker: Worker) -> None:
        """The last step before the call is sent."""
        package = self._shelved.package
        if package.granted.secrets:
            self._secrets = self._means.secrets(package, self._call.scope.account)
            worker.secrets.update(self._secrets.values())
            if worker.secrets:
                self._redactor = Redactor(worker.secrets)
                worker.logs.redact(self._redactor)
        self._check_before_dispatch()
        self._call.start_clock()
        if worker.gateway:
            self._gateway = worker.gateway
            self._gateway.open()

    def _check_before_dispatch(self) -> None:
        self._means.fuse.check()
        self._call.check_fences()

    async def _handle(self, worker: Worker, op: str, head: Head, body: bytes) -> None:
        if op == "progress":
            self._call.report(Progress(**head))
        elif op in ("get", "put", "keys"):
            await self._use_store(worker, op, head, body)
        elif op == "secret":
            reply = orjson.dumps(self._secret(head["name"]))
            await worker.send(frame({"op": "value"}, reply), self._call.watch)
        elif op == "debug" and (debugger := self._means.starter.instruments.debugger):
            shown = (self._redactor.data(body) if self._redactor else body).decode(errors="replace")
            with self._call.clock_stopped():
                command = await flow.offload(partial(debugger, shown))
            await worker.send(
                frame({"op": "value"}, command.encode(errors="replace")), self._call.watch
            )
        elif op not in ("records", "document", "chunk"):
            raise frames.protocol_error(f"an unasked-for {op} frame")
        else:
            self._emitted = self._emitted or Emitted(self._call.scope, self._redactor)
            if op == "records":
                self._emitted.add_records(body)
            elif op == "document":
                self._emitted.begin_document(head)
            else:
                self._emitted.add_chunk(body)

    def _secret(self, name: str) -> str | CallError:
        package, account = self._shelved.package, self._call.scope.account
        if name not in package.granted.secrets:
            message = f"this package may not read the secret {name}"
            return CallError("permission_denied", message, grant_hint(package, f"secret={name}"))
        return self._secrets.get(name) or diagnosis.secret_missing(package, name, account)

    async def _use_store(self, worker: Worker, op: str, head: Head, body: bytes) -> None:
        store = self._store or await self._open_store()
        if op == "put":
            if body:
                emitted.parse(body)
            store.put(head["key"], body)
            return
        if op == "get":
            answer = store.get(head["key"])
        else:
            answer = await flow.offload(partial(store.keys, head["prefix"]))
        await worker.send(frame({"op": "value"}, answer), self._call.watch)

    async def _open_store(self) -> StoreView:
        call = self._call
        if not self._shelved.package.granted.store:
            raise frames.protocol_error('a store request, without the "store" grant')
        with call.clock_stopped():
            await self._means.turns.take(call, f"store {call.scope.prefix}{self._shelved.state}")
        self._store = StoreView(call.scope, self._shelved.state)
        return self._store

    def _outcome(self, head: Head, body: bytes) -> Outcome:
        if "error" in head:
            raise ToolFailure(head["error"])
        if partly := head.get("partial"):
            error = CallError("partial", partly.pop("message"))
            outcome = Outcome.of(Status.PARTIAL, error, **partly)
        elif "view" in head:
            shown = self._call.step.pending.step if self._call.step else 0
            outcome = views.pending(body, shown + 1, bool(self._call.request.relay))
        else:
            outcome = Outcome()
            outcome.value, outcome.frozen_value = emitted.parse(body), body
            inputs.check_result(self._target.output, outcome.value)
        if self._store:
            outcome.store_writes = self._store.writes()
        if self._emitted:
            self._emitted.add_to(outcome)
        return outcome

    async def _leave(self, slot: Slot, worker: Worker, outcome: Outcome) -> None:
        """No receipt is written while anything that its call started can still run."""
        error: CallError | None = outcome.details.get("error")
        if not worker.reusable or (error and error.code in ("protocol_error", "memory_limit")):
            await worker.dismiss()
        elif self._call.request.documents:
            with contextlib.suppress(FileNotFoundError):  # It may have died just now.
                await flow.offload(partial(folders.empty, worker.inputs))
        if logs := worker.logs.take():
            outcome.details["logs"] = logs
        if error and error.code == "tool_error" and (hint := self._network_hint(logs)):
            is_guess = error.message.startswith("PermissionError")
            outcome.details["error"] = replace(
                error, hint=f"{hint} {error.hint * (not is_guess)}".strip()
            )

    def _network_hint(self, logs: str) -> str:
        if self._gateway:  # The name that it tried is the package's own text.
            return self._redactor.text(self._gateway.hint) if self._redactor else self._gateway.hint
        return diagnosis.no_network(self._shelved.package) if NETWORK_REFUSED in logs else ""


def _hang_up(gateway: "Gateway", worker: Worker, outcome: Outcome) -> None:
    """A connection must not outlive its call, and only ending the worker is sure to close it."""
    gateway.close()
    if gateway.connected:
        outcome.details["connected"] = True
    if worker.process.has_connections():
        if worker.reusable:
            worker.logs.note("a connection was left open, so the next call starts a new worker")
        worker.reusable = False


def _redacted(redactor: Redactor, op: str, head: Head, body: bytes) -> tuple[Head, bytes]:
    """Before anything is validated, since a violation's message quotes a part of the value."""
    if op in ("progress", "document", "end"):
        head = redactor.texts(head)
    if op in ("records", "end") and redactor.is_in_json(body):
        body = orjson.dumps(redactor.value(emitted.parse(body)))
    return head, body
