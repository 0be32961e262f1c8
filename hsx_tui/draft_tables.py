"""A study's `[vary]`, `[tune]`, `[variants]` and `[labels]`, as they are typed into the form."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from engine.spec import Spec
from engine.spec.reading import BadSpec, build_spec
from engine.spec.writing import as_typed

Entries = dict[str, str]
"""Typed values, by a setting's dotted key or, for labels, by a variant's name."""


@dataclass
class DraftTables:
    vary: Entries = field(default_factory=dict)
    tune: Entries = field(default_factory=dict)
    labels: Entries = field(default_factory=dict)
    variants: dict[str, Entries] = field(default_factory=dict)

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Draft the tables among `values`, whose keys have been flattened."""
        vary, tune = (
            {key: _typed_list(listed) for key, listed in values.get(table, {}).items()}
            for table in ("vary", "tune")
        )
        variants = {
            name: {key: as_typed(value) for key, value in changes.items()}
            for name, changes in values.get("variants", {}).items()
        }
        labels = {name: str(label) for name, label in values.get("labels", {}).items()}
        return cls(vary, tune, labels, variants)

    def entries(self) -> Iterator[tuple[str, str, str, str]]:
        """List each entry's table, its variant's name if it has one, its key and its text."""
        for table in ("vary", "tune", "labels"):
            yield from ((table, "", key, text) for key, text in getattr(self, table).items())
        for name, changes in self.variants.items():
            yield from (("variants", name, key, text) for key, text in changes.items())

    def rename(self, old: str, new: str) -> None:
        """Rename a variant. It keeps its label, and its place in the order."""
        self.variants = {new if name == old else name: x for name, x in self.variants.items()}
        self.labels = {new if name == old else name: x for name, x in self.labels.items()}

    def build(self, kind: str, texts: Entries) -> Spec:
        """Build the spec of `texts` with these tables. A faulty entry's problem has its `place`."""
        problems = {
            place(table, name, key): "type a value, or remove the line"
            for table, name, key, text in self.entries()
            if not text
        }
        try:
            spec = self._build(kind, texts)
        except BadSpec as error:
            # The reader joins the problems of a table, so each entry is tried alone.
            problems = {**self._problems_apart(kind, texts), **problems} or error.problems
        if problems:
            raise BadSpec(problems)
        return spec

    def _build(self, kind: str, texts: Entries) -> Spec:
        """Variants go by their numbers at first, since not every name can stand in a dotted key."""
        numbers = {name: str(number) for number, name in enumerate(self.variants)}
        given = {
            place(table, numbers[name] if table == "variants" else "", key): text
            for table, name, key, text in self.entries()
            if table != "labels"
        }
        variants: dict[str, Entries] = {number: {} for number in numbers.values()}
        spec = build_spec(
            {"kind": kind, "labels": self.labels, "variants": variants}, texts | given
        )
        named = {name: spec.variants[number] for name, number in numbers.items()}
        return spec.model_copy(update={"variants": named})

    def _problems_apart(self, kind: str, texts: Entries) -> dict[str, str]:
        if others := _problems(kind, texts):
            return others
        found = {}
        for table, name, key, text in self.entries():
            alone = {place(table, "x" * (table == "variants"), key): text}
            for problem in _problems(kind, texts | alone).values():
                problem = problem.removeprefix("x: ").removeprefix(f"{key}: ")
                found[place(table, name, key)] = problem
        return found

    def place_of_variant(self, message: str) -> tuple[str, str] | None:
        """Find the entry behind the planner's `variant NAME: problem`, and the problem."""
        starts = {f"variant {name}: ": place("variants", name) for name in self.variants}
        starts |= {f"variant {key}=": place("vary", "", key) for key in self.vary}
        found = ((x, message.removeprefix(k)) for k, x in starts.items() if message.startswith(k))
        return next(found, None)


def place(table: str, variant: str = "", key: str = "") -> str:
    """Name an entry as `--set` does: `vary.train.lr`, or `variants.adamw.train.lr`."""
    return ".".join(filter(None, [table, variant, key]))


def _problems(kind: str, texts: Entries) -> dict[str, str]:
    try:
        build_spec({"kind": kind}, texts)
    except BadSpec as error:
        return error.problems
    return {}


def _typed_list(values: list[Any]) -> str:
    """Write `0.01, 0.1`, or TOML where commas and brackets would be misread."""
    texts = [as_typed(value) for value in values]
    is_plain = not any("," in text or text.startswith("[") for text in texts)
    return ", ".join(texts) if is_plain else as_typed(values)
