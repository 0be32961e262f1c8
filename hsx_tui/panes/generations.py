"""A search's progress: error and hypervolume by generation."""

from functools import partial

from rich.console import RenderableType
from textual.app import ComposeResult
from textual.containers import Horizontal

from engine.experiments.search.ranking import rank_run
from engine.records.run import Run
from engine.results.search import effects_table, generations_table, tally
from hsx_tui.panes.pane import Pane
from hsx_tui.views.pareto import errors_plot, hypervolume_plot
from hsx_tui.views.tables import spaced
from hsx_tui.widgets.drawing import Drawing, Page


class GenerationsPane(Pane):
    HELP = (
        "By generation: the validation error of its own candidates, and the hypervolume of the "
        "front of all candidates so far. A flat hypervolume says that the search has little left "
        "to find."
    )
    DEFAULT_CSS = """
    GenerationsPane Horizontal { height: 3fr; }
    GenerationsPane Page { height: 2fr; padding-left: 1; }
    """

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run

    def compose(self) -> ComposeResult:
        with Horizontal():
            yield Drawing(partial(errors_plot, self._run))
            yield Drawing(partial(hypervolume_plot, self._run))
        yield Page(self._draw_tables)

    def _draw_tables(self, width: int, height: int) -> RenderableType:
        run = self._run
        if not run.generations:
            return spaced(tally(run))
        ranking = rank_run(run)
        return spaced(
            tally(run), generations_table(run.generations, run.metric), effects_table(run, ranking)
        )
