"""Results go to standard output; progress and errors to standard error."""

import json
import os
import sys

from rich.console import Console
from rich.text import Text

from hsx_tui.views.text import paragraph

WIDTH_IN_A_PIPE = 120


def console(*, stderr: bool = False) -> Console:
    """Make a console that prints strings as they are, so no user's text turns into markup."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() or "COLUMNS" in os.environ else WIDTH_IN_A_PIPE
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_note(text: str) -> None:
    console(stderr=True).print(paragraph(text), soft_wrap=True)


def print_error(message: str) -> None:
    for line in message.split("\n"):
        prefix = Text("" if line.startswith(" ") else "error: ", "bold red")
        console(stderr=True).print(Text.assemble(prefix, paragraph(line)), soft_wrap=True)
