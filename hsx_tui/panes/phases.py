"""A trial's videos as ribbons, under a decoder that the keys choose."""

from collections import Counter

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
from engine.results.phases import decoder_text, known_fps, leading_trial
from engine.results.shown_metrics import leading_metrics
from engine.store.folder import RunFolder
from hsx_tui.decodings import Decodings
from hsx_tui.keys import bind
from hsx_tui.panes.pane import Pane
from hsx_tui.views import timeline
from hsx_tui.views.frame import frame_labels, frame_place
from hsx_tui.views.phase_scores import per_phase_table
from hsx_tui.views.ribbons import legend
from hsx_tui.views.text import plain
from hsx_tui.widgets.bars import spread
from hsx_tui.widgets.drawing import Drawing
from hsx_tui.widgets.frame import CAPTION_WIDTH, FrameView
from hsx_tui.widgets.rows import SORT_BINDINGS
from hsx_tui.widgets.video_ribbons import VideoRibbons
from hsx_tui.zoom import ZOOM_BINDINGS, Zoom

SPLIT_NAMES = {"val": "Validation", "test": "Test"}
BRIEF_METRICS = ("accuracy", "edit", "f1_50")
"""A narrow heading has these. The run's metric takes the place of the last, if it is another."""
WIDTH_FOR_PHASE_SCORES = 150
HEIGHT_FOR_CONFUSION = 27
LINES_BESIDE_VIDEOS, LINES_BESIDE_VIDEOS_ROOMY = 10, 16
LINES_OF_HEADING_AND_LEGEND = 4
SMALLEST_FRAME, SHARE_OF_FRAME = 12, 0.45
"""A frame gets at least so many lines, and about this share of the pane's."""
COLUMNS_A_LINE = 2 * 16 / 9
WIDTH_FOR_SWEEP, WIDTH_FOR_CONFUSION = 36, 80
FRAME_SIZES = ("small", "large", "hidden")


