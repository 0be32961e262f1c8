"""Rewrite a network in place, going by the shapes that pass through it, and read it back."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from engine.accelerate import blocks, depthwise, pooling
from engine.accelerate.convolution import GuardedConv2d, RoutedConv, RoutedConv2d, RoutedConv3d
from engine.accelerate.excitation import ChannelsLastExcitation
from engine.accelerate.fusion import FusedSequential, has_activation
from engine.accelerate.geometry import Sizes
from engine.accelerate.norm import RoutedNorm2d, RoutedNorm3d
from engine.models import wiring
from engine.models.tracing import evaluating

_ROUTED: dict[type[nn.Module], type[RoutedConv]] = {
    nn.Conv2d: RoutedConv2d,
    nn.Conv3d: RoutedConv3d,
}
_ON_THE_CPU: dict[type[nn.Module], type[nn.Module]] = {
    nn.MaxPool2d: pooling.RoutedMaxPool,
    nn.AvgPool2d: pooling.RoutedAvgPool,
    nn.AdaptiveAvgPool2d: pooling.RoutedGlobalPool,
    nn.GroupNorm: blocks.RoutedGroupNorm,
    wiring.LayerNorm2d: blocks.RoutedLayerNorm,
    wiring.LayerScale: blocks.RoutedLayerScale,
    wiring.SqueezeExcitation: blocks.RoutedExcitation,
    wiring.HardSqueezeExcitation: blocks.RoutedHardExcitation,
    wiring.ChannelReconstruction: blocks.RoutedReconstruction,
    wiring.GraphAverage: blocks.RoutedGraphAverage,
}
_LIBRARIES = ("torch.", "torchvision.", "pytorchvideo.", "fvcore.", "timm.", "engine.")
# By name, since importing fvcore takes time that an image study should not pay.
_REPLACEMENTS: dict[tuple[str, str], type[nn.Module]] = {
    ("torch.nn.modules.batchnorm", "BatchNorm2d"): RoutedNorm2d,
    ("torch.nn.modules.batchnorm", "BatchNorm3d"): RoutedNorm3d,
    ("fvcore.nn.squeeze_excitation", "SqueezeExcitation"): ChannelsLastExcitation,
}


def rewrite(model: nn.Module, example: Tensor, *, trim: bool = True) -> list[str]:
    """Make `model` quicker on input shaped like `example`. Returns lines for the log.

    Call it before building the optimiser, and give a convolution's parameters one weight decay.
    `trim` takes weights that only meet padding out of the step. That is exact only if the optimiser
    shrinks all weights without a gradient by one factor.
    """
    if example.ndim == 3:
        from engine.accelerate.temporal import rewrite_temporal

        return rewrite_temporal(model) if example.is_cpu else []
    calls = _observe(model, example)
    ties = Counter(id(x) for _, x in model.named_parameters(remove_duplicate=False))
    reasons: Counter[str] = Counter()
    routed = idle = 0
    for module in model.modules():
        if replacement := _REPLACEMENTS.get((type(module).__module__, type(module).__name__)):
            module.__class__ = replacement
        if example.is_cpu and type(module) in _ON_THE_CPU:
            module.__class__ = _ON_THE_CPU[type(module)]
        if example.is_cpu and type(module) is nn.Sequential and has_activation(module):
            module.__class__ = FusedSequential
        if not isinstance(module, nn.Conv2d | nn.Conv3d):
            continue
        if reason := _reason_to_skip(module, calls):
            reasons[reason] += 1
            continue
        module.__class__ = _ROUTED[type(module)]  # type: ignore[assignment]
        routed += 1
        if trim and ties[id(module.weight)] == 1 and not _has_hooks(module.weight):
            idle += _trim(cast(RoutedConv, module), calls)

    lines = [f"rewrote {routed} convolutions"]
    if idle:
        lines.append(f"{idle:,} weights only ever meet padding and are left out of the step")
    return lines + [f"left {count} convolutions plain: {why}" for why, count in reasons.items()]


def guard_plain_convolutions(model: nn.Module) -> None:
    """Keep the strided convolutions that are still stock clear of a fault in the CPU's kernels."""
    for module in model.modules():
        if type(module) is nn.Conv2d and module.stride[-1] > 1 and _is_ordinary(module):
            module.__class__ = GuardedConv2d


