"""The signal that a worker's job is still taking steps, even with no result to send."""

import time
from collections.abc import Callable

SECONDS_BETWEEN_BEATS = 1.0


class Heartbeat:
    def __init__(self) -> None:
        self.listener: Callable[[], None] = lambda: None
        self._next_beat = 0.0

    def beat(self) -> None:
        """Call the listener, unless it was called less than a second ago."""
        if time.monotonic() >= self._next_beat:
            self._next_beat = time.monotonic() + SECONDS_BETWEEN_BEATS
            self.listener()


heartbeat = Heartbeat()
"""A process does one job at a time, so it has one heartbeat."""
