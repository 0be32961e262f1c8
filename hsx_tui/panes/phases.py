"""A trial's videos as ribbons, under a decoder that the keys choose."""

from collections import Counter
from collections.abc import Callable, Sequence
from math import ceil

from rich.console import Group, RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal

from engine.phases.decoders import RAW, VITERBI, Decoder
from engine.phases.sweep import decoder_metric
from engine.records.folds import fold_text
from engine.records.metrics import ACCURACY, METRICS
from engine.records.run import Run, Trial
from engine.records.score_text import (
    name_suffix,
)
from engine.results.phases import decoder_text, leading_trial
from engine.results.shown_metrics import leading_metrics
from engine.store.folder import RunFolder
from hsx_tui.decodings import Decodings
from hsx_tui.keys import bind
from hsx_tui.panes.pane import Pane
from hsx_tui.views import timeline
from hsx_tui.views.listing import name_order
from hsx_tui.views.phase_scores import per_phase_table
from hsx_tui.views.ribbons import legend
from hsx_tui.views.text import plain
from hsx_tui.widgets.bars import spread
from hsx_tui.widgets.drawing import Drawing
from hsx_tui.widgets.rows import SORT_BINDINGS, Order, RowsColumn
from hsx_tui.zoom import ZOOM_BINDINGS, Zoom

SPLIT_NAMES = {"val": "Validation", "test": "Test"}
BRIEF_METRICS = ("accuracy", "edit", "f1_50")
"""A narrow heading has these. The run's metric takes the place of the last, if it is another."""
WIDTH_FOR_PHASE_SCORES = 150
HEIGHT_FOR_CONFUSION = 27
LINES_BESIDE_VIDEOS, LINES_BESIDE_VIDEOS_ROOMY = 10, 16


