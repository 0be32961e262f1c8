"""Fit labels to features, which often have a few frames more or less."""

import math
from dataclasses import replace
from pathlib import Path

from engine.base.errors import BadInput
from engine.base.text import counted
from engine.data.faults import Faults
from engine.data.labels.alignment import fitted
from engine.data.labels.annotation import Annotation
from engine.data.labels.clock import Clock
from engine.data.labels.notes import some
from engine.data.videos.feature_files import FeatureFile, inspect_features, is_small_gap
from engine.spec.video import Phases


def labelled_features(
    paths: dict[str, Path], found: dict[str, Annotation], phases: Phases, faults: Faults
) -> tuple[list[FeatureFile], list[Annotation], list[str]]:
    """Return the files, the readings of their labels, and a note on what was cut from either."""
    spanned = {name: n for name, one in found.items() if (n := _frames_spanned(one, phases))}
    files, annotations, gaps = [], [], {}
    for name, whole in inspect_features(paths, spanned, phases.folder_fps, faults).items():
        if name in found:
            with faults.collecting():
                annotation, file, gaps[name] = _fit(found[name], whole, phases)
                files.append(file)
                annotations.append(annotation)
    return files, annotations, _cut_notes(gaps)


def _frames_spanned(annotation: Annotation, phases: Phases) -> float | None:
    """Return how many of the features' frames the labels span, if the rates tell."""
    label_fps = phases.label_fps or (phases.folder_fps and annotation.fps)
    per_second = 1 if annotation.unit == "seconds" else label_fps
    if per_second is None:
        return annotation.end
    return phases.folder_fps and round(annotation.end / per_second * phases.folder_fps, 6)


def _fit(
    annotation: Annotation, file: FeatureFile, phases: Phases
) -> tuple[Annotation, FeatureFile, int]:
    """Return the labels' reading, the file cut to the shorter of the two, and the frames cut."""
    frames, listed = file.clock.frames, _frames_spanned(annotation, phases)
    fits = any(_frames_spanned(x, phases) == frames for x in annotation.other_readings)
    per_label = max(1, (file.fps or 0) / (phases.label_fps or math.inf))
    # Labels of segments may leave the end of a video unlabelled.
    is_open = listed and listed < frames and not annotation.complete
    if not listed or fits or is_open or (abs(listed - frames) < per_label and per_label > 1):
        return fitted(annotation, file.clock, phases.label_fps), file, 0
    if not is_small_gap(frames, listed):
        try:
            return fitted(annotation, file.clock, phases.label_fps), file, 0
        except BadInput:
            if annotation.unit == "seconds" or phases.label_fps:
                raise
            raise _unequal(annotation, file) from None
    whole = Clock.steady(file.clock.name, math.ceil(listed), file.fps)
    if whole.times is not None and file.fps:
        whole.times[-1] = listed / file.fps
    kept = Clock.steady(file.clock.name, min(frames, whole.frames), file.fps)
    reading = fitted(annotation, whole, phases.label_fps)
    return reading, replace(file, clock=kept), int(abs(frames - listed))


def _cut_notes(gaps: dict[str, int]) -> list[str]:
    """`gaps` has the frames that were cut from each video's features or labels."""
    if not (names := [name for name, gap in gaps.items() if gap]):
        return []
    return [
        f"Features and labels differ in length by up to {counted(max(gaps.values()), 'frame')} in "
        f"{some(names)}, so the end of the longer is cut."
    ]


def _unequal(annotation: Annotation, file: FeatureFile) -> BadInput:
    labels, frames = int(annotation.end), file.clock.frames
    fewer, more = sorted((labels, frames))
    ratio = round(more / fewer)
    start = (
        f"{annotation.path}: labels {counted(labels, 'frame')}, but {file.path.name} has {frames:,}"
    )
    if ratio > 1 and is_small_gap(fewer, more / ratio):
        way = f"{ratio} times" if labels > frames else f"1/{ratio} of"
        return BadInput(
            f"{start}, so the labels seem to count at {way} the features' rate; give the two "
            "rates as phases.label_fps and phases.folder_fps"
        )
    return BadInput(
        f"{start}; check that both are of one video, and if they count at different rates, give "
        "those as phases.label_fps and phases.folder_fps"
    )
