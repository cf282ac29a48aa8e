"""When a scan must stop: its time is up, or nobody waits for it any more."""

import time
from collections.abc import Callable


class Expired(Exception):
    """Unwinds a scan to the place that can report how far it got."""


class Deadline:
    def __init__(self, seconds: float, pulse: Callable[[], None] = lambda: None) -> None:
        """`pulse` is called at every check, and cancels the scan by raising."""
        self._pulse = pulse
        self._seconds = seconds
        self._end = time.monotonic() + seconds

    def passed(self) -> bool:
        self._pulse()
        return time.monotonic() >= self._end

    def check(self) -> None:
        if self.passed():
            raise Expired

    def doubled(self) -> "Deadline":
        return Deadline(self._end + self._seconds - time.monotonic(), self._pulse)
