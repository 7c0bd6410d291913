"""How fast a run is played."""

import re

from plugbay.desk.space import Space
from plugbay.desk.windows import Lease

MOST_ANIMATIONS = 2

_LONGEST_S = 20  # The rest is applied at once, well inside the call's time limit.
_TYPING_HZ = {"normal": 30, "demo": 15}
_UNFOCUSED_HZ = 12
_FEW_WORDS = re.compile(r".{7,39}?\s|.{1,40}", re.S)
_MANY_WORDS = re.compile(r".{7,39}\s|.{1,40}", re.S)
_LONG_TEXT = 1000


class Pacer:
    def __init__(self, space: Space, resource_id: str, lease: Lease) -> None:
        self._space = space
        self._id = resource_id
        self._lease = lease
        self._played_s = 0.0
        self.crowded = False

    def animates(self) -> bool:
        space, lease = self._space, self._lease
        with space.lock:
            wanted = (
                space.is_shown(self._id)
                and space.settings.controls_windows
                and space.settings.pacing != "fast"
                and not any(viewer.visible and viewer.reduced_motion for viewer in space.viewers)
                and not (lease.instant or self.crowded or self._played_s > _LONGEST_S)
            )
            others = sum(each.animating for each in space.leases.values() if each is not lease)
            self.crowded |= wanted and others >= MOST_ANIMATIONS
            lease.animating = wanted and not self.crowded
            return lease.animating

    def next_words(self, text: str) -> str:
        words = _MANY_WORDS if len(text) > _LONG_TEXT else _FEW_WORDS
        found = words.match(text) if self.animates() else None
        return found[0] if found else text

    def rest_after_words(self) -> None:
        hz = _TYPING_HZ.get(self._space.settings.pacing, _UNFOCUSED_HZ)
        self._rest(1 / (hz if self._space.focused == self._id else _UNFOCUSED_HZ))

    def rest_after_operation(self, step_s: float) -> None:
        self._rest(step_s * (2 if self._space.settings.pacing == "demo" else 1))

    def _rest(self, seconds: float) -> None:
        if self.animates():
            self._played_s += seconds
            self._space.clock.sleep(seconds)
