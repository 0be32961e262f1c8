"""Building an activation module from its name, for a site with given channels."""

import inspect
import re

from torch import Tensor, nn

from engine.base.errors import BadInput
from engine.genomes.activations import ACTIVATIONS, is_custom, parse_activation
from engine.genomes.arguments import CHANNELS, Arguments
from engine.models.channels import Channels
from engine.models.user_code import call_user_code, find_user_code
from engine.spec.paths import short_name

_MEANS_CHANNELS = re.compile(
    r"((num|n|in|input|embed|hidden)_?)?(channels?|chans?|chs?|features|planes|dim)(_in)?"
    r"|num_parameters|width|c|c1|c_in|nc",
    re.IGNORECASE,
)


class UnknownChannels(BadInput):
    """An activation needs the number of channels at a site where they cannot be told."""


class PReLUAlong(nn.PReLU):
    """PReLU with a slope for each place along `axis`, where torch's own takes the second axis."""

    def __init__(self, axis: int, num_parameters: int, init: float = 0.25) -> None:
        super().__init__(num_parameters, init)
        self.axis = axis

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.movedim(self.axis, 1)).movedim(1, self.axis)


def build_activation(name: str, channels: Channels | None = None) -> nn.Module:
    kind, arguments = parse_activation(name)
    if is_custom(kind):
        arguments = _with_implied_channels(kind, arguments)
    axis = 1
    if arguments.need_channels:
        if channels is None:
            raise UnknownChannels(
                f"{short_name(name)} needs the number of channels, but no convolution, norm or "
                "linear layer shows which axis holds them; leave the site out"
            )
        arguments, axis = arguments.with_channels(channels.number), channels.axis
    if is_custom(kind):
        return call_user_code(kind, _bound(name, kind, arguments))
    if axis != 1:
        return PReLUAlong(axis, **arguments.named)
    module: nn.Module = getattr(nn, ACTIVATIONS[kind].module)(**arguments.named)
    return module


def _with_implied_channels(reference: str, given: Arguments) -> Arguments:
    """Add `channels` if just one required argument is left, and its name asks for them."""
    parameters = inspect.signature(find_user_code(reference)).parameters.values()
    missing = [
        each.name
        for each in list(parameters)[len(given.positional) :]
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        and each.default is each.empty
        and each.name not in given.named
    ]
    if len(missing) == 1 and _MEANS_CHANNELS.fullmatch(missing[0]):
        return Arguments(given.positional, given.named | {missing[0]: CHANNELS})
    return given


def _bound(name: str, reference: str, given: Arguments) -> dict[str, object]:
    signature = inspect.signature(find_user_code(reference))
    try:
        signature.bind_partial(*given.positional, **given.named)  # It finds a misspelt name first.
        return signature.bind(*given.positional, **given.named).arguments
    except TypeError as error:
        raise BadInput(
            f"{short_name(name)} does not fit the arguments ({', '.join(signature.parameters)}): "
            f"{error}. Give them in brackets, where the word channels stands for a site's channels"
        ) from None
