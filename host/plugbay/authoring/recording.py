"""Turning a journaled call into a case."""

import re
from pathlib import Path

import orjson

from plugbay import Document, Package, PlugbayError, Receipt, Status
from plugbay.authoring.cases import DATA, FOLDER, Json
from plugbay.hooks import load_providers
from plugbay_abi import folders


def write_case(receipt: Receipt, root: Path, name: str | None) -> Path:
    """Write `cases/NAME.json`, with its documents in `cases/files/NAME/`. It replaces nothing."""
    name = name or re.sub(
        r"[^A-Za-z0-9]+", "-", f"{receipt.tool.rpartition('/')[2]}-{receipt.id[-8:]}"
    )
    if not re.fullmatch(r"\w[\w.-]{0,127}", name):
        raise PlugbayError("invalid_option", f"{name!r} is not a plain file name")
    if receipt.status is Status.RUNNING or (receipt.error and receipt.error.code == "call_pruned"):
        raise PlugbayError("invalid_case", f"the call {receipt.id} is still running, or was pruned")
    file, beside = root / FOLDER / f"{name}.json", root / FOLDER / DATA / name
    if file.exists() or beside.exists():
        raise PlugbayError("not_saved", f"there is already a case {name}", "Give another --name.")
    read = load_providers((), discover=True).hook.plugbay_read_package
    if not (package := read(root=root.resolve())):
        hint = "Name the package's folder with --into."
        raise PlugbayError("invalid_package", f"{root} holds no package", hint)
    case = _call(receipt, package)
    try:
        file.parent.mkdir(exist_ok=True)
        if inputs := [each for each in receipt.request.documents if each.kind != "folder"]:
            case["documents"] = [
                {"name": each.name, "file": _save(each, beside / f"in-{number}")}
                for number, each in enumerate(inputs, 1)
            ]
        case["expect"] = _expectation(receipt) | {
            "documents": {each.name: _save(each, beside / "out") for each in receipt.documents}
        }
        with file.open("xb") as written:
            written.write(
                orjson.dumps(case, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
            )
    except OSError as error:
        folders.remove(beside)
        raise PlugbayError("not_saved", str(error)) from None
    return file


def _call(receipt: Receipt, package: Package) -> Json:
    request = receipt.request
    owner, _, name = request.tool.partition("/")
    if owner.partition("@")[0] != package.name:
        message = f"the call was to {request.tool}, and this folder holds {package.name}"
        raise PlugbayError("invalid_case", message, "Name the package's folder with --into.")
    if not isinstance(arguments := request.arguments, dict):
        raise PlugbayError("invalid_case", "the call's arguments were not a JSON object")
    if any(document.kind == "link" for document in request.documents):
        raise PlugbayError("invalid_case", "the call was given a link, which a case cannot hold")
    denial = {"approve": False} if receipt.approved is False else {}
    if request.script and name not in package.tools:
        return _run(receipt, package, name) | denial
    if name not in package.tools and name.partition(".")[0] not in package.servers:
        raise PlugbayError("invalid_case", f"{package.name} has no tool or script {name}")
    more = {"records": request.records, "answers": [each["answer"] for each in receipt.answers]}
    return {"tool": name, "arguments": arguments} | {k: v for k, v in more.items() if v} | denial


def _run(receipt: Receipt, package: Package, path: str) -> Json:
    folder = package.skill_of(path)
    if not (skill := next((each for each in package.skills if each.folder == folder), None)):
        raise PlugbayError("invalid_case", f"no skill of {package.name} holds {path}")
    try:
        stdin = receipt.request.stdin.decode()
    except UnicodeError:
        raise PlugbayError(
            "invalid_case", "its stdin is not text, which a case's must be"
        ) from None
    script, args = path.removeprefix(f"{folder}/"), receipt.request.arguments["args"]
    return {"skill": skill.name, "script": script, "args": args} | (
        {"stdin": stdin} if stdin else {}
    )


def _expectation(receipt: Receipt) -> Json:
    shown = receipt.to_json()
    parts = ("exit_code", "stdout") if receipt.exit_code is not None else ("value", "records")
    error = {"error": receipt.error.code} if receipt.error else {}
    return {"status": shown["status"]} | error | {part: shown[part] for part in parts}


def _save(document: Document, folder: Path) -> str:
    return str(document.save(folder).relative_to(folder.parents[2]))
