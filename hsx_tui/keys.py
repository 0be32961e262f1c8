"""Key bindings. One declaration defines the key, its hint, its help and its palette entry."""

from dataclasses import dataclass
from typing import Any

from textual.binding import Binding
from textual.dom import DOMNode
from textual.screen import Screen


def bind(keys: str, action: str, help: str, hint: str = "", *, priority: bool = False) -> Binding:
    """Declare a key. `hint` is its text in the bottom line: the keys, a space, a word or two."""
    return Binding(keys, action, hint, show=bool(hint), tooltip=help, priority=priority)


@dataclass(frozen=True)
class Command:
    keys: list[str]
    help: str
    hint: str
    action: str
    owner: DOMNode

    async def run(self) -> None:
        await self.owner.app.run_action(self.action, self.owner)


def commands(screen: Screen[Any]) -> list[Command]:
    """List the commands that work on `screen` now, starting from the focused widget."""
    found: dict[str, Command] = {}
    for owner, binding, enabled, _ in screen.active_bindings.values():
        if enabled and binding.tooltip:
            hint = binding.description if binding.show else ""
            command = Command([], binding.tooltip, hint, binding.action, owner)
            command = found.setdefault(binding.tooltip, command)
            command.keys.append(screen.app.get_key_display(binding))
    return list(found.values())
