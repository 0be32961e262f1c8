"""One video's ribbons over a time axis, and the score against the smoothing window."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rich.text import Text

from engine.phases.decoders import Decoder
from engine.records.segments import Labels, to_segments
from engine.results.phases import phase_mark
from hsx_tui.views.axes import round_ticks
from hsx_tui.views.plot import Axis, Plot, score_axis
from hsx_tui.views.ribbons import clock, frame_label, phase_style, ribbon

LABEL_WIDTH = 10
NOTE_WIDTH = 8
CURSOR_NOTE_WIDTH = 18
LINES_A_VIDEO = 5
MINUTE = 60
CONFUSED_PERCENT = 10


@dataclass(frozen=True, eq=False)
class Track:
    name: str
    labels: Labels
    accuracy: float | None = None


@dataclass(frozen=True)
class FrameRange:
    """The frames in view, half-open, and the one under the cursor."""

    start: int
    stop: int
    cursor: int | None

    def column(self, frame: float, width: int) -> int:
        return max(0, min(int((frame - self.start) / (self.stop - self.start) * width), width - 1))


def ribbon_width(width: int, *, cursor: bool) -> int:
    return max(8, width - LABEL_WIDTH - (CURSOR_NOTE_WIDTH if cursor else NOTE_WIDTH))


def timeline_lines(
    title: Text,
    fps: float | None,
    tracks: Sequence[Track],
    phases: Sequence[str],
    span: FrameRange,
    width: int,
) -> list[Text]:
    """Draw a video's ribbons, each with its accuracy or with the phase under the cursor."""
    cells = ribbon_width(width, cursor=span.cursor is not None)
    lines = [title]
    for track in tracks:
        labels = track.labels[span.start : span.stop]
        drawn = ribbon(to_segments(labels), len(labels), cells)
        note = Text("" if track.accuracy is None else f"{track.accuracy:5.1f}%")
        if span.cursor is not None:
            column = span.column(span.cursor + 0.5, cells)
            drawn.stylize("reverse", column, column + 1)
            note = frame_label(track.labels[span.cursor], phases)
        lines.append(Text.assemble((f" {track.name}".ljust(LABEL_WIDTH), "dim"), drawn, " ", note))
    lines.append(Text(" " * LABEL_WIDTH) + _time_axis(span, fps, cells))
    for line in lines:
        line.no_wrap, line.overflow = True, "ellipsis"
    return lines


def _time_axis(span: FrameRange, fps: float | None, width: int) -> Text:
    """Draw the axis on one line, with each label at its tick. Without a rate it is in frames."""
    rate = fps or 1
    start, stop = span.start / rate, span.stop / rate
    unit = MINUTE if fps and stop - start > 4 * MINUTE else 1
    line = ""
    for tick in round_ticks(start / unit, stop / unit, most=max(2, width // 9)):
        seconds = tick * unit
        whole_minutes = seconds >= MINUTE and seconds == int(seconds)
        label = "╵" + (clock(seconds) if whole_minutes else f"{seconds:g} s")
        label = label if fps else f"╵{seconds:g}"
        column = span.column(seconds * rate, width)
        if column >= len(line) and column + len(label) <= width + NOTE_WIDTH:
            line = line.ljust(column) + label
    if span.cursor is None:
        return Text(line, "dim")
    column = span.column(span.cursor + 0.5, width)
    line = line.ljust(column)
    return Text.assemble((line[:column], "dim"), ("▲", "bold"), (line[column + 1 :], "dim"))


def sweep_plot(
    sweep: Mapping[str, float], shown: Decoder, scores: str, width: int, height: int
) -> Plot:
    """Plot each decoder's score in `sweep` against the window. `scores` says what they are."""
    decoders = {Decoder.named(name): score for name, score in sweep.items()}
    windows = sorted({decoder.window for decoder in decoders})
    title = Text.assemble((f"{scores} by window", "bold"))
    x, y = Axis.around(windows, log=True), score_axis(list(sweep.values()))
    plot = Plot(title, x, y, width, height)
    plot.x_ticks = [float(window) for window in windows]
    for method, mark, colour in (("causal", "×", "magenta"), ("centred", "•", "cyan")):
        points = sorted((d.window, a) for d, a in decoders.items() if d.method in (method, "raw"))
        if len(points) > 1:
            title.append(f"  {mark} {method}", colour)
            plot.line([x for x, _ in points], [y for _, y in points], colour)
            for point in points:
                plot.mark(*point, mark, colour)
    for decoder, score in decoders.items():
        if decoder.method == "viterbi":
            plot.mark(x.high, score, "Viterbi", "bold reverse" if decoder == shown else "yellow")
        elif decoder == shown:
            plot.rule(decoder.window)
            plot.mark(decoder.window, score, "◆", "bold")
    return plot


def confusion_grid(counts: Sequence[Sequence[int]], width: int) -> Text:
    """Draw the confusion matrix in percent of each true phase, densely enough for a pane."""
    cell = 4 if 4 * len(counts) < width else 3
    grid = Text.assemble(("Confusion", "bold"), (" % true↓ predicted→\n ", "dim"), no_wrap=True)
    grid.overflow = "ellipsis"
    shown = counts[: width // cell + 1]
    for phase in range(len(shown)):
        grid.append(" " * (cell - 1)).append(phase_mark(phase), phase_style(phase))
    for true, row in enumerate(counts):
        grid.append("\n").append(phase_mark(true), phase_style(true))
        frames = max(sum(row), 1)
        for predicted, count in enumerate(row[: len(shown)]):
            share = round(100 * count / frames)
            wrong = "red" if share >= CONFUSED_PERCENT else ""
            style = "bold" if predicted == true else wrong if share else "dim"
            grid.append(f"{share or '·':>{cell}}", style)
    return grid
