"""Admission: freeze, validate and judge a call. It runs in the caller's thread."""

import hashlib
import itertools
import os
import posixpath
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from plugbay.calls import Ended, Plan, Receipt, Request, Status
from plugbay.dispatch import inputs, views
from plugbay.dispatch.call import Call, Step
from plugbay.dispatch.documents import DocumentSource, Placing, snapshot
from plugbay.dispatch.fences import Fences, cancelled
from plugbay.dispatch.inputs import Arguments, StrPath
from plugbay.dispatch.targets import Target, Targets
from plugbay.errors import PlugbayError
from plugbay.hooks import Ask, Deny
from plugbay.journal import rows
from plugbay.journal.scopes import Scope, check_name
from plugbay.journal.spool import Spool
from plugbay.trust.reviews import Reviews
from plugbay_abi import ToolError, values


class Admission:
    def __init__(
        self,
        targets: Targets,
        fences: Fences,
        policy: Callable[[Request], list[Any]],
        hidden: Callable[[], tuple[Path, ...]],
        reviews: Reviews,
    ) -> None:
        self._reviews = reviews
        self._hidden = hidden
        self._targets = targets
        self._fences = fences
        self._policy = policy
        self._id_tag = os.urandom(4).hex()
        self._numbers = itertools.count()

    def admit(
        self,
        scope: Scope,
        tool: str,
        arguments: Arguments,
        records: Iterable[dict[str, Any]] | None,
        documents: Iterable[DocumentSource] | None,
        call_id: str | None,
        conversation: str | None,
        timeout: float | None,
    ) -> Call:
        """A call with a target can run, one with a refusal cannot, and one with neither repeats."""
        call = self._begin(scope, tool, call_id, conversation, timeout)
        raw = frozen = frozen_records = records_digest = b""
        try:
            raw = inputs.raw_text(arguments)
            value, frozen = inputs.freeze_arguments(arguments, raw)
            # A repeat is compared with its first time, whatever is installed by now.
            first = rows.find(scope, call.request.key) if call_id is not None else None
            target = None if first else self._targets.find(tool)
            if is_script := bool(target and target.launch):
                inputs.check_command(value, records is not None)
            elif first and documents:
                is_script = first.request(scope).script and inputs.is_command(value)
            inputs.check("invalid_arguments", target.input if target else None, value)
            if records is not None:
                validator = target.records if target else None
                frozen_records, records_digest = inputs.freeze_records(records, validator)
            self._digest(call, value, records_digest, documents, is_script)
            if target:
                _aim(call, target, timeout, frozen, raw, frozen_records)
                if target.plan:
                    _freeze_plan(call, _planned(target.plan, call.request))
                self._judge(call)
        except Ended as refusal:
            call.refusal = refusal
        if not call.target:
            call.request = call.request._replace(frozen_arguments=frozen, frozen_raw=raw)
        return call

    def admit_run(
        self,
        scope: Scope,
        skill: str,
        script: StrPath,
        args: Iterable[StrPath],
        files: Iterable[DocumentSource] | None,
        stdin: bytes | str | None,
        call_id: str | None,
        conversation: str | None,
        timeout: float | None,
        by_model: bool,
    ) -> Call:
        """As `admit`, for any script of a skill."""
        script = os.fspath(script) if isinstance(script, os.PathLike) else script
        check_name("skill", skill)
        check_name("script", script)
        ref, slash, name = skill.partition("/")
        call = self._begin(scope, f"{ref}/run", call_id, conversation, timeout)
        asked = f"{ref.partition('@')[0]}{slash}{name}/./{posixpath.normpath(script)}"
        call.request, frozen = call.request._replace(tool=asked), b""
        try:
            value, frozen, stdin = inputs.freeze_command(args, stdin)
            first = call_id is not None and rows.find(scope, call.request.key)
            target = None if first else self._targets.find_script(skill, script)
            self._digest(call, value, hashlib.sha256(stdin).digest(), files, True)
            if target:
                _aim(call, target, timeout, frozen, b"", b"", stdin)
                if by_model:
                    self._ask_for_review(call, target)
                self._judge(call)
        except Ended as refusal:
            call.refusal = refusal
        if not call.target:
            call.request = call.request._replace(frozen_arguments=frozen)
        return call

    def admit_answer(
        self,
        scope: Scope,
        call_id: str,
        answer: Arguments,
        conversation: str | None = None,
        step: int | None = None,
        *,
        or_join: bool = False,
        relayed: bool = False,
    ) -> Call:
        """The next step of a pending call. It runs the bytes that were recorded.

        If another answer came first this one is refused or, with `or_join`, gets its receipt.
        """
        row = rows.find_in(scope, call_id, conversation)
        try:
            pending = row.receipt(scope) if row else None
            waits = pending and pending.status is Status.PENDING and not (or_join and pending.view)
            if row is None or pending is None or not (waits or or_join):
                raise not_pending(call_id)
            if pending.request.relay and not relayed:
                message = "a server asked for this call, so only that server can answer it"
                raise Ended("needs_authority", message, "Use `plugbay cloud`, or cancel it.")
            value = views.checked_answer(pending, answer, step) if waits else {}
            if value.get("approved") and self._targets.is_elsewhere(pending.request):
                message = f"{pending.tool} belongs to a provider that this host does not have"
                raise Ended("provider_missing", message, "Approve it in the program that has it.")
        except Ended as refusal:
            call = self._begin(scope, row.tool[:256] if row else "(answer)", call_id, None, None)
            call.refusal = refusal
            return call
        call = Call(scope, pending.request, self._fences, b"")
        if not waits:
            call.joins = True
            return call
        call.step = Step(row, pending, row.open_receipt(scope), value, or_join)
        try:
            self._aim_again(call, pending)
        except Ended as refusal:
            call.refusal = refusal
        return call

    def _aim_again(self, call: Call, pending: Receipt) -> None:
        request = call.request
        call.target = self._targets.find_again(request)
        if set(call.target.grants) != set(request.grants):
            raise cancelled("revoked", "the package's grants changed while the call waited")
        self._judge(call)
        if pending.view and not pending.approved and (call.ask or call.target.risk == "high"):
            raise cancelled("revoked", "the call would now need an approval, which it never had")
        if request.by_model and _is_own_script(call.target):
            call.on_approved = partial(self._reviews.add, request)

    def _ask_for_review(self, call: Call, target: Target) -> None:
        """What a library's module does depends on its arguments, so that is asked each time."""
        call.request = call.request._replace(by_model=True)
        if not (_is_own_script(target) and self._reviews.has(call.request)):
            assert target.launch is not None
            call.ask = f"a model asks to run {target.name}, which needs a person's review"
            _freeze_plan(call, Plan(target.launch.text()))

    def _begin(
        self,
        scope: Scope,
        tool: str,
        call_id: str | None,
        conversation: str | None,
        timeout: float | None,
    ) -> Call:
        check_name("tool", tool)
        if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
            message = f"timeout must be seconds above 0, not {timeout!r}"
            raise PlugbayError("invalid_option", message)
        at = time.time_ns() // 1000
        if call_id is None:
            # In time order, so that the journal's index grows at one end.
            call_id = f"{at:x}{self._id_tag}{next(self._numbers):x}"
        else:
            check_name("call_id", call_id)
        if conversation is not None:
            check_name("conversation", conversation)
        pin = ""
        if "@" in tool:
            ref, slash, name = tool.rpartition("/")
            package, _, pin = ref.partition("@")
            tool = package + slash + name
        rung = self._fences.bell[:]
        track, account, key = scope.track, scope.account, scope.prefix + call_id
        epoch, stops = self._fences.current(track, account, conversation)
        request = Request(call_id, track, account, key, conversation, tool, at, epoch, stops)
        call = Call(scope, request, self._fences, rung)
        call.pin = pin
        return call

    def _digest(
        self,
        call: Call,
        arguments: dict[str, Any],
        bulk_digest: bytes,
        documents: Iterable[DocumentSource] | None,
        is_script: bool,
    ) -> None:
        """Snapshot the documents, and digest the inputs under the name that the caller used."""
        named = call.request.tool.encode(), inputs.canonical(arguments), bulk_digest
        digest = hashlib.sha256(b"%b\n%b\n%b" % named)
        if documents:
            call.spool = Spool(call.scope)
            placing = Placing(arguments.get("args", []), self._hidden()) if is_script else None
            try:
                snapshots = snapshot(documents, call.spool, placing)
            except BaseException:
                call.spool.discard()
                raise
            call.request = call.request._replace(documents=snapshots)
            digest.update(inputs.canonical([document.to_json() for document in snapshots]))
        call.inputs_digest = digest.digest()

    def _judge(self, call: Call) -> None:
        try:
            verdicts = self._policy(call.request)
        except Exception as error:
            message = f"a policy raised {type(error).__name__}: {error}"
            raise Ended("policy_error", message) from error
        for verdict in verdicts:
            if isinstance(verdict, Deny):
                raise Ended("denied", verdict.message, verdict.hint)
            if not isinstance(verdict, Ask):
                message = f"a policy returned {verdict!r:.60}"
                raise Ended("policy_error", message, "Return Deny, Ask or None.")
            call.ask = verdict.reason


