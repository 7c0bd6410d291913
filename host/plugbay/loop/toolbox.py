"""How a model's call becomes the host's."""

import tempfile
from typing import Any

from plugbay.calls import Document, Receipt
from plugbay.dispatch.call import Call
from plugbay.errors import PlugbayError
from plugbay.host import Host
from plugbay.journal.scopes import Scope
from plugbay.loop import results
from plugbay.loop.history import History
from plugbay.loop.offers import CALL, READ, VALIDATORS, Offers
from plugbay.models import ToolCall
from plugbay_abi import values
from plugbay_abi.limits import VALUE_BYTES


class Toolbox:
    def __init__(self, host: Host, scope: Scope, conversation: str, offers: Offers) -> None:
        self.offers = offers
        self._host = host
        self._scope = scope
        self._conversation = conversation

    def admit(self, asked: ToolCall, history: History) -> Call | str:
        """The host's call, or text that needs none. Raises `PlugbayError` if it can be neither."""
        raw = asked.arguments if asked.arguments.strip() else "{}"
        if asked.name not in VALIDATORS:
            return self._call(asked.id, asked.name, raw, [], None)
        try:
            given = values.parse(raw.encode())
        except values.InexactValue as error:
            raise PlugbayError("invalid_arguments", str(error), error.hint) from None
        if violation := VALIDATORS[asked.name].violation(given):
            raise PlugbayError("invalid_arguments", str(violation), violation.hint)
        if asked.name == READ:
            return results.page(self._read(given, history), int(given.get("start", 0)))
        files = [
            self._document(each, history)
            if isinstance(each, str)
            else (each["name"], each["text"].encode())
            for each in given.get("files", given.get("documents", ()))
        ]
        if asked.name == CALL:
            table = (
                self._document(given["records_file"], history) if "records_file" in given else None
            )
            return self._call(asked.id, given["tool"], given.get("arguments", {}), files, table)
        skill = self._skill(given["skill"])
        command = skill, given["script"], given.get("args", []), files, given.get("stdin", "")
        return self._host._core.admission.admit_run(
            self._scope, *command, asked.id, self._conversation, None, True
        )

    def _call(
        self, call_id: str, name: str, arguments: Any, files: list[Any], table: Document | None
    ) -> Call | str:
        if name not in self.offers.names:
            raise PlugbayError(
                "unknown_tool", f"there is no tool {name[:80]!r}", "Use one that you were offered."
            )
        (tool, key), records = self.offers.names[name], None
        if listing := self.offers.listings.get(tool):
            return results.cut(listing(), tool)
        if tool == "plugbay/read_skill" and isinstance(
            ref := (_parsed(arguments) or {}).get("skill"), str
        ):
            self._skill(ref)
        if key:
            arguments, records = _split(arguments, key)
        if table and records is not None:
            raise PlugbayError("invalid_records", "give records or records_file, and not both")
        if table:
            records = self._records(table, tool)
        admit = self._host._core.admission.admit
        return admit(
            self._scope, tool, arguments, records, files, call_id, self._conversation, None
        )

    def _records(self, table: Document, tool: str) -> list[dict[str, Any]]:
        from plugbay.records import read_records

        declared = self._host.tools().get(tool)
        with tempfile.TemporaryDirectory(dir=self._host._core.home.scratch) as folder:
            try:
                return read_records(
                    table.save(folder), declared.records if declared else None
                ).records
            except PlugbayError as error:
                message = error.message.replace(f"{folder}/", "")
                raise PlugbayError(error.code, message, error.hint) from None

    def _read(self, given: dict[str, Any], history: History) -> str:
        if listing := self.offers.listings.get(given.get("result", "")):
            return listing()
        if "document" not in given:
            if not (receipt := self._receipt(given.get("result", ""))):
                raise PlugbayError(
                    "unknown_call", "give a document, or the id of one of your calls"
                )
            return results.whole(receipt)
        if (document := self._document(given["document"], history)).size > VALUE_BYTES:
            raise PlugbayError("too_large", f"{document.name} is over 32 MiB", "Give it to a tool.")
        try:
            return document.read_bytes().decode()
        except UnicodeError:
            raise PlugbayError(
                "not_text", f"{document.name} is not UTF-8 text", "Give it to a tool."
            ) from None

    def _document(self, name: str, history: History) -> Document:
        call_id, side = history.documents.get(name, ("", ""))
        if receipt := self._receipt(call_id):
            for document in receipt.request.documents if side == "in" else receipt.documents:
                if document.name == name:
                    return document
        hint = f"There are: {', '.join(list(history.documents)[-20:]) or 'none'}."
        raise PlugbayError("invalid_document", f"there is no document {name[:80]!r}", hint)

    def _receipt(self, call_id: str) -> Receipt | None:
        scope = {"track": self._scope.track, "account": self._scope.account}
        return self._host.receipt(call_id or "-", conversation=self._conversation, **scope)

    def _skill(self, ref: str) -> str:
        if not self.offers.has((skill := self._host.skill(ref)).package.name):
            raise PlugbayError("unknown_skill", f"there is no skill {ref}")
        return skill.ref


def _parsed(arguments: Any) -> dict[str, Any] | None:
    try:
        given = values.parse(arguments.encode()) if isinstance(arguments, str) else arguments
    except values.InexactValue:
        return None
    return given if isinstance(given, dict) else None


def _split(arguments: Any, key: str) -> tuple[Any, Any]:
    """Text that is not exact JSON stays as it is, for the host to refuse and record."""
    if not (given := _parsed(arguments)) or key not in given:
        return arguments, None
    if not isinstance(records := given.pop(key), list):
        raise PlugbayError("invalid_records", f"/{key}: expected an array of objects")
    return given, records
