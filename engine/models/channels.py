"""Following which axis holds the channels, from the layer that made them to an activation.

A shape cannot tell: [N, 8, 8, 8] is channels-first in a ResNet and channels-last in a ConvNeXt.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

_CHANNELS_FIRST = re.compile(r"conv(_transpose)?\dd|(batch|group|instance)_norm")
_MIXING = re.compile(r".*(matmul|mm|einsum|tensordot|attention).*")
# `__get__` is how a property such as `x.mT` arrives.
_REARRANGING = re.compile(r"permute|transpose|(move|swap).*|(view|reshape)(_as)?|__get__")


class Channels(NamedTuple):
    number: int
    axis: int


class ChannelTracker:
    def __init__(self, example: Tensor) -> None:
        self._axes = WeakTensorKeyDictionary()
        if example.ndim > 3:  # With three axes, it may be tokens or a signal.
            self._axes[example] = 1

    def of(self, tensor: Tensor) -> Channels | None:
        axis = 1 if tensor.ndim == 2 else self._axes.get(tensor)
        return None if axis is None else Channels(tensor.shape[axis], axis)

    def follow(self, operation: str, given: Sequence[Tensor], returned: Any) -> None:
        """Note the channels of what an operation on the `given` tensors returned."""
        for result in returned if isinstance(returned, tuple | list) else [returned]:
            if isinstance(result, Tensor) and result.ndim > 2:
                self._axes[result] = self._axis(operation, given, result)

    def _axis(self, operation: str, given: Sequence[Tensor], result: Tensor) -> int | None:
        if _CHANNELS_FIRST.fullmatch(operation):
            return 1
        if operation == "linear":
            return result.ndim - 1
        rearranges = _REARRANGING.fullmatch(operation)
        sources = given[:1] if rearranges else given
        known = [(each, channels) for each in sources if (channels := self.of(each))]
        if not known or _MIXING.fullmatch(operation):
            return None
        source, channels = max(known, key=lambda pair: pair[0].ndim)
        if result.ndim == source.ndim and not rearranges:
            return channels.axis
        fitting = [axis for axis in range(1, result.ndim) if result.shape[axis] == channels.number]
        if len(fitting) > 1:
            # Among axes of one length, a view's channels are those that kept their stride.
            stride = source.stride(channels.axis) if result._is_view() else None
            fitting = [axis for axis in fitting if result.stride(axis) == stride]
        return fitting[0] if fitting else None
