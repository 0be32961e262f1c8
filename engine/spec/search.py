"""The `[search]` section."""

from typing import Literal

from engine.spec.base import Section, setting


class Weights(Section):
    """The fitness. A term with weight 0 is not measured."""

    accuracy: float = setting(0.6, "Weight of validation accuracy.", basic=True, ge=0)
    efficiency: float = setting(0.2, "Weight of latency and memory.", basic=True, ge=0)
    robustness: float = setting(0.1, "Weight of accuracy under attack.", basic=True, ge=0)
    scalability: float = setting(0.1, "Weight of the effect of scaling up.", basic=True, ge=0)


class Search(Section):
    """Search only: the space, the strategy and the budget."""

    space: Literal["blocks", "activations"] = setting("blocks", "What evolves.", basic=True)
    strategy: Literal["guided", "paper", "random"] = setting(
        "guided", "How children are chosen.", basic=True
    )
    population: int = setting(10, "Candidates in a generation.", basic=True, ge=2)
    generations: int = setting(50, "Generations to run.", basic=True, ge=1)
    mutation_rate: float = setting(0.055, "Chance that a block mutates.", ge=0, le=1)
    weights: Weights = Weights()
