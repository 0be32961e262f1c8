"""The devices' load and memory, kept current."""

import time

from rich.text import Text

from hsx_tui.tasks import read_in_thread
from hsx_tui.views import meters
from hsx_tui.widgets.drawing import Drawing

SECONDS_BETWEEN_READINGS = 3.0
LONGEST_PAUSE = 15.0
SHARE_OF_TIME_READING = 0.005
"""The most CPU time that readings may take. Slow ones, as of many GPUs, are taken less often."""


class LoadMeter(Drawing):
    DEFAULT_CSS = "LoadMeter { height: 1; padding: 0 1; }"

    def __init__(self) -> None:
        super().__init__(self._line)
        self._readings: list[Text] = []

    def on_mount(self) -> None:
        self.set_timer(0.3, self._read)  # After the first frame, which must not wait for drivers.

    async def _read(self) -> None:
        cost = 0.0
        if self.screen.is_current:
            self._readings, cost = await read_in_thread(_timed_reading)
            self.redraw()
        pause = min(max(SECONDS_BETWEEN_READINGS, cost / SHARE_OF_TIME_READING), LONGEST_PAUSE)
        self.set_timer(pause, self._read)

    def _line(self, width: int, height: int) -> Text:
        shown = list(self._readings)
        while sum(reading.cell_len + 2 for reading in shown) - 2 > width:
            shown.pop()
        line = Text("  ").join(shown)
        line.align("right", width)
        return line


def _timed_reading() -> tuple[list[Text], float]:
    started = time.thread_time()
    return meters.machine_load(), time.thread_time() - started
