"""The `restricted` runtime: RestrictedPython as a second layer, inside the sandbox.

This module runs in the worker, all but `violations`.
"""

import ast
import builtins
import importlib
import operator
import re
import types
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path, PurePath
from typing import Any, NoReturn

from RestrictedPython.compile import compile_restricted_eval, compile_restricted_exec
from RestrictedPython.Guards import (
    full_write_guard,
    guarded_iter_unpack_sequence,
    guarded_unpack_sequence,
    safe_builtins,
    safer_getattr_raise,
)
from RestrictedPython.transformer import RestrictingNodeTransformer

from plugbay_abi import ToolError

# None offers all of a module's public names. Those left out evaluate text or read attributes.
_MODULES = {
    **dict.fromkeys(("bisect", "datetime", "decimal", "fractions", "heapq", "itertools")),
    **dict.fromkeys(("json", "math", "plugbay_abi", "re", "statistics", "zoneinfo")),
    "__future__": "annotations",
    "calendar": "isleap monthrange weekday",
    "collections": "Counter OrderedDict defaultdict deque",
    "functools": "cache reduce",
    "operator": "itemgetter",
    "typing": "Annotated Any Literal NotRequired Optional Required TypedDict Union",
}
_MORE_BUILTINS = """
    all any bin bytes dict enumerate filter frozenset iter list map max min next print reversed
    set sorted sum tuple zip
"""
_BUILTINS = safe_builtins | {key: getattr(builtins, key) for key in _MORE_BUILTINS.split()}
_IN_PLACE: dict[str, Callable[[Any, Any], Any]] = {
    "+=": operator.iadd,
    "-=": operator.isub,
    "*=": operator.imul,
    "/=": operator.itruediv,
    "//=": operator.ifloordiv,
    "%=": operator.imod,
    "**=": operator.ipow,
    "&=": operator.iand,
    "|=": operator.ior,
    "^=": operator.ixor,
    "<<=": operator.ilshift,
    ">>=": operator.irshift,
}

_loaded: dict[str, dict[str, Any]] = {}


def load(root: Path, name: str) -> Mapping[str, Any]:
    """Run the package's module `name` under the restrictions, and return the names it defines."""
    if name not in _loaded:
        path = _source(root, name)
        code = _compiled(compile_restricted_exec, path.read_text("utf-8"), path)
        _loaded[name] = _namespace(root, name)
        try:
            exec(code, _loaded[name])
        except BaseException:
            del _loaded[name]
            raise
    return _loaded[name]


def violations(root: Path, name: str, seen: set[str]) -> Iterator[tuple[Path, int, str]]:
    """What loading or running the module, or one that it imports, would refuse."""
    path = _source(root, name)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source := path.read_text("utf-8"))
            errors = compile_restricted_exec(source, policy=_Policy).errors
    except (OSError, SyntaxError, ValueError, RecursionError):
        return  # Loading it says what is wrong.
    seen.add(name)
    for error in errors:
        line, problem = re.findall(r"(?s)^(?:Line (\d+): )?(.*)", error)[0]
        yield path, int(line or 1), f"restricted runtime: {problem}"
    lacking = vars(builtins).keys() - _BUILTINS.keys() - _bound(tree)
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id in lacking - {"eval", "exec"}:
            yield path, node.lineno, f"the restricted runtime has no {node.id}"
        elif isinstance(node, ast.Attribute) and node.attr in ("format", "format_map"):
            if isinstance(node.value, ast.Constant):
                yield path, node.lineno, "the restricted runtime has no str.format; use an f-string"
        elif isinstance(node, ast.Import | ast.ImportFrom):
            yield from _import_violations(root, path, node, seen)


def _import_violations(
    root: Path, path: Path, node: ast.Import | ast.ImportFrom, seen: set[str]
) -> Iterator[tuple[Path, int, str]]:
    if isinstance(node, ast.ImportFrom):
        wanted = [(node.module or "", node.level, True)]
    else:
        wanted = [(alias.name, 0, False) for alias in node.names]
    for module, level, from_import in wanted:
        if not level and (module in _MODULES or module in seen):
            continue
        if _is_own(root, module, level, from_import):
            yield from violations(root, module, seen)
        else:
            yield path, node.lineno, _cannot_import(module, level)


def _is_own(root: Path, module: str, level: int, from_import: bool) -> bool:
    return not level and (from_import or "." not in module) and _source(root, module).is_file()


