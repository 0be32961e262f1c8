"""What a label file says about one video, whatever its format."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from engine.base.errors import BadInput
from engine.data.labels.choices import NO_CHOICES, LabelChoices, Offers
from engine.data.labels.timing import Timing

Unit = Literal["frames", "seconds"]
MISSING = {"nan", "na", "n/a", "#n/a", "<na>"}
NO_PHASE = ""
"""A span of this name labels nothing, but shows that the file reaches so far."""


class Span(NamedTuple):
    """A span is one phase from `start` up to, but without, `stop`. Frames count from 0."""

    start: float
    stop: float
    phase: str
    place: str
    """This is the span's place in its file, such as `line 7`."""
    score: float = 0
    """This is a detector's confidence in the span."""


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
    fps: float | None = None
    """This is the rate at which the file says that it counts frames."""
    ends_excluded: bool = False
    """This is true if the file ends a segment with the frame after its last."""
    may_overlap: bool = False
    """This is true if the format lets segments of one phase, or of unequal scores, overlap."""
    choices: LabelChoices = NO_CHOICES
    offers: Offers = field(default_factory=dict)
    fault: str = ""
    """In a file of many videos, this says why this one has no labels. It matters only if wanted."""
    notes: tuple[str, ...] = ()
    """The notes say what hsx chose. Each completes the sentence `In a.csv, ...`."""

    @property
    def named(self) -> list[Span]:
        return [span for span in self.spans if span.phase and span.phase.lower() not in MISSING]

    @property
    def last(self) -> Span:
        return max(self.spans, key=lambda span: span.stop)

    @property
    def end(self) -> float:
        """Return the end of what the file lists, before the last span was extended."""
        last = self.last
        if math.isinf(last.stop):
            return last.start + (self.unit == "frames")
        return last.stop - self.held

    @property
    def last_frame(self) -> float:
        """Return the highest frame number as the file writes it."""
        return self.end - 1 + self.first_frame + self.ends_excluded

    def error(self, span: Span, problem: str) -> BadInput:
        return BadInput(f"{self.path} {span.place}: {problem}")

    def noting(self, *notes: str) -> Annotation:
        """Return a copy with `notes` added to each of its readings."""
        others = tuple(other.noting(*notes) for other in self.other_readings)
        return replace(self, notes=(*self.notes, *notes), other_readings=others)

    def of_video(self, video: str) -> Annotation:
        return self.changed(video=video)

    def changed(self, **fields: Any) -> Annotation:
        """Return a copy with `fields` changed in each of its readings."""
        others = tuple(other.changed(**fields) for other in self.other_readings)
        return replace(self, **fields, other_readings=others)

    def with_spans(self, change: Callable[[Span], list[Span]]) -> Annotation:
        """Return a copy in which `change` has replaced each span of each reading."""
        others = tuple(other.with_spans(change) for other in self.other_readings)
        spans = [new for span in self.spans for new in change(span)]
        return replace(self, spans=spans, other_readings=others)

    def checked(self) -> Annotation:
        if self.fault:
            raise BadInput(self.fault)
        return self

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
