"""Messages that widgets send to the app, so that they need not import other screens."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from textual.message import Message

if TYPE_CHECKING:
    from engine.spec import Spec


@dataclass
class OpenSpec(Message):
    """Show the spec in a form, or with `start` launch it and show its run."""

    spec: "Spec"
    start: bool = False
