"""Which part of an axis is in view, and where its cursor is."""

from dataclasses import dataclass

from hsx_tui.keys import bind

CLOSEST = 2**16
BIG_STEP = 8

ZOOM_BINDINGS = [
    bind("right", "step(1)", "Move the cursor right", "←→ cursor"),
    bind("left", "step(-1)", "Move the cursor left"),
    bind("shift+right", f"step({BIG_STEP})", "Move the cursor far right"),
    bind("shift+left", f"step(-{BIG_STEP})", "Move the cursor far left"),
    bind("plus,equals_sign", "zoom(2)", "Zoom in on the cursor", "+- zoom"),
    bind("minus", "zoom(0.5)", "Zoom out"),
    bind("0", "unzoom", "Show all again, without a cursor"),
]


@dataclass
class Zoom:
    """A view and a cursor in fractions of the whole axis, so they outlast changes to its length."""

    start: float = 0.0
    length: float = 1.0
    cursor: float | None = None

    @property
    def stop(self) -> float:
        return self.start + self.length

    def point(self, share_of_view: float) -> None:
        self.cursor = self.start + min(max(share_of_view, 0), 1) * self.length

    def step(self, shares_of_view: float) -> None:
        """Move the cursor, scrolling the view with it. The first step puts it in the middle."""
        if self.cursor is None:
            self.point(0.5)
        else:
            self.cursor = min(max(self.cursor + shares_of_view * self.length, 0), 1)
            self.start = min(max(self.start, self.cursor - self.length), self.cursor)

    def magnify(self, factor: float) -> None:
        centre = self.start + self.length / 2 if self.cursor is None else self.cursor
        self.length = min(max(self.length / factor, 1 / CLOSEST), 1)
        self.start = min(max(centre - self.length / 2, 0), 1 - self.length)
