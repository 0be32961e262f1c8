"""What a label file says about one video, whatever its format."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from engine.base.errors import BadInput
from engine.data.labels.timing import Timing

Unit = Literal["frames", "seconds"]
MISSING = {"nan", "na", "n/a", "#n/a", "<na>"}


class Span(NamedTuple):
    """A span is one phase from `start` up to, but without, `stop`. Frames count from 0."""

    start: float
    stop: float
    phase: str
    place: str
    """This is the span's place in its file, such as `line 7`."""


@dataclass(frozen=True)
class Annotation:
    path: Path
    format: str
    unit: Unit
    spans: list[Span]
    video: str = ""
    """This is the video's name, in files that give it."""
    first_frame: int = 0
    """This is the number that the file gives to the first frame."""
    held: float = 0
    """The last span was extended this far past the last frame that the file lists."""
    complete: bool = False
    """This is true if the format promises a label for every frame."""
    other_readings: tuple[Annotation, ...] = ()
    """The file could also mean these. One is taken if it alone ends where the video does."""
    unit_is_guessed: bool = False
    """This is true if whole numbers were taken for frames though the file names no unit."""
    rival: Annotation | None = None
    """This reading is as likely. The file is refused if the two label the video differently."""
    sampled_until: int | None = None
    """In a table of every frame or every n-th, this is the frame after its last row."""
    unbroken: bool = False
    """This is true if such a table has a row for each frame from the first."""
    timing: Timing | None = None
    """This gives the frames' times, in files that state them or their rate."""
    notes: tuple[str, ...] = ()
    """The notes say what hsx chose. Each completes the sentence `In a.csv, ...`."""

    @property
    def named(self) -> list[Span]:
        return [span for span in self.spans if span.phase.lower() not in MISSING]

    @property
    def last(self) -> Span:
        return max(self.spans, key=lambda span: span.stop)

    @property
    def end(self) -> float:
        """Return the end of what the file lists, before the last span was extended."""
        last = self.last
        return last.start + 1 if math.isinf(last.stop) else last.stop - self.held

    def error(self, span: Span, problem: str) -> BadInput:
        return BadInput(f"{self.path} {span.place}: {problem}")

    def noting(self, *notes: str) -> Annotation:
        """Return a copy with `notes` added to each of its readings."""
        others = tuple(other.noting(*notes) for other in self.other_readings)
        return replace(self, notes=(*self.notes, *notes), other_readings=others)

    def of_video(self, video: str) -> Annotation:
        others = tuple(other.of_video(video) for other in self.other_readings)
        return replace(self, video=video, other_readings=others)

    def counted_from_one(self) -> Annotation:
        spans = [span._replace(start=span.start - 1, stop=span.stop - 1) for span in self.spans]
        return replace(self, spans=spans, first_frame=1)


def merge_runs(rows: Iterable[tuple[float, float, str, int]]) -> list[Span]:
    """Join ordered (start, stop, phase, line) rows that continue each other; drop the nameless."""
    runs: list[list] = []
    for start, stop, phase, line in rows:
        if runs and runs[-1][1] == start and runs[-1][2] == phase:
            runs[-1][1] = stop
            runs[-1][3] = line
        elif phase:
            runs.append([start, stop, phase, line])
    return [Span(start, stop, phase, f"line {line}") for start, stop, phase, line in runs]
