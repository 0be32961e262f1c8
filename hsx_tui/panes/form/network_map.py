"""The network as groups by bands. Each ticked cell becomes a variant."""

from collections.abc import Callable, Sequence
from itertools import accumulate

from rich.console import Group, RenderableType
from rich.text import Text
from textual.message import Message

from engine.genomes.activations import label_of
from engine.models.sites import Site, select
from engine.spec.names import BANDS, GROUPS
from hsx_tui.draft import Draft
from hsx_tui.keys import bind
from hsx_tui.panes.form.chips import MARK_WIDTH, tick
from hsx_tui.views.text import plain
from hsx_tui.widgets.drawing import Drawing

WHOLE = ""
"""The band that stands for every site in a group."""
NAME_WIDTH = 8
LAYOUTS = ((12, 3), (12, 2), (12, 1), (5, 1), (4, 1), (2, 1))
"""The letters of an activation's name and the spaces between cells, from wide to narrow."""

MapCell = tuple[str, str]


def ticked_cells(draft: Draft) -> list[MapCell]:
    if cells := draft.items("swap.cells"):
        return [(cell.partition("/")[0], cell.partition("/")[2]) for cell in cells]
    bands = draft.items("swap.bands") or [WHOLE]
    return [(group, band) for group in draft.items("swap.groups") for band in bands]


def write_cells(draft: Draft, cells: Sequence[MapCell]) -> None:
    """Store the ticked cells as groups and bands where possible, or else one by one."""
    groups, bands = (list(dict.fromkeys(cell[part] for cell in cells)) for part in (0, 1))
    is_product = len(cells) == len(groups) * len(bands) and (WHOLE not in bands or len(bands) == 1)
    listed = [] if is_product else [f"{group}/{band}".rstrip("/") for group, band in cells]
    draft.set_items("swap.cells", listed)
    draft.set_items("swap.groups", groups if is_product else ["all"])
    draft.set_items("swap.bands", [band for band in bands if band and is_product])


class NetworkMap(Drawing, can_focus=True):
    DEFAULT_CSS = "NetworkMap { height: auto; padding-left: 1; }"
    BINDINGS = [
        bind("right", "across(1)", "Next band", "←→ move"),
        bind("left", "across(-1)", "Previous band"),
        bind("down", "along(1)", "Next group"),
        bind("up", "along(-1)", "Previous group"),
        bind("space,enter", "tick", "Tick the cell", "space tick"),
    ]

    class Moved(Message):
        """The cursor is on another cell."""

    def __init__(self, draft: Draft, changed: Callable[[], None], indent: int) -> None:
        """Make the map, with its cells starting at column `indent` if they fit."""
        super().__init__(self._draw_map, clicked=self._click)
        self._draft, self._changed, self._indent = draft, changed, indent
        self._sites: dict[MapCell, list[Site]] = {}
        self._message = "Looking at the network…"
        self._cursor: MapCell | None = None
        self._edges: list[int] = []

    def show(self, sites: Sequence[Site] | None) -> None:
        cells = ((group, band) for group in GROUPS for band in (WHOLE, *BANDS))
        found = {cell: select(sites or [], "/".join(cell)) for cell in cells}
        self._sites = {cell: members for cell, members in found.items() if members}
        unknown = "The map appears when the data and the model fit."
        self._message = unknown if sites is None else "This network has no activation sites."
        if self._cursor not in self._sites:
            self._cursor = next(iter(self._sites), None)
        self.redraw()

    @property
    def _groups(self) -> list[str]:
        return [group for group in GROUPS if (group, WHOLE) in self._sites]

    @property
    def _bands(self) -> list[str]:
        return [band for band in (WHOLE, *BANDS) if ("all", band) in self._sites]

    @property
    def sites_at_cursor(self) -> list[Site]:
        return self._sites[self._cursor] if self._cursor else []

    def _draw_map(self, width: int, height: int) -> RenderableType:
        if not self._sites:
            return Text.assemble("where".ljust(self._indent), (self._message, "dim"))
        ticked = ticked_cells(self._draft)
        for letters, gap in LAYOUTS:
            rows = [[Text(_heading(band), "dim") for band in self._bands]]
            rows += [
                [self._cell((group, band), ticked, letters) for band in self._bands]
                for group in self._groups
            ]
            widths = [max(cell.cell_len for cell in column) for column in zip(*rows, strict=True)]
            spare = width - sum(widths) - gap * (len(widths) - 1)
            if spare >= NAME_WIDTH:
                break
        indent = max(NAME_WIDTH, min(self._indent, spare))
        self._edges = list(accumulate((each + gap for each in widths), initial=indent))
        lines = []
        for name, cells in zip(["where", *self._groups], rows, strict=True):
            line = Text(no_wrap=True, overflow="crop")
            line.append(name, "bold cyan" if name == "where" and self.has_focus else "")
            for edge, cell in zip(self._edges, cells, strict=False):
                line.append(" " * (edge - line.cell_len)).append_text(cell)
            lines.append(line)
        if unseen := ["/".join(cell).rstrip("/") for cell in ticked if cell not in self._sites]:
            lines.append(plain(f"and, from the Swap page: {', '.join(unseen)}", "dim"))
        return Group(*lines)

    def _cell(self, cell: MapCell, ticked: Sequence[MapCell], letters: int) -> Text:
        sites = self._sites.get(cell)
        if not sites:
            return Text("·", "dim")
        activations = {label_of(site.activation) for site in sites}
        name = activations.pop() if len(activations) == 1 else "mix"
        label = Text.assemble(f"{len(sites)} ", plain(name[:letters], "dim"))
        text = tick(label, ticked=cell in ticked)
        if self.has_focus and cell == self._cursor:
            text.stylize("reverse not dim", MARK_WIDTH)
        return text

    def watch_has_focus(self, has_focus: bool) -> None:
        self.redraw()

    def action_across(self, step: int) -> None:
        if self._cursor:
            row = [cell for cell in self._sites if cell[0] == self._cursor[0]]
            self._cursor = row[(row.index(self._cursor) + step) % len(row)]
            self._moved()

    def action_along(self, step: int) -> None:
        """Move to another group, or past the first or last to the neighbouring field."""
        place = self._groups.index(self._cursor[0]) + step if self._cursor else -1
        if self._cursor and 0 <= place < len(self._groups):
            cell = (self._groups[place], self._cursor[1])
            self._cursor = cell if cell in self._sites else (cell[0], WHOLE)
            self._moved()
        elif step > 0:
            self.screen.focus_next()
        else:
            self.screen.focus_previous()

    def action_tick(self) -> None:
        if self._cursor:
            ticked = ticked_cells(self._draft)
            others = [cell for cell in ticked if cell != self._cursor]
            write_cells(self._draft, others if self._cursor in ticked else [*others, self._cursor])
            self._changed()
            self._moved()

    def _moved(self) -> None:
        self.redraw()
        self.post_message(self.Moved())

    def _click(self, x: int, y: int) -> None:
        column = sum(edge <= x for edge in self._edges) - 1
        if 1 <= y <= len(self._groups) and 0 <= column < len(self._bands):
            cell = (self._groups[y - 1], self._bands[column])
            if cell in self._sites:
                self._cursor = cell
                self.action_tick()


def _heading(band: str) -> str:
    return f"band {band}" if len(band) == 1 else band or "whole"
