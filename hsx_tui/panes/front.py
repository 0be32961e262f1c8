"""A search's Pareto front, its ranking under weights that the keys change, and one candidate."""

from collections.abc import Callable
from functools import partial

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from engine.base.text import counted, number
from engine.experiments.search.candidates import study_of
from engine.experiments.search.ranking import rank_candidates, rank_run
from engine.records.events import EpochEnded, LossesSeen, Progressed, TrialsAdded, TrialStarted
from engine.records.metrics import Metric
from engine.records.run import Run
from engine.records.search import Candidate
from engine.results.search import measured, measures
from engine.store.folder import RunFolder
from hsx_tui.dialogs.export import CODE_FORMAT, NETWORK_FORMATS, export
from hsx_tui.keys import bind
from hsx_tui.panes.pane import Pane
from hsx_tui.requests import OpenSpec
from hsx_tui.tasks import task
from hsx_tui.views import pareto
from hsx_tui.views.listing import name_order
from hsx_tui.views.plot import Plot
from hsx_tui.views.text import plain
from hsx_tui.widgets.bars import Buttons
from hsx_tui.widgets.drawing import Drawing
from hsx_tui.widgets.rows import Rows, RowsColumn, room_left

TERMS = ("accuracy", "efficiency", "robustness", "scalability")
WEIGHT_STEP = 0.05
HEIGHT_FOR_ERRORS = 30
LONGEST_ID = 12


