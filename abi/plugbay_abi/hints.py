"""JSON Schemas from a tool's type hints. This runs in the sandbox: reading a hint runs code."""

import collections.abc
import inspect
import sys
import types
import typing
from collections.abc import Callable
from typing import Any

from plugbay_abi import values
from plugbay_abi.errors import ToolError
from plugbay_abi.keywords import Keywords

Schema = dict[str, Any]

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_ARRAYS = (list, collections.abc.Sequence, collections.abc.Iterable, collections.abc.Collection)
_OBJECTS = (dict, collections.abc.Mapping, collections.abc.MutableMapping)
_INSTEAD = {
    "date": "str, and parse it with date.fromisoformat",
    "datetime": "str, and parse it with datetime.fromisoformat",
    "time": "str, and parse it with time.fromisoformat",
    "Decimal": "str, and pass it to Decimal",
    "UUID": "str",
    "Path": "str, or take the file from call.documents",
    "bytes": "str, or use documents for binary data",
    "set": "list[...]",
    "frozenset": "list[...]",
    "tuple": "list[...]",
    "Call": "the parameter as `call`",
}


def input_schema(function: Callable[..., Any]) -> Schema:
    builder = _Builder(function)
    schema: Schema = {"type": "object", "properties": {}, "additionalProperties": False}
    for name, parameter in inspect.signature(function).parameters.items():
        if name == "call" or parameter.kind is parameter.VAR_POSITIONAL:
            continue
        member = builder.annotated(parameter.annotation, f"parameter {name!r}")
        if parameter.kind is parameter.VAR_KEYWORD:
            schema["additionalProperties"] = member
        elif parameter.default is parameter.empty:
            schema["properties"][name] = member
            schema.setdefault("required", []).append(name)
        else:
            schema["properties"][name] = member | _default(parameter.default)
    return builder.with_definitions(schema)


def output_schema(function: Callable[..., Any]) -> Schema:
    builder = _Builder(function)
    hint = inspect.signature(function).return_annotation
    return builder.with_definitions(builder.annotated(hint, "the result"))


def _default(value: Any) -> Schema:
    try:
        return {"default": values.freeze(value)[0]}
    except values.InexactValue:
        return {}


class _Builder:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._globals: dict[str, Any] = getattr(inspect.unwrap(function), "__globals__", {})
        self._definitions: dict[str, Schema] = {}
        self._open: dict[Any, str] = {}
        self._where = ""

    def with_definitions(self, schema: Schema) -> Schema:
        return schema | {"$defs": self._definitions} if self._definitions else schema

    def annotated(self, hint: Any, where: str) -> Schema:
        self._where = where
        return self._schema(hint)

    def _schema(self, hint: Any) -> Schema:
        hint = self._evaluated(hint)
        origin, args = typing.get_origin(hint) or hint, typing.get_args(hint)
        if hint is Any or hint is object or hint is inspect.Parameter.empty:
            return {}
        if origin is typing.Annotated:
            return self._schema(args[0]) | _metadata(args[1:])
        if origin in (typing.Required, typing.NotRequired):
            return self._schema(args[0])
        if origin in (typing.Union, types.UnionType):
            return _union([self._schema(arg) for arg in args])
        if origin is typing.Literal and all(type(arg) in _SCALARS for arg in args):
            return {"enum": list(args)}
        if origin in _ARRAYS:
            return {"type": "array"} | self._member("items", args[:1])
        if origin in _OBJECTS and (not args or self._evaluated(args[0]) in (str, Any)):
            return {"type": "object"} | self._member("additionalProperties", args[1:])
        return self._named(hint)

    def _named(self, hint: Any) -> Schema:
        if isinstance(hint, type) and hint in _SCALARS:
            return {"type": _SCALARS[hint]}
        if isinstance(hint, typing.NewType):
            return self._schema(hint.__supertype__)
        if hasattr(hint, "__required_keys__"):
            return self._possibly_recursive(hint, lambda: self._typed_dict(hint))
        if type(hint).__name__ == "TypeAliasType":
            return self._possibly_recursive(hint, lambda: self._schema(hint.__value__))
        raise ToolError(
            f"{self._where} is hinted {inspect.formatannotation(hint)}, which has no JSON form",
            code="unsupported_hint",
            hint=f"Tools take and return plain JSON values: write {_instead(hint)}.",
        )

    def _member(self, keyword: str, args: tuple[Any, ...]) -> Schema:
        schema = self._schema(args[0]) if args else {}
        return {keyword: schema} if schema else {}

    def _possibly_recursive(self, hint: Any, build: Callable[[], Schema]) -> Schema:
        if hint in self._open:
            self._definitions.setdefault(self._open[hint], {})
            return {"$ref": f"#/$defs/{self._open[hint]}"}
        name = self._open[hint] = f"{hint.__name__}{len(self._definitions) or ''}"
        schema = build()
        del self._open[hint]
        if name in self._definitions:
            self._definitions[name] = schema
        return schema

    def _typed_dict(self, hint: Any) -> Schema:
        members = {name: self._evaluated(value) for name, value in hint.__annotations__.items()}
        # __required_keys__ cannot see Required or NotRequired inside a postponed annotation.
        required = [
            name
            for name, member in members.items()
            if typing.get_origin(member) is typing.Required
            or (name in hint.__required_keys__ and typing.get_origin(member) != typing.NotRequired)
        ]
        return {
            "type": "object",
            "properties": {name: self._schema(member) for name, member in members.items()},
            "required": required,
            "additionalProperties": False,
        }

    def _evaluated(self, hint: Any) -> Any:
        namespace = self._globals
        if isinstance(hint, typing.ForwardRef):
            if module := sys.modules.get(hint.__forward_module__ or ""):
                namespace = vars(module)
            hint = hint.__forward_arg__
        if isinstance(hint, str):
            # A runtime that limits its code names its own way to evaluate text.
            return self._evaluated(self._globals.get("__eval__", eval)(hint, namespace))
        return type(None) if hint is None else hint


def _metadata(items: tuple[Any, ...]) -> Schema:
    schema: Schema = {}
    for item in items:
        if isinstance(item, str):
            schema["description"] = item
        elif isinstance(item, Keywords):
            schema |= item.keywords
        else:
            raise ToolError(
                f"Annotated metadata {item!r} would not be enforced",
                code="unsupported_hint",
                hint="Write a description, or plugbay_abi.Keywords(minimum=0) and the like.",
            )
    return schema


def _union(options: list[Schema]) -> Schema:
    if all(option.keys() == {"type"} for option in options):
        return {"type": list(dict.fromkeys(option["type"] for option in options))}
    return {"anyOf": options}


def _instead(hint: Any) -> str:
    origin = typing.get_origin(hint) or hint
    if origin in _OBJECTS:
        return "dict[str, ...]"
    if hasattr(origin, "__members__"):
        return "Literal[...] with the values"
    return _INSTEAD.get(getattr(origin, "__name__", ""), "a TypedDict, or dict[str, Any]")
