"""The host, for programs on an asyncio event loop."""

import asyncio
import contextlib
import inspect
import weakref
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from plugbay.calls import Progress, Receipt, Request, Status
from plugbay.dispatch.call import Call
from plugbay.dispatch.documents import DocumentSource
from plugbay.dispatch.inputs import Arguments, StrPath
from plugbay.host import Host

P = ParamSpec("P")
T = TypeVar("T")

_RECORDS_ON_THE_LOOP = 10_000


def _in_a_thread(
    verb: Callable[Concatenate[Host, P], T],
) -> Callable[Concatenate["AsyncHost", P], Coroutine[Any, Any, T]]:
    async def method(self: "AsyncHost", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(verb, self.blocking, *args, **kwargs)

    method.__name__, method.__doc__ = verb.__name__, verb.__doc__
    return method


class AsyncHost:
    """`Host`'s verbs as coroutines. It takes `Host`'s options, and callbacks may be async.

    `blocking` is a `Host` on the same pool, whose `journal`, `grants`, `secrets`, `files` and
    `publishers` these are.
    """

    def __init__(
        self,
        home: StrPath | None = None,
        *,
        approve: Callable[[Request], bool | Awaitable[bool]] | None = None,
        **options: Any,
    ) -> None:
        self._approve = approve
        self._mailboxes: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Mailbox]
        self._mailboxes = weakref.WeakKeyDictionary()
        self.blocking = Host(home, **options)
        self.home = self.blocking.home
        self.journal = self.blocking.journal
        self.grants = self.blocking.grants
        self.secrets = self.blocking.secrets
        self.files = self.blocking.files
        self.publishers = self.blocking.publishers
        self._core = self.blocking._core

    async def call(
        self,
        tool: str,
        arguments: Arguments = None,
        *,
        records: Iterable[dict[str, Any]] | None = None,
        documents: Iterable[DocumentSource] | None = None,
        track: str = "local",
        account: str = "default",
        conversation: str | None = None,
        call_id: str | None = None,
        timeout: float | None = None,
        on_progress: Callable[[Progress], object] | None = None,
    ) -> Receipt:
        """As `Host.call`. Cancelling the task cancels the call, and waits for its receipt."""
        scope = self._core.scope(track, account)
        given = scope, tool, arguments, records, documents, call_id, conversation, timeout
        few = records is None or (
            isinstance(records, list) and len(records) <= _RECORDS_ON_THE_LOOP
        )
        if few and not documents and not self._core.targets.plans(tool):
            call = self._core.admission.admit(*given)
        else:
            call = await asyncio.to_thread(self._core.admission.admit, *given)
        if on_progress:
            call.on_progress = self._on_this_loop(on_progress)
        receipt = await self._run(call)
        return await self._approved(call, receipt) if receipt.status is Status.PENDING else receipt

    async def run(
        self,
        skill: str,
        script: StrPath,
        args: Iterable[StrPath] = (),
        *,
        files: Iterable[DocumentSource] | None = None,
        stdin: bytes | str | None = b"",
        track: str = "local",
        account: str = "default",
        conversation: str | None = None,
        call_id: str | None = None,
        timeout: float | None = None,
        on_output: Callable[[str, bytes], object] | None = None,
        line_buffered: bool = False,
        by_model: bool = False,
    ) -> Receipt:
        """As `Host.run`."""
        scope = self._core.scope(track, account)
        given = scope, skill, script, args, files, stdin, call_id, conversation, timeout, by_model
        if files or stdin or by_model:
            call = await asyncio.to_thread(self._core.admission.admit_run, *given)
        else:
            call = self._core.admission.admit_run(*given)
        call.on_output = self._on_this_loop(on_output) if on_output else None
        call.line_buffered = line_buffered
        receipt = await self._run(call)
        return await self._approved(call, receipt) if receipt.status is Status.PENDING else receipt

    async def answer(
        self,
        call_id: str,
        answer: Arguments,
        *,
        track: str = "local",
        account: str = "default",
        conversation: str | None = None,
        step: int | None = None,
        on_progress: Callable[[Progress], object] | None = None,
    ) -> Receipt:
        """As `Host.answer`. `on_progress` hears from the step that the answer starts."""
        scope = self._core.scope(track, account)
        given = scope, call_id, answer, conversation, step
        call = await asyncio.to_thread(self._core.admission.admit_answer, *given)
        call.on_progress = self._on_this_loop(on_progress) if on_progress else None
        return await self._run(call)

    receipt = _in_a_thread(Host.receipt)
    pending = _in_a_thread(Host.pending)
    epoch = _in_a_thread(Host.epoch)
    pack = _in_a_thread(Host.pack)
    rotate_key = _in_a_thread(Host.rotate_key)
    cancel = _in_a_thread(Host.cancel)
    stop = _in_a_thread(Host.stop)
    new_epoch = _in_a_thread(Host.new_epoch)
    install = _in_a_thread(Host.install)
    develop = _in_a_thread(Host.develop)
    packages = _in_a_thread(Host.packages)
    package = _in_a_thread(Host.package)
    skills = _in_a_thread(Host.skills)
    skill = _in_a_thread(Host.skill)
    store = _in_a_thread(Host.store)
    tools = _in_a_thread(Host.tools)
    tool = _in_a_thread(Host.tool)
    remove = _in_a_thread(Host.remove)
    backup = _in_a_thread(Host.backup)
    keep_key = _in_a_thread(Host.keep_key)
    close = _in_a_thread(Host.close)

    @property
    def key_path(self) -> Path | None:
        return self.blocking.key_path

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _approved(self, call: Call, pending: Receipt) -> Receipt:
        answer = await self._decide(pending)
        return pending if answer is None else await self._run(self._core.step_after(call, answer))

    async def _decide(self, pending: Receipt) -> bool | None:
        """None if it is not for this host's approver to say."""
        if not self._approve or pending.view:
            return None
        return await _ask(self._approve, pending.request) is True

    def _on_this_loop(self, callback: Callable[..., object]) -> Callable[..., None]:
        loop = asyncio.get_running_loop()
        return partial(self._mailboxes.setdefault(loop, _Mailbox()).post, loop, callback)

    async def _run(self, call: Call) -> Receipt:
        loop = call.loop = asyncio.get_running_loop()
        mailbox = self._mailboxes.get(loop) or self._mailboxes.setdefault(loop, _Mailbox())
        waiter = _Waiter(loop)
        self._core.flights.submit(call, partial(mailbox.post, loop, waiter.finish))
        mailbox.wake_soon(loop, self._core.flights.wake)
        try:
            return self._core.observe(await waiter.future)
        except asyncio.CancelledError:
            call.abandon()
            # By a callback, since anyio cancels this wait too, and observers must still be told.
            ending = waiter.again()
            ending.add_done_callback(lambda f: f.exception() or self._core.observe(f.result()))
            await asyncio.wait([ending])
            raise


