"""A form's fields, each made from the description of its setting."""

from collections.abc import Callable

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal, HorizontalGroup, VerticalGroup
from textual.widget import Widget
from textual.widgets import Static

from engine.spec.fields import Setting
from hsx_tui.draft import MAPPED_KEYS, Draft, Preview, typed
from hsx_tui.panes.form.chips import Chips
from hsx_tui.panes.form.network_map import NetworkMap
from hsx_tui.views.text import paragraph
from hsx_tui.widgets.entry import Entry

USUAL_METRICS = ("accuracy", "balanced_accuracy", "macro_f1", "auc")
FIRST_VALUE_WIDTH = 10


def bears_on(draft: Draft, setting: Setting) -> bool:
    # A value that is typed stays in view, so that it can be removed after the rivals.
    rivals = bool(draft.items("search.rivals")) or setting.key in draft.texts
    if setting.key == "kind" or not setting.applies(draft.kind, video=draft.video, rivals=rivals):
        return False
    makes_its_own = draft.kind == "search" and draft.text("search.space") == "blocks"
    return not (makes_its_own and setting.section == "model" and setting.key not in draft.texts)


class ProblemLine(Static):
    """Says what is wrong with the value above it, and takes no room while nothing is."""

    DEFAULT_CSS = "ProblemLine { display: none; color: $error; }"
    _problem = ""

    def show(self, problem: str) -> None:
        if problem != self._problem:
            self._problem = problem
            self.update(paragraph(f"✗ {problem}"))
            self.display = bool(problem)


class Field(VerticalGroup):
    """A label, a control, and beneath them whatever is wrong with the value."""

    DEFAULT_CSS = """
    Field > Horizontal { height: auto; }
    Field .label { width: auto; padding-left: 1; }
    Field.current .label { color: $primary; text-style: bold; }
    """

    def __init__(
        self, setting: Setting, label: str, draft: Draft, changed: Callable[[], None]
    ) -> None:
        super().__init__()
        self.setting, self._label = setting, label
        self._draft, self._changed = draft, changed
        self.problem_line = ProblemLine()
        self.problem_line.styles.padding = (0, 0, 0, len(label) + 1)
        self.display = bears_on(draft, setting)

    @property
    def keys(self) -> tuple[str, ...]:
        """The settings whose problems this field shows."""
        return (self.setting.key,)

    def explanation(self) -> Text:
        return Text.assemble((f"{self.setting.key}  ", "cyan"), self.setting.help)

    def compose(self) -> ComposeResult:
        yield Horizontal(Static(Text(self._label), classes="label"), self._control())
        if not self.has_class("beside"):
            yield self.problem_line

    def _control(self) -> Widget:
        setting, draft, key = self.setting, self._draft, self.setting.key
        choices, closed = list(setting.choices), setting.closed
        if setting.type is bool:
            choices, closed = ["true", "false"], True
        if setting.type in (dict, int) or not (choices or setting.path):
            return Entry(draft.texts.get(key, ""), _placeholder(setting))
        names = []
        if key == "metric":  # All of them would fill four lines.
            names, choices = choices, list(USUAL_METRICS)
        return Chips(
            ["auto"] * (setting.default is None) + choices,
            draft.items(key) if setting.several else [draft.text(key)],
            self._ticked,
            several=setting.several,
            other=None if closed else setting.help,
            names=names,
            paths=setting.path,
        )

    def _ticked(self, ticked: list[str]) -> None:
        if self.setting.several:
            self._draft.set_items(self.setting.key, ticked)
        else:
            self._draft.set(self.setting.key, ticked[0])
        self._changed()

    def on_input_changed(self) -> None:
        self.take_typed()

    def take_typed(self) -> None:
        key = self.setting.key
        for entry in self.query(Entry):
            before = self._draft.text(key)
            self._draft.set(key, entry.value)
            if self._draft.text(key) != before:
                self._changed()

    def on_descendant_focus(self) -> None:
        self.add_class("current")

    def on_descendant_blur(self) -> None:
        self.remove_class("current")

    def on_input_submitted(self) -> None:
        self.screen.focus_next()

    def show(self, preview: Preview) -> None:
        problems = [preview.problems[key] for key in self.keys if key in preview.problems]
        self.problem_line.show("; ".join(problems))


class MapField(Field):
    @property
    def keys(self) -> tuple[str, ...]:
        return (*MAPPED_KEYS, "swap")

    def explanation(self) -> Text:
        names = " ".join(site.name for site in self.query_one(NetworkMap).sites_at_cursor)
        words = "A cell shows its sites and their activation. Each ticked one is a variant."
        return Text.assemble(
            words, "\n", paragraph(names, "dim"), no_wrap=True, overflow="ellipsis"
        )

    def compose(self) -> ComposeResult:
        yield NetworkMap(self._draft, self._changed, indent=len(self._label))
        yield self.problem_line


class FieldRow(VerticalGroup):
    """Short fields side by side, with their problems beneath them at the full width."""

    DEFAULT_CSS = "FieldRow > HorizontalGroup > Field { width: 1fr; }"

    def __init__(self, fields: list[Field], indent: int) -> None:
        super().__init__()
        self._fields = [field.add_class("beside") for field in fields]
        for field in fields:
            field.problem_line.styles.padding = (0, 0, 0, indent + 1)
        fields[0].styles.width = indent + FIRST_VALUE_WIDTH

    def compose(self) -> ComposeResult:
        yield HorizontalGroup(*self._fields)
        yield from (field.problem_line for field in self._fields)


def _placeholder(setting: Setting) -> str:
    return '{ "name" = "value" }' if setting.type is dict else typed(setting.default) or "auto"
