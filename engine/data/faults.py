"""Gather what is wrong with many files, so that the user can mend them all in one go."""

from collections.abc import Iterator
from contextlib import contextmanager

from engine.base.errors import BadInput

SHOWN = 20


class Faults:
    def __init__(self) -> None:
        self.messages: list[str] = []

    @property
    def is_full(self) -> bool:
        """Tell whether further messages will only be counted, and so need no advice."""
        return len(self.messages) >= SHOWN

    def add(self, *messages: str) -> None:
        self.messages.extend(messages)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Keep the message of a `BadInput` that ends the block, and carry on after the block."""
        try:
            yield
        except BadInput as error:
            self.add(str(error))

    def raise_any(self) -> None:
        """Raise one `BadInput` with a line for each fault, if there are any."""
        lines = list(dict.fromkeys(self.messages))
        if len(lines) > SHOWN:
            lines[SHOWN:] = [f"and {len(lines) - SHOWN:,} more; mend these to see the others"]
        if lines:
            raise BadInput("\n".join(lines))
