"""Cases: calls and their expected receipts, as JSON files in a package's `cases` folder."""

import base64
import codecs
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plugbay import PlugbayError, Status, Validator
from plugbay.authoring import comparing
from plugbay.records import read_records
from plugbay_abi import limits, values

FOLDER = "cases"

Json = dict[str, Any]


def _object(**properties: Any) -> Json:
    return {"type": "object", "properties": properties, "additionalProperties": False}


_TEXT, _OBJECT = {"type": "string"}, {"type": "object"}
_OBJECTS = {"type": "array", "items": _OBJECT}
_DOCUMENT = _object(name=_TEXT, file=_TEXT, text=_TEXT) | {
    "type": ["string", "object"],
    "required": ["name"],
    "minProperties": 2,
    "maxProperties": 2,
}
_EXPECT = _object(
    status={"enum": [status.value for status in Status]},
    value=True,
    error=_TEXT,
    records=_OBJECTS,
    documents=_OBJECT | {"additionalProperties": {"type": ["string", "null"]}},
    store=_OBJECT,
    exit_code={"type": "integer"},
    stdout=_TEXT,
)
_EITHER = {
    "description": _TEXT,
    "documents": {"type": "array", "items": _DOCUMENT},
    "approve": {"type": "boolean"},
    "expect": _EXPECT,
}
_CALL = _object(
    tool=_TEXT,
    arguments=_OBJECT,
    records=_OBJECTS | {"type": ["array", "string"]},
    answers=_OBJECTS,
    **_EITHER,
) | {"required": ["tool"]}
_RUN = _object(
    script=_TEXT, skill=_TEXT, args={"type": "array", "items": _TEXT}, stdin=_TEXT, **_EITHER
)


@dataclass(frozen=True)
class Step:
    """One call. `params` are the bridge's, but for the package's name and the scope."""

    params: Json
    expect: Json
    approve: bool = True
    answers: tuple[Json, ...] = ()


def files(root: Path) -> list[Path]:
    return sorted((root / FOLDER).glob("*.[jJ][sS][oO][nN]"))


def load(file: Path, tools: Json) -> list[Step]:
    """`tools` has each tool's schemas, which type the cells of a records file."""
    where = f"{FOLDER}/{file.name}"
    try:
        content = _read(file.parent, file.name, limits.VALUE_BYTES)
        data = values.parse(content.removeprefix(codecs.BOM_UTF8))
        if data == []:
            raise ValueError("it has no call")
        listed = list(enumerate(data)) if isinstance(data, list) else [(None, data)]
        for index, entry in listed:
            schema = _RUN if isinstance(entry, dict) and "script" in entry else _CALL
            if violation := Validator(schema).violation(entry, () if index is None else (index,)):
                raise ValueError(f"{violation}. {violation.hint}".strip())
        return [_step(entry, file.parent, tools) for _, entry in listed]
    except (OSError, ValueError, values.InexactValue, PlugbayError) as error:
        raise PlugbayError("invalid_case", f"{where}: {error}") from None


def _step(entry: Json, folder: Path, tools: Json) -> Step:
    params: Json = {
        key: entry[key] for key in ("tool", "arguments", "script", "skill", "args") if key in entry
    }
    documents = [_document(each, folder) for each in entry.get("documents", ())]
    params["files" if "script" in entry else "documents"] = documents
    if "stdin" in entry:
        params["stdin"] = base64.b64encode(entry["stdin"].encode()).decode()
    if "tool" in entry and entry["tool"] not in tools:
        raise ValueError(
            f"/tool: there is no {entry['tool']!r}, only {', '.join(tools) or 'scripts'}"
        )
    if isinstance(records := entry.get("records"), str):
        records = read_records(_inside(folder, records), tools[entry["tool"]]["records"]).records
    if records is not None:
        params["records"] = records
    expect = dict(entry.get("expect", {}))
    if "documents" in expect:
        expect["documents"] = {
            name: comparing.ANYTHING if path is None else comparing.essence(_read(folder, path))
            for name, path in expect["documents"].items()
        }
    if not expect.keys() & {"status", "error"}:
        expect["status"] = "completed"
    return Step(params, expect, entry.get("approve", True), tuple(entry.get("answers", ())))


def _document(entry: str | Json, folder: Path) -> Json:
    entry = {"name": Path(entry).name, "file": entry} if isinstance(entry, str) else entry
    data = entry["text"].encode() if "text" in entry else _read(folder, entry["file"])
    document: Json = {"name": entry["name"], "base64": base64.b64encode(data).decode()}
    if "file" in entry and (folder / entry["file"]).stat().st_mode & 0o100:
        document["mode"] = 0o755
    return document


def _inside(folder: Path, name: str) -> Path:
    """A stranger's case must not hand one of this machine's files to their package."""
    path = (folder / name).resolve()
    if not path.is_relative_to(folder.parent.resolve()):
        raise ValueError(f"{name} lies outside the package")
    if not path.is_file():
        raise ValueError(f"there is no file {name}, counted from {FOLDER}/")
    return path


def _read(folder: Path, name: str, most: int = 128 * limits.MIB) -> bytes:
    if (path := _inside(folder, name)).stat().st_size > most:
        raise ValueError(f"{name} is over {most // limits.MIB} MiB")
    return path.read_bytes()
