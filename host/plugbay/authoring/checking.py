"""`plugbay check`: what is wrong with a working folder, by file and line."""

import ast
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from plugbay import Host, Package, PackageError, PlugbayError, Runtime
from plugbay.authoring import cases, locating
from plugbay.bridge.methods import to_json
from plugbay.hooks import load_providers
from plugbay.packages import missing, undeclared
from plugbay.packages.tree import Tree
from plugbay_abi.limits import MIB


class Finding(NamedTuple):
    file: str
    line: int
    message: str


def check(host: Host, root: Path) -> list[Finding]:
    """The package's code runs only in the sandbox."""
    root, hooks = root.resolve(), load_providers((), discover=True).hook
    try:
        files = Tree(root, host._core.home.hidden()).files
        package = hooks.plugbay_read_package(root=root) or host.develop(root)  # It says why not.
    except PackageError as error:
        return [_located(root, None, f"{error.message}. {error.hint}")]
    found = [*_sources(root, files, package), *_violations(hooks.plugbay_runtimes(), root, package)]
    try:
        package = host.develop(root)
    except PackageError as error:
        if not found or error.code not in ("restricted", "load_failed"):
            trace = "\n".join(getattr(error, "__notes__", ()))
            found.append(_located(root, package, f"{error.message}. {error.hint}", trace))
    else:
        found += _lacks(host, package)
    found += _notes(root, package)
    for file in cases.files(root):
        try:
            cases.load(file, root, to_json(package.tools))
        except PlugbayError as error:
            found.append(_located(root, package, error.message))
    return sorted(each for each in set(found) if not _is_silenced(root, each))


def _located(root: Path, package: Package | None, message: str, trace: str = "") -> Finding:
    file, line = locating.locate(root, package, message, trace)
    return Finding(file, line, message.removeprefix(f"{file}: ").strip().removesuffix("."))


def _notes(root: Path, package: Package) -> Iterator[Finding]:
    for note in package.notes:
        file, _, departures = note.partition(": ")
        is_skill = file.lower().endswith("skill.md")
        for message in (
            [f"{file}: {each}" for each in departures.split("; ")] if is_skill else [note]
        ):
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


def _sources(root: Path, files: dict[str, str], package: Package) -> Iterator[Finding]:
    for name in files:
        if name.endswith(".py") and undeclared.may_run(name) and (root / name).stat().st_size < MIB:
            try:
                with warnings.catch_warnings(action="ignore"):
                    tree = ast.parse((root / name).read_bytes())
            except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
                line, problem = getattr(error, "lineno", 1), getattr(error, "msg", repr(error))
                yield Finding(name, line or 1, f"it is not valid Python: {problem}")
            else:
                yield from (
                    Finding(name, *each) for each in _unasked(tree, package) if package.tools
                )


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
