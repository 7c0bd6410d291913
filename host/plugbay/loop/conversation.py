"""`plugbay.Conversation`."""

import contextlib
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any

from plugbay.calls import Document, Receipt
from plugbay.dispatch.documents import DocumentSource
from plugbay.dispatch.inputs import Arguments
from plugbay.errors import PlugbayError
from plugbay.host import Host
from plugbay.journal import transcripts
from plugbay.journal.scopes import check_name
from plugbay.journal.transcripts import Listed, Transcript
from plugbay.loop import messages
from plugbay.loop.alone import Jobs
from plugbay.loop.catalogue import Catalogue
from plugbay.loop.events import Event, Turn
from plugbay.loop.history import History
from plugbay.loop.ids import new_conversation_id
from plugbay.loop.inbox import Inbox
from plugbay.loop.local import Decide, LocalTrack
from plugbay.loop.offers import ATTACH, Offers
from plugbay.loop.run import Run
from plugbay.loop.toolbox import Toolbox
from plugbay.models import Message, Model, ModelError

OnEvent = Callable[[Event], object] | None

_HOW_TO_SET_ONE = (
    "Pass --model, or set PLUGBAY_MODEL, to openai:NAME (with OPENAI_API_KEY, or OPENAI_BASE_URL "
    "for Ollama or llama.cpp), anthropic:NAME (with ANTHROPIC_API_KEY), or gateway:NAME after "
    "`plugbay login`."
)
_running = Jobs[Inbox]()


