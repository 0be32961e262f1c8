"""A spec that is being edited in the form, and a preview of its plan."""

import tomllib
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from engine.base.child import in_child
from engine.base.errors import BadInput
from engine.data.remembered_outline import remembered_outline
from engine.experiments.forecast import Forecast
from engine.experiments.networks import plan_baseline
from engine.experiments.plan import Plan, make_plan
from engine.models.sites import Site
from engine.runner.launch import check_hardware, foresee
from engine.spec import Spec
from engine.spec.fields import STUDY_TABLES, settings
from engine.spec.lists import split_list
from engine.spec.names import is_video_source
from engine.spec.reading import BadSpec, build_spec, read_table
from engine.spec.sections import BASELINE
from engine.spec.writing import as_typed, changed
from hsx_tui.draft_tables import DraftTables, place

MAPPED_KEYS = ("swap.groups", "swap.bands", "swap.cells")
NETWORK_KEYS = ("data.source", "data.size", "model.name", "model.genomes", "model.activations",
                "swap.define", "model.backbone", "tcn.stages", "tcn.layers")  # fmt: skip


@dataclass
class Draft:
    kind: str
    texts: dict[str, str] = field(default_factory=dict)
    """Each setting as typed, by dotted key. A missing one has its default."""
    tables: DraftTables = field(default_factory=DraftTables)

    @classmethod
    def new(cls, kind: str) -> Self:
        return cls(kind, {"swap.to": "hardswish"} if kind == "study" else {})

    @classmethod
    def of(cls, spec: Spec) -> Self:
        return cls._of_values(spec.kind, changed(spec))

    @classmethod
    def _of_values(cls, kind: str, values: Mapping[str, Any]) -> Self:
        texts = {k: typed(x) for k, x in values.items() if k not in ("kind", *STUDY_TABLES)}
        return cls(kind, texts, DraftTables.of(values))

    @classmethod
    def of_run(cls, spec: Spec) -> Self:
        """Draft a run's spec, with the values that hsx chose for it reset to auto."""
        draft = cls.of(spec)
        automatic = [key for key in draft.texts if settings()[key].default is None]
        bare = {key: text for key, text in draft.texts.items() if key not in automatic}
        with suppress(BadInput, OSError):
            chosen = make_plan(replace(draft, texts=bare).spec(), remembered_outline).spec
            same = [key for key in automatic if key not in changed(spec, chosen)]
            shorter = replace(draft, texts={k: x for k, x in draft.texts.items() if k not in same})
            if make_plan(shorter.spec(), remembered_outline).spec == spec:
                return shorter
        return draft

    @classmethod
    def read(cls, source: str) -> Self:
        """Draft a file or preset. Faulty values are kept, to be corrected in the form."""
        table = read_table(source)
        try:
            return cls.of(build_spec(table))
        except BadSpec as error:
            if not error.problems.keys() <= settings().keys() - {"kind"} or _has_misshapen(table):
                raise
        given = dict(_flattened(table))
        kind = str(given.get("kind", "search" if "search" in table else "study")).lower()
        return cls._of_values(kind, given)

    @property
    def video(self) -> bool:
        with suppress(OSError, RuntimeError):
            source = self.text("data.source")
            return is_video_source(str(Path(source).expanduser()) if "/" in source else source)
        return False

    def text(self, key: str) -> str:
        return self.texts.get(key) or typed(settings()[key].default)

    def set(self, key: str, text: str) -> None:
        self.texts[key] = text = text.strip()
        if text in ("", typed(settings()[key].default)):
            del self.texts[key]

    def items(self, key: str) -> list[str]:
        """Return the values of a setting that takes several."""
        text = self.text(key)
        try:
            return [str(item) for item in tomllib.loads(f"items = {text}")["items"]]
        except (ValueError, TypeError):
            return split_list(text)

    def set_items(self, key: str, items: Collection[str]) -> None:
        self.set(key, typed(list(items)))

    def spec(self) -> Spec:
        """Build the spec, without video settings on images or sites when nothing is swapped."""
        resting = ("phases.",) * (not self.video) + MAPPED_KEYS * (not self.items("swap.to"))
        texts = {key: text for key, text in self.texts.items() if not key.startswith(resting)}
        return self.tables.build(self.kind, texts)