class _Waiter:
    """A future that can be awaited once more after its task was cancelled."""

    _ending: tuple[Receipt, BaseException | None] | None = None

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.future: asyncio.Future[Receipt] = loop.create_future()

    def finish(self, receipt: Receipt, error: BaseException | None) -> None:
        self._ending = receipt, error
        if self.future.done():
            return
        if error:
            self.future.set_exception(error)
        else:
            self.future.set_result(receipt)

    def again(self) -> asyncio.Future[Receipt]:
        self.future = self.future.get_loop().create_future()
        if self._ending:
            self.finish(*self._ending)
        return self.future


class _Mailbox:
    """Carries callbacks to a loop, waking it once for all that gather in the meantime."""

    def __init__(self) -> None:
        self._letters: deque[tuple[Callable[..., object], tuple[Any, ...]]] = deque()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._announced = False
        self._waking = False

    def post(
        self, loop: asyncio.AbstractEventLoop, callback: Callable[..., object], *args: Any
    ) -> None:
        self._letters.append((callback, args))
        if not self._announced:
            self._announced = True
            with contextlib.suppress(RuntimeError):  # The loop is closed, and nobody waits.
                loop.call_soon_threadsafe(self._deliver)

    def wake_soon(self, loop: asyncio.AbstractEventLoop, wake: Callable[[], None]) -> None:
        """Once, after the tasks that are ready: two threads that take turns at the GIL are slow."""

        def run() -> None:
            self._waking = False
            wake()

        if not self._waking:
            self._waking = True
            loop.call_soon(run)

    def _deliver(self) -> None:
        self._announced = False
        while self._letters:
            callback, args = self._letters.popleft()
            try:
                if (result := callback(*args)) and asyncio.iscoroutine(result):
                    self._tasks.add(task := asyncio.ensure_future(result))
                    task.add_done_callback(self._tasks.discard)
            except Exception as error:
                context = {"message": "a call's callback failed", "exception": error}
                asyncio.get_running_loop().call_exception_handler(context)


def in_its_own_thread(function: Callable[[], T]) -> asyncio.Future[T]:
    """What may wait long, as for a person, must not fill the loop's own executor."""
    thread = ThreadPoolExecutor(1)
    running = asyncio.get_running_loop().run_in_executor(thread, function)
    thread.shutdown(wait=False)
    return running


async def _ask(approve: Callable[[Request], bool | Awaitable[bool]], request: Request) -> bool:
    answer = await in_its_own_thread(partial(approve, request))
    return await answer if inspect.isawaitable(answer) else answer
