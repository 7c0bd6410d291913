"""One run of the loop: from a person's message or answer until the model is done, or must wait."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from plugbay.calls import CallError, Ended, Progress, Receipt, Status
from plugbay.errors import HomeError, JournalError, PlugbayError
from plugbay.loop import compaction, results
from plugbay.loop.events import Event, Turn
from plugbay.loop.history import History
from plugbay.loop.ids import new_id
from plugbay.loop.inbox import Inbox
from plugbay.loop.toolbox import Toolbox
from plugbay.loop.track import OnProgress, Track
from plugbay.models import Message, Model, ModelError, Prompt, Reply, ToolCall, estimate_tokens
from plugbay_abi.values import encodable

_MOST_FAILURES, _MOST_OVERFLOWS = 5, 3


@dataclass
class Run:
    """Each step depends only on the history, so another `Run` can take over from any commit."""

    track: Track
    history: History
    inbox: Inbox
    toolbox: Toolbox
    model: Model
    system: str
    max_turns: int
    emit: Callable[[Event], object] | None

    def go(self) -> Turn:
        try:
            return self.end(self._steps())
        except Ended as ended:
            is_stop = ended.status is Status.CANCELLED
            return self.end(Turn("stopped" if is_stop else "failed", error=ended.error))
        except ModelError as error:
            return self.end(Turn("failed", error=CallError(error.code, error.message, error.hint)))

    def end(self, turn: Turn) -> Turn:
        if not turn.pending:
            self.settle("the run was stopped" if turn.status == "stopped" else "the run ended")
        turn = Turn(turn.status, self.history.reply, turn.pending, turn.error)
        entry = {"end": turn.status, "text": turn.text, "error": turn.error and vars(turn.error)}
        waiting = {"pending": turn.pending.id, "fence": self.track.fence} if turn.pending else {}
        self.history.add(entry | waiting)
        self.history.commit()
        return turn

    def settle(self, why: str, quietly: bool = False) -> None:
        """Give each open call the result that the journal has for it, and dispatch none."""
        emit, self.emit = self.emit, None if quietly else self.emit
        while self.history.open:
            asked = self.history.open[0]
            while (receipt := self._outcome(asked)) and receipt.status is Status.PENDING:
                self.track.cancel(asked.id)
            self._record(asked, receipt or PlugbayError("not_run", f"it did not run, as {why}"))
        self.emit = emit

    def on_progress(self, asked: ToolCall) -> OnProgress:
        def tell(report: Progress) -> None:
            self._tell(Event("progress", report.message, asked, None, report.fraction))

        return self.emit and tell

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
            self.track.watch()
            if history.open and not self.inbox.steering:
                if pending := self._dispatch(history.open[0]):
                    return _waiting(pending)
                continue
            self.settle("the person wrote meanwhile")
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
            ToolCall(encodable(call.name), encodable(call.arguments), new_id("call"), call.opaque)
            for call in reply.message.calls
        )
        text = encodable(reply.message.text)
        tokens = sum(reply.usage.believed()) - offers.tokens if reply.usage else 0
        message = Message("assistant", text, calls, opaque=reply.message.opaque)
        history.say(message, tokens=tokens, is_cut=reply.is_cut)
        history.commit()
        self._tell(Event("reply", text))

    def _reply(self) -> Reply:
        system = f"{self.toolbox.offers.system}\n\n{self.system}".rstrip()
        prompt = Prompt(
            new_id("model"), system, tuple(self.history.context), self.toolbox.offers.tools
        )
        return self.track.ask(
            self.model, prompt, lambda text: self._tell(Event("text", encodable(text)))
        )

    def _compact(self, room: int, least: int) -> bool:
        """To fit about `room` tokens. False if under `least` of them could be summarised."""
        context = self.history.context
        head = context[: compaction.split(context, room)]
        if sum(map(estimate_tokens, head)) < least:
            return False

        def summarise(text: str) -> Reply:
            prompt = Prompt(new_id("model"), compaction.SYSTEM, [Message("user", text)], ())
            return self.track.ask(self.model, prompt, lambda _: None)

        summary = encodable(compaction.summary(head, room, summarise))
        self.history.add({"summary": summary, "upto": len(head)})
        self.history.commit()
        self._tell(Event("compacted", summary))
        return True

    def _dispatch(self, asked: ToolCall) -> Receipt | None:
        """Its receipt, if it waits for a person."""
        self._tell(Event("call", call=asked))
        outcome: Receipt | PlugbayError | str
        try:
            if self.history.is_cut and len(self.history.open) == 1 and not asked.arguments.strip():
                raise PlugbayError("invalid_arguments", "your reply was cut before its arguments")
            order, doubts = self.toolbox.order(asked, self.history), self.history.doubts
            if isinstance(order, str):
                outcome = order
            else:
                outcome = self.track.start(asked.id, order, doubts, self.on_progress(asked))
        except (JournalError, HomeError):
            raise
        except PlugbayError as refusal:
            if self.track.receipt(asked.id):  # It was admitted, so this is the host's trouble.
                raise
            outcome = refusal
        if isinstance(outcome, Receipt) and outcome.status is Status.PENDING:
            return outcome
        self._record(asked, outcome)
        return None

    def _outcome(self, asked: ToolCall) -> Receipt | None:
        while (receipt := self.track.receipt(asked.id)) and receipt.status is Status.RUNNING:
            self.track.wait()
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
            more["status"] = receipt.status.value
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
