"""What goes into a call (a request) and what comes out (a receipt)."""

import binascii
import enum
import io
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import orjson

from plugbay.errors import PlugbayError, describe
from plugbay_abi.values import encodable

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Status(enum.StrEnum):
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    PARTIAL = "partial"
    UNKNOWN = "unknown"
    PENDING = "pending"
    RUNNING = "running"  # Only seen by looking a call up: `call` waits for the end.


@dataclass(frozen=True)
class CallError:
    code: str
    message: str
    hint: str = ""

    def __post_init__(self) -> None:
        # A file name or an exception can hold a lone surrogate, which could not be recorded.
        vars(self).update({name: encodable(text) for name, text in vars(self).items()})

    def __str__(self) -> str:
        return describe(self.code, self.message, self.hint)


class Ended(Exception):
    """Unwinds a call to its receipt. It never reaches a caller."""

    def __init__(self, code: str, message: str, hint: str = "", status: Status = Status.FAILED):
        super().__init__(message)
        self.error = CallError(code, message, hint)
        self.status = status


@dataclass(frozen=True)
class Progress:
    done: float
    total: float | None
    message: str

    @property
    def fraction(self) -> float | None:
        return min(max(self.done / self.total, 0), 1) if self.total else None


class Stored(Protocol):
    """Bytes that stay in the journal until they are asked for."""

    def chunks(self) -> Iterator[bytes]: ...


@dataclass(frozen=True)
class Document:
    """A file in the journal. It can be given to another call, and outlives its host.

    A script's files have a `mode` and a time. Among its inputs, `kind` can be "link" or "folder".
    """

    name: str
    media_type: str
    size: int
    sha256: str
    content: Stored = field(repr=False, compare=False)
    mode: int | None = None
    kind: str = field(default="file", repr=False)
    modified_ns: int | None = field(default=None, repr=False, compare=False)

    def chunks(self) -> Iterator[bytes]:
        return self.content.chunks()

    def read_bytes(self) -> bytes:
        return b"".join(self.chunks())

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Write it under `folder`, by its name. It appears whole or not at all."""
        path = Path(folder, self.name)
        if not overwrite and os.path.lexists(path):
            raise FileExistsError(f"{path} already exists")
        make_folder(folder, os.path.dirname(self.name))
        if self.kind == "folder":
            return make_folder(folder, self.name)
        mode = 0o666 if self.mode is None or self.kind == "link" else self.mode
        draft = path.with_name(f".plugbay-{os.urandom(6).hex()}")
        try:
            with open(draft, "xb", opener=partial(os.open, mode=mode)) as file:
                file.writelines(self.chunks())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        return path

    def to_json(self) -> dict[str, Any]:
        names = "name media_type size sha256" + ("" if self.mode is None else " mode kind")
        return {name: getattr(self, name) for name in names.split()}


class Plan(NamedTuple):
    """What a call is about to do: `preview` for the person, and any JSON `state` for the tool.

    A call that only `suggests` a change, for a person to accept later, is `medium` and not `high`.
    """

    preview: str = ""
    state: Any = None
    suggests: bool = False


class Control(Protocol):
    """What a provider's `stoppable` tool has of its running call."""

    def progress(self, done: float, total: float | None = None, message: str = "") -> None: ...

    def stopping(self) -> CallError | None:
        """Why it should end now: a Stop, a cancel or the timeout."""

    def clock_stopped(self) -> AbstractContextManager[None]:
        """Time spent inside it, as in waiting for a person, does not count towards the timeout."""


@dataclass(frozen=True)
class Settled:
    """A provider tool's own account of how its call ended."""

    status: Status
    value: Any = None
    error: CallError | None = None
    done: tuple[str, ...] = ()
    undone: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        endings = [each for each in Status if each not in (Status.PENDING, Status.RUNNING)]
        if self.status not in endings:
            raise ValueError(f"a call settles as {', '.join(endings)}, not {self.status!r:.40}")
        if not isinstance(self.error, CallError | None):
            raise TypeError(f"its error is a CallError, not a {type(self.error).__name__}")
        vars(self).update(status=Status(self.status))


