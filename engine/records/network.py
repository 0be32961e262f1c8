"""What a run stores about a network."""

from collections.abc import Mapping, Sequence
from operator import mul
from pathlib import Path
from typing import Any, Literal

from engine.records.base import Record
from engine.spec.names import MODELS
from engine.spec.paths import file_of, relocated, short_name
from engine.spec.tcn import Tcn

Mode = Literal["training", "evaluation"]
Statistics = tuple[list[float], list[float]]
"""The mean and the deviation of each channel."""
LUMA = (0.299, 0.587, 0.114)
"""The shares of red, green and blue in a pixel's grey value, by ITU-R 601."""
EXAMPLE_FRAMES = 256
"""A temporal network takes any length, and is traced and timed on a video of this one."""


class FinalCall(Record):
    """A softmax or sigmoid that turns a network's logits into probabilities."""

    function: str
    owner: str
    """The module whose `forward` calls the function."""
    index: int
    calls: int
    """How often the owner calls this function in one pass. `index` counts these calls from 0."""
    mode: Mode


class Adaptation(Record):
    """How a network that hsx did not write is made to return logits for the data's classes."""

    class_argument: str | None = None
    """The argument of the user's function that takes the number of classes."""
    classifiers: list[str] = []
    """The last layers, if they must be rebuilt for the number of classes."""
    outputs: dict[Mode, int | str] = {}
    """Where the logits are, in each mode in which the network returns several things."""
    skipped: list[FinalCall] = []
    reshapes: bool = False
    """Whether the logits can lack the batch axis, or have further axes of size 1."""
    pads: bool = False
    """Whether the network fails on a batch of one, so that a single input is given twice."""
    loads_weights: bool = False
    """Whether the user's code loads a state dict while it builds the network."""
    feature_argument: str | None = None
    """The argument of a temporal network that takes the number of features."""
    takes_mask: bool = False
    """Whether a temporal network's `forward` needs a mask of the frames, as MS-TCN's does."""


class Backbone(Record):
    """The frozen network that turns a temporal one's frames into features."""

    network: "Network"
    weights: str
    """`pretrained`, the path of a file, or `none` if it stays as it is built."""
    classes: int
    shape: list[int]
    """The shape of one frame or clip as it takes it."""
    stride: int = 1
    """A clip takes every n-th frame."""
    run: str | None = None
    """The id of the run that trained it, if one did."""

    @property
    def name(self) -> str:
        model = short_name(self.network.model)
        return f"{model} of run {self.run}" if self.run else model

    @property
    def is_own_code(self) -> bool:
        """Whether the user's code builds it, with whatever weights that loads."""
        return self.weights == "none" and self.network.is_foreign

    @property
    def key(self) -> str:
        """The name of its weights among those of a run."""
        return f"backbone {self.network.model} {self.weights}"


class Network(Record):
    """All that it takes to build one network and to prepare its input, given the data."""

    model: str
    genome: Any = None
    head: Literal["frame", "clip"] = "frame"
    """What a video model labels: every frame of a clip, or the clip."""
    swaps: dict[str, str] = {}
    """The activation at each site that differs from the stock network."""
    adaptation: Adaptation | None = None
    """It is None for hsx's own networks, and in a run that began in format 1."""
    normalisation: Statistics | None = None
    """The pixel mean and deviation that its starting weights expect. None takes the data's."""
    channels: int = 3
    """It is 1 for a user's network that takes only grey."""
    features: int | None = None
    """The number of features a frame, if it is a temporal network over whole videos."""
    backbone: Backbone | None = None
    """It is None for a temporal network on features that the data brings."""
    tcn: Tcn | None = None
    causal: bool = False
    """Whether a temporal network, and its backbone, read no later frame."""

    def input_shape(self, shape: Sequence[int]) -> list[int]:
        """The shape of its input, on data whose examples have `shape`."""
        return [self.features, EXAMPLE_FRAMES] if self.features else [self.channels, *shape[1:]]

    def for_its_channels(self, statistics: Statistics) -> Statistics:
        """Red, green and blue's statistics become those of grey if it takes one channel."""
        if self.channels == 3 or len(statistics[0]) == 1:
            return statistics
        mean, std = (round(sum(map(mul, LUMA, values)), 4) for values in statistics)
        return [mean], [std]

    @property
    def is_foreign(self) -> bool:
        """Whether its code is a library's or the user's, and so may do anything."""
        return self.genome is None and self.model not in MODELS

    @property
    def code_files(self) -> set[Path]:
        """The user's own Python files that it names."""
        own = {file_of(name) for name in (self.model, *self.swaps.values()) if ".py:" in name}
        return own | (self.backbone.network.code_files if self.backbone else set())

    @property
    def uses_code(self) -> bool:
        return bool(self.code_files)

    @property
    def loads_weights(self) -> bool:
        return bool(self.adaptation and self.adaptation.loads_weights)

    def relocated(self, copies: Mapping[str, Path]) -> "Network":
        """The same network, built from the `copies` of the user's files."""
        swaps = {site: relocated(name, copies) for site, name in self.swaps.items()}
        return self.model_copy(update={"model": relocated(self.model, copies), "swaps": swaps})
