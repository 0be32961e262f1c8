"""Building an activation module from its name."""

from torch import nn

from engine.genomes.activations import ACTIVATIONS, is_custom
from engine.models.user_code import call_user_code


def build_activation(name: str) -> nn.Module:
    return call_user_code(name) if is_custom(name) else getattr(nn, ACTIVATIONS[name].module)()
