"""The three themes. Views use the terminal's colour names, and each theme sets their shades."""

import os

from rich.terminal_theme import TerminalTheme
from textual.color import Color
from textual.theme import Theme

# Black, red, green, yellow, blue, magenta, cyan, white, and the same in bright. All shades are
# in the 256-colour palette, so that tmux shows them as they are.
_DARK_SHADES = (
    "#303030 #ff5f5f #87d787 #ffd75f #5f87ff #ff87d7 #5fd7ff #d0d0d0 "
    "#6c6c6c #ff875f #00af87 #d7af87 #afafff #af87ff #87ffd7 #ffffff"
)
_LIGHT_SHADES = (
    "#000000 #d70000 #008700 #af5f00 #005fd7 #d70087 #0087af #bcbcbc "
    "#949494 #d75f00 #00875f #878700 #5f5faf #8700d7 #008787 #ffffff"
)


def _make_theme(
    name: str, shades: str, *, text: str, ground: str, panel: str, dark: bool
) -> tuple[Theme, TerminalTheme]:
    colours = shades.split()
    theme = Theme(
        name,
        primary=colours[6],
        accent=colours[6],
        error=colours[1],
        success=colours[2],
        warning=colours[3],
        foreground=text,
        background=ground,
        surface=ground,
        panel=panel,
        dark=dark,
        variables={
            "rule": colours[8],
            "row-cursor": panel,
            "scrollbar": colours[8],
            "scrollbar-background": ground,
        },
    )
    ground_rgb, text_rgb, *rgb = (Color.parse(each).rgb for each in (ground, text, *colours))
    return theme, TerminalTheme(ground_rgb, text_rgb, rgb[:8], rgb[8:])


DARK, DARK_COLOURS = _make_theme(
    "dark", _DARK_SHADES, text="#dadada", ground="#121212", panel="#303030", dark=True
)
LIGHT, LIGHT_COLOURS = _make_theme(
    "light", _LIGHT_SHADES, text="#262626", ground="#ffffff", panel="#e4e4e4", dark=False
)
TERMINAL = Theme(
    "terminal",
    ansi=True,
    primary="ansi_cyan",
    error="ansi_red",
    success="ansi_green",
    warning="ansi_yellow",
    foreground="ansi_default",
    background="ansi_default",
    variables={
        "rule": "ansi_default",
        "row-cursor": "ansi_default",
        "panel": "ansi_default",
        "surface": "ansi_default",
        "border": "ansi_cyan",
        "ansi-background": "ansi_default",
        "ansi-foreground": "ansi_default",
        "block-cursor-foreground": "ansi_black",
        "block-cursor-background": "ansi_cyan",
        "scrollbar-background": "ansi_default",
    },
)
THEMES = {theme.name: theme for theme in (DARK, LIGHT, TERMINAL)}


def first_theme(colours: str | None, *, no_colour: bool) -> str:
    """Choose the theme to start with. `colours` is Rich's name for the terminal's colour system."""
    if no_colour:
        return TERMINAL.name
    asked = os.environ.get("HSX_THEME", "").lower()
    if asked in THEMES:
        return asked
    return DARK.name if colours in ("256", "truecolor") else TERMINAL.name
