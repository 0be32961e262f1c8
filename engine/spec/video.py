"""The `[phases]` section."""

from typing import Literal

from pydantic import PositiveInt

from engine.spec.base import Section, Several, setting


class Phases(Section):
    """Video only: clips, heads and smoothing."""

    windows: Several[PositiveInt] = setting(
        [1, 2, 4, 8, 16, 32, 64, 128], "Smoothing windows to try, in predicted frames.", basic=True
    )
    head: Literal["frame", "clip"] = setting(
        "frame", "Label every frame of a clip at once, or one frame for each clip."
    )
