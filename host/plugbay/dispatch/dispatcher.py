"""From an admitted call to its receipt: commit, then act, and at most once."""

import contextlib
import os
import time

from plugbay import flow
from plugbay.calls import CallError, Ended, Receipt, Status
from plugbay.dispatch.admission import call_digest, not_pending
from plugbay.dispatch.call import Call, Step
from plugbay.dispatch.exchange import Exchange, Means
from plugbay.dispatch.fences import cancelled
from plugbay.dispatch.provided import ProvidedRun
from plugbay.dispatch.script_exchange import ScriptExchange
from plugbay.errors import JournalError, PlugbayError
from plugbay.home.home import Home
from plugbay.journal import recovery, rows
from plugbay.journal.rows import PRUNED, Outcome, Row
from plugbay.journal.scopes import Scope
from plugbay.packages.model import picks
from plugbay.packages.shelf import Shelved
from plugbay_abi.limits import LOG_BYTES

_JOIN_INTERVAL_S = 0.002
_ANSWER_IT = "Approve it with host.answer or `plugbay approve`."
_ASK_AN_APPROVER = "An approver of the organisation can run `plugbay cloud approve`."


class Dispatcher:
    def __init__(self, home: Home, means: Means) -> None:
        self._home = home
        self._means = means

    async def dispatch(self, call: Call) -> Receipt:
        try:
            return await (self._resume(call, call.step) if call.step else self._begin(call))
        except GeneratorExit:
            raise
        except BaseException as error:
            await self._settle_interrupted(call, error)
            raise
        finally:
            if call.turns:
                self._means.turns.release(call)

    async def _begin(self, call: Call) -> Receipt:
        if call.refusal:
            return await self._refuse(call, call.refusal)
        if call.target is None:
            return await (self._join(call) if call.joins else self._repeat(call))
        pending = None
        if call.ask is not None:
            hint = _ASK_AN_APPROVER if call.request.relay else _ANSWER_IT
            pending = Outcome.of(Status.PENDING, CallError("needs_approval", call.ask, hint))
        if not await rows.insert(call.scope, call.request, call.spool, pending, call.claims):
            return await self._repeat(call)
        return await (self._suspend(call, pending) if pending else self._run(call))

    async def _suspend(self, call: Call, pending: Outcome) -> Receipt:
        """A cancel that came before the row did must not be forgotten with this step."""
        try:
            call.check_fences()
        except Ended as ended:
            waits = (row := _row(call)).status == Status.PENDING
            receipt = await end_pending(call.scope, row, ended) if waits else None
            return receipt or await self._join(call)
        return pending.receipt(call.request)

    async def _resume(self, call: Call, step: Step) -> Receipt:
        """The answer is committed first, and only one answer can move the row on."""
        ended, view = call.refusal, step.pending.view
        if view:
            answers = [*step.pending.answers, {"view": dict(vars(view)), "answer": step.answer}]
            step.earlier.head["answers"] = answers
        else:
            step.earlier.head["approved"] = step.answer["approved"]
            if not step.answer["approved"]:
                ended = cancelled("denied", "the person did not approve this call")
        outcome = (Outcome.ended_by(ended) if ended else Outcome.of(Status.RUNNING)).after(
            step.earlier
        )
        if not await rows.advance(call.scope, call.request, step.row, outcome, call.claims):
            if step.or_join:
                return await self._join(call)
            return await self._refuse(call, not_pending(call.request.id))
        if ended:
            return outcome.receipt(call.request)
        if call.on_approved:
            await flow.offload(call.on_approved)
        return await self._run(call)

    async def _run(self, call: Call) -> Receipt:
        scope, request, target = call.scope, call.request, call.target
        assert target is not None
        try:
            if request.conversation:
                name = f"conversation {scope.prefix}{request.conversation}"
                await self._means.turns.take(call, name)
            if isinstance(target.source, Shelved):
                exchange = ScriptExchange if target.launch else Exchange
                outcome = await exchange(self._means, call, target, target.source).run()
            else:
                self._home.fuse.check()
                outcome = await ProvidedRun(call, target, target.source).run()
        except Ended as ended:
            outcome = Outcome.ended_by(ended)
        if call.progress:
            outcome.details["progress"] = list(call.progress)
        if call.started:
            outcome.details["duration_ms"] = int((time.monotonic() - call.started) * 1e6) / 1e3
        if call.step:
            _add_earlier_output(outcome, call.step)
        elif target.outside_effects:
            outcome.after(None)
        if not await rows.advance(scope, request, None, outcome):
            message = f"the row of {request.key} was changed while its call ran"
            raise JournalError("journal_damaged", message, "Its result was not recorded.")
        if outcome.status is Status.PENDING:
            return await self._suspend(call, outcome)
        return outcome.receipt(request)

    async def _repeat(self, call: Call) -> Receipt:
        """The id is taken: replay its receipt, wait for it, or refuse."""
        row = _row(call)
        if row.status != PRUNED and not _is_same(call, row):
            message = f"the call id {row.id!r} was already used for another call, to {row.tool}"
            conflict = Ended("call_conflict", message, "Use a new id, or repeat that call exactly.")
            return await self._refuse(call, conflict)
        _discard_spool(call)
        return await self._join(call)

    async def _join(self, call: Call) -> Receipt:
        scope = call.scope
        while (row := _row(call)).status == Status.RUNNING:
            if call.abandoned:
                raise PlugbayError(
                    "host_closed", "the host closed while this call waited for its first run"
                )
            self._home.fuse.check()
            if recovery.is_orphan(self._home, row):
                await recovery.settle(scope, row)
            else:
                await flow.sleep(_JOIN_INTERVAL_S)
        return row.receipt(scope, replayed=True)

    async def _refuse(self, call: Call, refusal: Ended) -> Receipt:
        _discard_spool(call)
        request = call.request
        if call.step:  # Its inputs belong to the pending call's row.
            request = request._replace(frozen_arguments=b"", frozen_raw=b"")
        key = f"{request.key}\t{os.urandom(8).hex()}"
        request = request._replace(
            key=key, documents=(), frozen_records=b"", frozen_stdin=b"", frozen_plan=b""
        )
        outcome = Outcome.of(Status.FAILED, refusal.error)
        await rows.insert(call.scope, request, None, outcome)
        return outcome.receipt(request)

    async def _settle_interrupted(self, call: Call, error: BaseException) -> None:
        """After Ctrl-C or an error in the host, leave no row that looks alive."""
        with contextlib.suppress(JournalError):
            _discard_spool(call)
            # An interrupted commit may have happened or not, and another call may have won the row.
            row = rows.find(call.scope, call.request.key)
            if row and row.sealed_receipt in call.claims:
                outcome = recovery.interrupted(call.request)
                if isinstance(error, KeyboardInterrupt) and not call.request.outside_effects:
                    outcome = Outcome.ended_by(cancelled())
                outcome.after(row.open_receipt(call.scope))
                await rows.advance(call.scope, call.request, None, outcome)


