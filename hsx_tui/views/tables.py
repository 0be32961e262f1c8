"""The terminal's rendering of the engine's tables and notes."""

from rich.console import Group, RenderableType
from rich.text import Text

from engine.results.tables import Column, Note, Row, Table
from hsx_tui.views.text import paragraph, plain, table

VERDICTS = {
    "better": ("▲", "green"),
    "worse": ("▼", "red"),
    "equivalent": ("◆", "cyan"),
    "inconclusive": ("○", ""),
    "unstable": ("✗", "yellow"),
    "one seed": ("○", "dim"),
}
_NOTE_STYLES = {"lead": "bold", "note": "dim", "warning": "yellow", "trouble": "red"}

Part = Table | Note | RenderableType | None


def cell(column: Column, row: Row) -> Text:
    if column.key == "verdict_text":
        return plain(row["verdict_text"], VERDICTS.get(row["verdict_text"], ("", ""))[1])
    return (paragraph if column.key == "decoder" else plain)(column.text(row))


def rendered(part: Table | Note | RenderableType) -> RenderableType:
    if isinstance(part, Note):
        return paragraph(part.text, _NOTE_STYLES.get(part.kind, ""))
    if not isinstance(part, Table):
        return part
    view = table(*(">" * each.is_figures + each.heading for each in part.columns), title=part.title)
    for row in part.rows:
        view.add_row(*(cell(column, row) for column in part.columns), style=row.get("style"))
    return view


def spaced(*parts: Part) -> Group:
    """Render the parts that are not None, with a blank line between them."""
    return Group(*[x for part in parts if part is not None for x in ("", rendered(part))][1:])