@dataclass(frozen=True)
class View:
    """A `form` or a `table` that waits for a person. The answer must fit `schema`."""

    kind: str
    title: str
    schema: dict[str, Any]
    rows: list[dict[str, Any]] = field(default_factory=list)
    actions: list[str] = field(default_factory=list)


class Request(NamedTuple):
    """A frozen call. What a policy sees, a person approves and a worker runs are these bytes."""

    id: str
    track: str
    account: str
    key: str
    conversation: str | None
    tool: str
    at: int  # microseconds since 1970
    epoch: int
    stops: int
    version: str | None = None
    package: str | None = None  # its digest
    digest: str | None = None
    risk: str = "low"
    outside_effects: bool = False
    timeout: float | None = None
    documents: tuple[Document, ...] = ()
    frozen_arguments: bytes | Stored = b""
    frozen_raw: bytes | Stored = b""
    frozen_records: bytes | Stored = b""
    script: bool = False
    frozen_stdin: bytes | Stored = b""
    grants: tuple[str, ...] = ()
    by_model: bool = False
    frozen_plan: bytes | Stored = b""
    relay: str = ""  # If a server asked for it: the device's id, a space, and its input's digest.

    @property
    def arguments(self) -> Any:
        """A new copy each time, so changing it changes nothing."""
        return orjson.loads(load(self.frozen_arguments) or b"null")

    @property
    def raw(self) -> str | None:
        """The arguments as they were written, if they came as text."""
        return load(self.frozen_raw).decode(errors="backslashreplace") or None

    @property
    def records(self) -> list[dict[str, Any]]:
        return parse_records(load(self.frozen_records))

    @property
    def stdin(self) -> bytes:
        """What a script reads. A `script` tool has it among its arguments."""
        text = self.arguments.get("stdin") if self.script else None
        return load(self.frozen_stdin) or (text or "").encode()

    @property
    def plan(self) -> Plan:
        return Plan(*orjson.loads(load(self.frozen_plan) or b"[]"))

    @property
    def summary(self) -> str:
        """The whole call for a person to read, with invisible and control characters escaped."""
        from plugbay.summaries import summarise

        return summarise(self)

    @property
    def time(self) -> datetime:
        return moment(self.at)

    def __repr__(self) -> str:
        return f"Request({self.key!r}, tool={self.tool!r}, digest={self.digest!r})"


