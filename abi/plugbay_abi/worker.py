"""The loop of a warm worker. It starts after the sandbox has closed around the process."""

import gc
import importlib
import inspect
import os
import traceback
from collections.abc import Callable, Coroutine
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import orjson

from plugbay_abi import ABI, folders, hints, process, values
from plugbay_abi.call import Call, Document, bounded, without_secrets
from plugbay_abi.errors import Partial, ToolError
from plugbay_abi.instruments import Lines, debugged
from plugbay_abi.process import MCP_CLIENT, Setup
from plugbay_abi.views import View
from plugbay_abi.wire import Channel, Head

Loader = Callable[..., Any]

_TEXT_CHARS = 65536


class Worker:
    def __init__(self, requests: int, replies: int, setup: Setup) -> None:
        """Import the runtimes. They come from the host's environment, which confinement hides."""
        self._channel = Channel(requests, replies)
        self._setup = setup
        self._loaders = {name: _import(name) for name in setup.loaders}
        self._tools: dict[str, tuple[Callable[..., Any], bool]] = {}
        self._records: list[dict[str, Any]] = []
        self._server: Any = None
        self._lines: Lines | None = None
        self._runner: Any = None
        self._pid = os.getpid()

    def serve(self) -> NoReturn:
        self._scratch = list(map(folders.Scratch, self._setup.scratch))
        os.fchdir(self._scratch[0].fd)
        self._channel.send({"op": "ready", "abi": ABI})
        process.enter_environment(self._setup)
        if self._setup.lines:
            self._lines = Lines(os.environ["PLUGIN_ROOT"], self._setup.lines)
        while True:
            try:
                head, body = self._channel.receive()
            except EOFError:
                os._exit(0)
            if head["op"] == "records":
                self._records += _parse_records(body)
                continue
            self._answer(head, body)
            # Done after the answer, so that the caller does not wait for it.
            self._records = []
            self._tidy()

    def _answer(self, head: Head, body: bytes) -> None:
        end: Head = {"op": "end"}
        result = b""
        try:
            try:
                result = self._call(head, body) if head["op"] == "call" else self._load(head)
            except View as view:
                result = b"[%b,%b]" % (_result(view.shown), _result({"state": view.state}))
                end["view"] = True
        except Partial as partly:
            done, undone = partly.done, partly.undone
            end["partial"] = {"message": _text(partly.message), "done": done, "undone": undone}
        except BaseException as error:
            end["error"] = _describe(error)
        if os.getpid() != self._pid:
            os._exit(0)  # The tool forked, and this copy fell out of it.
        if self._lines:
            self._lines.save()
        if not self._server and process.may_have_descendants(self._setup):
            end["retire"] = True
        if process.has_logged():
            end["logged"] = True
        self._channel.send(end, result)

    def _load(self, head: Head) -> bytes:
        if "server" in head:
            return self._load_served(head)
        module, _, name = head["entry"].partition(":")
        function = self._loaders[head["loader"]](Path(self._setup.root), module).get(name)
        if not callable(function):
            raise ToolError(f"the module {module!r} has no function {name!r}", code="load_failed")
        runner = debugged(function, self._channel) if self._setup.debug else function
        self._tools[head["tool"]] = runner, _takes_call(function)
        derive = {
            "input": hints.input_schema,
            "output": hints.output_schema,
            "parameters": _parameters,
        }
        found: Head = {part: derive[part](function) for part in head["derive"]}
        return values.dump(found | {"description": inspect.getdoc(function) or ""})

    def _load_served(self, head: Head) -> bytes:
        self._server = self._server or self._loaders[MCP_CLIENT](*head["server"])
        self._tools[head["tool"]] = partial(self._server.call, head["entry"]), True
        listed = {"tools": {"list": self._server.tools()}} if head["derive"] else {}
        return values.dump(listed | {"description": ""})

    def _call(self, head: Head, body: bytes) -> bytes:
        arguments = orjson.loads(body)
        function, takes_call = self._tools[head["tool"]]
        if self._server:  # Its arguments may have any name, `call` among them.
            arguments = {"arguments": arguments}
        if not takes_call:
            try:
                return _result(self._finish(function(**arguments)))
            except View:
                message = "a tool that shows a view needs a `call` parameter, for the answer"
                raise ToolError(message, code="invalid_view") from None
        documents = [Document(name, kind, Path(path)) for name, kind, path in head["documents"]]
        call = Call(
            self._channel, self._records, documents, self._setup.may_store, *head.get("step", ())
        )
        try:
            return _result(self._finish(function(**arguments, call=call)))
        finally:
            if os.getpid() == self._pid:
                call._close()

    def _finish(self, value: Any) -> Any:
        if not inspect.iscoroutine(value):
            return value
        if self._runner is None:
            import asyncio

            self._runner = asyncio.Runner()
        return self._runner.run(_leaving_no_task(value))

    def _tidy(self) -> None:
        for folder in self._scratch:
            folder.empty()
        os.fchdir(self._scratch[0].fd)


