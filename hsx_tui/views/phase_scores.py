"""Tables of segmentation scores, for `hsx score` and for a study's result."""

from collections.abc import Mapping, Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from engine.phases.metrics import OVERLAPS, per_phase
from hsx_tui.views.ribbons import phase_label, phase_mark

SCORE_TITLES = {
    "accuracy": "accuracy",
    "edit": "edit",
    **{f"f1_{overlap}": f"F1@{overlap}" for overlap in OVERLAPS},
}
WIDEST_CONFUSION = 24


def figures_table(title: str, first: str, *headings: str | Text) -> Table:
    """A column of names, then columns of figures."""
    table = Table(
        title=Text(title, "bold"),
        title_justify="left",
        min_width=len(title),
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        padding=(0, 0, 0, 1) if len(headings) < 16 else 0,
    )
    table.add_column(first, overflow="fold")
    for heading in headings:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def percent(value: float | None, decimals: int = 1) -> str:
    return "–" if value is None else f"{value:.{decimals}f}"


def scores_table(scores: Mapping[str, float], title: str) -> Table:
    table = figures_table(title, "", *SCORE_TITLES.values())
    pooled = [None if key == "edit" else scores[key] for key in SCORE_TITLES]
    by_video = [scores.get(f"{key}_per_video", scores[key]) for key in SCORE_TITLES]
    table.add_row("pooled", *(percent(value, 2) for value in pooled))
    table.add_row("mean over videos", *(percent(value, 2) for value in by_video))
    return table


def per_phase_table(
    phases: Sequence[str], confusion: Sequence[Sequence[int]], of: str = ""
) -> Table:
    title = f"By phase (%): {of}" if of else "By phase (%)"
    table = figures_table(title, "phase", "frames", "precision", "recall", "Jaccard")
    for index, scores in enumerate(per_phase(confusion)):
        shares = (scores.precision, scores.recall, scores.jaccard)
        table.add_row(
            phase_label(index, phases[index]), f"{scores.frames:,}", *map(percent, shares)
        )
    return table


def confusion_table(confusion: Sequence[Sequence[int]]) -> Table | Text:
    """Phases go by their letters, which `per_phase_table` explains."""
    if len(confusion) > WIDEST_CONFUSION:
        return Text(f"The confusion matrix of {len(confusion)} phases is in --json.", "dim")
    marks = [phase_mark(index) for index in range(len(confusion))]
    table = figures_table("Confusion (% of each true phase, by prediction)", "", *marks)
    for true, row in enumerate(confusion):
        shares = [round(100 * count / max(sum(row), 1)) for count in row]
        cells = [
            Text(str(share), "bold" if predicted == true else "") if share else Text("·", "dim")
            for predicted, share in enumerate(shares)
        ]
        table.add_row(marks[true], *cells)
    return table
