"""What the parameters of a network's activations learnt."""

from engine.records.base import Finite, Record


class Learnt(Record):
    """One parameter of the activation at one site, before training and at the best epoch."""

    site: str
    parameter: str
    """Its name within the activation, such as `weight` for PReLU's slopes."""
    count: int
    """How many values it holds."""
    initial: Finite
    """The mean of its values before training."""
    mean: Finite
    min: Finite
    max: Finite
