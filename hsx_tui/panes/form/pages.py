"""A form's pages, all made from the spec's own description of itself."""

from collections.abc import Callable

from textual.widget import Widget

from engine.spec.fields import VERDICT_KEYS, Setting, settings
from hsx_tui.draft import MAPPED_KEYS, Draft
from hsx_tui.panes.form.fields import Field, FieldRow, MapField, bears_on
from hsx_tui.panes.form.variants import AgainstField, TableField, VariantsField

BASICS, VARIANTS, PLAN = "Basics", "Variants", "Plan"
PAGES = {
    "data": "Data",
    "model": "Model",
    "tcn": "Temporal",
    "swap": "Swap",
    "search": "Search",
    "search.weights": "Fitness",
    "train": "Training",
    "phases": "Smoothing",
    "": "Run",
}
"""The page title of each section, in the order that the first page also follows."""
VARIANT_FIELDS: dict[str, type[Field]] = {
    "vary": TableField,
    "variants": VariantsField,
    "tune": TableField,
    "against": AgainstField,
    **dict.fromkeys(["seeds", "max_seeds", "margin", "reuse"], Field),
    "labels": TableField,
}
"""The settings on the Variants page, in their order, each with its kind of field."""
IN_ONE_ROW = ("train.epochs", "seeds", "data.folds", "margin")
"""These share a line of a study's first page, so that it fits a terminal of 24 lines."""
BASIC_LABELS = {"data.source": "data", "model.name": "model", "swap.to": "activations"}


def page_titles(draft: Draft) -> list[str]:
    used = {
        page_of(key, draft.kind) for key, setting in settings().items() if bears_on(draft, setting)
    }
    return [BASICS, *(title for title in (VARIANTS, *PAGES.values()) if title in used), PLAN]


def page_of(key: str, kind: str) -> str | None:
    """Find the page of a setting, of a section, or of an entry in one of a study's tables."""
    if kind == "search" and key in VERDICT_KEYS:
        return PAGES["search"]
    if key.partition(".")[0] in VARIANT_FIELDS:
        return VARIANTS
    return PAGES.get(settings()[key].section if key in settings() else key or "?")


def page_fields(title: str, draft: Draft, changed: Callable[[], None]) -> list[Widget]:
    """Make a page's fields, with hidden ones that a change on the page may make relevant."""
    applicable = [each for each in settings().values() if each.applies(draft.kind, video=True)]
    members = [each for each in applicable if page_of(each.key, draft.kind) == title]
    if title == PAGES["search"]:
        after = members.index(settings()["search.rivals"]) + 1
        members[after:after] = [settings()[key] for key in VERDICT_KEYS]
    members.sort(key=lambda each: each.type is dict)
    kinds: dict[str, type[Field]] = {}
    if title == BASICS:
        members = [each for each in applicable if each.basic and each.key not in MAPPED_KEYS[1:]]
        members = [each for each in members if each.key != "data.folds" or draft.kind == "study"]
        members.sort(key=lambda each: (list(PAGES).index(each.section), each.key == "name"))
        kinds = dict.fromkeys(MAPPED_KEYS, MapField)
    if title == VARIANTS:
        members, kinds = [settings()[key] for key in VARIANT_FIELDS], VARIANT_FIELDS
    labels = [_label(each, title) for each in members]
    width = max(map(len, labels), default=0) + 2
    fields: dict[str, Widget] = {
        each.key: kinds.get(each.key, Field)(each, label.ljust(width), draft, changed)
        for each, label in zip(members, labels, strict=True)
    }
    if title == BASICS and draft.kind == "study":
        fields[IN_ONE_ROW[0]] = _row([settings()[key] for key in IN_ONE_ROW], width, draft, changed)
        return [field for key, field in fields.items() if key not in IN_ONE_ROW[1:]]
    return list(fields.values())


def _row(members: list[Setting], width: int, draft: Draft, changed: Callable[[], None]) -> FieldRow:
    labels = [members[0].name.ljust(width), *(f"{each.name}  " for each in members[1:])]
    pairs = zip(members, labels, strict=True)
    return FieldRow([Field(each, label, draft, changed) for each, label in pairs], width)


def _label(setting: Setting, page: str) -> str:
    """Name a setting. The first page mixes sections, so some names are longer there."""
    name = setting.name.replace("_", " ")
    if page != BASICS:
        return name
    is_weight = setting.section == "search.weights"
    return f"{name} weight" if is_weight else BASIC_LABELS.get(setting.key, name)