class PhasesPane(Pane, can_focus=True):
    HELP = (
        "Each video's true phases, the network's raw labels, and the labels after smoothing. "
        "★ marks the decoder that validation chose: only its test score counts as a result. "
        "While a trial trains, its validation videos are shown. "
        "The frame under the cursor has the number and the time that it has in its file."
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
        bind("x", "mistake(1)", "Next mistake", "xX mistake"),
        bind("X", "mistake(-1)", "Previous mistake"),
        bind("i", "frame", "Show, enlarge or hide the frame", "i frame"),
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
        self._wants_test = True
        self.shown: Decodings | None = None
        self._heading = Drawing(self._draw_heading, id="heading")
        self._videos = VideoRibbons(lambda: known_fps(run), self._cursor_place, self._cursor_moved)
        self._legend = Drawing(self._draw_legend, id="legend")
        self._frame = FrameView(run, self._draw_caption, self._redraw_cursor)
        self._frame_size, self._enlarged = "small", False
        self._sweep = Drawing(self._draw_sweep)
        self._confusion_grid = Drawing(self._draw_confusion, id="confusion")
        self._by_phase = Drawing(self._draw_by_phase, id="by-phase")

    def compose(self) -> ComposeResult:
        yield self._heading
        yield self._videos
        yield self._legend
        with Horizontal(id="scores"):
            yield self._frame
            yield self._sweep
            yield self._confusion_grid
            yield self._by_phase

    def on_resize(self) -> None:
        """Fit as many videos as the frame or the scores leave room for, and scores beside it."""
        width, height = self.size
        has_cursor = self._videos.cursor is not None
        has_frame = has_cursor and self._frame_size != "hidden" and not self._enlarged
        is_large = has_frame and self._frame_size == "large"
        roomy = height >= HEIGHT_FOR_CONFUSION
        taken = LINES_BESIDE_VIDEOS_ROOMY if roomy else LINES_BESIDE_VIDEOS
        if has_frame:
            taken = LINES_OF_HEADING_AND_LEGEND + max(SMALLEST_FRAME, int(SHARE_OF_FRAME * height))
        most = max(Counter(video.split for video in self._run.videos.values()).values(), default=1)
        count = 1 if is_large else max(1, min(most, (height - taken) // timeline.LINES_A_VIDEO))
        self._videos.styles.height = ribbon_lines = count * timeline.LINES_A_VIDEO
        if has_frame:
            lines = height - ribbon_lines - LINES_OF_HEADING_AND_LEGEND
            beside = width - CAPTION_WIDTH - round(COLUMNS_A_LINE * lines)
            beside *= beside >= WIDTH_FOR_SWEEP and not is_large
            self._frame.styles.width, width = width - beside, beside
        self._frame.display, self._videos.display = has_frame, not self._enlarged
        self._heading.display = self._legend.display = self._frame.caption.display = not is_large
        self._sweep.display = width > 0
        fits = roomy and (not has_frame or width >= WIDTH_FOR_CONFUSION)
        self._confusion_grid.display = fits or self._enlarged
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
        if self.shown and self.decoder.window > 1:
            self._last_average = self.decoder
        self._videos.show(self.shown, self.decoder if self.shown else RAW)
        self._follow_cursor()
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

    def _follow_cursor(self) -> None:
        self.on_resize()
        videos = self._videos
        if self.shown and videos.cursor is not None:
            self._frame.point_at((self.shown.trial.variant, videos.video, videos.cursor))
        else:
            self._frame.point_at(None)

    def _cursor_moved(self) -> None:
        self._follow_cursor()
        self._redraw_cursor()

    def _redraw_cursor(self) -> None:
        self._videos.redraw()
        self._frame.caption.redraw()

    def _cursor_place(self) -> str:
        video, cursor = self._videos.video, self._videos.cursor
        assert cursor is not None
        return frame_place(known_fps(self._run), self._frame.numbering(video), cursor)

    def _draw_heading(self, width: int, height: int) -> RenderableType:
        shown = self.shown
        if not (shown and shown.videos):
            waiting = "The ribbons appear when a first epoch has ended." if self._run.live else ""
            return Group("", plain(self._run.error or waiting or "No epoch has ended.", "dim"))
        trial, decoder = shown.trial, self.decoder
        seed = f" seed {trial.seed}" + ("" if trial.ended else f", {_reached(trial)}")
        which = Text.assemble(plain(trial.variant, "bold"), (seed, "dim"), self._videos.order.words)
        fps = known_fps(self._run)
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
            scores.append(f"  {title} ", "not dim").append(f"{metric.brief(raw[metric.name])}→")
            scores.append(metric.brief(smoothed[metric.name]), "bold not dim")
        return Group(spread(which, how, width), scores)

    def _draw_caption(self, width: int, height: int) -> RenderableType:
        videos = self._videos
        if self.shown is None or videos.cursor is None:
            return ""
        place = Text.assemble((self._cursor_place(), "bold"), (" …" * self._frame.is_behind, "dim"))
        labels = frame_labels(videos.tracks(videos.current), self.shown.phases, videos.cursor)
        return Group(place, *labels)

    def _draw_legend(self, width: int, height: int) -> RenderableType:
        return legend(self.shown.phases if self.shown else [], width)

    def _draw_sweep(self, width: int, height: int) -> RenderableType:
        if self.shown is None:
            return ""
        result, split = self.shown.result, self.shown.split
        sweep = result.test_sweep if split == "test" else result.val_sweep
        swept = decoder_metric(self._run.metric)
        scores = f"{split.capitalize()}{name_suffix(swept)} {swept.unit}"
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
        self._cursor_moved()

    def action_frame(self) -> None:
        if self._videos.cursor is None or self._enlarged:
            self._frame_size, self._enlarged = "small", False
            self._videos.step(0)
        else:
            following = FRAME_SIZES.index(self._frame_size) + 1
            self._frame_size = FRAME_SIZES[following % len(FRAME_SIZES)]
        self._cursor_moved()

    def action_mistake(self, step: int) -> None:
        if self._videos.find_mistake(step):
            self._enlarged = False
            self._cursor_moved()
        else:
            self.app.notify(f"There is no {'later' if step > 0 else 'earlier'} mistake.", timeout=2)

    def action_sort(self) -> None:
        self._videos.sort()
        self.update()

    def action_reverse(self) -> None:
        self._videos.order.reverse()
        self.update()

    def action_video(self, step: int) -> None:
        self._videos.move(step)
        self._cursor_moved()

    def show_video(self, variant: str, video: str) -> None:
        """Show this test video, as a finished seed of this variant labels it."""
        own = [x for x in self._trials() if x.variant == variant and x.status == "finished"]
        if not (self.shown and self.shown.trial in own):
            self._trial_id = own[0].id
        self._wants_test = True
        self.update()
        assert self.shown
        self._videos.current = [each.name for each in self.shown.videos].index(video)
        self._cursor_moved()

    def action_worst(self) -> None:
        assert self.shown
        accuracies = self.shown.under(self.decoder).accuracies
        known = [(accuracy, n) for n, accuracy in enumerate(accuracies) if accuracy is not None]
        self._videos.current = min(known, default=(0, self._videos.current))[1]
        self._cursor_moved()

    def action_step(self, steps: int) -> None:
        self._videos.step(steps)
        self._cursor_moved()

    def action_zoom(self, factor: float) -> None:
        self._videos.zoom.magnify(factor)
        self._cursor_moved()

    def action_unzoom(self) -> None:
        self._videos.zoom = Zoom()
        self._cursor_moved()

    def on_mouse_scroll_down(self) -> None:
        self.action_video(1)

    def on_mouse_scroll_up(self) -> None:
        self.action_video(-1)


def _reached(trial: Trial) -> str:
    return fold_text(trial) or f"epoch {len(trial.epochs)}"
