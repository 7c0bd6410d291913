"""Importing libraries into the fork server, where that leaves each run as it would have been."""

import contextlib
import os
import random
import sys
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any

from plugbay_abi import process
from plugbay_abi.argv.interpreter import compile_file
from plugbay_abi.argv.pages import HotPages
from plugbay_abi.process import Setup


class Preloaded:
    def __init__(self, setup: Setup) -> None:
        self.code: dict[str, CodeType] = {}  # The package's own files: compiled, never run here.
        self.setup = setup
        self._work, _, self._tmp = setup.scratch
        self.pages = HotPages()
        self._unseeded: dict[int, random.Random] = {}

    def add(self, modules: list[str], sources: list[str]) -> str | None:
        """Returns the first module that cannot be preloaded. The server is then spoilt."""
        self.pages.wanted = True
        with _output_caught():
            for name in modules:
                if name not in sys.modules and not self._import(name):
                    return name
        for path in sources:
            # A file that warns is left to each run, which must print the warning.
            with warnings.catch_warnings(action="error"), contextlib.suppress(Exception):
                self.code[path] = compile_file(path)
        return None

    def reseed(self) -> None:
        """In a fork, which would otherwise draw the same numbers as every other."""
        for generator in self._unseeded.values():
            generator.seed()
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()

    def _import(self, name: str) -> bool:
        before = _descriptors()
        try:
            with self._noting_seeds():
                # From __main__, where a deprecated module shows its warning.
                exec("__import__(name)", {"__name__": "__main__", "name": name})
            sys.stdout.flush()
            sys.stderr.flush()
        except BaseException:
            return False
        left_something = (
            process.has_logged()
            or process.has_children()
            or _threads() > 1
            or _descriptors() != before
            or os.listdir(self._work)
            or os.listdir(self._tmp)
        )
        return not left_something

    @contextlib.contextmanager
    def _noting_seeds(self) -> Iterator[None]:
        seed = random.Random.seed

        def noting(generator: random.Random, a: Any = None, version: int = 2) -> None:
            self._unseeded.pop(id(generator), None)
            if a is None:
                self._unseeded[id(generator)] = generator
            seed(generator, a, version)

        random.Random.seed = noting  # type: ignore[assignment]
        try:
            yield
        finally:
            random.Random.seed = seed  # type: ignore[method-assign]


@contextlib.contextmanager
def _output_caught() -> Iterator[None]:
    """In a pipe of its own, because the sandbox also writes to the logs."""
    logs, pipe = os.dup(2), os.pipe2(os.O_NONBLOCK)
    for standard in (1, 2):
        os.dup2(pipe[1], standard)
    yield
    for standard in (1, 2):
        os.dup2(logs, standard)
    for fd in (logs, *pipe):
        os.close(fd)


def _threads() -> int:
    return os.stat("/proc/self/task").st_nlink - 2


def _descriptors() -> list[int]:
    return [fd for fd in range(64) if os.access(f"/proc/self/fd/{fd}", os.F_OK)]
