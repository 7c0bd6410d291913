"""One run of the loop: from a person's message or answer until the model is done, or must wait."""

import contextlib
import itertools
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from plugbay.calls import CallError, Ended, Receipt, Status
from plugbay.dispatch.admission import call_digest
from plugbay.dispatch.call import Call
from plugbay.dispatch.fences import cancelled, stopped
from plugbay.errors import HomeError, JournalError, PlugbayError
from plugbay.host import Host
from plugbay.journal.scopes import Scope
from plugbay.loop import compaction, results, streaming
from plugbay.loop.events import Event, Turn
from plugbay.loop.history import History
from plugbay.loop.inbox import Inbox
from plugbay.loop.toolbox import Toolbox
from plugbay.models import Message, Model, ModelError, Prompt, Reply, ToolCall, estimate_tokens
from plugbay_abi.values import encodable

Decide = Callable[[Receipt, Callable[[], None]], bool | None]  # Watching for a Stop meanwhile.

_MOST_FAILURES, _MOST_OVERFLOWS = 5, 3
_POLL_S = 0.01


@dataclass
class Run:
    host: Host
    scope: Scope
    conversation: str
    history: History
    inbox: Inbox
    toolbox: Toolbox
    model: Model
    system: str
    max_turns: int
    fence: list[int]  # The epoch and the count of Stops that it began under.
    emit: Callable[[Event], object] | None
    decide: Decide
    _text = ""

    def go(self) -> Turn:
        try:
            turn = self._steps()
        except Ended as ended:
            turn = Turn(
                "stopped" if ended.status is Status.CANCELLED else "failed", error=ended.error
            )
        except ModelError as error:
            turn = Turn("failed", error=CallError(error.code, error.message, error.hint))
        except BaseException:  # Such as Ctrl-C.
            with contextlib.suppress(Exception):
                self.settle("the run was interrupted", quietly=True)
                self.history.add({"end": "stopped"})
                self.history.commit()
            raise
        if not turn.pending:
            self.settle("the run was stopped" if turn.status == "stopped" else "the run ended")
        self.history.add({"end": turn.status} | ({"fence": self.fence} if turn.pending else {}))
        self.history.commit()
        return Turn(turn.status, self._text, turn.pending, turn.error)

    def settle(self, why: str, quietly: bool = False) -> None:
        """Give each open call the result that the journal has for it, and dispatch none."""
        emit, self.emit = self.emit, None if quietly else self.emit
        while self.history.open:
            asked = self.history.open[0]
            while (receipt := self._outcome(asked)) and receipt.status is Status.PENDING:
                self.host.cancel(asked.id, **self._where)
            self._record(asked, receipt or PlugbayError("not_run", f"it did not run, as {why}"))
        self.emit = emit

    def watch(self) -> None:
        core = self.host._core
        epoch, stops = core.fences.current(self.scope.track, self.scope.account, self.conversation)
        if stops != self.fence[1]:
            raise cancelled("stopped", "the run was stopped")
        if epoch != self.fence[0]:
            raise cancelled("stale_epoch", "the account signed in or out during the run")
        core.check_open()

    @property
    def _where(self) -> dict[str, Any]:
        return {"track": self.scope.track, "account": self.scope.account}

    def _steps(self) -> Turn:
        history = self.history
        if history.open and (receipt := self._outcome(history.open[0])):
            if receipt.status is Status.PENDING:
                return _waiting(receipt)
            self._record(history.open[0], receipt)
            if receipt.error and receipt.error.code == "interrupted":
                self.settle("the host stopped")
            history.commit()  # It waits no longer, so a crash from here on dispatches no more.
        while True:
            while history.open and not self.inbox.steering:
                self.watch()
                if pending := self._dispatch(history.open[0]):
                    return _waiting(pending)
            self.settle("the person wrote meanwhile")
            self.watch()
            is_done = history.messages[-1].role == "assistant"
            if not (texts := self.inbox.take(is_done)) and is_done:
                return self._done()
            for text in texts:
                history.say(Message("user", text))
            if texts:
                history.commit()
            self._check_caps()
            self._ask()

    def _done(self) -> Turn:
        if self.history.is_cut:
            raise Ended("reply_cut", "the model's reply was cut short", "Ask it to go on.")
        return Turn("completed")

    def _check_caps(self) -> None:
        if self.history.failures >= _MOST_FAILURES:
            message = f"every call failed in {_MOST_FAILURES} replies in a row"
            raise Ended("too_many_failures", message, "Tell the model what to do instead.")
        if self.history.turns >= self.max_turns:
            message = f"the model was not done after {self.max_turns} replies"
            raise Ended("too_many_turns", message, "Resume it, or raise max_turns.")

    def _ask(self) -> None:
        history, offers = self.history, self.toolbox.offers
        if history.tokens + offers.tokens > compaction.FULL * self.model.context_tokens:
            room = max(self.model.context_tokens - offers.tokens, compaction.LEAST)
            self._compact(room, max(history.tokens // 5, compaction.LEAST))
        for tries in itertools.count(1):
            try:
                reply = self._reply()
                break
            except ModelError as error:
                is_full = error.code == "context_overflow" and tries <= _MOST_OVERFLOWS
                if not is_full or not self._compact(history.tokens // tries, compaction.LEAST):
                    raise
        calls = tuple(
            ToolCall(encodable(call.name), encodable(call.arguments), _new_id("call"), call.opaque)
            for call in reply.message.calls
        )
        self._text = encodable(reply.message.text)
        tokens = sum(reply.usage.believed()) - offers.tokens if reply.usage else 0
        message = Message("assistant", self._text, calls, opaque=reply.message.opaque)
        history.say(message, tokens=tokens, is_cut=reply.is_cut)
        history.commit()
        self._tell(Event("reply", self._text))

    def _reply(self) -> Reply:
        system = f"{self.toolbox.offers.system}\n\n{self.system}".rstrip()
        prompt = Prompt(
            _new_id("model"), system, tuple(self.history.context), self.toolbox.offers.tools
        )
        return self._stream(prompt, lambda text: self._tell(Event("text", encodable(text))))

    def _stream(self, prompt: Prompt, on_text: Callable[[str], None]) -> Reply:
        self.host._core.home.fuse.check()
        return streaming.ask(self.model, prompt, on_text, self.watch)

    def _compact(self, room: int, least: int) -> bool:
        """To fit about `room` tokens. False if under `least` of them could be summarised."""
        context = self.history.context
        head = context[: compaction.split(context, room)]
        if sum(map(estimate_tokens, head)) < least:
            return False

        def summarise(text: str) -> Reply:
            prompt = Prompt(_new_id("model"), compaction.SYSTEM, [Message("user", text)], ())
            return self._stream(prompt, lambda _: None)

        summary = encodable(compaction.summary(head, room, summarise))
        self.history.add({"summary": summary, "upto": len(head)})
        self.history.commit()
        self._tell(Event("compacted", summary))
        return True

    def _dispatch(self, asked: ToolCall) -> Receipt | None:
        """Its receipt, if it waits for a person."""
        self._tell(Event("call", call=asked))
        call: Call | PlugbayError | str
        try:
            if self.history.is_cut and len(self.history.open) == 1 and not asked.arguments.strip():
                raise PlugbayError("invalid_arguments", "your reply was cut before its arguments")
            call = self.toolbox.admit(asked, self.history)
        except (JournalError, HomeError):
            raise
        except PlugbayError as refusal:
            call = refusal
        if not isinstance(call, Call):
            self._record(asked, call)
            return None
        if [call.request.epoch, call.request.stops] != self.fence:
            call.cancel(stopped())  # It came since the last look, and the call took it for old.
        if self._is_in_doubt(call):
            call.ask = "the same call may already have taken effect"
        if self.emit:
            call.on_progress = lambda report: self._tell(Event("progress", report.message, asked))
        receipt = self.host._finish(call)
        if (
            receipt.status is Status.PENDING
            and (approved := self.decide(receipt, self.watch)) is not None
        ):
            receipt = self.host._finish(self.host._core.step_after(call, approved))
        if receipt.status is Status.PENDING:
            return receipt
        self._record(asked, receipt)
        return None

    def _is_in_doubt(self, call: Call) -> bool:
        doubts = self.history.doubts.items()
        return any(call_digest(package, call.inputs_digest) in each for package, each in doubts)

    def _outcome(self, asked: ToolCall) -> Receipt | None:
        """Whoever answered it may still be running it."""
        while (
            receipt := self.host.receipt(asked.id, **self._where)
        ) and receipt.status == "running":
            time.sleep(_POLL_S)
        return receipt

    def _record(self, asked: ToolCall, outcome: Receipt | PlugbayError | str) -> None:
        """It is committed with the next entry: until then the journal has its receipt."""
        more: dict[str, Any] = {}
        receipt = outcome if isinstance(outcome, Receipt) else None
        if receipt:
            text, is_error = (
                results.cut(results.whole(receipt), asked.id),
                results.is_error(receipt),
            )
            if receipt.documents:
                more["documents"] = [(each.name, asked.id, "out") for each in receipt.documents]
            if receipt.status in (Status.UNKNOWN, Status.PARTIAL):
                more["doubt"] = receipt.request.package or "", receipt.request.digest
        else:
            text, is_error = encodable(outcome), isinstance(outcome, PlugbayError)
        self.history.say(Message("tool", text, call_id=asked.id, is_error=is_error), **more)
        self._tell(Event("result", text, asked, receipt))

    def _tell(self, event: Event) -> None:
        if self.emit:
            self.emit(event)


def _waiting(pending: Receipt) -> Turn:
    return Turn("waiting", pending=pending, error=pending.error)


def _new_id(kind: str) -> str:
    """In time order, so that the journal's index grows at one end."""
    return f"{kind}_{time.time_ns() // 1000:x}{os.urandom(6).hex()}"