@dataclass(frozen=True, eq=False, init=False)
class Receipt:
    """How a call ended, as the journal has it."""

    request: Request
    status: Status
    value: Any = None
    error: CallError | None = None
    traceback: str = field(default="", repr=False)
    records: list[dict[str, Any]] = field(default_factory=list, repr=False)
    documents: list[Document] = field(default_factory=list)
    logs: str = field(default="", repr=False)
    progress: list[Progress] = field(default_factory=list, repr=False)
    done: list[str] = field(default_factory=list, repr=False)
    undone: list[str] = field(default_factory=list, repr=False)
    approved: bool | None = field(default=None, repr=False)
    duration_ms: float = field(default=0.0, repr=False)
    replayed: bool = field(default=False, repr=False)
    connected: bool = field(default=False, repr=False)
    view: View | None = field(default=None, repr=False)
    step: int = field(default=0, repr=False)  # How many views it has shown.
    answers: list[dict[str, Any]] = field(default_factory=list, repr=False)  # Each with its view.
    # A script's. `documents` has the files that it made or changed.
    exit_code: int | None = None
    stdout: bytes = field(default=b"", repr=False)
    stderr: bytes = field(default=b"", repr=False)
    deleted: list[str] = field(default_factory=list, repr=False)
    folders: dict[str, int] = field(default_factory=dict, repr=False)  # modes, of some new ones
    skipped: list[str] = field(default_factory=list, repr=False)  # links, FIFOs, unsafe names

    def __init__(self, request: Request, status: Status, value: Any = None, **details: Any) -> None:
        # The generated one sets each field apart, which costs a twentieth of a whole call.
        vars(self).update(request=request, status=status, value=value, **details)

    def _default(self, name: str) -> Any:
        """An empty list or dict is made when it is first asked for."""
        if name not in _FACTORIES:
            raise AttributeError(f"a Receipt has no attribute {name!r}")
        return vars(self).setdefault(name, _FACTORIES[name]())

    if not TYPE_CHECKING:  # Or a misspelt field would pass for one.
        __getattr__ = _default

    @property
    def id(self) -> str:
        return self.request.id

    @property
    def track(self) -> str:
        return self.request.track

    @property
    def tool(self) -> str:
        return self.request.tool

    def result(self) -> Any:
        """The value, or a script's stdout. Raises `CallFailed` unless it completed, with code 0."""
        if self.status is not Status.COMPLETED or self.exit_code:
            raise CallFailed(self)
        return self.value if self.exit_code is None else self.stdout

    def to_json(self) -> dict[str, Any]:
        request = self.request
        identity = "id track account conversation tool version package digest epoch"
        return {
            **{name: getattr(request, name) for name in identity.split()},
            "time": request.time.isoformat(),
            **{each.name: getattr(self, each.name) for each in fields(self)[1:]},
            "status": self.status.value,
            "error": self.error and dict(vars(self.error)),
            "view": self.view and dict(vars(self.view)),
            "documents": [document.to_json() for document in self.documents],
            "progress": [dict(vars(report)) for report in self.progress],
            **bytes_to_json("stdout", self.stdout),
            **bytes_to_json("stderr", self.stderr),
        }

    def __eq__(self, other: object) -> bool:
        """A replayed receipt equals the original."""
        same = {"replayed": False}
        return isinstance(other, Receipt) and self.to_json() | same == other.to_json() | same


_FACTORIES = {f.name: f.default_factory for f in fields(Receipt) if callable(f.default_factory)}


class CallFailed(PlugbayError):
    """Raised by `Receipt.result` for a call that did not complete."""

    def __init__(self, receipt: Receipt) -> None:
        error = receipt.error or CallError(receipt.status.value, f"the call is {receipt.status}")
        if receipt.exit_code and not receipt.error:
            error = CallError("script_failed", f"the script exited with code {receipt.exit_code}")
        super().__init__(error.code, error.message, error.hint)
        self.receipt = receipt
        if receipt.stderr:
            self.add_note(f"Its stderr:\n{receipt.stderr[-4000:].decode(errors='replace')}")
        if receipt.traceback:
            self.add_note(f"In the package:\n{receipt.traceback}")


def make_folder(top: str | os.PathLike[str], name: str, mode: int = 0o777) -> Path:
    """A package chose the name, so it must not lead out of `top` through a link that is there."""
    path = Path(top, name)
    if not path.resolve().is_relative_to(Path(top).resolve()):
        raise PermissionError(f"{path} leads out of {top}, through a link")
    path.mkdir(mode | 0o700, parents=True, exist_ok=True)
    return path


def bytes_to_json(name: str, data: bytes) -> dict[str, str]:
    """As text and, if that loses anything, in base64 too."""
    try:
        return {name: data.decode()}
    except UnicodeError:
        exact = binascii.b2a_base64(data, newline=False).decode()
        return {name: data.decode(errors="replace"), f"{name}_base64": exact}


def load(part: bytes | Stored) -> bytes:
    return part if isinstance(part, bytes) else b"".join(part.chunks())


def lines(frozen_records: bytes) -> Iterator[bytes]:
    """Frozen records are JSON arrays, one to a line, so that no parse is huge."""
    return iter(io.BytesIO(frozen_records))


def parse_records(frozen: bytes) -> list[dict[str, Any]]:
    records = []
    for line in lines(frozen):
        records += orjson.loads(line)
    return records


def moment(microseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=microseconds)
