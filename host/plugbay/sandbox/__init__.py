"""What the host asks of a sandbox. The back ends are providers."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from plugbay_abi.process import Setup

if TYPE_CHECKING:
    import socket


class Network(Protocol):
    def connect(self, host: str, port: int) -> "socket.socket":
        """Call it, from any thread, for each TCP connection that the worker wants, by name.

        It blocks, and raises OSError with the errno that the worker should get.
        """


@dataclass(frozen=True)
class Confinement:
    """All that one worker may use, beyond the system files that programs need."""

    readable: tuple[str, ...]
    writable: tuple[str, ...]
    hidden: tuple[str, ...]  # Refuse to start if the system files would expose one of these.
    workspace: str  # Removed when the worker ends.
    environment: dict[str, str]
    memory_mb: int
    disk_mb: int
    processes: int
    shared_memory: bool = False
    network: Network | None = None


@dataclass(frozen=True)
class Ending:
    """Why a worker is gone."""

    code: str
    message: str


class SandboxedProcess(Protocol):
    # The wire is two pipes: on a socket, each read would also wake the other end for nothing.
    requests: int
    replies: int
    logs: int  # A pipe from its descriptors 1 and 2.
    streams: tuple[int, ...]  # A fork server's pipes for its scripts' stdout and stderr.
    ended: int  # Readable once the worker and all that it started are gone.

    def pause(self) -> None:
        """Give it no more processor time until `resume`."""

    def resume(self) -> None: ...

    def has_connections(self) -> bool:
        """Whether a connection from its `network` is still open, or being made."""

    def kill(self) -> None:
        """Begin to end it, without waiting."""

    def ending(self) -> Ending:
        """Called once, when `ended` is readable."""

    def close(self) -> None:
        """Kill it if it lives, and close the descriptors."""


class Sandbox(Protocol):
    name: str

    def start(self, confinement: Confinement, setup: Setup) -> SandboxedProcess:
        """Run a `Worker` or, if `setup.forks`, a `ForkServer` in a new, confined process."""

    def close(self) -> None:
        """Leave no process running. `start` may be called again afterwards."""