async def end_pending(scope: Scope, row: Row, ended: Ended) -> Receipt | None:
    """None if the call moved on first."""
    request, outcome = row.request(scope), Outcome.ended_by(ended).after(row.open_receipt(scope))
    return outcome.receipt(request) if await rows.advance(scope, request, row, outcome) else None


def _add_earlier_output(outcome: Outcome, step: Step) -> None:
    """A receipt has what all of its call's steps emitted. A failure keeps only the logs."""
    details, earlier = outcome.after(step.earlier).details, step.pending
    if earlier.logs:
        details["logs"] = (earlier.logs + details.get("logs", ""))[-2 * LOG_BYTES :]
    if outcome.status not in (Status.COMPLETED, Status.PARTIAL, Status.PENDING):
        return
    outcome.add_records_before(earlier.records, step.earlier)
    if earlier.documents:
        by_name = {each.name: each for each in (*earlier.documents, *details.get("documents", ()))}
        details["documents"] = list(by_name.values())


def _row(call: Call) -> Row:
    row = rows.find(call.scope, call.request.key)
    assert row is not None  # Rows are never deleted.
    return row


def _is_same(call: Call, row: Row) -> bool:
    first = row.request(call.scope)
    package = first.package or ""
    if call.pin and not picks(call.pin, first.version, package):
        return False
    return first.digest == call_digest(package, call.inputs_digest)


def _discard_spool(call: Call) -> None:
    if call.spool:
        call.spool.discard()
