"""A video study's result beyond the verdicts: the sweep, the segment scores and the timelines."""

from dataclasses import dataclass

import numpy as np
from rich.console import Console, ConsoleOptions, Group, RenderResult
from rich.text import Text

from engine.base.text import counted, number
from engine.records.metrics import ACCURACY
from engine.records.run import Run, Trial
from engine.records.segments import Segment
from engine.results import phases
from engine.results.video_tables import run_tables
from hsx_tui.views.phase_scores import confusion_table, fitted, per_phase_table
from hsx_tui.views.ribbons import clock, legend, ribbon
from hsx_tui.views.tables import Part, spaced
from hsx_tui.views.text import plain

SHOWN_VIDEOS = 3
LISTED_VIDEOS = 25
WINDOW_COLUMN = 7


def phases_view(run: Run, width: int) -> Group | None:
    """Show what `hsx show` adds for video, or return None until a first epoch has ended."""
    results, trial = phases.finished_results(run), phases.leading_trial(run)
    if trial is None or run.data is None:
        return None
    parts: list[Part] = []
    if results:
        fps, variant = phases.known_fps(run), phases.leading_variant(results, trial)
        counts = np.sum([result.confusion for result in results[variant]], axis=0).tolist()
        column = WINDOW_COLUMN + 2 * run.metric.is_time
        most_windows = max(2, (width - max(map(len, results))) // column)
        parts += phases.sweep_tables(results, fps, run.metric, most_windows)
        parts.append(phases.segment_table(results, run.metric))
        parts += [fitted(x, width) for x in run_tables(run, results, variant, LISTED_VIDEOS)]
        pooled = f"{variant}, pooled frames of all seeds"
        parts.append(per_phase_table(run.data.classes, counts, pooled))
        parts.append(confusion_table(counts))
    return spaced(*parts, _timelines_view(run, trial, width))


def _timelines_view(run: Run, trial: Trial, width: int) -> Group:
    assert trial.phases and run.data
    shown = phases.pick_timelines(run, trial, SHOWN_VIDEOS)
    split = shown[0].video.split
    total = sum(video.split == split for video in run.videos.values())
    kind = "synthetic " * run.data.synthetic + ("test" if split == "test" else "validation")
    fps = phases.known_fps(run)
    decoder = phases.decoder_text(trial.phases, fps)
    order = "from best to worst" + " accuracy" * (run.metric is not ACCURACY)
    return Group(
        Text(f"Timelines of {len(shown)} of {total} {kind} videos, {order}", "bold"),
        plain(f"{trial.variant}, seed {trial.seed}; smoothed: {decoder}", "dim"),
        *(_Ribbons(each, fps) for each in shown),
        Text(),
        Text.assemble(legend(run.data.classes, width)),  # Here a long name wraps.
    )


@dataclass(frozen=True)
class _Ribbons:
    """One video's timelines, as wide as there is room for."""

    shown: phases.VideoTimelines
    fps: float | None

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        video, timeline = self.shown.video, self.shown.timeline
        width = max(8, options.max_width - len("smoothed ") - len(" 100.0%"))
        length = clock(video.frames / self.fps) if self.fps else counted(video.frames, "frame")
        yield Text.assemble("\n", plain(video.name), (f"  {length}", "dim"))
        rows = {"truth": video.truth, "raw": timeline.raw, "smoothed": timeline.smoothed}
        for name, segments in rows.items():
            score = f" {number(self.shown.accuracy(segments), '.1f'):>5}%" * (name != "truth")
            drawn = ribbon([Segment(*segment) for segment in segments], video.frames, width)
            yield Text.assemble((f"{name:<9}", "dim"), drawn, score, no_wrap=True)
