"""The report's HTML. All text passes through `_text`, and the page loads and runs nothing."""

import html
from base64 import b64encode
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from engine.base.text import moment, visible
from engine.records.run import Run
from engine.results.setup_notes import run_facts
from engine.results.tables import Note, Table
from engine.store.folder import Notes

MARK = '<meta name="generator" content="hsx report on {}">'
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
GALLERY = "display: grid; gap: 1rem; grid-template-columns: repeat(auto-fill, minmax(12rem, 1fr))"
THUMBNAIL = "max-height: 16rem; object-fit: contain"


@dataclass(frozen=True)
class SavedFigure:
    name: str
    caption: str
    svg: bytes
    pdf: bytes


@dataclass(frozen=True)
class Thumbnail:
    caption: str
    png: bytes | None
    """It is None if the image cannot be read, and the caption then says why."""


@dataclass(frozen=True)
class Gallery:
    thumbnails: list[Thumbnail]


Part = Note | SavedFigure | Table | Gallery
Section = tuple[str, list[Part]]


def page(run: Run, notes: Notes, sections: list[Section]) -> str:
    title = _text(notes.name or run.spec.name)
    facts = f"{run_facts(run)} · run {run.id}, {run.status} · {moment(run.created)}"
    body = [f"<h1>{title}</h1>", _part(Note(facts, "note"))]
    if notes.note:
        body.append(_part(Note(notes.note)))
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
    if isinstance(part, Note):
        return f'<p class="{part.kind}">{_text(part.text)}</p>'
    if isinstance(part, Gallery):
        return f'<div style="{GALLERY}">{"".join(map(_thumbnail, part.thumbnails))}</div>'
    return _figure(part) if isinstance(part, SavedFigure) else _table(part)


def _figure(figure: SavedFigure) -> str:
    svg = f"data:image/svg+xml;base64,{b64encode(figure.svg).decode()}"
    pdf = f"data:application/pdf;base64,{b64encode(figure.pdf).decode()}"
    links = (
        f'<a download="{figure.name}.svg" href="{svg}">SVG</a> '
        f'<a download="{figure.name}.pdf" href="{pdf}">PDF</a>'
    )
    caption = _text(figure.caption)
    return (
        f'<figure><img alt="{caption}" src="{svg}">'
        f"<figcaption>{caption} {links}</figcaption></figure>"
    )


def _thumbnail(thumbnail: Thumbnail) -> str:
    png = b64encode(thumbnail.png or b"").decode()
    image = f'<img alt="" style="{THUMBNAIL}" src="data:image/png;base64,{png}">' if png else ""
    return f'<div>{image}<p class="note" style="margin: 0">{_text(thumbnail.caption)}</p></div>'


def _table(table: Table) -> str:
    def row(tag: str, texts: Iterable[str]) -> str:
        sides = ("right" if column.is_figures else "left" for column in table.columns)
        pairs = zip(sides, texts, strict=True)
        return f"<tr>{''.join(f'<{tag} class={side}>{_text(c)}</{tag}>' for side, c in pairs)}</tr>"

    lines = [f"<caption>{_text(table.title)}</caption>" if table.title else ""]
    lines.append(row("th", (column.heading for column in table.columns)))
    lines += [row("td", (column.text(each) for column in table.columns)) for each in table.rows]
    return '<div class="wide"><table>' + "\n".join(lines) + "</table></div>"


def _text(value: object) -> str:
    return html.escape(visible(str(value)))
