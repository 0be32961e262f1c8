"""A video study's result beyond the verdicts: its tables, and the timelines that illustrate it."""

import string
from collections import Counter
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from engine.phases.decoders import RAW, Decoder
from engine.phases.sweep import decoder_metric
from engine.records.metrics import ACCURACY, Metric, video_accuracy
from engine.records.phases import PhaseResult, Segments, Timeline, Video
from engine.records.run import Run, Trial
from engine.records.segments import UNLABELLED
from engine.records.selection import default_trial
from engine.results.shown_metrics import leading_metrics
from engine.results.tables import Column, Row, Table

Results = dict[str, list[PhaseResult]]
"""Each variant's results, one for each seed."""

MARKS = string.ascii_uppercase + string.ascii_lowercase + string.digits
GAP = "·"
# From the 256-colour palette, so that tmux shows them as they are. Black text reads on each.
COLOURS = (214, 75, 42, 227, 176, 203, 123, 250, 141, 149, 218, 37)


def phase_mark(phase: int) -> str:
    """The letter that tells a phase where colour cannot."""
    return GAP if phase == UNLABELLED else MARKS[phase % len(MARKS)]


def phase_colour(phase: int) -> str:
    return f"color({COLOURS[phase % len(COLOURS)]})"


def known_fps(run: Run) -> float | None:
    """Predicted frames a second, or None if times can only be told in frames."""
    if run.data and not run.data.rate_is_known:
        return None
    return next((video.fps for video in run.videos.values()), None)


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
    trials = run.trials.values()
    scores = {x.id: x.phases.val_sweep[x.phases.decoder] for x in trials if x.phases}
    return decoder_metric(run.metric).best(trials, lambda trial: scores.get(trial.id))


def leading_variant(results: Results, leading: Trial) -> str:
    """The leading trial's variant, or while that has no test scores the first that has."""
    return leading.variant if leading.variant in results else next(iter(results))


def sweep_tables(
    results: Results, fps: float | None, metric: Metric = ACCURACY, most_windows: int = 1000
) -> list[Table]:
    """Variant by window, for centred and for causal smoothing, in parts of `most_windows`."""
    decoders = [Decoder.named(name) for name in next(iter(results.values()))[0].test_sweep]
    swept = decoder_metric(metric)
    rows: list[Row] = []
    if fps:
        rows.append({x.name: _seconds(x.window / fps) for x in decoders} | {"style": "dim"})
    for variant, seeds in results.items():
        means = mean_figures([seed.test_sweep for seed in seeds])
        rows.append({"variant": variant} | {k: swept.brief(x) for k, x in means.items()})
    tables = []
    for method in ("centred", "causal"):
        windows = [decoder for decoder in decoders if decoder.method == method]
        columns = [Column(x.name, f"w={x.window}", str) for x in [RAW, *windows] if windows]
        title = f"Test {swept.title} by {method} window, in frames" + " and seconds" * bool(fps)
        for first in range(0, len(columns), most_windows):
            part = [Column("variant", "variant"), *columns[first : first + most_windows]]
            tables.append(Table(part, rows, title))
    return tables


def segment_table(results: Results, metric: Metric = ACCURACY) -> Table:
    """Each variant's test scores, raw and with the decoders that validation chose."""
    rows: list[Row] = []
    for variant, seeds in results.items():
        names = [name for seed in seeds for name in seed.fold_decoders or [seed.decoder]]
        counts = Counter(Decoder.named(name).describe() for name in names).most_common()
        chosen = "\n".join(name + f" ×{count}" * (len(counts) > 1) for name, count in counts)
        raw = mean_figures([seed.raw_metrics for seed in seeds])
        rows.append({"variant": variant, "decoder": "raw", "style": "dim", **raw})
        rows.append({"decoder": chosen, **mean_figures([seed.metrics for seed in seeds])})
    shown = leading_metrics(decoder_metric(metric), rows[0])
    scores = [Column(each.name, each.heading, each.brief) for each in shown]
    units = "%" + f"; error in {metric.unit}" * metric.is_time
    title = f"Test scores ({units}), raw and with the decoder that validation chose"
    return Table([Column("variant", "variant"), Column("decoder", "decoder"), *scores], rows, title)


def decoder_text(result: PhaseResult, fps: float | None) -> str:
    """Describe the smoothing of a trial's timelines."""
    if len(set(result.fold_decoders)) > 1:
        return "each fold's own decoder"
    return Decoder.named(result.decoder).describe(fps)


def mean_figures(seeds: list[dict[str, float]]) -> dict[str, float]:
    return {k: fmean(seed[k] for seed in seeds) for k in seeds[0] if all(k in x for x in seeds)}


def _seconds(seconds: float) -> str:
    return f"{seconds:.2g}s" if seconds < 10 else f"{seconds:.0f}s"


@dataclass(frozen=True)
class VideoTimelines:
    """One video's true, raw and smoothed phases."""

    video: Video
    timeline: Timeline

    def accuracy(self, predicted: Segments) -> float | None:
        return video_accuracy(self.video.pair(predicted))


def pick_timelines(run: Run, trial: Trial, most: int) -> list[VideoTimelines]:
    """A trial's test videos, or its validation videos while it trains, from best to worst.

    Up to `most` are taken, at even steps through that order.
    """
    assert trial.phases
    timelines = trial.phases.timelines
    split = "test" if trial.phases.metrics else "val"
    videos = [
        VideoTimelines(video, timelines[video.name])
        for video in trial.phases.videos_of(split, run.videos.values())
    ]
    videos.sort(key=lambda each: -(each.accuracy(each.timeline.smoothed) or 0))
    return [videos[round(at)] for at in np.linspace(0, len(videos) - 1, min(most, len(videos)))]
