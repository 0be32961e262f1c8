"""Laying short pieces out in lines, without breaking any of them."""

from collections.abc import Sequence

from rich.text import Text

GAP = 2


def flow_places(pieces: Sequence[Text], width: int) -> list[tuple[int, int]]:
    """Return the line and column at which each piece starts."""
    places, line, column = [], 0, 0
    for piece in pieces:
        if column and column + piece.cell_len > width:
            line, column = line + 1, 0
        places.append((line, column))
        column += piece.cell_len + GAP
    return places


def flow(pieces: Sequence[Text], width: int) -> Text:
    text = Text(no_wrap=True, overflow="ellipsis")
    for piece, (line, column) in zip(pieces, flow_places(pieces, width), strict=True):
        text.append(" " * GAP if column else "\n" * bool(line)).append_text(piece)
    return text
