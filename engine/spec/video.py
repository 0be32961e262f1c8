"""The `[phases]` section."""

from typing import Annotated, Literal

from pydantic import Field

from engine.spec.base import Section, Several, setting

Head = Literal["frame", "clip"]
Name = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]
"""This is a name in a label file, which may be a number."""


class Phases(Section):
    """Video only: frames, clips and smoothing."""

    windows: Several[Annotated[int, Field(ge=1, le=1_000_000)]] = setting(
        [1, 2, 4, 8, 16, 32, 64, 128],
        "Smoothing windows to try, in predicted frames.",
        basic=True,
        max_length=200,
    )
    online: bool = setting(
        False, "Read no later frames: in smoothing, and in a temporal network and its backbone."
    )
    head: Head = setting("frame", "Label every frame of a clip at once, or one frame a clip.")
    fps: float | None = setting(
        None,
        "Frames a second to decode and predict. Auto: the videos' own rate, lowered until a "
        "typical video has at most 2,000 frames, but not below 1.",
        ge=0.001,
        le=1000,
    )
    clip_length: int = setting(16, "Frames in a clip.", ge=1, le=1024)
    clip_stride: int = setting(1, "A clip takes every n-th decoded frame.", ge=1, le=1024)
    clips_per_epoch: int | None = setting(
        None, "Clips drawn in an epoch. Auto: enough to hold each training frame once.", ge=2
    )
    background: str | None = setting(
        None,
        "A phase that forms no segments, for edit, F1@k and errors. Auto: one called background.",
    )
    folder_fps: float | None = setting(
        None,
        "The rate of folders of frames, or of features. Auto: every frame is used.",
        ge=0.001,
        le=1000,
    )
    label_fps: float | None = setting(
        None,
        "The rate at which label files count frames. Auto: they count the video's own.",
        ge=0.001,
        le=1000,
    )
    tier: Several[Name] = setting([], "The tiers to read, where a label file has several.")
    subject: Several[Name] = setting([], "The subjects to read, where a label file has several.")
    column: Name | None = setting(
        None, "The column of a label table that holds the phases. Auto: the only one that could."
    )
    ignore: Several[Name] = setting(
        [], "Phases to leave out. Their frames fall to what overlaps them, or have no label."
    )
    priority: Several[Name] = setting(
        [], "Where phases overlap, the first of these wins. Without it, an overlap is an error."
    )
