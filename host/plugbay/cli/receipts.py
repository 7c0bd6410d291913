"""Showing a receipt, and saving its documents."""

import hashlib
import os
import shlex
import sys
from pathlib import Path
from typing import Any, NoReturn

import orjson

from plugbay import Document, PlugbayError, Receipt, Status
from plugbay.calls import make_folder
from plugbay.cli import output
from plugbay.cli.shared import Exit

_RECORDS_SHOWN = 20
_COLUMNS_SHOWN = 12
_NAMES_SHOWN = 5
_OF_AN_ANSWER = "invalid_answer", "stale_answer", "needs_authority", "provider_missing"


def conclude(receipt: Receipt, out: Path | None, overwrite: bool, as_json: bool) -> NoReturn:
    if out:
        save_documents(receipt, out, overwrite)
    if as_json:
        output.json_line(receipt.to_json())
    else:
        show(receipt, out)
    by_status = Exit.__members__.get(receipt.status.name, Exit.PENDING)
    sys.exit(Exit.FAILED if receipt.exit_code else by_status)


def show(receipt: Receipt, out: Path | None) -> None:
    """The value goes to stdout, so that it can be piped."""
    if receipt.logs:
        output.say(receipt.logs.rstrip("\n"), err=True, dim=True)
    if receipt.traceback:
        output.say(receipt.traceback.rstrip("\n"), err=True, dim=True)
    if receipt.request.script:
        output.raw(receipt.stdout)
        output.raw(receipt.stderr, err=True)
    elif receipt.status is Status.COMPLETED:
        output.say(output.pretty(receipt.value))
    if receipt.records:
        show_records(receipt.records)
    for document in receipt.documents:
        where = f"saved as {out / document.name}" if out else "save it with --out DIR"
        output.say(f"document {document.name} ({document.size:,} bytes): {where}", err=True)
    for note in left_behind(receipt):
        output.say(note, err=True)
    for name, steps in (("done", receipt.done), ("not done", receipt.undone)):
        if steps:
            output.say(f"{name}: {', '.join(steps)}", err=True)
    output.say(f"call {receipt.id}: {_state(receipt)}", err=True, dim=True)
    if receipt.error:
        output.say(str(receipt.error), err=True, fg="red")


def _state(receipt: Receipt) -> str:
    if receipt.error and receipt.error.code in _OF_AN_ANSWER:
        return "the answer is refused, and it is still pending"
    ran = f" in {receipt.duration_ms:.1f} ms" if receipt.duration_ms else ""
    exited = f", with exit code {receipt.exit_code}" if receipt.exit_code else ""
    return f"{receipt.status}{' (replayed)' if receipt.replayed else ran}{exited}"


def show_records(records: list[dict[str, Any]], *, err: bool = True) -> None:
    shown = records[:_RECORDS_SHOWN]
    names = list(dict.fromkeys(name for record in shown for name in record))[:_COLUMNS_SHOWN]
    rows = [[_cell(record.get(name, "")) for name in names] for record in shown]
    output.table(names, rows, err=err)
    if len(records) > len(shown):
        output.say(f"… {len(records):,} records in all; --json prints every one", err=err)


def left_behind(receipt: Receipt) -> list[str]:
    """What a script did that no saved document shows."""
    kinds = (
        ("it deleted its copy of {}", receipt.deleted),
        ("not returned, as only regular files with plain names are: {}", receipt.skipped),
    )
    return [text.format(listed(names)) for text, names in kinds if names]


def listed(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more


def how_to_save(receipt: Receipt) -> str:
    scope = f"--track {receipt.track} --account {shlex.quote(receipt.request.account)}"
    scope = "" if scope == "--track local --account default" else f" {scope}"
    return f"`plugbay journal show {shlex.quote(receipt.id)}{scope} --out DIR` saves its documents."


def save_documents(receipt: Receipt, out: Path, overwrite: bool) -> None:
    documents = [each for each in receipt.documents if not _is_saved(each, out / each.name)]
    try:
        for path in () if overwrite else (out / document.name for document in documents):
            if os.path.lexists(path):
                raise FileExistsError(f"{path} already exists, and --overwrite was not given")
        for name, mode in sorted(receipt.folders.items()):
            make_folder(out, name, mode)
        for document in documents:
            document.save(out, overwrite=True)
    except OSError as error:
        hint = f"The call {receipt.status} and nothing is lost: {how_to_save(receipt)}"
        raise PlugbayError("not_saved", str(error), hint) from None


def digest_of(path: Path) -> str | None:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_saved(document: Document, path: Path) -> bool:
    if digest_of(path) != document.sha256:
        return False
    return document.mode is None or not (document.mode ^ path.stat().st_mode) & 0o700


def _cell(value: Any) -> str:
    text = value if isinstance(value, str) else orjson.dumps(value).decode()
    return text if len(text) <= 40 else text[:39] + "…"