class PhasesPane(Pane, can_focus=True):
    HELP = (
        "Each video's true phases, the network's raw labels, and the labels after smoothing. "
        "★ marks the decoder that validation chose: only its test score counts as a result. "
        "While a trial trains, its validation videos are shown."
    )
    DEFAULT_CSS = """
    PhasesPane #heading { height: 2; padding: 0 1; }
    PhasesPane #legend { height: auto; max-height: 3; padding: 0 1; }
    PhasesPane #scores { height: 1fr; }
    PhasesPane #confusion, PhasesPane #by-phase { overflow-y: auto; padding-left: 1; }
    PhasesPane #by-phase { width: 56; }
    """
    BINDINGS = [
        bind("right_square_bracket", "window(1)", "Widen the window", "[] window"),
        bind("left_square_bracket", "window(-1)", "Narrow the window"),
        bind("m", "method", "Centred, causal or Viterbi", "m causal"),
        bind("v", "variant", "Next variant", "v variant"),
        bind("w", "worst", "Jump to the worst video", "w worst"),
        bind("f", "enlarge", "The confusion matrix in full, or the videos", "f confusion"),
        bind("down,j", "video(1)", "Next video", "↑↓ video"),
        bind("up,k", "video(-1)", "Previous video"),
        *ZOOM_BINDINGS,
        bind("n", "seed", "Next seed", "n seed"),
        bind("b", "chosen", "Back to the decoder that validation chose"),
        bind("t", "split", "Test or validation videos", "t test/val"),
        *SORT_BINDINGS,
    ]

    def __init__(self, folder: RunFolder, run: Run) -> None:
        super().__init__()
        self._folder, self._run = folder, run
        self._trial_id: str | None = None
        self._asked_for: Decoder | None = None
        windows = sorted(run.spec.phases.windows) or [1]
        self._last_average = Decoder.smoothing(windows[len(windows) // 2], run.spec.phases.online)
        self._wants_test, self._video, self._first_video = True, 0, 0
        self._zoom = Zoom()
        self._order: Order[int] = Order()
        self.shown: Decodings | None = None
        self._videos = Drawing(self._draw_videos, id="videos", clicked=self._click)
        self._enlarged = False
        self._confusion_grid = Drawing(self._draw_confusion, id="confusion")
        self._by_phase = Drawing(self._draw_by_phase, id="by-phase")

    def compose(self) -> ComposeResult:
        yield Drawing(self._draw_heading, id="heading")
        yield self._videos
        yield Drawing(self._draw_legend, id="legend")
        with Horizontal(id="scores"):
            yield Drawing(self._draw_sweep)
            yield self._confusion_grid
            yield self._by_phase

    def on_resize(self) -> None:
        """Fit as many videos as the scores leave room for. A low screen has no confusion matrix."""
        width, height = self.size
        roomy = height >= HEIGHT_FOR_CONFUSION
        spare = height - (LINES_BESIDE_VIDEOS_ROOMY if roomy else LINES_BESIDE_VIDEOS)
        most = max(
            Counter(video.split for video in self._run.videos.values()).values(), default=spare
        )
        count = max(1, min(most, spare // timeline.LINES_A_VIDEO))
        self._videos.styles.height = count * timeline.LINES_A_VIDEO
        self._videos.display = not self._enlarged
        self._confusion_grid.display = roomy or self._enlarged
        self._by_phase.display = self._confusion_grid.display and width >= WIDTH_FOR_PHASE_SCORES

    def update(self) -> None:
        trial = self._trial_to_show()
        before = self.shown
        if trial is None or trial.phases is None:
            self.shown = None
        else:
            split = "test" if self._wants_test and trial.phases.metrics else "val"
            if not (before and before.result is trial.phases and before.split == split):
                self.shown = Decodings(self._folder, self._run, trial, split)
                self._video = max(0, min(self._video, len(self.shown.videos) - 1))
        if self.shown and self.decoder.window > 1:
            self._last_average = self.decoder
        super().update()
        if (before is None) != (self.shown is None):
            self.refresh_bindings()

    def _trial_to_show(self) -> Trial | None:
        """Return the trial that the user picked, else a running one, else the best one."""
        trials = self._trials()
        picked = [trial for trial in trials if trial.id == self._trial_id]
        training = [trial for trial in trials if trial.status == "running"]
        return next(iter(picked + training), None) or leading_trial(self._run)

    @property
    def decoder(self) -> Decoder:
        assert self.shown
        asked_for = self._asked_for
        return asked_for if asked_for and self.shown.can_decode(asked_for) else self.shown.chosen

    def _sort_columns(self) -> list[RowsColumn[int]]:
        """List what the videos sort by. A row is a video's index, and is drawn as ribbons."""

        def shown() -> Decodings:
            assert self.shown
            return self.shown

        keys: dict[str, Callable[[int], object]] = {
            "name": lambda n: name_order(shown().videos[n].name),
            "length": lambda n: shown().videos[n].frames / shown().videos[n].fps,
            "raw %": lambda n: shown().under(RAW).accuracies[n],
            "smoothed %": lambda n: shown().under(self.decoder).accuracies[n],
        }
        return [RowsColumn(title, 0, str, key=key) for title, key in keys.items()]

    def _sorted_videos(self) -> Sequence[int]:
        return self._order.sorted(range(len(self.shown.videos) if self.shown else 0))

    def _draw_heading(self, width: int, height: int) -> RenderableType:
        shown = self.shown
        if not (shown and shown.videos):
            waiting = "The ribbons appear when a first epoch has ended." if self._run.live else ""
            return Group("", plain(self._run.error or waiting or "No epoch has ended.", "dim"))
        trial, decoder = shown.trial, self.decoder
        seed = f" seed {trial.seed}" + ("" if trial.ended else f", {_reached(trial)}")
        which = Text.assemble(plain(trial.variant, "bold"), (seed, "dim"), self._order.words)
        fps = shown.videos[0].fps
        is_chosen = decoder == shown.chosen
        how = Text(
            decoder_text(shown.result, fps) if is_chosen else decoder.describe(fps), "bold cyan"
        )
        how.append(" ★ chosen" if is_chosen else "", "not bold yellow")
        scores = Text(f"{SPLIT_NAMES[shown.split]}, raw → smoothed:", "dim", no_wrap=True)
        raw, smoothed = shown.under(RAW).scores, shown.under(decoder).scores
        swept = decoder_metric(self._run.metric)
        brief = [
            *BRIEF_METRICS[: len(BRIEF_METRICS) - (swept.name not in BRIEF_METRICS)],
            swept.name,
        ]
        metrics = (
            leading_metrics(swept, raw)
            if width >= 150
            else [METRICS[x] for x in dict.fromkeys(brief) if x in raw]
        )
        for metric in metrics:
            title = metric.heading[:3] if metric is ACCURACY and width < 90 else metric.heading
            scores.append(f"  {title} ", "not dim").append(f"{raw[metric.name]:.1f}→")
            scores.append(f"{smoothed[metric.name]:.1f}", "bold not dim")
        return Group(spread(which, how, width), scores)

    def _draw_videos(self, width: int, height: int) -> RenderableType:
        shown = self.shown
        if not (shown and shown.videos):
            return ""
        room, order = max(1, height // timeline.LINES_A_VIDEO), self._sorted_videos()
        here = order.index(self._video)
        first = min(here, max(self._first_video, here - room + 1))
        self._first_video = first = max(0, min(first, len(shown.videos) - room))
        raw, smoothed = shown.under(RAW), shown.under(self.decoder)
        lines = []
        for place, index in enumerate(order[first : first + room], start=first + 1):
            video = shown.videos[index]
            truth, predicted = raw.predictions.pairs[index]
            decoded = smoothed.predictions.pairs[index][1]
            tracks = [
                timeline.Track("truth", truth),
                timeline.Track("raw", predicted, raw.accuracies[index]),
                timeline.Track("smoothed", decoded, smoothed.accuracies[index]),
            ]
            current = index == self._video
            title = Text.assemble(
                ("▌" if current else " ", "cyan"),
                plain(video.name, "bold" if current else ""),
                (f"  {place}/{len(shown.videos)}", "dim"),
            )
            span = _frame_range(self._zoom if current else Zoom(), video.frames)
            lines += timeline.timeline_lines(title, video, tracks, shown.phases, span, width)
        return Group(*lines)

    def _draw_legend(self, width: int, height: int) -> RenderableType:
        return legend(self.shown.phases if self.shown else [], width)

    def _draw_sweep(self, width: int, height: int) -> RenderableType:
        if self.shown is None:
            return ""
        result, split = self.shown.result, self.shown.split
        sweep = result.test_sweep if split == "test" else result.val_sweep
        scores = split.capitalize() + name_suffix(decoder_metric(self._run.metric))
        return timeline.sweep_plot(sweep, self.decoder, scores, width, height)

    def _draw_confusion(self, width: int, height: int) -> RenderableType:
        return timeline.confusion_grid(self._confusion(), width) if self.shown else ""

    def _draw_by_phase(self, width: int, height: int) -> RenderableType:
        return per_phase_table(self.shown.phases, self._confusion()) if self.shown else ""

    def _confusion(self) -> list[list[int]]:
        assert self.shown
        predictions = self.shown.under(self.decoder).predictions
        return predictions.confusion(len(self.shown.phases)).tolist()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return bool(self.shown and self.shown.videos)

    def _ask_for(self, decoder: Decoder | None) -> None:
        assert self.shown
        if decoder and not self.shown.can_decode(decoder):
            self.app.notify(
                "Other decoders need this trial's probabilities, which its folder lacks.",
                severity="warning",
            )
        else:
            self._asked_for = decoder
            self.update()

    def action_window(self, step: int) -> None:
        windows, now = sorted({1, *self._run.spec.phases.windows}), self.decoder
        place = max(0, min(windows.index(now.window) + step, len(windows) - 1))
        self._ask_for(Decoder.smoothing(windows[place], self._last_average.method == "causal"))

    def action_method(self) -> None:
        following = {"causal": "viterbi", "viterbi": "centred"}.get(self.decoder.method, "causal")
        average = Decoder.smoothing(self._last_average.window, following == "causal")
        self._ask_for(VITERBI if following == "viterbi" else average)

    def action_chosen(self) -> None:
        self._ask_for(None)

    def action_variant(self) -> None:
        assert self.shown
        now, trials = self.shown.trial, self._trials()
        variants = list(dict.fromkeys(trial.variant for trial in trials))
        variant = variants[(variants.index(now.variant) + 1) % len(variants)]
        own = [trial for trial in trials if trial.variant == variant]
        self._trial_id = min(own, key=lambda trial: trial.seed != now.seed).id
        self.update()

    def action_seed(self) -> None:
        assert self.shown
        own = [trial.id for trial in self._trials() if trial.variant == self.shown.trial.variant]
        self._trial_id = own[(own.index(self.shown.trial.id) + 1) % len(own)]
        self.update()

    def _trials(self) -> list[Trial]:
        return [trial for trial in self._run.trials.values() if trial.phases]

    def action_split(self) -> None:
        self._wants_test = not self._wants_test
        self.update()

    def action_enlarge(self) -> None:
        self._enlarged = not self._enlarged
        self.on_resize()

    def action_sort(self) -> None:
        self._order.advance(self._sort_columns())
        self.update()

    def action_reverse(self) -> None:
        self._order.reverse()
        self.update()

    def action_video(self, step: int) -> None:
        if order := self._sorted_videos():
            self._video = order[max(0, min(order.index(self._video) + step, len(order) - 1))]
            self._videos.redraw()

    def action_worst(self) -> None:
        assert self.shown
        accuracies = self.shown.under(self.decoder).accuracies
        known = [(accuracy, n) for n, accuracy in enumerate(accuracies) if accuracy is not None]
        self._video = min(known, default=(0, self._video))[1]
        self._videos.redraw()

    def action_step(self, steps: int) -> None:
        """Move the cursor by cells, or by frames where a frame is wider than a cell."""
        assert self.shown
        frames = self.shown.videos[self._video].frames * self._zoom.length
        cells = timeline.ribbon_width(self._videos.size.width, cursor=True)
        self._zoom.step(steps / min(cells, max(1, frames)))
        self._videos.redraw()

    def action_zoom(self, factor: float) -> None:
        self._zoom.magnify(factor)
        self._videos.redraw()

    def action_unzoom(self) -> None:
        self._zoom = Zoom()
        self._videos.redraw()

    def _click(self, x: int, y: int) -> None:
        if self.shown and self.shown.videos:
            place = self._first_video + y // timeline.LINES_A_VIDEO
            step = place - self._sorted_videos().index(self._video)
            if not step:
                has_cursor = self._zoom.cursor is not None
                cells = timeline.ribbon_width(self._videos.size.width, cursor=has_cursor)
                self._zoom.point((x + 0.5 - timeline.LABEL_WIDTH) / cells)
            self.action_video(step)

    def on_mouse_scroll_down(self) -> None:
        self.action_video(1)

    def on_mouse_scroll_up(self) -> None:
        self.action_video(-1)


def _reached(trial: Trial) -> str:
    return fold_text(trial) or f"epoch {len(trial.epochs)}"


def _frame_range(zoom: Zoom, frames: int) -> timeline.FrameRange:
    start = min(int(zoom.start * frames), frames - 1)
    stop = min(max(ceil(zoom.stop * frames), start + 1), frames)
    cursor = None if zoom.cursor is None else min(int(zoom.cursor * frames), stop - 1)
    return timeline.FrameRange(start, stop, cursor)