class Conversation:
    """A person's conversation with a model, on the local track. With a known `id` it continues.

    `model` is a `Model` or a name such as `openai:NAME`. `only` names the packages to offer.
    """

    track = "local"

    def __init__(
        self,
        host: Host,
        id: str | None = None,
        *,
        model: Model | str | None = None,
        account: str = "default",
        system: str = "",
        only: Collection[str] | None = None,
        max_turns: int = 100,
    ) -> None:
        self.id = new_conversation_id() if id is None else id
        check_name("conversation", self.id)
        messages.check_options(only, max_turns)
        self.account = account
        self._host = host
        self._scope = host._core.scope(self.track, account)
        self._where: dict[str, Any] = {"account": account, "conversation": self.id}
        self._lock_name = f"run {self._scope.prefix}{self.id}"
        self._model, self._system, self._only, self._max_turns = model, system, only, max_turns
        self._kept: tuple[History, Transcript] | None = None
        self._offers: tuple[bytes, Offers] | None = None  # With the bell as it then was.
        self._decide: Decide | None = None
        self._unsent: list[str] = []

    @staticmethod
    def all(host: Host, *, account: str = "default", limit: int = 50) -> list[Listed]:
        """Each one's `id`, `title` and last `time`, the most recently begun first."""
        return list(transcripts.listed(host._core.scope("local", account), limit))

    @property
    def model(self) -> Model:
        if self._model is None or isinstance(self._model, str):
            name = self._model or os.environ.get("PLUGBAY_MODEL", "")
            hooks = self._host._core.hooks
            found: Model | None = hooks.plugbay_model(
                name=name, host=self._host, account=self.account
            )
            if found is None:
                message = f"there is no model {name!r}" if name else "no model is set"
                raise ModelError("model_unavailable", message, _HOW_TO_SET_ONE)
            self._model = found
        return self._model

    @property
    def messages(self) -> list[Message]:
        """All that is committed, whatever has been summarised for the model since."""
        return self._read().messages

    @property
    def documents(self) -> list[Document]:
        """The latest of each name that its calls made."""
        return [
            document
            for call_id, names in self._read().outputs().items()
            if (receipt := self._host.receipt(call_id, **self._where))
            for document in receipt.documents
            if document.name in names
        ]

    def send(
        self, text: str, *, files: Iterable[DocumentSource] | None = None, on_event: OnEvent = None
    ) -> Turn:
        """Run until the model is done or a person is needed. A call that waited is cancelled."""
        text = messages.fitting(messages.checked(text), self.model)
        with self._run(on_event) as run:
            kept = self._attach(files).request if files else None
            entry = messages.entry(text, kept.documents if kept else (), kept.id if kept else "")
            why = "the person wrote meanwhile" if run.history.fence else "the host stopped"
            run.settle(why, quietly=True)
            run.history.add(entry)
            run.history.commit()
            uid = Transcript(self._scope, self.id).uid()
            self._host.files._bind(self.account, self.track, self.id, uid)
            turn = _go(run)
        return self._with_unsent(turn)

    def answer(
        self, call_id: str, answer: Arguments, *, step: int | None = None, on_event: OnEvent = None
    ) -> Turn:
        """Answer `turn.pending`, as `Host.answer` does, and go on. A refused answer is raised."""
        with self._run(on_event) as run:
            if not (run.history.open and run.history.open[0].id == call_id):
                raise PlugbayError(
                    "not_pending", f"this conversation does not wait for {call_id!r}"
                )
            told = run.on_progress(run.history.open[0])
            receipt = self._host.answer(call_id, answer, step=step, on_progress=told, **self._where)
            if not receipt.request.digest and receipt.error and receipt.error.code != "not_pending":
                receipt.result()
            turn = _continued(run)
        return self._with_unsent(turn)

    def resume(self, *, on_event: OnEvent = None) -> Turn:
        """Go on after an answer given elsewhere, or ask the model again after a run ended early."""
        with self._run(on_event) as run:
            if not run.history.messages:
                raise PlugbayError("unknown_conversation", f"there is no conversation {self.id!r}")
            turn = _continued(run)
        return self._with_unsent(turn)

    def steer(self, text: str) -> bool:
        """Have a run of this host read it before its next call. False if none is going on."""
        return self._post(text, True)

    def follow_up(self, text: str) -> bool:
        """As `steer`, but it is read once the model is done."""
        return self._post(text, False)

    def stop(self) -> None:
        """End its run, in any thread or process."""
        self._host.stop(**self._where)

    def remove(self) -> bool:
        """Erase its messages and file grants, and cancel what waits. Its calls stay recorded."""
        with self._alone():
            self.stop()
            self._host.files._forget(self.account, self.track, self.id)
            return Transcript(self._scope, self.id).erase()

    def _attach(self, files: Iterable[DocumentSource]) -> Receipt:
        messages.check_files(files)
        (receipt := self._host.call(ATTACH, documents=files, **self._where)).result()
        return receipt

    def _with_unsent(self, turn: Turn) -> Turn:
        unsent, self._unsent = self._unsent, []
        return replace(turn, unsent=unsent)

    def _post(self, text: str, steers: bool) -> bool:
        inbox = _running.holder(self._host, self._lock_name)
        return inbox is not None and inbox.put(messages.checked(text), steers)

    def _read(self) -> History:
        self._host._core.check_open()
        return History(Transcript(self._scope, self.id).read())

    def _history(self) -> History:
        """That of the last run, unless another object or process has written since."""
        if not self._kept or not self._kept[0].is_committed or self._kept[1].is_stale():
            history, transcript = History(), Transcript(self._scope, self.id)
            history.open_for(transcript.append, transcript.read())
            self._kept = history, transcript
        return self._kept[0]

    @contextlib.contextmanager
    def _run(self, on_event: OnEvent) -> Iterator[Run]:
        host, scope = self._host, self._scope
        fence = list(host._core.fences.current(self.track, self.account, self.id))
        model = self.model
        with self._alone() as inbox:
            if not self._offers or self._offers[0] != host._core.fences.bell[:]:
                rung, catalogue = host._core.fences.bell[:], Catalogue.of(host).only(self._only)
                self._offers = rung, Offers(catalogue, model.context_tokens // 2)
            track = LocalTrack(host, scope, self.id, fence, self._decide)
            toolbox, options = Toolbox(track, self._offers[1]), (self._system, self._max_turns)
            yield Run(track, self._history(), inbox, toolbox, model, *options, on_event)

    @contextlib.contextmanager
    def _alone(self) -> Iterator[Inbox]:
        self._host._core.check_open()
        with _running.taken(self._host, self._lock_name, inbox := Inbox()) as is_alone:
            if not is_alone:
                message = f"the conversation {self.id!r} has a run going on"
                raise PlugbayError("conversation_busy", message, "Wait for it, or stop it first.")
            try:
                yield inbox
            finally:
                self._unsent += inbox.close()


def _continued(run: Run) -> Turn:
    """A run that waited goes on under its own fences. One that died dispatches nothing more."""
    if run.history.fence:
        run.track.fence = run.history.fence
    else:
        run.settle("the host stopped", quietly=True)
    return _go(run)


def _go(run: Run) -> Turn:
    try:
        return run.go()
    except BaseException:  # Such as Ctrl-C.
        with contextlib.suppress(Exception):
            run.settle("the run was interrupted", quietly=True)
            run.end(Turn("stopped"))
        raise
