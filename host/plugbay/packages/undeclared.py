"""Finding the libraries and programs that scripts use but do not have, without running them."""

import ast
import os
import re
import shutil
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from plugbay.packages import missing, scripts
from plugbay.packages.model import Package
from plugbay.packages.shelf import Shelf, Shelved
from plugbay_abi.limits import MIB

_RUNNERS = ("run", "Popen", "call", "check_call", "check_output")
_CATCHING = ("ImportError", "ModuleNotFoundError", "Exception", "BaseException")
_CONDITIONS = ("TYPE_CHECKING", "version_info", "platform")
_NEVER_RUN = re.compile(
    r"(^|/)(assets|cases|references|templates|examples|fixtures|tests?)/|(^|/)(conf)?test[_.]"
    r"|^(noxfile|setup|docs/conf)\.py$"
)
_OTHER_SYSTEMS = {"open", "osascript", "pbcopy", "gtimeout", "taskkill", "powershell", "cmd"}
_CHECKED_FOR = re.compile(r"! *(?:command -v|which) +([A-Za-z][\w.+-]*)")

_Lines = dict[str, int]  # The line of each name.


def may_run(name: str) -> bool:
    return not _NEVER_RUN.search(name)


def lacks_by_file(shelf: Shelf, package: Package) -> Iterator[tuple[str, _Lines, _Lines]]:
    """Each file that could run, with the modules and the programs that it lacks."""
    root = Shelved(shelf, package).root
    names = scripts.runnable(root)
    own, folders = own_names(names), {skill.folder for skill in package.skills}
    for name in names:
        if not may_run(name) or (name.startswith(".") and package.skill_of(name) not in folders):
            continue
        shelved = Shelved(shelf, package, name)
        lacks = lacking(root / name, shelved.environment.path, own)
        shelved.release()
        yield name, *lacks


def notes(shelf: Shelf, package: Package) -> list[str]:
    if not package.has_scripts or package.development:
        return []
    found = []
    imports: dict[str, dict[str, str]] = defaultdict(dict)  # The first script to lack each.
    programs: dict[str, dict[str, str]] = defaultdict(dict)
    for name, modules, needed in lacks_by_file(shelf, package):
        skill = package.skill_of(name)
        imports[skill] = dict.fromkeys(modules, name) | imports[skill]
        programs[skill] = dict.fromkeys(needed, name) | programs[skill]
    for lacks in filter(None, imports.values()):
        script, names = min(lacks.values()), sorted(lacks)
        others = " and others" if len(set(lacks.values())) > 1 else ""
        hint = missing.import_hint(package, names)
        found.append(f"{script}{others}: undeclared imports: {', '.join(names)}. {hint}")
    for program, script in (pair for lacks in programs.values() for pair in lacks.items()):
        found.append(f"{script}: {program} is missing. {missing.program_hint(program)}")
    return found


def own_names(files: list[str]) -> set[str]:
    """Scripts add to sys.path freely, so any Python file or folder could be what they import."""
    return {part for name in files if name.endswith(".py") for part in name[:-3].split("/")}


def lacking(script: Path, environment: Path, own: set[str]) -> tuple[_Lines, _Lines]:
    """The modules and the programs. Nothing is known of an environment that is not built yet."""
    command = scripts.interpreter(script)
    if command is None or script.stat().st_size > MIB:
        return {}, {}
    text = script.read_bytes()
    if command != ["python"]:
        lines = enumerate(text.decode(errors="replace").split("\n"), 1)
        checked = {name: number for number, line in lines for name in _CHECKED_FOR.findall(line)}
        return {}, _absent({command[0]: 1} | checked, environment)
    if not environment.exists():
        return {}, {}
    try:
        tree = parse(text)
    except SyntaxError:
        return {}, {}
    known = installed(environment) | own | {"plugbay_abi"}
    modules = {
        name: line for name, line in sorted(_imports(tree), reverse=True) if name not in known
    }
    programs = dict(_programs(tree)) if b"subprocess" in text else {}
    return dict(sorted(modules.items())), _absent(programs, environment)


def installed(environment: Path) -> set[str]:
    libraries = environment.glob("lib/*/site-packages/*")
    return {path.name.partition(".")[0] for path in libraries} | sys.stdlib_module_names


def _absent(programs: _Lines, environment: Path) -> _Lines:
    path = os.pathsep.join((f"{environment}/bin", missing.SYSTEM_PATH))
    present = {p for p in programs if scripts.find_program(p) or shutil.which(p, path=path)}
    absent = programs.keys() - present - _OTHER_SYSTEMS
    return {name: programs[name] for name in sorted(absent) if not name.endswith(".exe")}


def parse(text: bytes) -> ast.Module:
    """Raises SyntaxError, whatever is wrong with it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(repr(error)) from None


def _imports(tree: ast.AST) -> Iterator[tuple[str, int]]:
    """All but those that the script can do without."""
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Import):
            yield from ((alias.name.partition(".")[0], node.lineno) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0], node.lineno
        elif not _is_optional(node):
            pending += (n for n in ast.iter_child_nodes(node) if not isinstance(n, ast.expr))


def _is_optional(node: ast.AST) -> bool:
    if isinstance(node, ast.If):
        return any(_name(part) in _CONDITIONS for part in ast.walk(node.test))
    if isinstance(node, ast.With):
        return any(_name(part) in _CATCHING for item in node.items for part in ast.walk(item))
    for handler in node.handlers if isinstance(node, ast.Try) else ():
        if not handler.type or any(_name(part) in _CATCHING for part in ast.walk(handler.type)):
            return not any(
                isinstance(n, ast.Raise) or _name(n) == "exit" for n in ast.walk(handler)
            )
    return False


def _programs(tree: ast.AST) -> Iterator[tuple[str, int]]:
    for node in _unguarded(tree):
        match node:
            case ast.Call(
                func=ast.Attribute(value=ast.Name(id="subprocess"), attr=function),
                args=[ast.List(elts=[ast.Constant(value=str(program)), *_]), *_],
            ) if function in _RUNNERS and re.fullmatch(r"[\w.+-]+", program):
                yield program, node.lineno


def _unguarded(tree: ast.AST) -> Iterator[ast.AST]:
    """All but what runs only `if shutil.which(...)`."""
    pending = [tree]
    while pending:
        yield (node := pending.pop())
        is_guard = isinstance(node, ast.If) and _name(getattr(node.test, "func", node)) == "which"
        pending += getattr(node, "orelse", ()) if is_guard else ast.iter_child_nodes(node)


def _name(node: ast.AST) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", "")
