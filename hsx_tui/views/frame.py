"""What is said of the frame under the cursor."""

from collections.abc import Sequence

from rich.text import Text

from engine.records.segments import UNLABELLED
from engine.results.footage import Numbering
from hsx_tui.views.ribbons import frame_label
from hsx_tui.views.timeline import Track

NAME_WIDTH = 9


def player_time(seconds: float) -> str:
    """Format a time finely enough to find a frame by: `7.27 s`, `12:05.40` or `1:02:05.40`."""
    minutes, hundredths = divmod(round(100 * seconds), 6000)
    if not minutes:
        return f"{hundredths / 100:.2f} s"
    hours, minute = divmod(minutes, 60)
    return (f"{hours}:{minute:02}" if hours else f"{minute}") + f":{hundredths / 100:05.2f}"


def frame_place(fps: float | None, numbering: Numbering | None, index: int) -> str:
    """Say where a predicted frame is in its file. Without the file, its time is rough."""
    if numbering is None:
        return f"≈{player_time(index / fps)}" if fps else f"frame ≈{index:,}"
    about = "" if numbering.is_exact else "≈"
    frame = f"frame {about}{numbering.numbers[index]:,}"
    if numbering.seconds is None:
        return frame
    return f"{about}{player_time(float(numbering.seconds[index]))}, {frame}"


def frame_labels(tracks: Sequence[Track], phases: Sequence[str], index: int) -> list[Text]:
    """List each track's phase, and mark whether it agrees with the first, which is the truth."""
    truth, lines = tracks[0].labels[index], []
    for track in tracks:
        phase, mark = track.labels[index], Text("  ")
        if track is not tracks[0] and truth != UNLABELLED:
            mark = Text("✓ ", "green") if phase == truth else Text("✗ ", "bold red")
        name = (track.name.ljust(NAME_WIDTH), "dim")
        line = Text.assemble(name, mark, frame_label(phase, phases), no_wrap=True)
        line.overflow = "ellipsis"
        lines.append(line)
    return lines
