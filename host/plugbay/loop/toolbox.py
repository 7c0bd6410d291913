"""How a model's call becomes an order."""

from typing import Any

from plugbay.calls import Document
from plugbay.errors import PlugbayError
from plugbay.loop import results
from plugbay.loop.history import History
from plugbay.loop.offers import CALL, READ, VALIDATORS, Offers
from plugbay.loop.orders import Order
from plugbay.loop.track import Track
from plugbay.models import ToolCall
from plugbay_abi import values
from plugbay_abi.limits import VALUE_BYTES


class Toolbox:
    def __init__(self, track: Track, offers: Offers) -> None:
        self.offers = offers
        self._track = track

    def order(self, asked: ToolCall, history: History) -> Order | str:
        """Or text that needs no call. Raises `PlugbayError` if it can be neither."""
        raw = asked.arguments if asked.arguments.strip() else "{}"
        if asked.name not in VALIDATORS:
            return self._call(asked.name, raw, [], None)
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
            return self._call(given["tool"], given.get("arguments", {}), files, table)
        skill, stdin = self._skill(given["skill"]), given.get("stdin", "").encode()
        args = given.get("args", [])
        return Order(skill, args, files, script=given["script"], stdin=stdin, by_model=True)

    def _call(
        self, name: str, arguments: Any, files: list[Any], table: Document | None
    ) -> Order | str:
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
        return Order(tool, arguments, files, records, table)

    def _read(self, given: dict[str, Any], history: History) -> str:
        if listing := self.offers.listings.get(given.get("result", "")):
            return listing()
        if "document" not in given:
            if not (receipt := self._track.receipt(given.get("result") or "-")):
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
        call_id, side = history.documents.get(name, ("-", ""))
        if receipt := self._track.receipt(call_id):
            for document in receipt.request.documents if side == "in" else receipt.documents:
                if document.name == name:
                    return document
        hint = f"There are: {', '.join(list(history.documents)[-20:]) or 'none'}."
        raise PlugbayError("invalid_document", f"there is no document {name[:80]!r}", hint)

    def _skill(self, ref: str) -> str:
        package, exact = self._track.skill(ref)
        if package not in self.offers.packages:
            raise PlugbayError("unknown_skill", f"there is no skill {ref}")
        return exact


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
