"""The limits that the kernel cannot enforce over a tree of unprivileged processes."""

import resource
import signal
from collections.abc import Iterable, Iterator
from typing import TypeVar

from plugbay_abi.limits import MIB
from plugbay_plugins.linux import processes
from plugbay_plugins.sandboxing import limits
from plugbay_plugins.sandboxing.disk import Disk, unlinked_in_proc
from plugbay_plugins.sandboxing.order import Order

T = TypeVar("T")

_SURGE_TASKS = 64


class Usage:
    def __init__(self, order: Order) -> None:
        self._order = order
        self._disk = Disk(order)
        self._frozen = False
        self._machine_tasks = processes.machine_tasks()

    def exceeded(self) -> limits.Verdict | None:
        """The code and message for the limit that the worker's processes have passed, if any."""
        members = self._members()
        if members is None:
            return limits.passed("process_limit", self._order)
        if self._over_memory(members):
            return limits.passed("memory_limit", self._order)
        if self._over_disk(members):
            return limits.passed("disk_limit", self._order)
        self._machine_tasks = processes.machine_tasks()
        if self._frozen:
            self._frozen = False
            processes.signal_descendants(signal.SIGCONT)
        return None

    def _steadily(self, items: Iterable[T]) -> Iterator[T]:
        """Freeze the tree if tasks multiply, or this process would get no time to measure it."""
        for item in items:
            if not self._frozen and processes.machine_tasks() > self._machine_tasks + _SURGE_TASKS:
                self._frozen = True
                processes.signal_descendants(signal.SIGSTOP)
            yield item

    def _members(self) -> list[str] | None:
        """A folder under /proc for each process, or None if there are too many tasks."""
        tasks, members = 0, []
        for pid in self._steadily(processes.descendants()):
            threads = processes.threads(pid)
            # A process whose first thread has left shows its memory only through the others.
            members += [f"/proc/{pid}/task/{thread}" for thread in threads[-1:]]
            tasks += len(threads)
            if tasks > self._order.processes:
                return None
        return members

    def _over_memory(self, members: list[str]) -> bool:
        limit = self._order.memory_mb * MIB
        # Resident pages are quick to read but count what forks share twice.
        measures = _resident, _proportional
        return all(sum(map(measure, self._steadily(members))) > limit for measure in measures)

    def _over_disk(self, members: list[str]) -> bool:
        return self._disk.is_over(
            file for member in self._steadily(members) for file in unlinked_in_proc(member)
        )


def _resident(member: str) -> int:
    fields = processes.read(f"{member}/statm").split()
    return int(fields[1]) * resource.getpagesize() if fields else 0


def _proportional(member: str) -> int:
    lines = processes.read(f"{member}/smaps_rollup").splitlines()
    counted = (b"Pss_Anon:", b"Pss_Shmem:", b"SwapPss:")
    return 1024 * sum(int(line.split()[1]) for line in lines if line.startswith(counted))
