"""Planning variants that train for no epoch, and so are scored as their weights are."""

from pathlib import Path

from engine.experiments.study.variants import Variation
from engine.models.inspection import random_layers
from engine.records.run import Variant
from engine.spec import Spec
from engine.spec.runtimes import INT8

IMAGENET_CLASSES = 1000


def random_part(variant: Variant, variation: Variation, classes: int) -> str | None:
    """Name the part of its network that no starting weights cover, if there is one."""
    weights, network = variation.spec.model.weights, variant.network
    if weights == "pretrained" and not network.features:
        fits = classes == IMAGENET_CLASSES and not variation.spec.is_video
        return None if fits else "the classifier"
    if weights in ("none", "pretrained") and not network.uses_code:
        return "the network"
    file = None if weights in ("none", "pretrained") else Path(weights)
    layers = random_layers(network, variation.shape, classes, file)
    return "the network" if len(layers) > 2 else " and ".join(f"layer {x}" for x in layers) or None


def with_seeds_that_matter(spec: Spec, variants: list[Variant]) -> Spec:
    """One seed is enough if nothing trains, unless the seed draws images to calibrate on."""
    if spec.seeds is not None or any(x.epochs for each in variants for x in each.recipes):
        return spec
    draws_images = spec.runtime == INT8 and not all(each.untrained for each in variants)
    return spec if draws_images else spec.model_copy(update={"seeds": 1})
