"""What an app gives the desk. Its functions only compute edits: the desk decides when they apply.

They refuse by raising `plugbay_abi.ToolError`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from plugbay.calls import Receipt, Request
from plugbay.journal.edits import Edit, Resource

Arguments = dict[str, Any]


@dataclass(frozen=True)
class Operation:
    """One step of a model's write. `label` is its line in `done` or `undone`.

    A `#id` in the label is shown to the person as that item's name.

    `edits` gets the resource as it is at the step's turn. One that is `as_read` gets the revision
    that the model named instead, and its edits are moved past what has happened since.
    """

    label: str
    edits: Callable[[Resource], Sequence[Edit]]
    destructive: bool = False
    as_read: bool = False


@dataclass(frozen=True)
class Writer:
    """A tool that changes a resource. The desk adds `id` and `revision` to its `input`.

    It is `high` if it is `destructive`, and only then may its operations be.
    """

    description: str
    input: dict[str, Any]
    operations: Callable[[Arguments], Sequence[Operation]]
    destructive: bool = False


@dataclass(frozen=True)
class Cue:
    """Data for the app's view, such as where to scroll to. It is not saved."""

    data: dict[str, Any]


@dataclass(frozen=True)
class Action:
    """Something asked of a resource, with the schema of its arguments.

    As a command it is refused while the person does what `yields_to` names in that window.
    """

    input: dict[str, Any]
    run: Callable[[Resource, Arguments], Any]
    yields_to: Literal["typing", "unsaved_work", "nothing"] = "typing"


@dataclass(frozen=True)
class App:
    """`folder` holds its `view.js` and `view.css`. `libraries` are served under `lib/`."""

    name: str
    title: str
    noun: str  # What one of its resources is called.
    folder: Path
    read: Action | None = None  # The tool NAME/read. It gives a dict.
    writers: Mapping[str, Writer] = field(default_factory=dict)
    actions: Mapping[str, Action] = field(default_factory=dict)  # The person's: edits and cues.
    commands: Mapping[str, Action] = field(default_factory=dict)  # The model's, by app_command.
    requests: Mapping[str, Action] = field(default_factory=dict)  # The view's: any JSON.
    summary: Callable[[Resource], Arguments] = lambda resource: {}
    start: Callable[[Resource, str], Sequence[Edit]] = lambda resource, title: ()
    check: Callable[[Resource, Resource], None] = lambda before, after: None
    permit: Callable[[Request], None] = lambda request: None  # Before each app_command.
    observe: Callable[[Receipt], Cue | None] = lambda receipt: None
    single: bool = False  # It has one resource, whose id is its name.
    has_text: bool = False
    step_s: float = 0.15  # Between two operations, at the normal pace.
    libraries: Mapping[str, Path] = field(default_factory=dict)
