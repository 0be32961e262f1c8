"""From a network's name or genome to a module with the data's number of classes."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from engine.errors import BadInput, describe_error, suggest
from engine.models.swap import swap_sites
from engine.models.user_code import call_user_code
from engine.models.weights import load_weights
from engine.spec.names import VIDEO_MODELS
from engine.store.records import Network


def build(
    network: Network, shape: list[int], classes: int, weights: Path | None = None
) -> nn.Module:
    """The network with its swaps. Stock weights are drawn first, so swaps do not change them."""
    model = build_stock(network, shape, classes)
    if weights:
        load_weights(model, weights, fresh=_classifier(model))
    swap_sites(model, network.swaps, example_input(shape))
    return model


def example_input(shape: list[int]) -> Tensor:
    return torch.zeros(1, *shape)


def build_stock(network: Network, shape: list[int], classes: int) -> nn.Module:
    name = network.model
    if network.genome is not None:
        from engine.models.genome import parse_genome
        from engine.models.network import build_network

        channels, height, width = shape
        return build_network(parse_genome(network.genome), (channels, height, width), classes)
    if name in VIDEO_MODELS:
        from engine.models.x3d import build_x3d

        return build_x3d(name, classes, network.head)
    if name.startswith("timm/"):
        return _from_timm(name.removeprefix("timm/"), shape[-1], classes)
    if ".py:" in name:
        return _fitted(call_user_code(name, classes), classes)
    if name == "resnet18_cifar":
        model = _from_torchvision("resnet18", shape[-1], classes)
        model.conv1 = nn.Conv2d(3, 64, kernel_size=3, padding=1, bias=False)
        nn.init.kaiming_normal_(model.conv1.weight, mode="fan_out", nonlinearity="relu")
        model.maxpool = nn.Identity()
        return model
    return _from_torchvision(name.removeprefix("torchvision/"), shape[-1], classes)


def torchvision_name(name: str) -> str:
    from torchvision import models

    known = models.list_models(models)
    if name.lower() not in known:
        raise BadInput(f"torchvision has no classifier '{name}'; {suggest(name, known)}")
    return name.lower()


def timm_name(name: str) -> str:
    try:
        import timm
    except ImportError:
        raise BadInput(f"timm/{name} needs timm: install hsx with its timm extra") from None
    if not timm.is_model(name):
        raise BadInput(f"timm has no model '{name}'; {suggest(name, timm.list_models())}")
    return name


def _from_torchvision(name: str, size: int, classes: int) -> nn.Module:
    from torchvision import models

    name = torchvision_name(name)
    options: dict[str, object] = {"num_classes": classes}
    if name.startswith("vit_"):
        options["image_size"] = size
    if name in ("googlenet", "inception_v3"):
        options |= {"aux_logits": False, "init_weights": True}
    try:
        return models.get_model(name, **options)
    except AssertionError as error:
        raise BadInput(f"torchvision/{name} does not take {size} px input: {error}") from None


def _from_timm(name: str, size: int, classes: int) -> nn.Module:
    name = timm_name(name)
    import timm

    try:
        config = timm.get_pretrained_cfg(name)
        sized: dict[str, Any] = {"img_size": size} if config and config.fixed_input_size else {}
        return timm.create_model(name, num_classes=classes, **sized)
    except (RuntimeError, AssertionError) as error:
        raise BadInput(f"cannot build timm/{name}: {describe_error(error)}") from None


def _classifier(model: nn.Module) -> str | None:
    """The path of the last layer with weights, which is taken to give the classes' scores."""
    layers = (nn.Linear, nn.Conv2d, nn.Conv3d)
    names = [name for name, module in model.named_modules() if isinstance(module, layers)]
    return names[-1] if names else None


def _fitted(model: nn.Module, classes: int) -> nn.Module:
    name = _classifier(model)
    last = model.get_submodule(name or "")
    if name and isinstance(last, nn.Linear) and last.out_features != classes:
        model.set_submodule(name, nn.Linear(last.in_features, classes, last.bias is not None))
    return model
