"""`plugbay check`: what is wrong with a working folder, by file and line."""

import ast
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from plugbay import Host, Package, PackageError, PlugbayError, Runtime, Tool
from plugbay.authoring import cases, locating, manifests
from plugbay.bridge.methods import to_json
from plugbay.hooks import load_providers
from plugbay.packages import missing, undeclared
from plugbay.packages.tree import Tree
from plugbay_abi.limits import MIB

_MOST_REFUSALS = 50


class Finding(NamedTuple):
    file: str
    line: int
    message: str


def check(host: Host, root: Path) -> list[Finding]:
    """The package's code runs only in the sandbox."""
    root, hooks = root.resolve(), load_providers((), discover=True).hook
    try:
        files = Tree(root, host._core.home.hidden())
    except PackageError as error:
        return [_refusal(root, None, error)]
    with tempfile.TemporaryDirectory(prefix="plugbay-") as scratch:
        draft = manifests.Draft(files, Path(scratch))
        attempt = _prepare(host, hooks.plugbay_read_package, root, draft)
    found = list(_sources(root, files.files, attempt.declared))
    if attempt.prepared:
        found += _lacks(host, attempt.prepared)
        if draft.folder != root:
            host._core.catalog.remove([attempt.prepared])
    violations: list[Finding] = []
    if package := attempt.declared:
        violations += _violations(hooks.plugbay_runtimes(), root, package)
        found += _notes(root, attempt.prepared or package, bool(draft.tools_left_out))
        found += _bad_cases(root, attempt.prepared or package, draft.tools_left_out)
    for code, refusal in attempt.refusals:
        is_said = refusal.file.endswith(".py") and any(each[:2] == refusal[:2] for each in found)
        if not is_said and not (code == "restricted" and violations):
            found.append(refusal)
    return sorted(each for each in {*found, *violations} if not _is_silenced(root, each))


@dataclass
class _Attempt:
    refusals: list[tuple[str, Finding]] = field(default_factory=list)  # Each with its code.
    declared: Package | None = None  # From the first draft whose manifest could be read.
    prepared: Package | None = None


def _prepare(
    host: Host, read: Callable[..., Package | None], root: Path, draft: manifests.Draft
) -> _Attempt:
    attempt = _Attempt()
    while not attempt.prepared and len(attempt.refusals) < _MOST_REFUSALS:
        try:
            attempt.declared = attempt.declared or read(root=draft.folder)
            attempt.prepared = host.develop(draft.folder)
        except PackageError as error:
            attempt.refusals.append((error.code, _refusal(root, attempt.declared, error)))
            part = manifests.part_in(error.message, attempt.declared)
            if error.code == "timeout" or not part or not draft.leave_out(part):
                break
    return attempt


def _refusal(root: Path, package: Package | None, error: PackageError) -> Finding:
    trace = "\n".join(getattr(error, "__notes__", ()))
    return _located(root, package, f"{error.message}. {error.hint}", trace)


def _located(root: Path, package: Package | None, message: str, trace: str = "") -> Finding:
    file, line = locating.locate(root, package, message, trace)
    return Finding(file, line, message.removeprefix(f"{file}: ").strip().removesuffix("."))


def _bad_cases(root: Path, package: Package, left_out: list[str]) -> Iterator[Finding]:
    tools = to_json({name: Tool(name) for name in left_out} | package.tools)
    for file in cases.files(root):
        try:
            cases.load(file, root, tools)
        except PlugbayError as error:
            yield _located(root, package, error.message)


def _notes(root: Path, package: Package, lost_tools: bool) -> Iterator[Finding]:
    for note in package.notes:
        if lost_tools and note.startswith("it has no skills, and no tools"):
            continue
        file, _, departures = note.partition(": ")
        is_skill = file.lower().endswith("skill.md")
        messages = [f"{file}: {each}" for each in departures.split("; ")] if is_skill else [note]
        for message in messages:
            yield _located(root, package, message)


def _is_silenced(root: Path, finding: Finding) -> bool:
    if not finding.file.endswith((".py", ".sh")):
        return False
    lines = (root / finding.file).read_bytes().splitlines()
    return b"# plugbay: ignore" in b"".join(lines[finding.line - 1 : finding.line])


def _unasked(tree: ast.AST, package: Package) -> Iterator[tuple[int, str]]:
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(value=ast.Name(id="call"), attr="store") if (
                not package.permissions.store
            ):
                yield node.lineno, 'call.store needs "store": true under "permissions"'
            case ast.Call(
                func=ast.Attribute(value=ast.Name(id="call"), attr="secret"),
                args=[ast.Constant(value=str(name))],
            ) if name not in package.permissions.secrets:
                yield node.lineno, f'the secret {name} is not under "permissions"'


def _sources(root: Path, files: Iterable[str], package: Package | None) -> Iterator[Finding]:
    for name in filter(undeclared.may_run, files):
        if not name.endswith(".py") or (root / name).stat().st_size >= MIB:
            continue
        try:
            tree = undeclared.parse((root / name).read_bytes())
        except SyntaxError as error:
            yield Finding(name, error.lineno or 1, f"it is not valid Python: {error.msg}")
            continue
        if package and package.tools:
            yield from (Finding(name, *each) for each in _unasked(tree, package))


def _violations(offers: list[list[Runtime]], root: Path, package: Package) -> Iterator[Finding]:
    checks = {runtime.name: runtime.check for offer in reversed(offers) for runtime in offer}
    modules = {(t.runtime, t.folder, t.entry.partition(":")[0]) for t in package.tools.values()}
    for runtime, folder, module in modules:
        if re.fullmatch(r"[\w.]+", module) and (violations := checks.get(runtime)):
            for path, line, message in violations(root / folder, module):
                yield Finding(str(path.relative_to(root)), line, message)


def _lacks(host: Host, package: Package) -> Iterator[Finding]:
    for file, modules, programs in undeclared.lacks_by_file(host._core.catalog.shelf, package):
        for name, line in modules.items():
            if name == "plugbay":
                continue  # The host is no library of a package, so that line runs outside.
            hint = missing.import_hint(package, [name])
            yield Finding(file, line, f"{name} is imported but not declared. {hint}")
        for name, line in programs.items():
            yield Finding(file, line, f"{name} is missing. {missing.program_hint(name)}")
