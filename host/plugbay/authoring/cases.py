"""Cases: calls and their expected receipts, as JSON files in a package's `cases` folder."""

import base64
import codecs
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plugbay import PlugbayError, Status, Validator
from plugbay.authoring import comparing, manifests
from plugbay.records import read_records
from plugbay_abi import limits, values
from plugbay_abi.shapes import FLAG, INTEGER, TEXT, array, closed

FOLDER, DATA = "cases", "files"

Json = dict[str, Any]

_OBJECT = {"type": "object"}
_OBJECTS = array(_OBJECT)
_DOCUMENT = closed(name=TEXT, file=TEXT, text=TEXT) | {
    "type": ["string", "object"],
    "required": ["name"],
    "minProperties": 2,
    "maxProperties": 2,
}
_EXPECT = closed(
    status={"enum": [status.value for status in Status]},
    value=True,
    error=TEXT,
    records=_OBJECTS,
    documents=_OBJECT | {"additionalProperties": {"type": ["string", "null"]}},
    store=_OBJECT,
    exit_code=INTEGER,
    stdout=TEXT,
)
_EITHER = {
    "description": TEXT,
    "documents": array(_DOCUMENT),
    "approve": FLAG,
    "expect": _EXPECT,
}
_CALL = closed(
    tool=TEXT,
    arguments=_OBJECT,
    records=_OBJECTS | {"type": ["array", "string"]},
    answers=_OBJECTS,
    **_EITHER,
) | {"required": ["tool"]}
_RUN = closed(script=TEXT, skill=TEXT, args=array(TEXT), stdin=TEXT, **_EITHER)


@dataclass(frozen=True)
class Step:
    """One call. `params` are the bridge's, but for the package's name and the scope."""

    params: Json
    expect: Json
    approve: bool = True
    answers: tuple[Json, ...] = ()


def is_package(folder: Path) -> bool:
    return any((folder / file.partition("/")[0]).exists() for file in manifests.FILES)


def holds_skills(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in ("*/SKILL.md", "skills/*/SKILL.md"))


def owner(path: Path) -> Path | None:
    """The package or skill in whose `cases` folder `path` lies."""
    homes = (folder.parent for folder in path.parents if folder.name == FOLDER)
    return next((home for home in homes if is_package(home) or holds_skills(home)), None)


def is_case(file: Path, home: Path) -> bool:
    parts = file.relative_to(home / FOLDER).parts
    is_hidden = any(part.startswith(".") for part in parts)
    return not is_hidden and parts[0] != DATA and bool(re.search(r"(?i)\.json(?!l)", file.name))


def files(root: Path) -> list[Path]:
    """The package's own, and its skills'."""
    homes = {root, *(file.parent for file in root.rglob("SKILL.md"))}
    found = ((file, home) for home in homes for file in (home / FOLDER).rglob("*"))
    return sorted({file for file, home in found if file.is_file() and is_case(file, home)})


def load(file: Path, root: Path, tools: Json) -> list[Step]:
    """`tools` has each tool's schemas, which type the cells of a records file."""
    place, home = _Place(root.resolve(), file.parent), owner(file) or root
    try:
        content = place.read(file.name, limits.VALUE_BYTES)
        data = values.parse(content.removeprefix(codecs.BOM_UTF8))
        if data == []:
            raise ValueError("it has no call")
        entries = data if isinstance(data, list) else [data]
        for index, entry in enumerate(entries):
            _check(entry, (index,) if entries is data else ())
            if home != root:
                _place_in_skill(entry, home.name, tools)
        return [_step(entry, place, tools) for entry in entries]
    except (OSError, ValueError, values.InexactValue, PlugbayError) as error:
        raise PlugbayError("invalid_case", f"{file.relative_to(root)}: {error}") from None


def _check(entry: Any, place: tuple[int, ...]) -> None:
    keys = set(entry) if isinstance(entry, dict) else set()
    if violation := Validator(_RUN if "script" in keys else _CALL).violation(entry, place):
        hint = violation.hint
        if isinstance(entry, dict) and keys.isdisjoint({"tool", "script", "expect"}):
            hint = f"A file that is no case belongs in {FOLDER}/{DATA}/."
        raise ValueError(f"{violation}. {hint}".strip())


def _place_in_skill(entry: Json, skill: str, tools: Json) -> None:
    """A skill's own case need not name the skill."""
    if "script" in entry:
        entry.setdefault("skill", skill)
    elif entry["tool"] not in tools and f"{skill}.{entry['tool']}" in tools:
        entry["tool"] = f"{skill}.{entry['tool']}"


def _step(entry: Json, place: "_Place", tools: Json) -> Step:
    params: Json = {
        key: entry[key] for key in ("tool", "arguments", "script", "skill", "args") if key in entry
    }
    documents = [_document(each, place) for each in entry.get("documents", ())]
    params["files" if "script" in entry else "documents"] = documents
    if "stdin" in entry:
        params["stdin"] = base64.b64encode(entry["stdin"].encode()).decode()
    if "tool" in entry and entry["tool"] not in tools:
        raise ValueError(
            f"/tool: there is no {entry['tool']!r}, only {', '.join(tools) or 'scripts'}"
        )
    if isinstance(records := entry.get("records"), str):
        records = read_records(place.path(records), tools[entry["tool"]]["records"]).records
    if records is not None:
        params["records"] = records
    expect = dict(entry.get("expect", {}))
    if "documents" in expect:
        expect["documents"] = {
            name: comparing.ANYTHING if path is None else comparing.essence(place.read(path))
            for name, path in expect["documents"].items()
        }
    if not expect.keys() & {"status", "error"}:
        expect["status"] = "completed"
    return Step(params, expect, entry.get("approve", True), tuple(entry.get("answers", ())))


def _document(entry: str | Json, place: "_Place") -> Json:
    entry = {"name": Path(entry).name, "file": entry} if isinstance(entry, str) else entry
    data = entry["text"].encode() if "text" in entry else place.read(entry["file"])
    document: Json = {"name": entry["name"], "base64": base64.b64encode(data).decode()}
    if "file" in entry and place.path(entry["file"]).stat().st_mode & 0o100:
        document["mode"] = 0o755
    return document


@dataclass(frozen=True)
class _Place:
    root: Path
    folder: Path

    def path(self, name: str) -> Path:
        """A stranger's case must not hand one of this machine's files to their package."""
        path = (self.folder / name).resolve()
        if not path.is_relative_to(self.root):
            raise ValueError(f"{name} lies outside the package")
        if not path.is_file():
            raise ValueError(f"there is no file {name}, counted from the case's folder")
        return path

    def read(self, name: str, most: int = 128 * limits.MIB) -> bytes:
        if (path := self.path(name)).stat().st_size > most:
            raise ValueError(f"{name} is over {most // limits.MIB} MiB")
        return path.read_bytes()
