"""The fields that edit a study's tables line by line, and the one that picks its reference."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from rich.cells import cell_len
from rich.text import Text
from textual.containers import Horizontal, VerticalGroup
from textual.widget import Widget
from textual.widgets import Static

from engine.base.errors import BadInput
from engine.spec.names import GROUPS
from engine.spec.sections import BASELINE
from engine.spec.variations import ACTIVATIONS, key_problem, setting_of, tunable_keys, variable_keys
from hsx_tui.completion import completions
from hsx_tui.dialogs.questions import Ask
from hsx_tui.draft import Preview
from hsx_tui.draft_tables import Entries, place
from hsx_tui.keys import bind
from hsx_tui.panes.form.button import Button
from hsx_tui.panes.form.fields import Field, ProblemLine
from hsx_tui.tasks import task
from hsx_tui.views.text import plain
from hsx_tui.widgets.entry import Entry

WIDEST_KEY = 30
PURPOSES = {
    "vary": "A variant for each value of a setting. Type the values as 0.01, 0.1.",
    "tune": "Values from which each variant first picks its own, on validation data. Type them as "
    "0.01, 0.03, 0.1; every combination is tried.",
    "variants": "Named variants, each with its own settings of the model, the recipe or the input. "
    "Enter on a name changes it.",
}


class _NamingField(Field):
    """A field that refers to the plan's variants."""

    _names: Sequence[str] = (BASELINE,)

    def show(self, preview: Preview) -> None:
        super().show(preview)
        self._names = preview.variants or self._names

    async def _ask_for_variant(self, question: str) -> str | None:
        offers = dict.fromkeys(self._names, "")
        return _completed(await self.app.push_screen_wait(Ask(question, names=offers)), offers)


class AgainstField(_NamingField):
    def _control(self) -> Widget:
        return Button(lambda: plain(f"{self._draft.text('against')} ▾"), self._pick)

    def show(self, preview: Preview) -> None:
        super().show(preview)
        for button in self.query(Button):
            button.redraw()

    @task
    async def _pick(self) -> None:
        if name := await self._ask_for_variant("Compare the others with"):
            self._draft.set("against", name)
            self.query_one(Button).redraw()
            self._changed()


class _Line(VerticalGroup):
    """An entry of a table, or a variant's name, above its problem."""

    DEFAULT_CSS = """
    _Line > Horizontal { height: 1; }
    _Line .key { text-wrap: nowrap; text-overflow: ellipsis; padding-right: 2; }
    """
    BINDINGS = [bind("ctrl+d", "remove", "Remove the line", "^d remove", priority=True)]

    def __init__(self, place: str, remove: Callable[[], object], *parts: Widget) -> None:
        self.problem = ProblemLine()
        super().__init__(Horizontal(*parts), self.problem)
        self.place, self._remove = place, remove

    def action_remove(self) -> None:
        self._remove()


class _Value(Entry):
    def __init__(self, entries: Entries, key: str, placeholder: str) -> None:
        super().__init__(entries[key], placeholder)
        self.entries, self.key = entries, key


