"""`plugbay.Cloud`."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from typing import Any, Self

import orjson

from plugbay import calls
from plugbay.calls import CallError, Ended, Receipt, Status
from plugbay.cloud import enrolment
from plugbay.cloud.link import patiently, quote
from plugbay.cloud.sign_in import SignIn
from plugbay.dispatch import inputs as freezing
from plugbay.dispatch import views
from plugbay.dispatch.documents import DocumentSource, Placing
from plugbay.dispatch.inputs import Arguments, StrPath
from plugbay.errors import PlugbayError
from plugbay.host import Host
from plugbay.loop.ids import new_id
from plugbay.loop.orders import Order
from plugbay.relay import documents, inputs, receipts
from plugbay.relay.documents import Json

# What a server refuses a call or an answer for. Each comes back as a receipt, as from a host.
_OF_THE_CALL = """call_conflict unknown_package unknown_skill ambiguous_skill package_not_allowed
    invalid_document too_large request_too_large storage_full not_pending invalid_answer
    stale_answer forbidden""".split()  # noqa: SIM905
_INLINE_RECORDS = 512 * 1024  # Below this, an upload saves little and adds round trips.


class Cloud:
    """A client of a server, with `Host`'s verbs for calls. Threads may share it.

    Give it a host whose `account` is signed in, or a `SignIn`. With no `device`, calls go to that
    host's own if it has enrolled, and else to the account's only one.
    """

    def __init__(
        self, source: Host | SignIn, *, account: str = "default", device: str | None = None
    ) -> None:
        self._host = source if isinstance(source, Host) else None
        self._sign_in = SignIn.require(source, account) if isinstance(source, Host) else source
        self._account, self._device = account, device
        self._own: tuple[bytes, str | None] = b"", None
        self._link = self._sign_in.link()

    def request(self, method: str, path: str, body: Any = None) -> Any:
        """Any JSON endpoint, by its path under /v1/. Raises `PlugbayError` for a refusal."""
        return self._link.ask(method, path.removeprefix("/v1/"), body)

    def call(
        self,
        tool: str,
        arguments: Arguments = None,
        *,
        records: Iterable[dict[str, Any]] | None = None,
        documents: Iterable[DocumentSource] | None = None,
        conversation: str | None = None,
        call_id: str | None = None,
        timeout: float | None = None,
    ) -> Receipt:
        """As `Host.call`. It waits for a device that is offline."""

        def frozen() -> Json:
            order = Order(tool, _text(arguments), records=self._records(records, conversation))
            return inputs.of(order, self.send(documents, conversation))

        return self._relay(tool, frozen, call_id, conversation, timeout)

    def run(
        self,
        skill: str,
        script: StrPath,
        args: Iterable[StrPath] = (),
        *,
        files: Iterable[DocumentSource] | None = None,
        stdin: bytes | str | None = b"",
        conversation: str | None = None,
        call_id: str | None = None,
        timeout: float | None = None,
        by_model: bool = False,
    ) -> Receipt:
        """As `Host.run`."""

        def frozen() -> Json:
            command, _, data = freezing.freeze_command(args, stdin)
            given = os.fspath(script), None if stdin is None else data, by_model
            placing = Placing(command["args"], self._host._core.home.hidden() if self._host else ())
            order = Order(skill, command["args"], (), None, None, *given)
            return inputs.of(order, self.send(files, conversation, placing))

        return self._relay(skill, frozen, call_id, conversation, timeout)

    def answer(self, call_id: str, answer: Arguments, *, step: int | None = None) -> Receipt:
        """As `Host.answer`. Only an approver can approve."""
        try:
            receipt = self._settled(self._answer(call_id, answer, step, 30))
        except (Ended, PlugbayError) as error:
            return self._refused("(answer)", call_id, error)
        if (
            receipt.status is Status.PENDING
            and receipt.error
            and receipt.error.code == "invalid_answer"
        ):
            return self._refused(receipt.tool, call_id, Ended(**vars(receipt.error)))
        return receipt

    def receipt(self, call_id: str) -> Receipt | None:
        """The call as it stands, or None if the server does not have it."""
        call = self._unless_unknown("GET", f"calls/{quote(call_id)}")
        return call and self.to_receipt(call)

    def cancel(self, call_id: str) -> bool:
        """False if there is no such call, or it has ended."""
        outcome = self._unless_unknown("POST", f"calls/{quote(call_id)}/cancel")
        return bool(outcome and outcome["done"])

    def close(self) -> None:
        self._link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def post_answer(self, call_id: str, answer: Arguments, step: int | None) -> None:
        """Without waiting for the device, so what it would refuse is raised here."""
        try:
            if (pending := self.receipt(call_id)) and pending.status is Status.PENDING:
                views.checked_answer(pending, answer, step)
        except Ended as ended:
            raise PlugbayError(**vars(ended.error)) from None
        self._answer(call_id, answer, step, 0)

    def _answer(self, call_id: str, answer: Arguments, step: int | None, wait_s: int) -> Any:
        try:
            body = {"answer": _text(answer), "step": step}
        except Ended as ended:
            raise PlugbayError("invalid_answer", ended.error.message, ended.error.hint) from None
        return self.request("POST", f"calls/{quote(call_id)}/answer?wait={wait_s}", body)

    def send(
        self,
        sources: Iterable[DocumentSource] | None,
        conversation: str | None,
        placing: Placing | None = None,
    ) -> list[Json]:
        upload = functools.partial(self._link.upload, "documents", conversation)
        return documents.send(sources, placing, upload) if sources else []

    def download(self, upload: str) -> Iterator[bytes]:
        return self._link.download(f"documents/{quote(upload)}")

    def to_receipt(self, call: Json) -> Receipt:
        return receipts.from_json(call, self._account, self.download)

    def _records(self, records: Iterable[dict[str, Any]] | None, conversation: str | None) -> Any:
        """Many go as an upload, which the server does not parse and the device reads in batches."""
        if records is None:
            return None
        frozen, _ = freezing.freeze_records(records, None)
        if len(frozen) > _INLINE_RECORDS:
            upload = functools.partial(self._link.upload, "documents", conversation, [frozen])
            return {"upload": patiently(upload)}
        return orjson.Fragment(b"[%b]" % b",".join(line[1:-2] for line in calls.lines(frozen)))

    def _relay(
        self,
        name: str,
        frozen: Callable[[], Json],
        call_id: str | None,
        conversation: str | None,
        timeout: float | None,
    ) -> Receipt:
        call_id = call_id or new_id("relay")
        more = {
            "id": call_id,
            "device": self._chosen(),
            "conversation": conversation,
            "timeout": timeout,
        }
        try:
            body = frozen() | {key: value for key, value in more.items() if value is not None}
            return self._settled(patiently(lambda: self.request("POST", "calls", body)))
        except (Ended, PlugbayError) as error:
            return self._refused(name, call_id, error)
        except KeyboardInterrupt:
            self.cancel(call_id)
            raise

    def _settled(self, call: Json) -> Receipt:
        replayed, path = call.get("replayed", False), f"calls/{quote(call['id'])}?wait=30"
        while call["status"] == Status.RUNNING:
            call = patiently(lambda: self.request("GET", path))
        return self.to_receipt(call | {"replayed": replayed})

    def _refused(self, name: str, call_id: str, error: Ended | PlugbayError) -> Receipt:
        if isinstance(error, PlugbayError) and error.code not in _OF_THE_CALL:
            raise error
        why = error.error if isinstance(error, Ended) else CallError(*error.args)
        known = {
            "id": call_id,
            "tool": name,
            "conversation": None,
            "time": datetime.now(UTC).isoformat(),
        }
        return self.to_receipt(receipts.made(Status.FAILED, why) | known)

    def _unless_unknown(self, method: str, path: str) -> Any:
        try:
            return patiently(lambda: self.request(method, path))
        except PlugbayError as error:
            if error.code != "unknown_call":
                raise
            return None

    def _chosen(self) -> str | None:
        if self._device or not self._host:
            return self._device
        if (rung := self._host._core.fences.bell[:]) != self._own[0]:
            if SignIn.read(self._host, self._account) != self._sign_in:
                raise PlugbayError(
                    "stale_epoch", "the account has signed in or out", "Make a new Cloud."
                )
            own = enrolment.read(self._host, self._account, self._sign_in)
            self._own = rung, own.id if own else None
        return self._own[1]


def _text(arguments: Arguments) -> str:
    raw = freezing.raw_text(arguments)
    if isinstance(arguments, str | bytes):
        with contextlib.suppress(UnicodeError):
            return raw.decode()
    return freezing.freeze_arguments(arguments, raw)[1].decode()
