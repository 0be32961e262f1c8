"""The devices' load and memory, kept current."""

from rich.text import Text

from hsx_tui.tasks import read_in_thread
from hsx_tui.views import meters
from hsx_tui.widgets.picture import Picture

SECONDS_BETWEEN_READINGS = 3.0


class Load(Picture):
    DEFAULT_CSS = "Load { height: 1; padding: 0 1; }"

    def __init__(self) -> None:
        super().__init__(self._line)
        self._readings: list[Text] = []

    def on_mount(self) -> None:
        self.set_timer(0.3, self._read)  # After the first frame, which must not wait for drivers.
        self.set_interval(SECONDS_BETWEEN_READINGS, self._read)

    async def _read(self) -> None:
        if self.screen.is_current:
            self._readings = await read_in_thread(meters.machine_load)
            self.redraw()

    def _line(self, width: int, height: int) -> Text:
        shown = list(self._readings)
        while sum(reading.cell_len + 2 for reading in shown) - 2 > width:
            shown.pop()
        line = Text("  ").join(shown)
        line.align("right", width)
        return line
