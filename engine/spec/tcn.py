"""The `[tcn]` section."""

from engine.spec.base import Section, setting


class Tcn(Section):
    """The size of the temporal network `tcn`."""

    stages: int = setting(2, "Each stage refines the predictions of the one before.", ge=1, le=16)
    layers: int = setting(
        8, "Layers in a stage. Each doubles the frames seen: 8 layers see 511.", ge=1, le=16
    )
    width: int = setting(64, "Channels in each layer.", ge=1, le=2048)
    dropout: float = setting(0.5, "Dropout in each layer.", ge=0, lt=1)
