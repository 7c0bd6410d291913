"""What the host tells a supervisor about its worker."""

from typing import TYPE_CHECKING, Any, NamedTuple

from plugbay_abi.process import Setup

if TYPE_CHECKING:
    from plugbay import Confinement


class Order(NamedTuple):
    """The part of a `Confinement` that can cross to another process."""

    setup: Setup
    has_network: bool
    readable: list[str]
    writable: list[str]
    workspace: str
    environment: dict[str, str]
    memory_mb: int
    disk_mb: int
    processes: int
    shared_memory: bool

    @classmethod
    def of(cls, confinement: "Confinement", setup: Setup) -> "Order":
        same = (getattr(confinement, name) for name in cls._fields[2:])
        return cls(setup, confinement.network is not None, *same)

    @classmethod
    def from_json(cls, fields: list[Any]) -> "Order":
        """It is written as a list."""
        return cls(Setup(**fields[0]), *fields[1:])
