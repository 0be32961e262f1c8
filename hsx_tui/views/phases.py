"""A video study's result beyond the verdicts: the sweep, the segment scores and the timelines."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.table import Table
from rich.text import Text

from engine.phases.decoders import RAW, Decoder
from engine.records.phases import PhaseResult, Segments, Timeline, Video
from engine.records.run import Run, Trial
from engine.records.segments import UNLABELLED, Segment, to_labels
from engine.records.selection import default_trial
from hsx_tui.views.phase_scores import (
    SCORE_TITLES,
    confusion_table,
    figures_table,
    per_phase_table,
    percent,
)
from hsx_tui.views.ribbons import clock, legend, ribbon
from hsx_tui.views.run import spaced
from hsx_tui.views.text import plain

Results = dict[str, list[PhaseResult]]
"""By variant, one for each seed."""

SHOWN_VIDEOS = 3
WINDOW_COLUMN = 7


def phases_view(run: Run, width: int) -> Group | None:
    """All that `hsx show` adds for video. None until a first epoch has ended."""
    results, trial = finished_results(run), leading_trial(run)
    if trial is None or run.data is None:
        return None
    parts: list[RenderableType] = []
    if results:
        fps = next(iter(run.videos.values())).fps
        counts = np.sum([result.confusion for result in results[trial.variant]], axis=0).tolist()
        parts += sweep_tables(results, fps, width)
        parts.append(segment_table(results))
        parts.append(per_phase_table(run.data.classes, counts, f"{trial.variant}, all seeds"))
        parts.append(confusion_table(counts))
    parts.append(_timelines_view(run, trial, width))
    return spaced(*parts)


def finished_results(run: Run) -> Results:
    results = {
        variant: [trial.phases for trial in trials if trial.phases and trial.phases.metrics]
        for variant, trials in run.trials_by_variant().items()
    }
    return {variant: found for variant, found in results.items() if found}


def leading_trial(run: Run) -> Trial | None:
    """The trial to illustrate the run with: the one that `predict` uses, once there is one."""
    if (chosen := default_trial(run)) and chosen.phases:
        return chosen

    def rank(trial: Trial) -> float:
        assert trial.phases
        return trial.phases.val_sweep[trial.phases.decoder]

    return max((trial for trial in run.trials.values() if trial.phases), key=rank, default=None)


def sweep_tables(results: Results, fps: float, width: int = 120) -> list[Table]:
    """Variant by window, for centred and for causal smoothing, in as many parts as fit."""
    decoders = [Decoder.named(name) for name in next(iter(results.values()))[0].test_sweep]
    columns = max(2, (width - max(map(len, results))) // WINDOW_COLUMN)
    tables = []
    for method in ("centred", "causal"):
        windows = [decoder for decoder in decoders if decoder.method == method]
        shown = [RAW, *windows] if windows else []
        title = f"Test accuracy (%) by {method} window, in frames and seconds"
        for first in range(0, len(shown), columns):
            tables.append(_sweep_table(title, results, shown[first : first + columns], fps))
    return tables


def _sweep_table(title: str, results: Results, decoders: Sequence[Decoder], fps: float) -> Table:
    table = figures_table(title, "variant", *(f"w={decoder.window}" for decoder in decoders))
    table.add_row("", *(_seconds(decoder.window / fps) for decoder in decoders), style="dim")
    for variant, seeds in results.items():
        means = (fmean(seed.test_sweep[decoder.name] for seed in seeds) for decoder in decoders)
        table.add_row(plain(variant), *map(percent, means))
    return table


def _seconds(seconds: float) -> str:
    return f"{seconds:.2g}s" if seconds < 10 else f"{seconds:.0f}s"


def segment_table(results: Results) -> Table:
    """Each variant's test scores, raw and with the decoders that validation chose."""
    title = "Test scores (%), raw and with the decoder that validation chose"
    table = figures_table(title, "variant", "decoder", *SCORE_TITLES.values())
    table.columns[1].justify, table.columns[1].no_wrap = "left", False
    for variant, seeds in results.items():
        raw = _means([seed.raw_metrics for seed in seeds])
        table.add_row(plain(variant), *(Text(cell, "dim") for cell in ("raw", *raw)))
        table.add_row("", _choices(seeds), *_means([seed.metrics for seed in seeds]))
    return table


def _means(seeds: Sequence[dict[str, float]]) -> Iterable[str]:
    return [percent(fmean(scores[key] for scores in seeds)) for key in SCORE_TITLES]


def _choices(seeds: Sequence[PhaseResult]) -> str:
    counts = Counter(Decoder.named(seed.decoder).describe() for seed in seeds)
    if len(counts) == 1:
        return next(iter(counts))
    return "\n".join(f"{name} ×{count}" for name, count in counts.most_common())


def pick_ribbons(run: Run, trial: Trial, most: int | None = None) -> list["VideoRibbons"]:
    """A trial's test videos, or its validation videos while it trains, from best to worst.

    With `most`, so many at even steps through that order.
    """
    assert trial.phases
    timelines = trial.phases.timelines
    split = "test" if trial.phases.metrics else "val"
    ribbons = [
        VideoRibbons(video, timelines[video.name])
        for video in run.videos.values()
        if video.split == split and video.name in timelines
    ]
    ribbons.sort(key=lambda each: -(each.accuracy(each.timeline.smoothed) or 0))
    picks = np.linspace(0, len(ribbons) - 1, min(most or len(ribbons), len(ribbons)))
    return [ribbons[round(pick)] for pick in picks]


def _timelines_view(run: Run, trial: Trial, width: int) -> Group:
    assert trial.phases and run.data
    ribbons = pick_ribbons(run, trial, SHOWN_VIDEOS)
    split = ribbons[0].video.split
    total = sum(video.split == split for video in run.videos.values())
    kind = "synthetic " * run.data.synthetic + ("test" if split == "test" else "validation")
    decoder = Decoder.named(trial.phases.decoder).describe(ribbons[0].video.fps)
    return Group(
        Text(f"Timelines of {len(ribbons)} of {total} {kind} videos, from best to worst", "bold"),
        plain(f"{trial.variant}, seed {trial.seed}; smoothed: {decoder}", "dim"),
        *ribbons,
        Text(),
        legend(run.data.classes, width),
    )


@dataclass(frozen=True)
class VideoRibbons:
    """One video's true, raw and smoothed phases, as wide as there is room for."""

    video: Video
    timeline: Timeline

    def accuracy(self, predicted: Segments) -> float | None:
        truth = to_labels(_segments(self.video.truth), self.video.frames)
        labelled = truth != UNLABELLED
        right = to_labels(_segments(predicted), self.video.frames)[labelled] == truth[labelled]
        return float(100 * right.mean()) if labelled.any() else None

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        video = self.video
        width = max(8, options.max_width - len("smoothed ") - len(" 100.0%"))
        yield Text.assemble(
            "\n", plain(video.name), (f"  {clock(video.frames / video.fps)}", "dim")
        )
        rows = {"truth": video.truth, "raw": self.timeline.raw, "smoothed": self.timeline.smoothed}
        for name, segments in rows.items():
            score = "" if name == "truth" else f" {percent(self.accuracy(segments)):>5}%"
            drawn = ribbon(_segments(segments), video.frames, width)
            yield Text.assemble((f"{name:<9}", "dim"), drawn, score, no_wrap=True)


def _segments(stored: Segments) -> list[Segment]:
    return [Segment(*segment) for segment in stored]
