"""Where a trial goes wrong on test data: by class, by pair of classes, and image by image."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from rich.console import Group, RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.widget import Widget

from engine.base.text import counted
from engine.records.events import EpochEnded
from engine.records.run import Run, Trial
from engine.records.score_text import score_text
from engine.results.class_changes import CAUTION
from engine.results.findings import Findings, read_findings
from engine.results.pictures import Pictures
from engine.results.stored import first_to_show, tested_trials
from engine.results.tables import Row
from engine.store.folder import RunFolder
from hsx_tui.keys import bind
from hsx_tui.panes.class_columns import Columns, change_columns, confusion_columns, score_columns
from hsx_tui.panes.pane import Pane
from hsx_tui.tasks import read_in_thread, task
from hsx_tui.views.confusion import cut
from hsx_tui.views.text import paragraph, plain
from hsx_tui.widgets.bars import Tabs, spread
from hsx_tui.widgets.drawing import Drawing
from hsx_tui.widgets.gallery import Gallery
from hsx_tui.widgets.matrix import Matrix
from hsx_tui.widgets.rows import Rows

MATRIX, CONFUSIONS, CLASSES, CHANGES = "Matrix", "Confusions", "Classes", "Won and lost"
MATRIX_KEY = "Rows are true classes and columns predicted ones, in % of each row."
MOST_CLASSES_FOR_MATRIX_FIRST = 15
HEIGHT_FOR_PREVIEW, PREVIEW_HEIGHT = 36, 20

Selection = tuple[int | None, int | None]
"""A true and a predicted class. None stands for any that makes a mistake."""


class MistakesPane(Pane, can_focus=True):
    HELP = (
        "One trial's results on test data. The matrix is in percent of each true class. A class "
        "is won if its recall is higher than the reference's on every seed that the two share, "
        "and lost if it is lower; with few seeds or many classes, chance does that often."
    )
    IGNORES = (*Pane.IGNORES, EpochEnded)
    DEFAULT_CSS = """
    MistakesPane #heading { height: 1; padding: 0 1; }
    MistakesPane #remark { height: auto; padding: 0 1; }
    MistakesPane Matrix, MistakesPane Gallery { padding: 0 1; }
    """
    BINDINGS = [
        bind("enter", "open", "See the images", "enter images"),
        bind("m", "turn(1)", "Next table", "m table"),
        bind("M", "turn(-1)", "Previous table"),
        bind("v", "variant", "Next variant", "v variant"),
        bind("n", "seed", "Next seed", "n seed"),
        bind("w", "worst", "See all mistakes, the most confident first", "w worst"),
        bind("escape,q", "back", "Back from the images", "esc back"),
    ]

    def __init__(self, folder: RunFolder, run: Run) -> None:
        super().__init__()
        self._folder, self._run = folder, run
        self._trial: Trial | None = None
        self._found: Findings | None = None
        self._read_for: list[str] = []
        """The ids of the trials from which `_found` was made."""
        self._opened: Selection | None = None
        self._matrix, self._gallery = Matrix(), Gallery(Pictures(run))
        self._lists = {
            CONFUSIONS: self._list(confusion_columns),
            CLASSES: self._list(score_columns),
            CHANGES: self._list(change_columns),
        }
        # The Phases tab has a video run's matrix, and a search has no reference.
        titles = [MATRIX, CONFUSIONS] * (not run.spec.is_video) + [CLASSES]
        titles += [CHANGES] * (run.spec.kind == "study")
        self._tabs = Tabs(titles, self._show_table, numbered=False)
        self._remark = Drawing(self._draw_remark, id="remark")

    def _list(self, columns: Callable[[Sequence[str], int], Columns]) -> Rows[Row]:
        return Rows(lambda width: columns(self._class_names, width), _selection_of)

    @property
    def _class_names(self) -> list[str]:
        return self._run.data.classes if self._run.data else []

    @property
    def _table(self) -> str:
        return self._tabs.titles[self._tabs.current]

    def compose(self) -> ComposeResult:
        yield Drawing(self._draw_heading, id="heading")
        yield from (self._tabs, self._remark, self._matrix, *self._lists.values(), self._gallery)

    def on_resize(self) -> None:
        self._arrange()

    def update(self) -> None:
        self._trial = self._trial or first_to_show(self._run)
        if self._sources() != self._read_for:
            self._read()
        self._arrange()

    def _seeds_and_reference(self) -> tuple[list[Trial], list[Trial]]:
        tested, name = tested_trials(self._run), self._trial and self._trial.variant
        reference = tested.get(self._run.reference, []) if name != self._run.reference else []
        return tested.get(name or "", []), reference

    def _sources(self) -> list[str]:
        seeds, reference = self._seeds_and_reference()
        return [trial.id for trial in (self._trial, *seeds, *reference)] if self._trial else []

    @task
    async def _read(self) -> None:
        while self._trial and self._run.data and (sources := self._sources()) != self._read_for:
            read = partial(read_findings, self._folder, self._run.data, self._trial)
            found = await read_in_thread(read, *self._seeds_and_reference())
            if not self.is_attached:
                return
            self._read_for = sources
            self._take(found)

    def _take(self, found: Findings) -> None:
        if self._found is None and found.confusions:
            self._matrix.cursor = (found.confusions[0]["true"], found.confusions[0]["predicted"])
            if len(self._class_names) > MOST_CLASSES_FOR_MATRIX_FIRST and self._table == MATRIX:
                self._tabs.current = self._tabs.titles.index(CONFUSIONS)
        self._found = found
        if found.confusion is not None:
            self._matrix.show(self._class_names, found.confusion)
        self._lists[CONFUSIONS].show(found.confusions)
        self._lists[CLASSES].show(found.scores)
        self._lists[CHANGES].show(found.changes.rows if found.changes else [])
        self._arrange()

    def _table_in_view(self) -> Matrix | Rows[Row] | None:
        """The widget of the chosen table, unless it has nothing to show."""
        if self._table == MATRIX:
            return self._matrix if self._found and self._found.confusion is not None else None
        return self._lists[self._table] if self._lists[self._table].items else None

    def _arrange(self) -> None:
        """Show the table, the images, or on a tall screen both. Only one of them takes keys."""
        table, gallery = None if self._opened else self._table_in_view(), self._gallery
        has_images = bool(self._found and self._found.answers)
        previews = bool(table) and has_images and self.size.height >= HEIGHT_FOR_PREVIEW
        active: Widget = gallery if self._opened else table or self
        for widget in (self._matrix, *self._lists.values(), gallery):
            widget.display = widget.can_focus = widget is active
        gallery.display = previews or active is gallery
        gallery.styles.height = PREVIEW_HEIGHT if previews else "1fr"
        self._tabs.display = bool(self._found) and not self._opened
        self._remark.display = not self._opened
        self.can_focus = active is self
        if self.display:
            self.screen.set_focus(active)
        self._show_images()
        for drawing in (self.query_one("#heading", Drawing), self._tabs, self._remark):
            drawing.redraw()
        self.refresh_bindings()

    def _selection(self) -> Selection | None:
        table = self._table_in_view()
        if isinstance(table, Rows):
            return _selection_of(table.current) if table.current else None
        return table.cursor if table else None

    def _show_images(self) -> None:
        selection, found = self._opened or self._selection(), self._found
        if not (self._gallery.display and selection and found):
            return
        if found.answers is None:
            self._gallery.show(paragraph(found.trouble), None, np.zeros(0, dtype=int))
            return
        places = found.answers.behind(*selection)
        self._gallery.show(self._describe(selection, len(places)), found.answers, places)

    def _describe(self, selection: Selection, count: int) -> Text:
        room = (self.size.width - 44) // 2
        true, predicted = (
            None if x is None else cut(plain(self._class_names[x], "bold"), room) for x in selection
        )
        is_right = predicted is not None and selection[0] == selection[1]
        order = f", {'least' if is_right else 'most'} confident first" if count else ": no images"
        if true is None:
            return Text.assemble("All mistakes", (order, "dim"))
        rest = [" recognised"] if is_right else [" taken for ", predicted or "another class"]
        return Text.assemble(true, *rest, (order, "dim"))

    def _draw_heading(self, width: int, height: int) -> RenderableType:
        if self._found is None:
            return ""
        trial, changes, data = self._found.trial, self._found.changes, self._run.data
        assert trial.outcome and data
        name = plain(trial.variant, "bold")
        if self._table == CHANGES and changes and not self._opened:
            against = Text.assemble(name, " against ", plain(self._run.reference, "bold"))
            return spread(against, Text(counted(changes.seeds, "shared seed"), "dim"), width)
        metric = self._run.metric
        tested = counted(data.counts["test"], "test frame" if data.video else "test image")
        score = f"{metric.label} {score_text(metric, trial.outcome.test.get(metric.name))}"
        which = Text.assemble(name, (f" seed {trial.seed}", "dim"))
        return spread(which, Text.assemble((f"{tested}  ", "dim"), score), width)

    def _draw_remark(self, width: int, height: int) -> RenderableType:
        found = self._found
        if found is None:
            return Text("Reading…" if self._trial else _nothing_yet(self._run), "dim")
        if self._table == CHANGES and found.changes:
            return Group(Text(found.changes.summary), Text(CAUTION, "dim"))
        if self._table_in_view():
            return Text(MATRIX_KEY if self._table == MATRIX else "", "dim")
        if self._table == CHANGES and found.scores:
            is_reference = found.trial.variant == self._run.reference
            cause = "is the reference" if is_reference else "shares no seed with the reference"
            return plain(f"{found.trial.variant} {cause}, so there is nothing to compare.")
        return paragraph(found.trouble if found.confusion is None else "It makes no mistakes.")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "back":
            return bool(self._opened)
        if action in ("open", "worst") and self._run.spec.is_video:
            return False
        return bool(self._found) and not (self._opened and action in ("open", "turn"))

    def _show_table(self, index: int) -> None:
        """Turn to another table. The matrix takes over the cell of the list of confusions."""
        if self._table == CONFUSIONS and (row := self._lists[CONFUSIONS].current):
            self._matrix.cursor = (row["true"], row["predicted"])
        self._tabs.current = index
        if self._table == CHANGES and self._trial and self._trial.variant == self._run.reference:
            self.action_variant()
        self._arrange()
        self._matrix.redraw()

    def action_turn(self, step: int) -> None:
        self._show_table((self._tabs.current + step) % len(self._tabs.titles))

    def action_variant(self) -> None:
        assert self._trial
        now, tested = self._trial, tested_trials(self._run)
        names = list(tested)
        after = names.index(now.variant) + 1
        names = names[after:] + names[:after]
        if self._table == CHANGES and not self._opened:
            names.sort(key=lambda name: name == self._run.reference)
        self._trial = min(tested[names[0]], key=lambda trial: trial.seed != now.seed)
        self.update()

    def action_seed(self) -> None:
        assert self._trial
        seeds, _ = self._seeds_and_reference()
        self._trial = next((trial for trial in seeds if trial.seed > self._trial.seed), seeds[0])
        self.update()

    def action_open(self) -> None:
        if self.check_action("open", ()):
            self._opened = self._selection()
            self._arrange()

    def action_worst(self) -> None:
        self._opened = (None, None)
        self._arrange()

    def action_back(self) -> None:
        if self._gallery.is_enlarged:
            self._gallery.action_enlarge()
        else:
            self._opened = None
            self._arrange()

    on_matrix_moved = on_rows_moved = _show_images
    on_matrix_chosen = on_rows_chosen = action_open


def _selection_of(row: Row) -> Selection:
    return row["true"], row.get("predicted")


def _nothing_yet(run: Run) -> str:
    whose = "finalist" if run.spec.kind == "search" else "trial"
    if run.live:
        return f"The mistakes appear when a first {whose} has finished."
    return f"No {whose} has finished, so there are no predictions."
