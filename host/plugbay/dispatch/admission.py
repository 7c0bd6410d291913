"""Admission: freeze, validate and judge a call. It runs in the caller's thread."""

import functools
import hashlib
import itertools
import os
import posixpath
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from plugbay.calls import Ended, Request, Status
from plugbay.dispatch import inputs
from plugbay.dispatch.call import Call
from plugbay.dispatch.documents import DocumentSource, Placing, snapshot
from plugbay.dispatch.fences import Fences
from plugbay.dispatch.inputs import Arguments, StrPath
from plugbay.dispatch.targets import Target, Targets
from plugbay.errors import PlugbayError
from plugbay.hooks import Ask, Deny
from plugbay.journal import rows
from plugbay.journal.scopes import Scope, check_name
from plugbay.journal.spool import Spool
from plugbay.validation import Validator

_ANSWER = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}},
    "required": ["approved"],
    "additionalProperties": False,
}


class Admission:
    def __init__(
        self,
        targets: Targets,
        fences: Fences,
        policy: Callable[..., list[Any]],
        hidden: tuple[Path, ...],
    ) -> None:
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
        *,
        or_join: bool = False,
    ) -> Call:
        """The next step of a pending call. It runs the bytes that were recorded.

        If another answer came first this one is refused or, with `or_join`, gets its receipt.
        """
        row = rows.find_in(scope, call_id, conversation)
        try:
            approved = _approval(answer)
            if row is None or (row.status != Status.PENDING and not or_join):
                raise not_pending(call_id)
        except Ended as refusal:
            call = self._begin(scope, row.tool[:256] if row else "(answer)", call_id, None, None)
            call.refusal = refusal
            return call
        call = Call(scope, row.request(scope), self._fences, b"")
        call.approved, call.or_join = approved, or_join
        try:
            call.target = self._targets.find_again(call.request)
            self._judge(call)
        except Ended as refusal:
            call.refusal = refusal
        return call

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
            placing = Placing(arguments.get("args", []), self._hidden) if is_script else None
            snapshots = snapshot(documents, call.spool, placing)
            call.request = call.request._replace(documents=snapshots)
            digest.update(inputs.canonical([document.to_json() for document in snapshots]))
        call.inputs_digest = digest.digest()

    def _judge(self, call: Call) -> None:
        try:
            verdicts = self._policy(request=call.request)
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


@functools.cache
def _answer_validator() -> Validator:
    return Validator(_ANSWER)


def _approval(answer: Arguments) -> bool:
    try:
        value, _ = inputs.freeze_arguments(answer, inputs.raw_text(answer))
        inputs.check("invalid_answer", _answer_validator(), value)
    except Ended as refusal:
        hint = 'Answer {"approved": true} or {"approved": false}.'
        raise Ended("invalid_answer", refusal.error.message, hint) from None
    return bool(value["approved"])


def call_digest(package_digest: str, inputs_digest: bytes) -> str:
    return hashlib.sha256(package_digest.encode() + inputs_digest).hexdigest()


def not_pending(call_id: str) -> Ended:
    return Ended("not_pending", f"no call {call_id!r} is waiting for an answer on this track")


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
        target.tool.risk,
        target.outside_effects,
        float(min(timeout, limit) if timeout else limit),
        begun.documents,
        arguments,
        raw,
        records,
        target.launch is not None,
        stdin,
    )
