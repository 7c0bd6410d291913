"""A real PostgreSQL, of the tests' own, on a Unix socket."""

import contextlib
import glob
import itertools
import os
import shutil
import signal
import subprocess
import tempfile

import psutil
import pytest

from support import BYSTANDERS, eventually

_USER = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.


class Cluster:
    def __init__(self, programs, folder):
        self._programs, self._folder = programs, folder
        self._numbers = itertools.count()
        self._run("initdb", "-D", "data", "-U", "plugbay", "-A", "trust", "-E", "UTF8", "-N").wait()
        self.start()

    def start(self):
        settings = "listen_addresses=", f"unix_socket_directories={self._folder}"
        self._process = self._run("postgres", "-D", "data", *(f"-c{each}" for each in settings))
        BYSTANDERS.append(psutil.Process(self._process.pid))
        eventually(lambda: self._run("pg_isready", "-h", self._folder, "-U", "plugbay").wait() == 0)

    def crash(self):
        """As a power cut would, but for the disk."""
        BYSTANDERS.remove(psutil.Process(self._process.pid))
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def new_database(self):
        name = f"test{next(self._numbers)}"
        assert self._run("createdb", "-h", self._folder, "-U", "plugbay", name).wait() == 0
        return f"postgresql://plugbay@/{name}?host={self._folder}"

    def _run(self, program, *arguments):
        quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        command = [f"{self._programs}/{program}", *arguments]
        return subprocess.Popen(command, cwd=self._folder, user=_USER, env={"LC_ALL": "C"}, **quiet)


@contextlib.contextmanager
def cluster():
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default="")
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    with tempfile.TemporaryDirectory(prefix="plugbay-postgres-") as folder:
        if _USER:
            shutil.chown(folder, _USER)
        running = Cluster(os.path.dirname(os.path.realpath(found)), folder)
        try:
            yield running
        finally:
            running.crash()