def _cannot_import(module: str, level: int) -> str:
    return f"the restricted runtime cannot import {'.' * level + module!r}"


def _bound(tree: ast.AST) -> set[str | None]:
    uses = (n for n in ast.walk(tree) if not isinstance(getattr(n, "ctx", None), ast.Load))
    return {getattr(node, part, None) for node in uses for part in ("id", "name", "arg", "asname")}


class _Policy(RestrictingNodeTransformer):
    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        """Allow `name: hint`, which a TypedDict needs."""
        if not isinstance(node.target, ast.Name):
            self.error(node, "Only a plain name may be annotated.")
        return self.node_contents_visit(node)


class _Printer:
    """RestrictedPython routes `print` through an object like this. Here it reaches the logs."""

    def __init__(self, getattr_: object) -> None:
        self._call_print = print


def _source(root: Path, name: str) -> Path:
    return root.joinpath(*name.split(".")).with_suffix(".py")


def _compiled(compiler: Any, source: str, path: Path) -> types.CodeType:
    with warnings.catch_warnings(action="ignore"):
        result = compiler(source, filename=str(path), policy=_Policy)
    if result.errors:
        raise ToolError(
            f"{path.name} breaks the restricted runtime's rules: {' '.join(result.errors)}",
            code="restricted",
            hint='Rewrite those lines, or remove "runtime": "restricted" from the tool.',
        )
    code: types.CodeType = result.code
    return code


def _namespace(root: Path, name: str) -> dict[str, Any]:
    def import_(
        module: str, _: Any = None, __: Any = None, names: Sequence[str] = (), level: int = 0
    ) -> Any:
        return _import(root, module, level, bool(names))

    def evaluate(text: str, _: object) -> Any:
        return eval(_compiled(compile_restricted_eval, text, _source(root, name)), namespace)

    allowed = _BUILTINS | {
        key: partial(_refuse, key) for key in ("open", "getattr", "hasattr", "type")
    }
    namespace = {
        "__builtins__": allowed | {"__import__": import_},
        "__name__": f"restricted:{name}",
        "__metaclass__": _make_class,
        "__eval__": evaluate,
        "_apply_": lambda function, *args, **kwargs: function(*args, **kwargs),
        "_getattr_": _attribute,
        "_getitem_": operator.getitem,
        "_getiter_": iter,
        "_inplacevar_": lambda sign, a, b: _IN_PLACE[sign](a, b),
        "_iter_unpack_sequence_": guarded_iter_unpack_sequence,
        "_print_": _Printer,
        "_unpack_sequence_": guarded_unpack_sequence,
        "_write_": _writable,
    }
    return namespace


def _refuse(name: str, *args: object, **kwargs: object) -> NoReturn:
    raise ToolError(f"the restricted runtime has no {name}()", code="restricted")


def _import(root: Path, module: str, level: int, from_import: bool) -> Any:
    if module == "_strptime":  # datetime.strptime imports this through its caller's builtins.
        importlib.import_module(module)
        return None
    if level == 0 and module in _MODULES:
        names = vars(importlib.import_module(module))
        offered = (_MODULES[module] or "").split() or names.get("__all__", names)
        return _facade({name: names[name] for name in offered if name in names})
    if _is_own(root, module, level, from_import):
        return _facade(load(root, module))
    if module == "time":  # So does strftime.
        return _facade({"strftime": importlib.import_module(module).strftime})
    raise ToolError(
        _cannot_import(module, level),
        code="restricted",
        hint=f"It offers the package's own modules and {', '.join(sorted(_MODULES))}.",
    )


def _facade(names: Mapping[str, Any]) -> types.SimpleNamespace:
    public = {name: value for name, value in names.items() if not name.startswith("_")}
    return types.SimpleNamespace(
        **{name: value for name, value in public.items() if not isinstance(value, types.ModuleType)}
    )


def _attribute(owner: object, name: str) -> Any:
    if isinstance(owner, PurePath):
        raise AttributeError("the restricted runtime has no file access; use document.read_bytes()")
    return safer_getattr_raise(owner, name)  # type: ignore[no-untyped-call]


def _make_class(name: str, bases: tuple[type, ...], members: dict[str, Any], **options: Any) -> Any:
    return (type(bases[0]) if bases else type)(name, bases, members, **options)


def _writable(target: object) -> Any:
    own_class = type(target).__module__.startswith("restricted:")
    return target if own_class or isinstance(target, dict | list) else full_write_guard(target)
