"""What a tool raises to ask a person something. The call then waits, and holds no worker."""

from collections.abc import Iterable, Mapping
from typing import Any


class View(Exception):
    """The tool is called again with the same inputs, and with `call.answer` and `call.state`."""

    def __init__(self, title: str, state: Any, **parts: Any) -> None:
        super().__init__(title)
        self.shown = {"title": title, **parts}
        self.state = state


class Form(View):
    """The answer is an object that fits `schema`."""

    def __init__(self, title: str, schema: Mapping[str, Any], *, state: Any = None) -> None:
        super().__init__(title, state, kind="form", schema=dict(schema))


class Table(View):
    """The answer is `{"action": one of actions, "rows": [indexes into rows]}`."""

    def __init__(
        self,
        title: str,
        rows: Iterable[dict[str, Any]],
        actions: Iterable[str],
        *,
        state: Any = None,
    ) -> None:
        actions = [actions] if isinstance(actions, str) else list(actions)
        super().__init__(title, state, kind="table", rows=list(rows), actions=actions)
