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
    """One phase from `start` up to, but without, `stop`. Frames count from 0."""

    start: float
    stop: float
    phase: str
    place: str
    """Where the file says so, such as `line 7`."""


@dataclass(frozen=True)
class Annotation:
    path: Path
    format: str
    unit: Unit
    spans: list[Span]
    video: str = ""
    """The video's name, in files that give it."""
    first_frame: int = 0
    """The number that the file gives to the first frame."""
    held: float = 0
    """How far the last span was extended past the last frame that the file lists."""
    complete: bool = False
    """Whether the format promises a label for every frame."""
    other_readings: tuple[Annotation, ...] = ()
    """Other things the file could mean. One is taken if it alone ends where the video does."""
    unit_is_guessed: bool = False
    """Whether whole numbers were taken for frames though the file names no unit."""
    rival: Annotation | None = None
    """A reading that is as likely. The file is refused if the two label the video differently."""
    sampled_until: int | None = None
    """In a table of every frame or every n-th, the frame after its last row, named or not."""
    unbroken: bool = False
    """Whether such a table has a row for each frame from the first."""
    timing: Timing | None = None
    """When the frames appear, in files that give both frames and seconds."""
    notes: tuple[str, ...] = ()
    """What hsx chose in reading the file. Each completes the sentence `In a.csv, ...`."""

    @property
    def named(self) -> list[Span]:
        return [span for span in self.spans if span.phase.lower() not in MISSING]

    @property
    def last(self) -> Span:
        return max(self.spans, key=lambda span: span.stop)

    @property
    def end(self) -> float:
        """Where what the file lists ends, before any holding."""
        last = self.last
        return last.start + 1 if math.isinf(last.stop) else last.stop - self.held

    def error(self, span: Span, problem: str) -> BadInput:
        return BadInput(f"{self.path} {span.place}: {problem}")

    def noting(self, *notes: str) -> Annotation:
        """With `notes` added to each of its readings."""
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