async def _leaving_no_task(work: Coroutine[Any, Any, Any]) -> Any:
    import asyncio

    try:
        return await work
    finally:
        if left := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in left:
                task.cancel()
            await asyncio.gather(*left, return_exceptions=True)


def _parse_records(text: bytes) -> Any:
    """JSON has no cycles, so collecting while it is parsed would only cost time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        return orjson.loads(text)
    finally:
        if collecting:
            gc.enable()


def _import(name: str) -> Loader:
    module, _, function = name.partition(":")
    loader: Loader = getattr(importlib.import_module(module), function)
    return loader


def _parameters(function: Callable[..., Any]) -> dict[str, bool]:
    """Whether each is required. `**` stands for any other."""
    parameters = inspect.signature(function).parameters.values()
    required = {}
    for each in parameters:
        if each.kind is each.VAR_KEYWORD:
            required["**"] = False
        elif each.name != "call" and each.kind is not each.VAR_POSITIONAL:
            required[each.name] = each.default is each.empty
    return required


def _takes_call(function: Callable[..., Any]) -> bool:
    parameters = inspect.signature(function).parameters
    for parameter in parameters.values():
        if parameter.kind is parameter.POSITIONAL_ONLY:
            message = f"parameter {parameter.name!r} is positional-only"
            raise ToolError(message, code="load_failed", hint="Arguments arrive by keyword.")
    return "call" in parameters


def _result(value: Any) -> bytes:
    if isinstance(value, View):
        raise ToolError("the tool returned a view", code="invalid_view", hint="Raise it.")
    try:
        return bounded(values.dump(value), "the result")
    except values.InexactValue as error:
        raise ToolError(str(error), code="invalid_result", hint=error.hint) from None


def _describe(error: BaseException) -> Head:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__package__") in ("plugbay_abi", "importlib"):
        frames = frames.tb_next
    lines = traceback.format_exception(type(error), error, frames)
    trace = without_secrets("".join(lines))[-_TEXT_CHARS:]
    if isinstance(error, ToolError):
        code, message, hint = error.code, error.message, error.hint
    else:
        code = "memory_limit" if isinstance(error, MemoryError) else "tool_error"
        message, hint = f"{type(error).__name__}: {error}".removesuffix(": "), _hint(error)
    described = {"code": code, "message": message, "hint": hint, "traceback": trace}
    return {name: _text(text) for name, text in described.items()}


def _hint(error: BaseException) -> str:
    if isinstance(error, values.InexactValue):
        return error.hint
    if isinstance(error, ModuleNotFoundError) and error.name == "plugbay":
        return "Package code imports plugbay_abi, not plugbay."
    if isinstance(error, ModuleNotFoundError):
        return f'If {error.name!r} comes from a library, list it under "dependencies".'
    if type(error).__name__ == "BdbQuit":
        return "To use breakpoint(), pass --debug to `plugbay call` or `plugbay test`."
    if isinstance(error, MemoryError):
        return 'Raise "memory_mb" under "limits" in the manifest.'
    if isinstance(error, PermissionError) and error.filename:
        return (
            f"No file grant covers {error.filename}. A tool reads its package and call.documents, "
            "and writes its working directory and PLUGIN_DATA."
        )
    if isinstance(error, PermissionError):
        return (
            "The sandbox refuses sockets and outside processes. "
            'multiprocessing needs the "shared_memory" grant.'
        )
    return ""


def _text(value: object) -> str:
    return without_secrets(values.encodable(value))[:_TEXT_CHARS]
