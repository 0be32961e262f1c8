"""Building a network from its name or genome, with the data's number of classes."""

import inspect
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from engine.base.errors import BadInput, describe_error, suggest
from engine.models.adapting import adapt, adapt_temporal, rebuild_classifier
from engine.models.outputs import WEIGHTED_LAYERS, trace_outputs
from engine.models.swap import swap_sites
from engine.models.tracing import evaluating
from engine.models.user_code import call_user_code, find_user_code, pin_imports
from engine.models.weights import load_activations, load_weights
from engine.records.network import Network
from engine.spec.names import VIDEO_MODELS
from engine.spec.paths import short_name
from engine.spec.sizes import Size, size_of, size_text


def build(
    network: Network, shape: list[int], classes: int, weights: Path | None = None
) -> nn.Module:
    """Build the network with its swaps, which come last so that they change no initial weight."""
    model = build_stock(network, shape, classes)
    if weights:
        load_weights(model, weights, _classifiers(model, network, shape, classes))
    placed = swap_sites(model, network.swaps, example_input(shape))
    if weights:
        load_activations(model, placed, weights)
    return model


def example_input(shape: list[int]) -> Tensor:
    return torch.zeros(1, *shape)


def random_batch(shape: list[int], size: int = 2) -> Tensor:
    """Draw the same batch in every call, without touching the global generator."""
    return torch.randn(size, *shape, generator=torch.Generator().manual_seed(0))


def logits_shape(network: Network, shape: list[int], classes: int) -> list[int]:
    """The shape of the logits for one input of `shape`."""
    labels_frames = len(shape) == 2 or (len(shape) == 4 and network.head == "frame")
    return [classes, shape[1]] if labels_frames else [classes]


def build_stock(network: Network, shape: list[int], classes: int) -> nn.Module:
    """Build the network without its swaps."""
    model = _construct(network, shape, classes)
    if network.adaptation and network.features:
        adapt_temporal(model, network.adaptation, classes)
    elif network.adaptation:
        adapt(model, network.adaptation, logits_shape(network, shape, classes))
    if any(map(nn.parameter.is_lazy, model.parameters())):
        batch = random_batch(shape)
        try:
            with torch.no_grad(), evaluating(model):
                model(batch)
        except RuntimeError as error:
            raise BadInput(
                f"{short_name(network.model)} fails on input of shape {list(batch.shape)} "
                f"({describe_error(error)}); mend it, or try another data.size"
            ) from error
    return model


def _construct(network: Network, shape: list[int], classes: int) -> nn.Module:
    name = network.model
    if network.genome is not None:
        from engine.genomes.genome import parse_genome
        from engine.models.network import build_network

        channels, height, width = shape
        return build_network(parse_genome(network.genome), (channels, height, width), classes)
    if network.tcn:
        from engine.models.tcn import TemporalNetwork

        return TemporalNetwork(shape[0], classes, **dict(network.tcn), causal=network.causal)
    if name in VIDEO_MODELS:
        from engine.models.x3d import build_x3d

        return build_x3d(name, classes, network.head)
    if name.startswith("timm/"):
        return _from_timm(name.removeprefix("timm/"), size_of(shape[-2:]), classes)
    if ".py:" in name:
        return from_user_code(network, classes)
    if name == "resnet18_cifar":
        model = _from_torchvision("resnet18", size_of(shape[-2:]), classes)
        model.conv1 = nn.Conv2d(3, 64, kernel_size=3, padding=1, bias=False)
        nn.init.kaiming_normal_(model.conv1.weight, mode="fan_out", nonlinearity="relu")
        model.maxpool = nn.Identity()
        return model
    return _from_torchvision(name.removeprefix("torchvision/"), size_of(shape[-2:]), classes)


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


def _from_torchvision(name: str, size: Size, classes: int) -> nn.Module:
    from torchvision import models

    name = torchvision_name(name)
    options: dict[str, object] = {"num_classes": classes}
    if name.startswith("vit_"):
        options["image_size"] = _side_of_a_square(f"torchvision/{name}", size)
    if name in ("googlenet", "inception_v3"):
        options |= {"aux_logits": False, "init_weights": True}
    try:
        return models.get_model(name, **options)
    except AssertionError as error:
        raise BadInput(f"torchvision/{name} does not take {size} px input: {error}") from None


def _from_timm(name: str, size: Size, classes: int) -> nn.Module:
    name = timm_name(name)
    import timm

    try:
        config = timm.get_pretrained_cfg(name)
        sized: dict[str, Any] = {}
        if config and config.fixed_input_size:
            sized["img_size"] = _side_of_a_square(f"timm/{name}", size)
        return timm.create_model(name, num_classes=classes, **sized)
    except (RuntimeError, AssertionError) as error:
        raise BadInput(f"cannot build timm/{name}: {describe_error(error)}") from None


def _side_of_a_square(name: str, size: Size) -> int:
    if not isinstance(size, int):
        raise BadInput(
            f"{name} takes only square input, not {size_text(size)}; set data.size to one number "
            "that it takes, such as 224"
        )
    return size


def from_user_code(network: Network, classes: int) -> nn.Module:
    if network.adaptation:
        given = {network.adaptation.class_argument: classes}
        given[network.adaptation.feature_argument] = network.features or 0
        model = call_user_code(network.model, {name: x for name, x in given.items() if name})
    else:
        model = _as_in_format_1(network, classes)
    pin_imports(model, network.model)
    return model


def _as_in_format_1(network: Network, classes: int) -> nn.Module:
    """The weights of a run that began in format 1 fit only a network that is built this way."""
    parameters = inspect.signature(find_user_code(network.model)).parameters.values()
    first = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD][:1]
    model = call_user_code(network.model, dict.fromkeys(first, classes))
    for name in _weighted_layers(model)[-1:]:
        rebuild_classifier(model, name, classes)
    return model


def _classifiers(model: nn.Module, network: Network, shape: list[int], classes: int) -> list[str]:
    """The layers that give the classes' scores. In hsx's own networks that is the last one."""
    if network.features:
        return []  # Its later stages read the classes too, so its weights fit only the same ones.
    if network.adaptation is None:
        return _weighted_layers(model)[-1:]
    with evaluating(model):
        layers = trace_outputs(model, random_batch(shape))[None].layers
    return [name for name in layers if classes == _width(model.get_submodule(name))]


def _width(layer: nn.Module) -> int | None:
    return getattr(layer, "out_features", getattr(layer, "out_channels", None))


def _weighted_layers(model: nn.Module) -> list[str]:
    return [name for name, module in model.named_modules() if isinstance(module, WEIGHTED_LAYERS)]
