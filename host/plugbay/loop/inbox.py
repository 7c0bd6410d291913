"""Messages that a person sends while a run is going on."""

import threading


class Inbox:
    def __init__(self) -> None:
        self.steering: list[str] = []
        self._follow_ups: list[str] = []
        self._lock = threading.Lock()
        self._is_open = True

    def put(self, text: str, steers: bool) -> bool:
        with self._lock:
            if self._is_open:
                (self.steering if steers else self._follow_ups).append(text)
            return self._is_open

    def take(self, is_done: bool) -> list[str]:
        """A follow-up waits until the model is done. If nothing is left then, no more is taken."""
        with self._lock:
            texts, self.steering = self.steering, []
            if is_done and not texts and self._follow_ups:
                texts = [self._follow_ups.pop(0)]
            self._is_open &= bool(texts) or not is_done
            return texts

    def close(self) -> list[str]:
        with self._lock:
            self._is_open = False
            return self.steering + self._follow_ups
