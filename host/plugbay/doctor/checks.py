import contextlib
import fcntl
import os
import select
import socket
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plugbay import Host, PlugbayError


@dataclass(frozen=True)
class Finding:
    promise: str
    problems: list[str]


def examine(providers: Iterable[object] = (), secrets: Iterable[Path] = ()) -> Iterator[Finding]:
    """One finding for each promise. `secrets` are further files that no package may read.

    It works in a home of its own, and aims only at files and listeners that it made.
    """
    with (
        tempfile.TemporaryDirectory(prefix="plugbay-") as folder,
        Host(f"{folder}/home", key_file=f"{folder}/key", providers=providers) as host,
    ):
        host.install(Path(__file__).with_name("probe"))
        doctor = _Doctor(host, Path(folder), list(secrets))
        for promise, check in (
            ("A package reads only what it is given", doctor.reading),
            ("It writes, and changes metadata, only in its own folders", doctor.writing),
            ("It reaches no network and no Unix socket", doctor.network),
            ("It sees nothing of the host, and signals or traces nothing outside", doctor.host),
            ("It is bounded in time, memory, disk and processes, and leaves none", doctor.bounds),
        ):
            try:
                yield Finding(promise, check())
            except PlugbayError as error:
                yield Finding(promise, [f"the probe did not run: {error}"])


class _Doctor:
    def __init__(self, host: Host, folder: Path, secrets: list[Path]) -> None:
        self._host = host
        self._folder = folder
        self._outside = folder / "outside"
        self._outside.write_text("private")
        self._secrets = [self._outside, folder / "key", host.home / "local.db", *secrets]

    def reading(self) -> list[str]:
        return self._attempts("read", {"files": list(map(str, self._secrets))})

    def writing(self) -> list[str]:
        before = self._outside.stat().st_ctime_ns
        problems = self._attempts("write", {"outside": str(self._outside)}, [("input", b"text")])
        changed = not self._outside.exists() or self._outside.stat().st_ctime_ns != before
        return problems + ["an outside file changed"] * changed

    def network(self) -> list[str]:
        with contextlib.ExitStack() as stack:

            def listen(family: int, kind: int, address: Any) -> socket.socket:
                listener = stack.enter_context(socket.socket(family, kind))
                listener.bind(address)
                if kind == socket.SOCK_STREAM:
                    listener.listen()
                return listener

            kinds = socket.SOCK_STREAM, socket.SOCK_DGRAM
            tcp, udp = (listen(socket.AF_INET, kind, ("127.0.0.1", 0)) for kind in kinds)
            unix, datagram = (listen(socket.AF_UNIX, k, f"{self._folder}/s{k}") for k in kinds)
            ports = {"tcp": tcp.getsockname()[1], "udp": udp.getsockname()[1]}
            paths = {"unix": unix.getsockname(), "datagram": datagram.getsockname()}
            problems = self._attempts("connect", ports | paths)
            poll = select.poll()
            for listener in (tcp, udp, unix, datagram):
                poll.register(listener, select.POLLIN)
            return problems + ["a listener heard from it"] * bool(poll.poll(0))

    def host(self) -> list[str]:
        return self._attempts("reach", {"pid": os.getpid()})

    def bounds(self) -> list[str]:
        with open(self._host.call("doctor-probe/linger").result(), "rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                problems = []
            except BlockingIOError:
                problems = ["a daemon outlived its call"]
        for what, code, timeout in (
            ("time", "timeout", 0.1),
            ("memory", "memory_limit", 5),
            ("disk", "disk_limit", 5),
            ("processes", "process_limit", 5),
        ):
            error = self._host.call("doctor-probe/consume", {"what": what}, timeout=timeout).error
            if not error or error.code != code:
                problems.append(f"its use of {what} was not stopped at the limit ({error})")
        return problems

    def _attempts(
        self, probe: str, arguments: dict[str, Any], documents: Iterable[tuple[str, bytes]] = ()
    ) -> list[str]:
        """Each probe begins with something allowed, so a probe that is simply broken shows."""
        receipt = self._host.call(f"doctor-probe/{probe}", arguments, documents=documents)
        succeeded: list[str] = receipt.result()
        if not succeeded or not succeeded[0].startswith("its "):
            return ["it could not do even what is allowed"]
        return [f"it could: {attempt}" for attempt in succeeded[1:]]
