"""The tables that change other settings: `[vary]`, `[variants]` and `[tune]`.

Each names a setting by its dotted key, as `--set` does.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import product
from typing import Any

from engine.base.errors import suggest
from engine.spec.fields import Setting, settings
from engine.spec.sections import Spec

Changes = dict[str, Any]
"""New values of settings, by dotted key."""

ACTIVATIONS = "model.activations"
INPUT_KEYS = ("model.weights", "data.size", "data.fit", "data.subset", "phases.head",
              "phases.clip_length", "phases.clip_stride", "phases.clips_per_epoch")  # fmt: skip
"""The settings beside the network and the recipe in which variants may differ."""


def variable_keys() -> list[str]:
    network = [key for key in settings() if key.startswith("tcn.")]
    return [*tunable_keys(), "model.name", "model.backbone", *network, ACTIVATIONS, *INPUT_KEYS]


def tunable_keys() -> list[str]:
    return [key for key, setting in settings().items() if setting.section == "train"]


def setting_of(key: str) -> Setting | None:
    """The setting that `key` changes. `model.activations.last` changes one entry of its table."""
    return settings().get(ACTIVATIONS if key.startswith(f"{ACTIVATIONS}.") else key)


def key_problem(table: str, key: str) -> str | None:
    """Say why `key` cannot stand in this table, if it cannot."""
    setting = setting_of(key)
    allowed = tunable_keys() if table == "tune" else variable_keys()
    if setting is None:
        namesakes = [each for each in allowed if each.endswith(f".{key}")]
        return f"unknown setting; {suggest(namesakes[0] if namesakes else key, allowed)}"
    if setting.key in allowed:
        return None
    if table == "tune":
        return "only settings of [train] can be tuned; [vary] makes a variant of each value"
    if setting.section == "swap":
        return f'a variant sets its activations as in {ACTIVATIONS}.last = "gelu"'
    if setting.section in ("data", "phases"):
        return "would change what is scored, so variants must share it; start another run"
    return "cannot differ between variants, which may change the model, the recipe or the input"


def flatten(spec: dict[str, Any]) -> None:
    """Give the three tables of an unchecked spec dotted keys, however they were nested."""
    for name in ("vary", "tune"):
        if isinstance(spec.get(name), dict):
            listed = {k: x if isinstance(x, list) else [x] for k, x in _leaves(spec[name])}
            spec[name] = listed
    if isinstance(variants := spec.get("variants"), dict):
        for name, changes in variants.items():
            variants[name] = dict(_leaves(changes)) if isinstance(changes, dict) else changes


def _leaves(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def replace_values(spec: dict[str, Any], replace: Callable[[Setting, Any], Any]) -> None:
    """Replace each value in the flattened tables of an unchecked spec."""

    def tables(*candidates: Any) -> list[dict[str, Any]]:
        return [each for each in candidates if isinstance(each, dict)]

    named = [table for holder in tables(spec.get("variants")) for table in tables(*holder.values())]
    for table in (*tables(spec.get("vary"), spec.get("tune")), *named):
        for key, value in table.items():
            if setting := setting_of(key):
                one = partial(replace, setting)
                table[key] = list(map(one, value)) if isinstance(value, list) else one(value)


def with_changes(spec: Spec, changes: Changes, *, check_files: bool = False) -> Spec:
    """Apply `changes`. A faulty value raises pydantic's ValidationError."""
    sections: dict[str, dict[str, Any]] = {}
    for key, value in changes.items():
        section, name, *entry = key.split(".", 2)
        fields = sections.setdefault(section, dict(getattr(spec, section)))
        added = {entry[0]: value} if entry else value
        if name == "activations" and isinstance(added, dict):
            # Later entries override earlier ones, so the variant's own come last.
            added = {k: x for k, x in fields[name].items() if k not in added} | added
        fields[name] = added
    context = {"check_files": check_files and "model" in sections}
    return spec.model_copy(
        update={
            name: getattr(spec, name).model_validate(fields, context=context)
            for name, fields in sections.items()
        }
    )


def checked_value(spec: Spec, key: str, value: Any) -> Any:
    """Check one value, and return it in the spelling that records use."""
    section, name, *entry = key.split(".", 2)
    found = getattr(getattr(with_changes(spec, {key: value}, check_files=True), section), name)
    if name == "activations":
        return found[entry[0]] if entry else {selector: found[selector] for selector in value}
    return "auto" if found is None else found


def tuned_keys(spec: Spec, own: Changes) -> list[str]:
    """The settings that a variant tunes: all in `[tune]` but those that it sets itself."""
    return [key for key in spec.tune if key not in own]


def grid_size(spec: Spec) -> int:
    return math.prod(map(len, spec.tune.values())) if spec.tune else 0


def grid(spec: Spec, keys: list[str]) -> list[Changes]:
    """Every combination of the values that `[tune]` lists for `keys`."""
    combinations = product(*(spec.tune[key] for key in keys))
    return [dict(zip(keys, values, strict=True)) for values in combinations]
