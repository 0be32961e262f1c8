"""What a part of the interface asks of the app, so that it need not know other screens."""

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
