"""Scores by seed, video and phase, with their means and their three kinds of spread."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from engine.base.errors import BadInput
from engine.data.labels.vocabulary import Vocabulary
from engine.phases.per_phase import or_none
from engine.records.metrics import ACCURACY, METRICS, Metric
from engine.records.phases import PhaseResult
from engine.records.predictions import Predictions
from engine.records.run import Run
from engine.records.timing_errors import Floats
from engine.records.video_scores import defined_mean, errors
from engine.results.phases import known_fps
from engine.results.tables import Row

PER_VIDEO = "_per_video"
SEGMENT_COUNTS = {"missed_segments": "missed", "extra_segments": "extra"}


@dataclass(frozen=True, eq=False)
class VideoScores:
    """Videos without labels are left out. NaN stands where a score does not apply."""

    videos: list[str]
    frames: list[int]
    """The number of labelled frames of each video."""
    phases: list[str]
    seeds: int
    by_video: dict[str, Floats]
    """(seeds, videos) for each metric that is a mean over videos, and for `SEGMENT_COUNTS`."""
    by_phase: dict[str, Floats]
    """(seeds, videos, phases) for each metric that a phase has."""

    @classmethod
    def of(
        cls, videos: Sequence[str], phases: list[str], seeds: Sequence[Predictions]
    ) -> "VideoScores":
        """Every seed has predicted the same videos."""
        first, by_video, by_phase = seeds[0], {}, {}
        for name, metric in METRICS.items():
            if metric.by_video and metric.applies_to(first):
                by_video[name] = np.array([metric.by_video(seed) for seed in seeds])
            if metric.by_phase and metric.applies_to(first):
                by_phase[name] = np.full((len(seeds), len(first.labelled), len(phases)), np.nan)
                for cells, seed in zip(by_phase[name], seeds, strict=True):
                    cells[:, : seed.phase_count] = metric.by_phase(seed)
        for key, name in SEGMENT_COUNTS.items():
            by_video[key] = np.array([errors(name, False, seed) for seed in seeds])
        names = [videos[place] for place in first.with_labels]
        frames = [len(truth) for truth, _ in first.labelled]
        return cls(names, frames, phases, len(seeds), by_video, by_phase)

    def video_rows(self) -> list[Row]:
        """Each video's scores as means over seeds, with those of its own phases under `phases`."""
        means = {k.removesuffix(PER_VIDEO): _means(x, 0) for k, x in self.by_video.items()}
        cells = {k: [*map(or_none, defined_mean(x, 0))] for k, x in self.by_phase.items()}
        return [
            {"name": name, "frames": frames}
            | {key: values[video] for key, values in means.items()}
            | {
                "phases": {
                    self.phases[phase]: {key: x[video][phase] for key, x in cells.items()}
                    for phase in np.flatnonzero(held).tolist()
                }
            }
            for video, (name, frames, held) in enumerate(
                zip(self.videos, self.frames, self._is_held, strict=True)
            )
        ]

    def phase_rows(self) -> list[Row]:
        """Each phase that some video holds, with a `_spread` over those videos for each metric."""
        return [
            {"name": self.phases[phase], "videos": videos}
            | {key: _spread(cells[:, :, phase]) for key, cells in self.by_phase.items()}
            for phase, videos in enumerate(self._is_held.sum(axis=0).tolist())
            if videos
        ]

    def spreads(self) -> dict[str, Row]:
        """Each metric's `_spread`, and the mean and the sd of the phases' own means."""
        found = {}
        for name in (name for name in self.by_video if name in METRICS):
            of_phases = np.array([])
            if name in self.by_phase:
                of_phases = defined_mean(defined_mean(self.by_phase[name], 1), 0)
            found[name] = _spread(self.by_video[name])
            found[name] |= {"mean_of_phases": _mean(of_phases), "sd_phases": _sd(of_phases)}
        return found

    def document(self) -> dict[str, Any]:
        return {
            "videos": self.video_rows(),
            "by_phase": self.phase_rows(),
            "spread": self.spreads(),
        }

    def ranking_metric(self, wanted: Metric = ACCURACY) -> Metric:
        """The wanted metric if a video has such a score, and otherwise accuracy."""
        return wanted if {wanted.name, wanted.name + PER_VIDEO} & {*self.by_video} else ACCURACY

    def worst_first(self, wanted: Metric = ACCURACY) -> list[Row]:
        metric = self.ranking_metric(wanted)
        key = metric.name.removesuffix(PER_VIDEO)
        return sorted(
            self.video_rows(), key=lambda x: (x[key] is None, metric.sign * (x[key] or 0))
        )

    @property
    def _is_held(self) -> np.ndarray:
        """(videos, phases): whether the video's labels hold the phase."""
        return ~np.isnan(self.by_phase["recall"][0])


def recorded_scores(run: Run, results: Sequence[PhaseResult]) -> VideoScores:
    """The test scores of these finished trials, from their timelines in the record."""
    assert run.data
    videos = results[0].videos_of("test", run.videos.values())
    seeds = [
        Predictions(
            [video.pair(result.timelines[video.name].smoothed) for video in videos],
            background=_background(run, result),
            fps=known_fps(run),
        )
        for result in results
    ]
    return VideoScores.of([video.name for video in videos], run.data.classes, seeds)


def _background(run: Run, result: PhaseResult) -> int | None:
    if result.background is None and run.data:
        with suppress(BadInput):  # An earlier run may name it by an id from its mapping file.
            return Vocabulary(run.data.classes, {}).background(run.spec.phases.background)
    return result.background


def _spread(scores: Floats) -> Row:
    """Of (seeds, videos) scores: the mean over videos and then seeds, and the sd over each."""
    of_seeds, of_videos = defined_mean(scores, 1), defined_mean(scores, 0)
    return {"mean": _mean(of_seeds), "sd_videos": _sd(of_videos), "sd_seeds": _sd(of_seeds)}


def _means(values: Floats, axis: int) -> list[float | None]:
    return or_none(defined_mean(values, axis))


def _mean(values: Floats) -> float | None:
    return _means(values[None], 1)[0]


def _sd(values: Floats) -> float | None:
    defined = values[~np.isnan(values)]
    return float(defined.std(ddof=1)) if len(defined) > 1 else None
