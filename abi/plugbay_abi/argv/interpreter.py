"""What `python SCRIPT` does before and after the script, for an interpreter that already runs."""

import atexit
import builtins
import contextlib
import ctypes
import gc
import io
import os
import runpy
import signal
import sys
import threading
import traceback
import weakref
from collections.abc import Iterable, Mapping
from importlib.machinery import SourceFileLoader
from types import CodeType, ModuleType
from typing import NoReturn

_FLUSH_FAILED = 120  # as in CPython
_BUFFERED = frozenset((io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom))
_flush_c_streams = ctypes.CDLL(None).fflush


def open_standard_streams() -> None:
    """Buffered as they are on pipes. Made before any preload, since libraries keep hold of them."""
    pipe = os.pipe()
    os.dup2(pipe[0], 0)  # A stream notes now whether it can seek.
    for fd in pipe:
        os.close(fd)
    for fd, name in enumerate(("stdin", "stdout", "stderr")):
        raw = io.FileIO(fd, "w" if fd else "r", closefd=False)
        raw.name = f"<{name}>"
        stream = io.TextIOWrapper(
            io.BufferedWriter(raw) if fd else io.BufferedReader(raw),
            encoding="utf-8",
            errors="backslashreplace" if name == "stderr" else "surrogateescape",
            newline="\n",
            line_buffering=name == "stderr",
        )
        stream.mode = "w" if fd else "r"  # type: ignore[misc]
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


def run_main(arguments: list[str], compiled: Mapping[str, CodeType]) -> int:
    """Run what follows `python` on a command line, and return its exit code."""
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    if "__mp_main__" in sys.modules:
        sys.modules["__mp_main__"] = main
    sys.orig_argv[:] = [sys.executable, *arguments]
    try:
        if arguments[0] == "-m":
            sys.argv[:] = ["-m", *arguments[2:]]
            runpy._run_module_as_main(arguments[1])  # type: ignore[attr-defined]
        else:
            sys.argv[:] = arguments
            path = arguments[0]
            loader = SourceFileLoader("__main__", path)
            vars(main).update(__file__=path, __cached__=None, __loader__=loader)
            exec(compiled.get(path) or compile_file(path), vars(main))
    except SystemExit as leaving:
        code = _exit_code(leaving.code)
    except BaseException as error:
        code = _report(error)
    else:
        code = 0
    with contextlib.suppress(AttributeError, OSError, ValueError):
        sys.stdout.flush()
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    return code


def compile_file(path: str) -> CodeType:
    with open(path, "rb") as file:
        return compile(file.read(), path, "exec", dont_inherit=True)


def finalise(code: int, imported: Iterable[str]) -> int:
    """Only what the run made. Tearing down the preloaded libraries would take longer."""
    if not _flush_standard_streams():
        code = _FLUSH_FAILED
    _flush_open_files()
    _drop_modules(imported)
    _flush_open_files()
    _flush_standard_streams()
    _flush_c_streams(None)
    return code


def leave(code: int) -> NoReturn:
    if code == -signal.SIGINT:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
    os._exit(code)


def _drop_modules(imported: Iterable[str]) -> None:
    main = sys.modules.pop("__main__", None) or ModuleType("__main__")
    mark = main.__mark__ = ModuleType("mark")  # type: ignore[attr-defined]
    mark.namespace = vars(main)  # type: ignore[attr-defined]
    survivor = weakref.ref(mark)
    del main, mark
    for name in ("__mp_main__", *imported):
        sys.modules.pop(name, None)
    gc.collect()
    if kept := survivor():  # Something outside refers to the script, as a signal handler does.
        for name in reversed([name for name in kept.namespace if not name.startswith("__")]):
            kept.namespace.pop(name, None)
        gc.collect()


def _exit_code(value: object) -> int:
    if value is None or isinstance(value, int):
        return (value or 0) & 0xFF
    print(value, file=sys.stderr)
    return 1


def _report(error: BaseException) -> int:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    with contextlib.suppress(AttributeError, OSError, ValueError):
        sys.stdout.flush()
    try:
        sys.excepthook(type(error), error.with_traceback(frames), frames)
    except SystemExit as leaving:
        return _exit_code(leaving.code)
    except BaseException:
        traceback.print_exc()
    return -signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1


def _flush_standard_streams() -> bool:
    flushed = True
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        try:
            if stream is not None and not getattr(stream, "closed", False):
                stream.flush()
        except Exception:
            flushed = False
    return flushed


def _flush_open_files() -> None:
    """A file that a preloaded library holds is never collected. Frozen objects are not listed."""
    for file in [each for each in gc.get_objects() if type(each) in _BUFFERED]:
        with contextlib.suppress(OSError, ValueError):
            file.flush()
