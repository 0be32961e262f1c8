"""What a run's runtime, and a schedule of no epochs, mean for its figures."""

from collections.abc import Collection

from engine.base.text import listed
from engine.records.run import Variant
from engine.spec import Spec
from engine.spec.runtimes import CALIBRATION_IMAGES, INT8, TITLES, TORCH


def latency_text(spec: Spec) -> str:
    """Say where latency is measured, as a phrase."""
    if spec.runtime == TORCH:
        return "one input in PyTorch, in fp32 on the training device"
    precision = "" if spec.runtime == INT8 else " in fp32"
    return f"one input in {TITLES[spec.runtime]},{precision} on one CPU thread"


def latency_note(spec: Spec) -> str:
    return f"Latency is that of {latency_text(spec)}."


def int8_notes(spec: Spec) -> list[str]:
    if spec.runtime != INT8:
        return []
    decided = "verdicts" if spec.kind == "study" else "the front"
    return [
        f"Scores and {decided} are those of the int8 network, which is calibrated on up to "
        f"{CALIBRATION_IMAGES} training images. The float network's scores are marked float, and "
        "choose the epoch."
    ]


def runtime_notes(spec: Spec) -> list[str]:
    """PyTorch is the default, so only the places that show a latency name it."""
    return [latency_note(spec)] * (spec.runtime != TORCH) + int8_notes(spec)


def untrained_notes(spec: Spec, variants: Collection[Variant]) -> list[str]:
    idle = [each for each in variants if not any(recipe.epochs for recipe in each.recipes)]
    notes = []
    for part in dict.fromkeys(each.untrained for each in idle):
        alike = [each.name for each in idle if each.untrained == part]
        names = "every variant" if len(alike) == len(variants) > 1 else listed(alike)
        if part:
            notes.append(
                f"With 0 epochs {part} stays random in {names}, so the scores are chance and get "
                "no verdict; only the latency counts. For scores, set model.weights to a file "
                "that was trained on these classes."
            )
        elif spec.runtime == INT8:
            notes.append(f"With 0 epochs, a seed only draws the calibration images of {names}.")
        else:
            notes.append(f"With 0 epochs, every seed gives the same scores for {names}.")
    return notes