class TableField(_NamingField):
    """Edits `[vary]`, `[tune]` or `[labels]`."""

    def _control(self) -> Widget:
        return VerticalGroup(*self._lines(), classes="lines")

    def _lines(self) -> Iterator[Widget]:
        table = self.setting.key
        entries = getattr(self._draft.tables, table)
        yield from self._entry_lines(entries)
        words = "+ label a variant…" if table == "labels" else f"+ {table} a setting…"
        yield Button(partial(Text, words), partial(self._add_entry, entries))

    def _entry_lines(self, entries: Entries, variant: str = "") -> Iterator[Widget]:
        indent = "  " * bool(variant)
        width = min(WIDEST_KEY, max(map(cell_len, entries), default=0)) + len(indent) + 2
        for key in entries:
            label = Static(plain(indent + key, "cyan"), classes="key")
            label.styles.width = width
            value = _Value(entries, key, self._placeholder(key))
            remove = partial(self._drop, entries, key)
            yield _Line(place(self.setting.key, variant, key), remove, label, value)

    def _placeholder(self, key: str) -> str:
        if self.setting.key == "labels":
            return "its name in tables"
        setting = setting_of(key)
        choices = setting.choices if setting else ()
        if setting and setting.type is bool:
            choices = ("true", "false")
        wanted = "a value" if self.setting.key == "variants" else "values, with commas between"
        return f"{wanted}: {' '.join(choices)}" if choices else wanted

    def explanation(self) -> Text:
        focused, table = self.screen.focused, self.setting.key
        if isinstance(focused, _Value) and table != "labels" and (own := setting_of(focused.key)):
            return Text.assemble(plain(f"{focused.key}  ", "cyan"), own.help)
        return Text.assemble((f"{table}  ", "cyan"), PURPOSES.get(table, self.setting.help))

    def show(self, preview: Preview) -> None:
        super().show(preview)
        for line in self.query(_Line):
            line.problem.show(preview.problems.get(line.place, ""))

    def take_typed(self) -> None:
        for value in self.query(_Value):
            if value.entries.get(value.key) not in (None, value.value.strip()):
                value.entries[value.key] = value.value.strip()
                self._changed()

    @task
    async def _add_entry(self, entries: Entries, variant: str = "") -> None:
        table = self.setting.key
        if table == "labels":
            key = await self._ask_for_variant("Give a label to")
        else:
            key = await self._ask_for_setting(f"Set in {variant}" if variant else table.title())
        if key:
            entries.setdefault(key, "")
            self.call_later(self._rebuild, place(table, variant, key))

    async def _ask_for_setting(self, question: str) -> str | None:
        table = self.setting.key
        keys = tunable_keys() if table == "tune" else variable_keys()
        if ACTIVATIONS in keys:
            keys.remove(ACTIVATIONS)
            keys += [f"{ACTIVATIONS}.{group}" for group in GROUPS]
        offers = {
            key: setting.help
            for key in keys
            if (setting := setting_of(key)) and setting.applies("study", video=self._draft.video)
        }
        key = _completed(await self.app.push_screen_wait(Ask(question, names=offers)), offers)
        if key and (problem := key_problem(table, key)):
            raise BadInput(f"{key}: {problem}")
        return key

    def _drop(self, holder: dict[str, str] | dict[str, Entries], key: str) -> None:
        if holder.pop(key, None) is not None:
            self.call_later(self._rebuild)

    async def _rebuild(self, focus: str = "") -> None:
        """Lay the lines out anew. The focus goes to the line named, or else keeps its height."""
        holder, focused = self.query_one(".lines"), self.screen.focused
        before = [each for each in holder.query("*") if each.can_focus]
        height = before.index(focused) if focused in before else 0
        with self.app.batch_update():
            self.screen.set_focus(None)
            await holder.remove_children()
            await holder.mount_all(self._lines())
            within = next((line for line in holder.query(_Line) if line.place == focus), holder)
            stops = [each for each in within.query("*") if each.can_focus]
            self.screen.set_focus(stops[min(height, len(stops) - 1)])
        self._changed()


class VariantsField(TableField):
    """Edits `[variants]`, in which each variant has entries of its own."""

    def _lines(self) -> Iterator[Widget]:
        variants = self._draft.tables.variants
        for name, entries in variants.items():
            title = Button(partial(plain, name, "bold"), partial(self._ask_for_name, name))
            yield _Line(place("variants", name), partial(self._drop, variants, name), title)
            yield from self._entry_lines(entries, name)
            yield Button(partial(Text, "  + a setting…"), partial(self._add_entry, entries, name))
        yield Button(partial(Text, "+ a named variant…"), self._ask_for_name)

    @task
    async def _ask_for_name(self, old: str = "") -> None:
        """Name a new variant, or rename one wherever the draft refers to it."""
        draft, tables = self._draft, self._draft.tables
        name = await self.app.push_screen_wait(Ask("Name the variant", old))
        if not name or name == old:
            return
        if name == BASELINE or name in tables.variants:
            raise BadInput(f"another variant is called '{name}'")
        if not old:
            tables.variants[name] = {}
            self.call_later(self._rebuild, place("variants", name))
            self._add_entry(tables.variants[name], name)
            return
        tables.rename(old, name)
        if draft.text("against") == old:
            draft.set("against", name)
        for field in self.screen.query(TableField):
            if field.setting.key == "labels":
                self.call_later(field._rebuild)
        self.call_later(self._rebuild, place("variants", name))


def _completed(answer: str | None, offers: Mapping[str, str]) -> str | None:
    """Take the one offer that the answer begins, as Tab would."""
    found = completions(answer, list(offers), paths=False) if answer else []
    return found[0] if len(found) == 1 else answer
