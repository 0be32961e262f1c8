"""A video's phases as a line of coloured, lettered cells."""

import sys
from collections.abc import Sequence

import numpy as np
from rich.style import Style
from rich.text import Text

from engine.records.segments import UNLABELLED, Labels, Segment, to_labels, to_segments
from engine.results.phases import GAP, phase_colour, phase_mark
from hsx_tui.views.flow import flow
from hsx_tui.views.text import plain


def phase_style(phase: int) -> Style:
    if phase == UNLABELLED:
        return Style(dim=True)
    return Style(color="color(16)", bgcolor=phase_colour(phase))


def ribbon_cells(segments: Sequence[Segment], frames: int, width: int) -> Labels:
    """Choose the phase to draw in each of `width` cells.

    A cell shows the phase at its middle. A segment too short to reach any middle then takes the
    nearest cell that a longer one can spare, so that brief phases and flicker stay visible.
    """
    owners = to_labels(
        (Segment(start, stop, index) for index, (start, stop, _) in enumerate(segments)), frames
    )
    cells = owners[(2 * np.arange(width) + 1) * frames // (2 * width)]
    held = np.bincount(cells[cells != UNLABELLED], minlength=len(segments))
    for index in np.flatnonzero(held == 0).tolist():
        start, stop, _ = segments[index]
        _make_room(cells, held, index, (start + stop) * width // (2 * frames))
    phases = np.array([*(phase for _, _, phase in segments), UNLABELLED])
    return phases[cells]


def _make_room(cells: Labels, held: Labels, index: int, place: int) -> None:
    """Give segment `index` a cell within three of `place`, keeping the segments in order."""
    for donor in (place + step for step in (0, 1, -1, 2, -2, 3, -3)):
        if 0 <= donor < len(cells) and (cells[donor] == UNLABELLED or held[cells[donor]] > 1):
            if cells[donor] != UNLABELLED:
                held[cells[donor]] -= 1
            cells[donor] = index
            held[index] = 1
            taken = cells != UNLABELLED
            cells[taken] = np.sort(cells[taken])
            return


def ribbon(segments: Sequence[Segment], frames: int, width: int) -> Text:
    """Draw `width` cells. Each segment starts with its phase's letter and goes on as a line."""
    cells = ribbon_cells(segments, frames, width)
    line = Text(no_wrap=True, overflow="crop", end="")
    for start, stop, shifted in to_segments(cells + 1):
        phase = shifted - 1
        filler = GAP if phase == UNLABELLED else "─"
        line.append(phase_mark(phase).ljust(stop - start, filler), phase_style(phase))
    return line


def phase_label(phase: int, name: str) -> Text:
    return Text.assemble((phase_mark(phase), phase_style(phase)), " ", plain(name))


def frame_label(phase: int, phases: Sequence[str]) -> Text:
    return plain("unlabelled", "dim") if phase == UNLABELLED else phase_label(phase, phases[phase])


def legend(phases: Sequence[str], width: int = sys.maxsize) -> Text:
    """List the phases with their letters, breaking lines only between phases."""
    return flow([phase_label(index, name) for index, name in enumerate(phases)], width)


def clock(seconds: float) -> str:
    """Format a time such as `7.3 s`, `12:05` or `1:02:05`."""
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"
