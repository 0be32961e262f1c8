"""The report's HTML. All text passes through `_text`, and the page loads and runs nothing."""

import html
from base64 import b64encode
from dataclasses import dataclass
from pathlib import Path

from rich.table import Table

from engine.records.run import Run
from engine.store.folder import Notes
from hsx_tui.views.run import setting
from hsx_tui.views.text import moment, visible

MARK = '<meta name="generator" content="hsx report on {}">'
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


@dataclass(frozen=True)
class SavedFigure:
    name: str
    caption: str
    svg: bytes
    pdf: bytes


@dataclass(frozen=True)
class Prose:
    text: str
    kind: str = ""
    """A class of the style sheet: `lead`, `note`, `trouble` or `code`."""


Part = Prose | SavedFigure | Table
Section = tuple[str, list[Part]]


def page(run: Run, notes: Notes, sections: list[Section]) -> str:
    title = _text(notes.name or run.spec.name)
    facts = f"{setting(run).plain} · run {run.id}, {run.status} · {moment(run.created)}"
    body = [f"<h1>{title}</h1>", _part(Prose(facts, "note"))]
    if notes.note:
        body.append(_part(Prose(notes.note)))
    for heading, parts in sections:
        body += [f"<h2>{_text(heading)}</h2>" if heading else "", *map(_part, parts)]
    style = Path(__file__).with_name("report.css").read_text(encoding="utf-8")
    head = [
        '<meta charset="utf-8">',
        MARK.format(_text(run.id)),
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">',
        f"<title>{title}</title>",
        f"<style>\n{style}</style>",
    ]
    lines = ["<!doctype html>", '<html lang="en">', "<head>", *head, "</head>", "<body>", *body]
    return "\n".join([*lines, "</body>", "</html>", ""])


def _part(part: Part) -> str:
    if isinstance(part, Prose):
        return f'<p class="{part.kind}">{_text(part.text)}</p>'
    return _picture(part) if isinstance(part, SavedFigure) else _table(part)


def _picture(picture: SavedFigure) -> str:
    svg = f"data:image/svg+xml;base64,{b64encode(picture.svg).decode()}"
    pdf = f"data:application/pdf;base64,{b64encode(picture.pdf).decode()}"
    links = (
        f'<a download="{picture.name}.svg" href="{svg}">SVG</a> '
        f'<a download="{picture.name}.pdf" href="{pdf}">PDF</a>'
    )
    caption = _text(picture.caption)
    return (
        f'<figure><img alt="{caption}" src="{svg}">'
        f"<figcaption>{caption} {links}</figcaption></figure>"
    )


def _table(table: Table) -> str:
    """The same tables that the terminal shows."""
    sides = [column.justify for column in table.columns]

    def row(tag: str, cells: tuple[object, ...]) -> str:
        pairs = zip(sides, cells, strict=True)
        return f"<tr>{''.join(f'<{tag} class={side}>{_text(c)}</{tag}>' for side, c in pairs)}</tr>"

    lines = [f"<caption>{_text(table.title)}</caption>" if table.title else ""]
    if table.show_header:
        lines.append(row("th", tuple(column.header for column in table.columns)))
    lines += [row("td", cells) for cells in zip(*(c.cells for c in table.columns), strict=True)]
    return '<div class="wide"><table>' + "\n".join(lines) + "</table></div>"


def _text(value: object) -> str:
    return html.escape(visible(str(value)))
