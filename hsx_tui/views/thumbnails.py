"""Images side by side, each above its caption, and the facts of one of them."""

from dataclasses import dataclass

from rich.cells import cell_len
from rich.segment import Segment
from rich.text import Text

from engine.base.text import one_line
from engine.results.answers import Answer
from hsx_tui.views.confusion import cut
from hsx_tui.views.picture import Lines
from hsx_tui.views.text import plain

SMALL_SIDE, LARGE_SIDE = 24, 32
"""The side of a square thumbnail, in pixels. Little can be made out in a smaller one."""
GAP = 2


@dataclass(frozen=True)
class Tiles:
    across: int
    down: int
    width: int
    height: int
    """The lines of a tile's picture, which its caption follows."""

    @property
    def count(self) -> int:
        return self.across * self.down


def tile(width: int, height: int, aspect: float) -> Tiles:
    """Divide the room among pictures that are about `aspect` times as wide as they are high."""
    side, stretch = SMALL_SIDE if width < 120 else LARGE_SIDE, min(max(aspect, 0.4), 3) ** 0.5
    across = max(1, round((width + GAP) / (side * stretch + GAP)))
    columns = max(1, (width + GAP) // across - GAP)
    down = max(1, height // (round(0.85 * side / stretch / 2) + 1))
    lines = min(height // down - 1, round(columns / stretch**2 / 2))
    return Tiles(across, down, columns, max(1, lines))


def side_by_side(blocks: list[Lines], tiles: Tiles) -> Lines:
    """Lay out the blocks in rows. Each block's last line, its caption, stays at its foot."""
    lines: Lines = []
    for start in range(0, len(blocks), tiles.across):
        row = blocks[start : start + tiles.across]
        height = tiles.height + 1 if tiles.count > 1 else len(row[0])
        for parts in zip(*([[]] * (height - len(block)) + block for block in row), strict=True):
            padded = (Segment.adjust_line_length(part, tiles.width + GAP) for part in parts)
            lines.append([segment for part in padded for segment in part])
    return lines


def caption(answer: Answer, width: int, *, is_current: bool, with_classes: bool) -> Text:
    """Name the image, or else its classes, which matter more where they differ among images."""
    mark, style = ("▌", "bold cyan") if is_current else (" ", "")
    start = f"{mark}{answer.confidence:.0%} "
    room = width - len(start)
    if not with_classes:
        return Text(start + _end_of(answer.name, room), style)
    true = cut(plain(answer.true), max(room // 2, room - 1 - cell_len(answer.predicted)))
    return cut(Text.assemble(start, true, "→", plain(answer.predicted), style=style), width)


def facts(answer: Answer, width: int) -> list[Text]:
    true, predicted = (
        cut(plain(x, "bold"), (width - 32) // 2) for x in (answer.true, answer.predicted)
    )
    classes = Text.assemble(
        ("true ", "dim"),
        true,
        f" {answer.true_probability:.1%}  ",
        ("predicted ", "dim"),
        predicted,
        f" {answer.confidence:.1%}",
    )
    origin = cut(plain("".join(f"{each} · " for each in answer.origin)), width // 2)
    return [classes, origin.append(_end_of(answer.file or answer.name, width - origin.cell_len))]


def _end_of(name: str, width: int) -> str:
    """Cut a name at its start, since files differ at their ends."""
    name = one_line(name)
    if cell_len(name) <= width:
        return name
    while name and cell_len(name) >= width:
        name = name[1:]
    return f"…{name}"
