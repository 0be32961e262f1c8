"""What an empty list of runs shows."""

from dataclasses import dataclass
from pathlib import Path

from rich.console import Group
from rich.padding import Padding
from rich.text import Text

from hsx_tui.views.text import plain
from hsx_tui.widgets.drawing import Drawing

WIDTH = 72


@dataclass(frozen=True)
class Demo:
    preset: str
    title: str
    question: str

    @property
    def help(self) -> str:
        return f"Run the demo: {self.title.lower()}"


DEMOS = {
    "1": Demo("demo", "Activation study", "Where does Hard-Swish help a ResNet18?"),
    "2": Demo("demo-phases", "Video phases", "Does Hard-Swish matter over time?"),
    "3": Demo("demo-search", "Architecture search", "Which small network is the best deal?"),
}


class Welcome(Drawing):
    def __init__(self, root: Path) -> None:
        super().__init__(self._page, clicked=self._click)
        self._root = root
        self._keys: dict[int, str] = {}

    def _page(self, width: int, height: int) -> Padding:
        lines: list[tuple[str, Text]] = [
            ("", Text("No runs yet", "bold")),
            ("", plain(f"They will be kept in {self._root}", "dim")),
            ("", Text()),
            ("", Text("Watch a demo. Each needs no download and takes minutes at most.")),
            ("", Text()),
            *(_choice(key, demo.title, demo.question) for key, demo in DEMOS.items()),
            ("", Text()),
            ("", Text("Or ask your own question.")),
            ("", Text()),
            _choice("n", "New study", "Compare activations on your images or videos"),
            _choice("N", "New search", "Evolve a network for your images"),
        ]
        top = max(0, (height - len(lines)) // 3)
        self._keys = {top + number: key for number, (key, _) in enumerate(lines) if key}
        for _, line in lines:
            line.no_wrap, line.overflow = True, "ellipsis"
        left = max(0, (width - WIDTH) // 2)
        return Padding(Group(*(line for _, line in lines)), (top, 0, 0, left))

    def _click(self, x: int, y: int) -> None:
        if y in self._keys:
            self.app.simulate_key(self._keys[y])


def _choice(key: str, title: str, remark: str) -> tuple[str, Text]:
    mark = (f" {key} ", "bold cyan reverse")
    return key, Text.assemble(mark, "  ", (f"{title:21}", "bold"), (remark, "dim"))
