"""One call path for threads and event loops.

A call is a coroutine that awaits only the few waits in `waits`. A lone call is driven by `inline`,
in its caller's thread, with no hand-over to pay for. Concurrent calls are driven together by the
`reactor`, which lets them share commits.
"""

from plugbay.flow.inline import run_inline
from plugbay.flow.reactor import Reactor
from plugbay.flow.waits import (
    TICK_MS,
    Gate,
    Write,
    commit,
    offload,
    open_first,
    readable,
    sleep,
    writable,
)

__all__ = [
    "TICK_MS",
    "Gate",
    "Reactor",
    "Write",
    "commit",
    "offload",
    "open_first",
    "readable",
    "run_inline",
    "sleep",
    "writable",
]
