"""A spec that is being edited in the form, and a preview of its plan."""

import tomllib
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from engine.base.errors import BadInput
from engine.data.sources import outline
from engine.experiments.networks import plan_baseline
from engine.experiments.plan import Plan, make_plan
from engine.models.sites import Site
from engine.runner.launch import check_hardware
from engine.spec import Spec
from engine.spec.fields import settings
from engine.spec.lists import split_list
from engine.spec.names import is_video_source
from engine.spec.reading import BadSpec, build_spec, read_table
from engine.spec.writing import as_typed, changed

MAPPED_KEYS = ("swap.groups", "swap.bands", "swap.cells")
NETWORK_KEYS = ("data.source", "data.size", "model.name", "model.genomes", "model.activations",
                "swap.define")  # fmt: skip


@dataclass
class Draft:
    kind: str
    texts: dict[str, str] = field(default_factory=dict)
    """Each setting as typed, by dotted key. A missing one has its default."""

    @classmethod
    def new(cls, kind: str) -> Self:
        return cls(kind, {"swap.to": "hardswish"} if kind == "study" else {})

    @classmethod
    def of(cls, spec: Spec) -> Self:
        texts = {key: typed(value) for key, value in changed(spec).items() if key != "kind"}
        return cls(spec.kind, texts)

    @classmethod
    def of_run(cls, spec: Spec) -> Self:
        """Draft a run's spec, with the values that hsx chose for it reset to auto."""
        draft = cls.of(spec)
        automatic = [key for key in draft.texts if settings()[key].default is None]
        bare = {key: text for key, text in draft.texts.items() if key not in automatic}
        with suppress(BadInput, OSError):
            chosen = make_plan(cls(spec.kind, bare).spec()).spec
            same = [key for key in automatic if key not in changed(spec, chosen)]
            shorter = cls(spec.kind, {k: text for k, text in draft.texts.items() if k not in same})
            if make_plan(shorter.spec()).spec == spec:
                return shorter
        return draft

    @classmethod
    def read(cls, source: str) -> Self:
        """Draft a file or preset. Faulty values are kept, to be corrected in the form."""
        table = read_table(source)
        try:
            return cls.of(build_spec(table))
        except BadSpec as error:
            if not error.problems.keys() <= settings().keys() - {"kind"}:
                raise
        given = dict(_flattened(table))
        kind = str(given.pop("kind", "search" if "search" in table else "study")).lower()
        return cls(kind, {key: typed(value) for key, value in given.items()})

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
        return build_spec({"kind": self.kind}, texts)


def typed(value: Any) -> str:
    """Write a value as it is typed. An empty list is `[]`, as an empty field means the default."""
    return "[]" if value == [] else as_typed(value)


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


def preview(draft: Draft) -> Preview:
    """Validate and plan the draft. It takes seconds when a network is new to the cache."""
    if draft.items("swap.to") and not (draft.items("swap.groups") or draft.items("swap.cells")):
        return Preview(problems={"swap.groups": "tick at least one place to swap"})
    spec = None
    try:
        spec = draft.spec()
        check_hardware(spec, ray=None)
        return Preview(spec, make_plan(spec))
    except BadSpec as error:
        return Preview(spec, problems=error.problems)
    except (BadInput, OSError) as error:
        key, _, problem = str(error).partition(": ")
        return Preview(spec, problems={key: problem} if key in settings() else {"": str(error)})


def baseline_sites(draft: Draft) -> list[Site] | None:
    """List the model's sites with the baseline's activations, ignoring unrelated problems."""
    texts = {key: draft.text(key) for key in NETWORK_KEYS if key in draft.texts}
    try:
        spec = build_spec({"swap": {"to": ["relu"]}}, texts)
        data = outline(spec)
        baseline, found = plan_baseline(spec, data.shape, data.classes)
    except (BadInput, OSError, ValueError):
        return None
    return [
        replace(site, activation=baseline.swaps.get(site.name, site.activation))
        for site in found.sites
    ]
