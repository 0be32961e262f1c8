"""Finding a network that fails at the data's own shape, but takes a square."""

from pathlib import Path

from engine.base.errors import BadInput
from engine.experiments.networks import network_named, plan_network
from engine.experiments.study.variants import Variation
from engine.models.inspection import check_weights
from engine.spec.names import WEIGHTS
from engine.spec.paths import short_name


def needs_the_square(asked: list[Variation], squares: list[Variation], classes: int) -> str | None:
    """Name the first such network. The lists hold the same variations, at each automatic size."""
    tried = set()
    for own, square in zip(asked, squares, strict=True):
        model = own.spec.model
        for name in own.spec.model_names[: 1 if own.changes else None] + own.spec.search.rivals:
            if own.shape == square.shape or (name, model.weights) in tried:
                continue
            tried.add((name, model.weights))
            if not _takes(own, name, classes) and _takes(square, name, classes):
                weights = f" with {Path(model.weights).name}" * (model.weights not in WEIGHTS)
                return short_name(name) + weights
    return None


def _takes(variation: Variation, name: str, classes: int) -> bool:
    spec, shape = variation.spec, variation.shape
    try:
        network, _ = plan_network(spec, network_named(spec, name), shape, classes, with_sites=False)
        if spec.model.weights not in WEIGHTS:
            check_weights(network, shape, classes, Path(spec.model.weights))
    except BadInput:
        return False
    return True
