"""Building a backbone, ready to give features."""

from pathlib import Path

import torch
from torch import nn

from engine.base.errors import BadInput, describe_error
from engine.models import catalogue
from engine.models.fitting import NAMES_THE_CLASSES
from engine.models.taps import Taps
from engine.models.temporal_fitting import named_argument
from engine.records.network import Adaptation, Backbone

TORCHVISION_VIT_SIDE = 224


def build_backbone(backbone: Backbone, weights: Path | None) -> nn.Module:
    """Any weight that neither a file nor its code gives is the same in every trial."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = catalogue.build(backbone.network, backbone.shape, backbone.classes, weights)
    return model.eval().requires_grad_(False)


def taps_of(backbone: Backbone, model: nn.Module, device: torch.device | str = "cpu") -> Taps:
    example = catalogue.random_batch(backbone.shape).to(device)
    return Taps(model, example, with_output=backbone.is_own_code)


def fit_backbone(backbone: Backbone) -> tuple[Backbone, int]:
    """Complete what only its code can tell, and count its features."""
    backbone, name = backbone.model_copy(deep=True), backbone.network.model
    if backbone.is_own_code:
        argument = named_argument(name, NAMES_THE_CLASSES, required=True)
        backbone.network.adaptation = Adaptation(class_argument=argument)
    elif not backbone.run:
        backbone.shape = _own_shape(name) or backbone.shape
    model = build_backbone(backbone, None)
    try:
        features = taps_of(backbone, model)(catalogue.random_batch(backbone.shape))
    except (RuntimeError, AssertionError, TypeError, ValueError) as error:
        raise BadInput(
            f"model.backbone: {backbone.name} fails on input of shape {backbone.shape} "
            f"({describe_error(error)}); try another data.size"
        ) from error
    return backbone, features.shape[-1]


def _own_shape(name: str) -> list[int] | None:
    """The one input that a library's pretrained network takes, if it takes no other."""
    if name.lower().startswith("torchvision/vit_"):
        return [3, TORCHVISION_VIT_SIDE, TORCHVISION_VIT_SIDE]
    if name.startswith("timm/"):
        short = catalogue.timm_name(name.removeprefix("timm/"))
        import timm

        config = timm.get_pretrained_cfg(short)
        return list(config.input_size) if config and config.fixed_input_size else None
    return None
