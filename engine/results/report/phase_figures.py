"""Figures for a study on video: the score against window, and timelines."""

from statistics import fmean

from matplotlib.patches import Patch
from rich.color import Color

from engine.phases.decoders import Decoder
from engine.phases.sweep import decoder_metric
from engine.records.metrics import ACCURACY, Metric
from engine.records.run import Run, Trial
from engine.results.phases import (
    Results,
    decoder_text,
    known_fps,
    phase_colour,
    phase_mark,
    pick_timelines,
)
from engine.results.report.drawing import add_legend, label, line_style, new_figure, save_figure
from engine.results.report.page import SavedFigure

SHOWN_VIDEOS = 5
SHARE_THAT_FITS_A_LETTER = 0.018


def windows(results: Results, fps: float | None, metric: Metric = ACCURACY) -> SavedFigure | None:
    swept = decoder_metric(metric).label
    decoders = [Decoder.named(name) for name in next(iter(results.values()))[0].test_sweep]
    methods = [way for way in ("centred", "causal") if any(d.method == way for d in decoders)]
    if not methods:
        return None
    figure = new_figure(3.4)
    [panels] = figure.subplots(1, len(methods), sharey=True, squeeze=False)
    for axes, method in zip(panels, methods, strict=True):
        shown = [decoder for decoder in decoders if decoder.method in ("raw", method)]
        for number, seeds in enumerate(results.values()):
            means = [fmean(seed.test_sweep[decoder.name] for seed in seeds) for decoder in shown]
            axes.plot(means, marker=".", **line_style(number))
        ticks = [f"{x.window}\n{x.window / fps:.2g} s" if fps else str(x.window) for x in shown]
        axes.set_xticks(range(len(shown)), ticks)
        axes.set_xlabel(f"{method} window, in frames" + " and seconds" * bool(fps))
        axes.grid()
    panels[0].set_ylabel(f"test {swept}, {decoder_metric(metric).unit}")
    add_legend(figure, panels[0].lines, list(results))
    caption = (
        f"{swept[0].upper()}{swept[1:]} by smoothing window. "
        "It only reports: validation data made the choice."
    )
    return save_figure(figure, "windows", caption)


def timelines(run: Run, trial: Trial) -> SavedFigure:
    assert run.data and trial.phases
    shown = pick_timelines(run, trial, SHOWN_VIDEOS)
    figure = new_figure(0.7 + 1.15 * len(shown))
    panels = figure.subplots(len(shown), squeeze=False)[:, 0]
    named = " accuracy" * (run.metric is not ACCURACY)
    fps = known_fps(run)
    rate = fps or 1
    for axes, ribbons in zip(panels, shown, strict=True):
        video, timeline = ribbons.video, ribbons.timeline
        for row, segments in enumerate((video.truth, timeline.raw, timeline.smoothed)):
            spans = [(start / rate, (stop - start) / rate) for start, stop, _ in segments]
            colours = [_colour(phase) for *_, phase in segments]
            axes.broken_barh(spans, (row - 0.42, 0.84), facecolors=colours)
            for start, stop, phase in segments:
                if stop - start >= SHARE_THAT_FITS_A_LETTER * video.frames:
                    middle = (start + stop) / 2 / rate
                    axes.text(middle, row, phase_mark(phase), ha="center", va="center", size=7)
        axes.set_yticks(range(3), ["truth", "raw", "smoothed"])
        axes.set(xlim=(0, video.frames / rate), ylim=(2.5, -0.5))
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)
        accuracy = ribbons.accuracy(timeline.smoothed) or 0
        axes.set_title(f"{label(video.name)}: {accuracy:.1f}%{named}", loc="left", size=9)
    panels[-1].set_xlabel("seconds" if fps else "frames")
    phases = run.data.classes
    swatches = [Patch(color=_colour(phase)) for phase in range(len(phases))]
    add_legend(figure, swatches, [f"{phase_mark(n)}  {name}" for n, name in enumerate(phases)])
    kind = f"{'synthetic ' * run.data.synthetic}{'test' if trial.phases.metrics else 'validation'}"
    decoder = decoder_text(trial.phases, fps)
    caption = f"{trial.variant}, seed {trial.seed}, on {kind} videos from best to worst; {decoder}."
    return save_figure(figure, "timelines", caption)


def _colour(phase: int) -> str:
    return Color.parse(phase_colour(phase)).get_truecolor().hex