def typed(value: Any) -> str:
    """Write a value as it is typed. An empty list is `[]`, as an empty field means the default."""
    return "[]" if value == [] else as_typed(value)


def _has_misshapen(table: Mapping[str, Any]) -> bool:
    """Whether a study's tables have a fault that no line of the form could hold."""
    tables = [table.get(name, {}) for name in STUDY_TABLES]
    if not all(isinstance(each, dict) for each in tables):
        return True
    is_search = table.get("kind", "search" if "search" in table else "study") == "search"
    has_bare_variant = not all(isinstance(x, dict) for x in table.get("variants", {}).values())
    return has_bare_variant or (is_search and any(tables))


def _flattened(table: Mapping[str, Any], prefix: str = "") -> list[tuple[str, Any]]:
    pairs = []
    for name, value in table.items():
        key = prefix + name
        pairs += [(key, value)] if key in settings() else _flattened(value, f"{key}.")
    return pairs


@dataclass(frozen=True)
class Preview:
    spec: Spec | None = None
    plan: Plan | None = None
    problems: dict[str, str] = field(default_factory=dict)
    """The problems by setting. One that belongs to no setting has the empty key."""
    variants: Sequence[str] = ()
    """The names of the plan's variants, also where a name that refers to one is wrong."""


def preview(draft: Draft) -> Preview:
    """Validate and plan the draft. It takes seconds when a network is new to the cache."""
    if draft.items("swap.to") and not (draft.items("swap.groups") or draft.items("swap.cells")):
        return Preview(problems={"swap.groups": "tick at least one place to swap"})
    spec = None
    try:
        spec = draft.spec()
        check_hardware(spec, ray=None)
        plan = make_plan(spec, remembered_outline)
        return Preview(spec, plan, variants=[variant.name for variant in plan.variants])
    except BadSpec as error:
        return Preview(spec, problems=error.problems)
    except (BadInput, OSError) as error:
        key, _, problem = str(error).partition(": ")
        if spec and key in ("against", "labels"):
            return _with_unknown_name(spec, key, problem)
        if key not in settings():
            key, problem = draft.tables.place_of_variant(str(error)) or ("", str(error))
        return Preview(spec, problems={key: problem})


def _with_unknown_name(spec: Spec, key: str, problem: str) -> Preview:
    """Plan without the names that refer to variants, so that the form can offer the right ones."""
    names = []
    with suppress(BadInput, OSError):
        plan = make_plan(
            spec.model_copy(update={"against": BASELINE, "labels": {}}), remembered_outline
        )
        names = [variant.name for variant in plan.variants]
    if key == "labels":
        unknown = (name for name in spec.labels if f"'{name}';" in problem)
        key = place(key, key=next(unknown, ""))
    return Preview(spec, problems={key: problem}, variants=names)


@in_child
def foresee_apart(plan: Plan, root: Path) -> Forecast | None:
    """A child reads the data and the other runs, which here would slow the keys or load torch."""
    return foresee(plan, root)


def baseline_sites(draft: Draft) -> list[Site] | None:
    """List the model's sites with the baseline's activations, ignoring unrelated problems."""
    texts = {key: draft.text(key) for key in NETWORK_KEYS if key in draft.texts}
    try:
        spec = build_spec({"swap": {"to": ["relu"]}}, texts).with_backbone()
        data = remembered_outline(spec)
        try:
            baseline, found = plan_baseline(spec, data.shape, data.classes)
        except BadInput:
            square = data.at_size(spec.data.size or data.pictures.square_size)
            if square.shape == data.shape:
                raise
            baseline, found = plan_baseline(spec, square.shape, data.classes)
    except (BadInput, OSError, ValueError):
        return None
    return [
        replace(site, activation=baseline.swaps.get(site.name, site.activation))
        for site in found.with_gates
    ]
