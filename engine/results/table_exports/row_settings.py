"""How variants of one name differ between the runs of a table."""

from collections.abc import Mapping
from typing import Any

from engine.base.text import counted, listed
from engine.records.run import Run, Variant
from engine.spec.fields import settings
from engine.spec.paths import short_name
from engine.spec.variations import ACTIVATIONS, INPUT_KEYS
from engine.spec.writing import as_typed

Settings = dict[str, Any]
SITES, GENOME = "swapped sites", "genome"


def variant_settings(run: Run, variant: Variant) -> Settings:
    """Its data, network and recipe. A tuned setting counts as tuned, whichever value won."""
    spec, network = run.spec_of(variant), variant.network
    keys = [key for key in settings() if key.startswith("data.")] + list(INPUT_KEYS)
    given = {
        key: settings()[key].value_in(spec)
        for key in keys
        if settings()[key].applies(spec.kind, video=spec.is_video)
    }
    built = {
        "model.name": network.model,
        GENOME: network.genome,
        ACTIVATIONS: sorted(set(network.swaps.values())),
        SITES: network.swaps,
    }
    recipe = {f"train.{key}": value for key, value in variant.train}
    tuned = dict.fromkeys(variant.tuning.keys if variant.tuning else (), "tuned")
    return given | built | recipe | tuned


def row_settings(runs: Mapping[str, Run]) -> dict[str, dict[str, Settings]]:
    """The settings by variant, and then by the heading of each run that has it."""
    rows: dict[str, dict[str, Settings]] = {}
    for heading, run in runs.items():
        for name, variant in run.variants.items():
            rows.setdefault(name, {})[heading] = variant_settings(run, variant)
    return rows


def differing_keys(row: Mapping[str, Settings]) -> list[str]:
    first, *others = row.values()
    shared = [key for key in first if all(key in other for other in others)]
    keys = [key for key in shared if any(other[key] != first[key] for other in others)]
    implied = {SITES, GENOME} if "model.name" in keys else {SITES} if ACTIVATIONS in keys else ()
    return [key for key in keys if key not in implied]


def difference_notes(runs: Mapping[str, Run], labels: Mapping[str, str]) -> list[str]:
    """Say once how the baselines differ, and then what that leaves unsaid of each other row."""
    (_, bases), *others = row_settings(runs).items()
    sentences = []
    if keys := differing_keys(bases):
        sentences.append(f"The runs differ in {_differences(bases, keys)}.")
    for name, row in others:
        own = [
            key
            for key in differing_keys(row)
            if any(bases.get(run, {}).get(key) != each[key] for run, each in row.items())
        ]
        if own:
            sentences.append(
                f"For {labels.get(name, name)}, they differ in {_differences(row, own)}."
            )
    return [" ".join(sentences)] * bool(sentences)


def alike(texts: Mapping[str, str]) -> dict[str, str]:
    """Each distinct text, with the runs that have it."""
    return {text: listed([x for x in texts if texts[x] == text]) for text in texts.values()}


def _differences(row: Mapping[str, Settings], keys: list[str]) -> str:
    parts = []
    for key in keys:
        texts = alike({run: _text(key, own[key]) for run, own in row.items()})
        values = "; ".join(f"{text} in {runs}" for text, runs in texts.items())
        # Values that read the same in short, as files of one name do, would only puzzle.
        is_telling = len(texts) == len({repr(own[key]) for own in row.values()})
        parts.append(f"{key} ({values})" if is_telling else key)
    return listed(parts)


def _text(key: str, value: Any) -> str:
    if key == GENOME:
        return ""
    if key == SITES:
        return counted(len(value), "site")
    if key == ACTIVATIONS:
        return "+".join(map(short_name, value)) or "stock"
    return short_name(as_typed(value))
