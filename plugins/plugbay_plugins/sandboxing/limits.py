"""A worker's hard limits, and the verdicts on why one ended."""

import resource
import signal

from plugbay_abi.limits import MIB
from plugbay_plugins.sandboxing.order import Order

Verdict = tuple[str, str]  # An error's code and message.

_PASSED = {
    "process_limit": "it ran over {processes} processes and threads",
    "memory_limit": "it used over {memory_mb} MB of memory",
    "disk_limit": "it kept over {disk_mb} MB on disk",
}


def limit_resources(order: Order, more: dict[int, int]) -> None:
    usual = {
        resource.RLIMIT_FSIZE: order.disk_mb * MIB,
        resource.RLIMIT_NOFILE: 1024,
        resource.RLIMIT_CORE: 0,
    }
    for kind, wanted in (usual | more).items():
        hard = resource.getrlimit(kind)[1]
        limit = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(kind, (limit, limit))


def passed(code: str, order: Order) -> Verdict:
    return code, _PASSED[code].format_map(order._asdict())


def crashed(exit_code: int) -> Verdict:
    how = f"exited with code {exit_code}"
    if exit_code < 0:
        how = f"was killed by signal {-exit_code} ({signal.strsignal(-exit_code)})"
    return "worker_crashed", f"the worker {how}"


def not_started(problem: str) -> Verdict:
    return "sandbox_unavailable", f"the worker could not start: {problem}"