def _is_ordinary(conv: nn.Conv2d) -> bool:
    return conv.padding_mode == "zeros" and conv.dilation == (1, 1)


def stock_state(model: nn.Module) -> dict[str, Tensor]:
    """Return the state dict that the network would have if it had never been rewritten."""
    state = model.state_dict()
    for name, module in model.named_modules(remove_duplicate=False):
        if isinstance(module, RoutedConv) and module.trimmed_for is not None:
            prefix = f"{name}." if name else ""
            state[f"{prefix}weight"] = module.stock_weight().detach()
            del state[f"{prefix}idle_scale"]
    return state


class _Calls(TorchFunctionMode):
    """How one forward pass used each parameter, by the parameter's id."""

    def __init__(self) -> None:
        super().__init__()
        self.convolved: dict[int, list[Sizes]] = defaultdict(list)
        self.uses: Counter[int] = Counter()

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        leaves = tree_leaves((args, kwargs))
        self.uses.update(id(leaf) for leaf in leaves if isinstance(leaf, nn.Parameter))
        return function(*args, **(kwargs or {}))

    def note_input(self, conv: nn.Module, args: Any, kwargs: Any) -> None:
        maps = args[0] if args else kwargs["input"]
        self.convolved[id(conv)].append(tuple(maps.shape[2:]))


def _observe(model: nn.Module, example: Tensor) -> _Calls:
    calls = _Calls()
    gpus = [example.device] if example.is_cuda else []
    with ExitStack() as hooks:
        for module in model.modules():
            if type(module) in _ROUTED:
                hook = module.register_forward_pre_hook(calls.note_input, with_kwargs=True)
                hooks.enter_context(hook)
        with evaluating(model), torch.no_grad(), torch.random.fork_rng(gpus), calls:
            model(example)
            _pass_as_in_training(model, example)
    return calls


def _pass_as_in_training(model: nn.Module, example: Tensor) -> None:
    """Run the code that only training runs, such as a constraint on weights, and then undo it.

    Only the user's modules are put into training, so norms keep to their running statistics.
    """
    own = [x for x in model.modules() if not type(x).__module__.startswith(_LIBRARIES)]
    if not own:
        return
    with torch._C.DisableTorchFunction():
        state = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    for module in own:
        module.training = True
    model(example)
    with torch._C.DisableTorchFunction():
        model.load_state_dict(state)


def _has_hooks(weight: Tensor) -> bool:
    """Trimming makes a new parameter, which would lose them, and with them any pruning mask."""
    return bool(weight._backward_hooks or weight._post_accumulate_grad_hooks)


def _reason_to_skip(conv: nn.Conv2d | nn.Conv3d, calls: _Calls) -> str | None:
    if type(conv) not in _ROUTED:
        return f"{type(conv).__name__} has code of its own"
    if "forward" in vars(conv):
        return "its forward was replaced"
    if max(conv.dilation) > 1:
        return "dilated"
    if conv.padding_mode != "zeros" or isinstance(conv.padding, str):
        return "padding is not a given number of zeros"
    sizes = calls.convolved[id(conv)]
    if not sizes:
        return "not called in evaluation"
    if any(len(size) != len(conv.kernel_size) for size in sizes):
        return "input has no batch axis"
    if calls.uses[id(conv.weight)] != len(sizes):
        return "weight is shared or computed"
    return None


def _trim(conv: RoutedConv, calls: _Calls) -> int:
    """Drop the idle taps of a convolution that sees one size of input. Returns how many weights."""
    size, *others = set(calls.convolved[id(conv)])
    geometry = conv.geometry(size)
    if others or geometry.trimmed == geometry:
        return 0
    if conv.groups == conv.out_channels > 1 and not depthwise.suits(geometry.trimmed):
        return 0  # It would lose its quick gradients, and it has few weights to save.
    before = conv.weight.numel()
    conv.trim(size)
    return before - conv.weight.numel()
