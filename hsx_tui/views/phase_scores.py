"""Tables of segmentation scores, for `hsx score` and for a study's result."""

from collections.abc import Mapping, Sequence

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from engine.base.text import number
from engine.phases.per_phase import per_phase
from engine.records.metrics import METRICS, main_metrics
from engine.results import tables
from engine.results.phases import phase_mark
from hsx_tui.views.ribbons import phase_label
from hsx_tui.views.tables import rendered
from hsx_tui.views.text import table

WIDEST_CONFUSION = 24
WIDTH_FOR_DETAILS = 120


def figures_table(title: str, first: str, *headings: str) -> Table:
    """Make a table with a column of names and then columns of figures."""
    return table(first, *(f">{heading}" for heading in headings), title=title)


def fitted(figures: tables.Table, width: int) -> RenderableType:
    """Render a table by phase or by video, without its details if the screen is narrow."""
    details = [column.key for column in figures.columns if column.is_detail]
    return rendered(figures.without(details * (width < WIDTH_FOR_DETAILS)))


def percent(value: float | None) -> str:
    return number(value, ".1f")


def scores_table(scores: Mapping[str, float], title: str) -> Table:
    names = [metric.name for metric in main_metrics(scores)]
    figures = figures_table(title, "", *(METRICS[name].heading for name in names))
    pooled = [None if key == "edit" else scores[key] for key in names]
    by_video = [scores.get(key if key == "edit" else f"{key}_per_video") for key in names]
    figures.add_row("pooled", *map(number, pooled))
    figures.add_row("mean over videos", *map(number, by_video))
    return figures


def per_phase_table(
    phases: Sequence[str], confusion: Sequence[Sequence[int]], of: str = ""
) -> Table:
    title = f"By phase (%): {of}" if of else "By phase (%)"
    figures = figures_table(title, "phase", "frames", "precision", "recall", "Jaccard")
    for index, scores in enumerate(per_phase(confusion)):
        shares = (scores.precision, scores.recall, scores.jaccard)
        figures.add_row(
            phase_label(index, phases[index]), f"{scores.frames:,}", *map(percent, shares)
        )
    return figures


def confusion_table(confusion: Sequence[Sequence[int]]) -> Table | Text:
    """Tabulate the confusion matrix by phase letters, which `per_phase_table` explains."""
    if len(confusion) > WIDEST_CONFUSION:
        return Text(f"The confusion matrix of {len(confusion)} phases is in --json.", "dim")
    marks = [phase_mark(index) for index in range(len(confusion))]
    figures = figures_table("Confusion (% of each true phase, by prediction)", "", *marks)
    for true, row in enumerate(confusion):
        shares = [round(100 * count / max(sum(row), 1)) for count in row]
        cells = [
            Text(str(share), "bold" if predicted == true else "") if share else Text("·", "dim")
            for predicted, share in enumerate(shares)
        ]
        figures.add_row(marks[true], *cells)
    return figures
