"""Make the README's screenshots from real runs of the three demos.

A demo that has no finished run in the runs folder is run first.
"""

import argparse
import asyncio
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path

import numpy as np
from rich.cells import cell_len
from rich.style import Style
from textual.strip import Strip

from engine.store.folder import runs_root
from engine.store.index import RunIndex
from hsx_tui import themes
from hsx_tui.app import HsxApp
from hsx_tui.views.canvas import BRAILLE, DOT_BITS

SHOTS = {
    "study": ("demo", ["l"]),
    "phases": ("demo-phases", ["]"] * 3),
    "search": ("demo-search", []),
}
COLUMNS, LINES = 124, 35
CELL_WIDTH, CELL_HEIGHT, BASELINE, PADDING = 8, 16, 12, 10
PLAIN = Style(color=themes.DARK.foreground, bgcolor=themes.DARK.background)
FONTS = "'DejaVu Sans Mono', Menlo, Consolas, monospace"
# Drawn rather than typeset, so that lines join up in any font. From the cell's top left.
STROKES = {
    "─": "m0 8h8",
    "━": "m0 8h8",
    "│": "m4 0v16",
    "┤": "m4 0v16m0 -8h-4",
    "├": "m4 0v16m0 -8h4",
    "┬": "m0 8h8m-4 0v8",
    "┼": "m0 8h8m-4 -8v16",
    "└": "m4 0v8h4",
    "╵": "m4 0v8",
}


def finished_run(root: Path, preset: str) -> str:
    for row in RunIndex(root).rows():
        if (row.name, row.status) == (preset, "finished"):
            return row.id
    hsx = Path(sys.executable).with_name("hsx")
    subprocess.run([hsx, "run", preset, "--headless", "--runs", root], check=True)
    return finished_run(root, preset)


async def screen_of(root: Path, run_id: str, keys: Sequence[str]) -> list[Strip]:
    app = HsxApp(root, run_id)
    app.theme = themes.DARK.name
    async with app.run_test(size=(COLUMNS, LINES)) as pilot:
        await app.workers.wait_for_complete()
        await pilot.pause(2)
        await pilot.press(*keys)
        await pilot.pause(0.5)
        return app.screen._compositor.render_strips()


def to_svg(lines: Sequence[Strip]) -> str:
    """Textual's own export links to a font on the web, and its braille depends on the font."""
    width, height = COLUMNS * CELL_WIDTH + 2 * PADDING, LINES * CELL_HEIGHT + 2 * PADDING
    grounds, figures = [], []
    for number, line in enumerate(lines):
        x, y = PADDING, PADDING + number * CELL_HEIGHT
        for text, style, _ in line.apply_style(PLAIN).simplify():
            assert style and style.color and style.bgcolor
            ink, ground = (each.get_truecolor().hex for each in (style.color, style.bgcolor))
            ink, ground = (ground, ink) if style.reverse else (ink, ground)
            length = cell_len(text) * CELL_WIDTH
            if ground != themes.DARK.background:
                grounds.append(f'<path d="M{x} {y}h{length}v{CELL_HEIGHT}H{x}" fill="{ground}"/>')
            figures += _figures(text, x, y, ink, bold=bool(style.bold))
            x += length
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
            f'font-family="{FONTS}" font-size="13.3">',
            f'<rect width="{width}" height="{height}" rx="8" fill="{themes.DARK.background}"/>',
            '<g shape-rendering="crispEdges">',
            *grounds,
            "</g>",
            *figures,
            "</svg>\n",
        ]
    )


def _figures(text: str, left: int, top: int, ink: str, *, bold: bool) -> Iterator[str]:
    dots = strokes = ""
    for column, letter in enumerate(text):
        x = left + column * CELL_WIDTH
        if letter in STROKES:
            strokes += f"M{x} {top}{STROKES[letter]}"
        elif BRAILLE <= ord(letter) <= BRAILLE + 0xFF:
            for down, across in np.argwhere(DOT_BITS & (ord(letter) - BRAILLE)):
                dots += f"M{x + 2 + 4 * across} {top + 2 + 4 * down}h0"
    if strokes:
        yield f'<path d="{strokes}" stroke="{ink}" fill="none"/>'
    if dots:
        yield f'<path d="{dots}" stroke="{ink}" stroke-width="2.6" stroke-linecap="round"/>'
    weight = ' font-weight="bold"' if bold else ""
    for word in re.finditer(f"[^ \u2800-\u28ff{''.join(STROKES)}]+", text):
        place = f'x="{left + word.start() * CELL_WIDTH}" y="{top + BASELINE}"'
        stretch = f' textLength="{len(word[0]) * CELL_WIDTH}"' if len(word[0]) > 1 else ""
        yield f'<text {place} fill="{ink}"{weight}{stretch}>{escape(word[0])}</text>'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, help="default: $HSX_RUNS, else ./runs")
    root = runs_root(parser.parse_args().runs)
    for name, (preset, keys) in SHOTS.items():
        lines = asyncio.run(screen_of(root, finished_run(root, preset), keys))
        Path(__file__).with_name(f"{name}.svg").write_text(to_svg(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
