"""The bridge's `chat.*` methods."""

import functools
from collections.abc import Callable
from typing import Any

from plugbay import Host
from plugbay.loop.kinds import on_track

_OPTIONS = "account", "model", "system", "only", "max_turns"
_KEPT = 64


class Chats:
    def __init__(self, host: Host) -> None:
        self._host = host

        # So that a run does not read its whole history again. A sign-in changes the epoch.
        @functools.lru_cache(_KEPT)
        def opened(track: str, epoch: int, id: str, /, **options: Any) -> Any:
            return on_track(track)(host, id, **options)

        self._opened = opened

    def request(self, verb: str, params: dict[str, Any], emit: Callable[..., None] | None) -> Any:
        track = params.pop("track", "local")
        if verb == "list":
            return on_track(track).all(self._host, **params)
        options = {name: params.pop(name) for name in _OPTIONS if name in params}
        if "only" in options:
            options["only"] = tuple(options["only"])
        epoch = self._host.epoch(account=options.get("account", "default"))
        conversation = self._opened(track, epoch, params.pop("conversation"), **options)
        if emit:
            params["on_event"] = lambda event: emit("chat", event.to_json())
        member = getattr(conversation, verb)
        return member(**params) if callable(member) else member