def _is_own_script(target: Target) -> bool:
    return bool(target.launch and target.launch.source)


def _planned(plan: Callable[[Request], Plan], request: Request) -> Plan:
    try:
        return Plan(*values.freeze(list(plan(request)))[0])
    except ToolError as error:
        raise Ended(error.code, error.message, error.hint) from None
    except Exception as error:
        raise Ended("tool_error", f"{type(error).__name__}: {error}") from error


def _freeze_plan(call: Call, plan: Plan) -> None:
    call.request = call.request._replace(frozen_plan=values.dump(list(plan)))
    if plan.suggests and call.request.risk == "high":
        call.request = call.request._replace(risk="medium")


def call_digest(package_digest: str, inputs_digest: bytes) -> str:
    return hashlib.sha256(package_digest.encode() + inputs_digest).hexdigest()


def not_pending(call_id: str) -> Ended:
    return Ended(
        "not_pending", f"no call {call_id!r} of this account, track and conversation is waiting"
    )


def _aim(
    call: Call,
    target: Target,
    timeout: float | None,
    arguments: bytes,
    raw: bytes,
    records: bytes,
    stdin: bytes = b"",
) -> None:
    package, begun = target.package, call.request
    limit = package.limits.timeout_s
    call.target = target
    call.request = Request(
        *begun[:5],
        target.name,
        *begun[6:9],
        package.version,
        package.digest,
        call_digest(package.digest, call.inputs_digest),
        target.risk,
        target.outside_effects,
        float(min(timeout, limit) if timeout else limit),
        begun.documents,
        arguments,
        raw,
        records,
        target.launch is not None,
        stdin,
        target.grants,
    )