class FrontPane(Pane):
    HELP = (
        "● is the front: no candidate beats these on every objective at once. ★ is the fittest "
        "under the weights at the top, which re-rank only this view. Scores are on validation "
        "data, and only those of one schedule are shown together. ▲ is a rival, never ranked."
    )
    IGNORES = (Progressed, LossesSeen, EpochEnded, TrialsAdded, TrialStarted)
    DEFAULT_CSS = """
    FrontPane Horizontal { height: 1fr; }
    FrontPane #left { width: 3fr; }
    FrontPane #right { width: 2fr; max-width: 80; border-left: solid $rule; }
    FrontPane Rows { height: 30%; }
    FrontPane #candidate { padding-left: 1; overflow-y: auto; }
    FrontPane #errors { height: 40%; }
    """
    BINDINGS = [
        bind("right", "walk(1)", "Next on the front", "←→ front"),
        bind("left", "walk(-1)", "Previous on the front"),
        bind("x", "axis(0)", "Next measure across", "x/y axes"),
        bind("y", "axis(1)", "Next measure upward"),
        bind("t", "study(True)", "Retrain the candidate in full, as a study", "t retrain"),
        bind("e", "export", "Export the candidate", "e export"),
        bind("plus,equals_sign", "weigh(1)", "Raise the chosen weight"),
        bind("minus", "weigh(-1)", "Lower the chosen weight"),
        bind("w", "term", "Choose the next weight"),
        bind("0", "reset", "Back to the search's own weights"),
        bind("b", "budget", "The full schedule's results, or the first's", "b budget"),
        bind("T", "study(False)", "Open the candidate in the study form", "T study it"),
        bind("shift+down", "read(1)", "Scroll the candidate down"),
        bind("shift+up", "read(-1)", "Scroll the candidate up"),
    ]

    def __init__(self, folder: RunFolder, run: Run) -> None:
        super().__init__()
        self._folder, self._run = folder, run
        self.weights = run.spec.search.weights
        self.terms = [term for term in TERMS if getattr(self.weights, term)]
        self.term = self.terms[0]
        self.ranking = rank_candidates([], self.weights, run.metric)
        self._first, self._follows_fittest = False, True
        self._wanted_axes: list[str] = []
        self._plot: Plot | None = None
        self._chart = Drawing(self._draw_chart, clicked=self._click)
        self._candidate = Drawing(self._draw_candidate, id="candidate")
        self._errors = Drawing(partial(pareto.errors_plot, run), id="errors")
        self.rows: Rows[Candidate] = Rows(self._columns, lambda found: found.id)

    def compose(self) -> ComposeResult:
        yield _WeightsBar(self)
        with Horizontal():
            yield Vertical(self._chart, self.rows, id="left")
            yield Vertical(self._candidate, self._errors, id="right")

    def on_resize(self) -> None:
        self._errors.display = self.size.height >= HEIGHT_FOR_ERRORS

    def update(self) -> None:
        was_empty = not self.ranking.ranked
        self.ranking = rank_run(self._run, self.weights, first=self._first)
        self.rows.show(self.ranking.rivals + self.ranking.ranked)
        if self._follows_fittest and self.ranking.ranked:
            self.rows.point_at(self.ranking.ranked[0].id)
        super().update()
        if was_empty:
            self.refresh_bindings()

    def on_rows_moved(self) -> None:
        self._follows_fittest = False
        self._chart.redraw()
        self._candidate.redraw()
        if self._run.rivals:
            self.refresh_bindings()

    @property
    def axes(self) -> tuple[str, str]:
        """The metrics on x and y. They start as the search's first cost and the run's metric."""
        known = measured(self.ranking.ranked, self._run.metric)
        if self._wanted_axes and set(self._wanted_axes) <= set(known):
            return self._wanted_axes[0], self._wanted_axes[1]
        score = self._run.metric.name
        names = [*self._run.spec.search.weights.by_measure(score), *known]
        across = (name for name in names if name in known and name != score)
        return next(across, score), score

    def _draw_chart(self, width: int, height: int) -> RenderableType:
        if self.rows.current is None:
            run = self._run
            waiting = "The front appears when a first candidate has trained." if run.live else ""
            if run.live and any(rival.recipe is None for rival in run.rivals.values()):
                waiting = "The rivals are picking their recipes; the search follows."
            return plain(f" {run.error or waiting or 'No candidate finished.'}", "dim")
        self._plot = pareto.pareto_plot(self.ranking, self.axes, self.rows.current, (width, height))
        return self._plot

    def _draw_candidate(self, width: int, height: int) -> RenderableType:
        found = self.rows.current
        return pareto.candidate_view(self._run, found, self.ranking, width) if found else ""

    def _columns(self, width: int) -> list[RowsColumn[Candidate]]:
        ranking = self.ranking
        id_width = min(LONGEST_ID, max([5, *(len(rival.id) for rival in ranking.rivals)]))
        columns: list[RowsColumn[Candidate]] = [
            RowsColumn(
                "id", id_width, lambda found: found.id, key=lambda found: name_order(found.id)
            ),
            RowsColumn(
                "fitness",
                7,
                lambda found: number(ranking.fitness.get(found.id), ".3f"),
                right=True,
                key=lambda found: ranking.fitness.get(found.id),
                descending=True,
            ),
        ]
        roles: RowsColumn[Candidate] = RowsColumn(
            "", 7, lambda found: plain(" ".join(pareto.roles_of(found, ranking)[:1]), "cyan")
        )
        for name in dict.fromkeys([*self.axes[::-1], *measured(ranking.ranked, ranking.metric)]):
            column = _measure_column(measures(ranking.metric)[name])
            if room_left(width, [*columns, column]) >= roles.width:
                columns.append(column)
        return [*columns, roles]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        search, epochs = self._run.spec.search, self._run.spec.train.epochs
        screens = search.first_epochs(epochs) < search.full_epochs(epochs)
        found = self.rows.current
        if found and found.id in self._run.rivals and action in ("study", "export"):
            return action == "export" and found.id in self._run.variants
        return found is not None and (action != "budget" or screens)

    def action_walk(self, step: int) -> None:
        assert self.rows.current
        x, y = self.axes

        def place(found: Candidate) -> tuple[float, float, str]:
            return found.metrics[x], found.metrics[y], found.id

        is_placed = pareto.is_placed(self.rows.current, self.axes)
        here = place(self.rows.current if is_placed else self.ranking.ranked[0])
        front = [*self.ranking.front, *pareto.front_on(self.ranking.ranked, x, y)]
        if step > 0:
            goal = min((each for each in map(place, front) if each > here), default=here)
        else:
            goal = max((each for each in map(place, front) if each < here), default=here)
        self.rows.point_at(goal[2])
        self.on_rows_moved()

    def _click(self, x: int, y: int) -> None:
        plot, axes = self._plot, self.axes

        def distance(found: Candidate) -> int:
            assert plot
            column, line = plot.cell(*(found.metrics[name] for name in axes))
            return (column - x) ** 2 + (2 * (line - y)) ** 2  # A cell is twice as high as wide.

        if plot and self.ranking.ranked:
            rivals = [rival for rival in self.ranking.rivals if pareto.is_placed(rival, axes)]
            self.rows.point_at(min(self.ranking.ranked + rivals, key=distance).id)
            self.on_rows_moved()

    def action_axis(self, which: int) -> None:
        axes = list(self.axes)
        known = measured(self.ranking.ranked, self._run.metric)
        choices = [name for name in known if name != axes[1 - which] or name == axes[which]]
        axes[which] = choices[(choices.index(axes[which]) + 1) % len(choices)]
        self._wanted_axes = axes
        self.update()

    def choose_term(self, term: str) -> None:
        self.term = term
        self.query_one(_WeightsBar).redraw()

    def action_term(self) -> None:
        self.choose_term(self.terms[(self.terms.index(self.term) + 1) % len(self.terms)])

    def action_weigh(self, steps: int) -> None:
        weight = max(0, round(getattr(self.weights, self.term) + steps * WEIGHT_STEP, 6))
        weights = self.weights.model_copy(update={self.term: weight})
        if weights.by_measure():
            self.weights, self._follows_fittest = weights, True
            self.update()

    def action_reset(self) -> None:
        self.weights = self._run.spec.search.weights
        self.update()

    def action_budget(self) -> None:
        self._first = not self._first
        self.update()

    def action_read(self, pages: int) -> None:
        self._candidate.scroll_relative(y=pages * self._candidate.size.height // 2, animate=False)

    def action_study(self, start: bool) -> None:
        assert self.rows.current
        self.post_message(OpenSpec(study_of(self._run, self.rows.current), start))

    @task
    async def action_export(self) -> None:
        found = self.rows.current
        assert found
        formats = {".json": "the genome"} if self._run.spec.search.space == "blocks" else {}
        formats |= {} if found.id in self._run.rivals else {".toml": "a study of it"}
        formats |= NETWORK_FORMATS if found.roles else CODE_FORMAT
        await export(self.app, self._folder, formats, candidate=found.id)


class _WeightsBar(Buttons):
    def __init__(self, pane: FrontPane) -> None:
        super().__init__()
        self._pane = pane

    def buttons(self, width: int) -> list[tuple[Text, Callable[[], object]]]:
        pane = self._pane
        buttons: list[tuple[Text, Callable[[], object]]] = [(_key(" w"), pane.action_term)]
        for term in pane.terms:
            name = pane.ranking.metric.heading if term == "accuracy" else term
            name = name if width >= 24 * len(pane.terms) + 30 else name[:3]
            style = "bold reverse" if term == pane.term else ""
            label = Text.assemble(" ", (f" {name} {getattr(pane.weights, term):g} ", style))
            buttons.append((label, partial(pane.choose_term, term)))
        buttons += [
            (_key("  + "), partial(pane.action_weigh, 1)),
            (_key("- "), partial(pane.action_weigh, -1)),
        ]
        if pane.ranking.ranked:
            budget = f"  {len(pane.ranking.ranked):,} at {counted(pane.ranking.epochs, 'epoch')}"
            buttons.append((Text(budget, "dim"), pane.action_budget))
        return buttons


def _key(letters: str) -> Text:
    return Text(letters, "bold cyan")


def _measure_column(metric: Metric) -> RowsColumn[Candidate]:
    return RowsColumn(
        metric.heading,
        8,
        lambda found: metric.text(found.metrics.get(metric.name)),
        right=True,
        key=lambda found: found.metrics.get(metric.name),
        descending=metric.higher_is_better,
    )
