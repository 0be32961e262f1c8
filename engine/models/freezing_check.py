"""Checking `train.freeze` from a process that must not import torch."""

from collections.abc import Iterable, Sequence

from engine.models.inspection import ask
from engine.records.network import Network
from engine.spec import Train


def check_frozen(
    network: Network, recipes: Iterable[Train], shape: Sequence[int], classes: int
) -> None:
    """Raises BadInput if a recipe freezes something that the network lacks, or all of it."""
    stock = network.model_copy(update={"swaps": {}})
    for selectors in dict.fromkeys(tuple(each.freeze) for each in recipes if each.freeze):
        ask(_find_frozen, selectors, stock, network.input_shape(shape), classes)


def _find_frozen(
    selectors: Sequence[str], network: Network, shape: list[int], classes: int
) -> None:
    from engine.models.freezing import find_frozen

    find_frozen(selectors, network, shape, classes)
