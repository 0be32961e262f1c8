"""The `[search]` section."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from engine.base import limits
from engine.genomes.blocks import BLOCKS, block_name
from engine.spec.base import ACTIVATION_NAMES, ActivationName, Section, Several, setting
from engine.spec.names import MODELS

Role = Literal["fittest", "knee", "accurate"]
PAPERS_GENERATIONS = 50


class Weights(Section):
    """The fitness. A term with weight 0 is not measured, and is no axis of the front."""

    accuracy: float = setting(0.7, "Weight of the run's metric on validation.", basic=True, ge=0)
    efficiency: float = setting(0.3, "Weight of the costs of inference.", basic=True, ge=0)
    robustness: float = setting(0.0, "Weight of accuracy under attack.", basic=True, ge=0)
    scalability: float = setting(
        0.0, "Weight of the effect of scaling up, which takes a second training.", basic=True, ge=0
    )
    latency: float = setting(0.5, "Within efficiency: time for one input.", ge=0)
    memory: float = setting(0.5, "Within efficiency: peak memory for one input.", ge=0)
    params: float = setting(0.0, "Within efficiency: the number of parameters.", ge=0)
    flops: float = setting(0.0, "Within efficiency: multiply-adds for one input.", ge=0)
    scaled_accuracy: float = setting(0.5, "Within scalability: the score gained.", ge=0)
    scaled_cost: float = setting(0.5, "Within scalability: the latency added.", ge=0)

    def by_measure(self, metric: str = "accuracy") -> dict[str, float]:
        """The weight of each of a candidate's measures, without those of weight 0.

        The weight that is called `accuracy` goes to the run's `metric`.
        """
        weights = {
            metric: self.accuracy,
            "latency_ms": self.efficiency * self.latency,
            "memory_mb": self.efficiency * self.memory,
            "params": self.efficiency * self.params,
            "flops": self.efficiency * self.flops,
            "robustness": self.robustness,
            "scaled_accuracy_change": self.scalability * self.scaled_accuracy,
            "scaled_cost_change": self.scalability * self.scaled_cost,
        }
        return {name: weight for name, weight in weights.items() if weight > 0}

    @model_validator(mode="after")
    def _needs_a_goal(self) -> Self:
        if not self.by_measure():
            raise ValueError("every term has weight 0; raise one, such as accuracy")
        return self


class Search(Section):
    """Search only: the space, the strategy and the budget."""

    space: Literal["blocks", "activations"] = setting(
        "blocks", "What evolves: whole networks, or the activations of [model].", basic=True
    )
    strategy: Literal["guided", "paper", "random"] = setting(
        "guided", "How children are chosen.", basic=True
    )
    population: int = setting(10, "Candidates in a generation.", basic=True, ge=2, le=1_000)
    generations: int | None = setting(
        None,
        "End after this many generations. Auto: 50, unless trainings or minutes is set.",
        basic=True,
        ge=1,
    )
    trainings: int | None = setting(
        None,
        "End after this many trainings of candidates, short or full. Auto: no limit.",
        ge=1,
        le=limits.SEARCH_TRAININGS,
    )
    minutes: float | None = setting(
        None,
        "Start no training after this long; rivals and finalists come on top. Auto: no limit.",
        basic=True,
        gt=0,
    )
    epochs: int | None = setting(
        None,
        "A candidate's schedule. Auto: a quarter of train.epochs, and at least 3 if it allows.",
        ge=1,
        le=100_000,
    )
    screening_epochs: int | None = setting(
        None, "Guided's first, short schedule; 0 for none. Auto: a third of search.epochs.", ge=0
    )
    finalists: Several[Role] = setting(
        ["fittest", "knee"],
        "Whom to retrain for train.epochs and test; accurate is the best score.",
    )
    rivals: Several[str] = setting(
        [],
        "Networks to beat, named as model.name is. Each finalist gets a verdict against each.",
        choices=MODELS,
        path=True,
    )

    blocks: Several[Annotated[str, AfterValidator(block_name)]] = setting(
        list(BLOCKS), "The blocks that genomes may use.", choices=BLOCKS, min_length=1
    )
    min_depth: int | None = setting(
        None, "Fewest blocks before the output layer. Auto: 3, or max_depth if that is less.", ge=1
    )
    max_depth: int = setting(
        12, "Most blocks before the output layer.", ge=1, lt=limits.GENOME_BLOCKS
    )
    max_params: int | None = setting(
        None, "No larger network is trained. Auto: 20 million for blocks.", ge=1
    )
    max_flops: int | None = setting(
        None, "Likewise for multiply-adds on one input. Auto: 2 billion for blocks.", ge=1
    )
    max_latency_ms: float | None = setting(
        None, "No network that is slower in the runtime is trained. Auto: no limit.", gt=0
    )
    start: Several[str] = setting(
        [], "Genomes to try first: JSON files, or names in [model.genomes].", path=True
    )
    activations: Several[ActivationName] = setting(
        ["relu", "swish", "hardswish", "gelu"],
        "What the activations space chooses from, besides the model's own.",
        choices=ACTIVATION_NAMES,
        path=True,
        min_length=1,
    )

    selection: Literal["rank", "tournament", "roulette"] = setting("rank", "How parents are drawn.")
    tournament_size: int = setting(3, "Entrants in a tournament.", ge=1, le=1_000)
    crossover_rate: float = setting(0.9, "Chance that a child has two parents.", ge=0, le=1)
    crossover_points: int = setting(3, "Cuts in each parent.", ge=1)
    mutation_rate: float = setting(0.055, "Chance that a block mutates.", ge=0, le=1)
    archive_size: int = setting(10, "Cap on the paper strategy's SPEA3 archive.", ge=3, le=1_000)

    attack: Literal["fgsm", "pgd", "noise"] = setting("fgsm", "What robustness is measured under.")
    epsilon: float = setting(
        2.0, "The attack's bound, or the noise's deviation, in pixel levels of 255.", gt=0, le=255
    )
    attack_steps: int = setting(10, "Steps of PGD.", ge=1, le=1_000)
    scale: Literal["wider", "deeper", "resolution"] | None = setting(
        None, "How scalability scales a network up. Auto: wider; resolution for activations."
    )
    scale_factor: float = setting(1.5, "By how much.", gt=1, le=4)

    weights: Weights = Weights()

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not self.depths:
            raise ValueError(f"min_depth {self.min_depth} is over max_depth; raise max_depth")
        if (self.generation_limit or 0) * self.population > limits.SEARCH_TRAININGS:
            raise ValueError(
                f"generations x population is over {limits.SEARCH_TRAININGS:,}; lower either"
            )
        return self

    @property
    def generation_limit(self) -> int | None:
        is_unbounded = self.trainings is None and self.minutes is None
        return self.generations or (PAPERS_GENERATIONS if is_unbounded else None)

    @property
    def depths(self) -> range:
        return range(self.min_depth or min(3, self.max_depth), self.max_depth + 1)

    @property
    def scaling(self) -> str | None:
        """How each candidate's scaled twin differs from it; None if there are no twins."""
        if not any(name.startswith("scaled") for name in self.weights.by_measure()):
            return None
        return self.scale or ("wider" if self.space == "blocks" else "resolution")

    def scaled_side(self, side: int) -> int:
        return max(side + 1, round(side * self.scale_factor))

    def full_epochs(self, train_epochs: int) -> int:
        return self.epochs or min(train_epochs, max(3, train_epochs // 4))

    def first_epochs(self, train_epochs: int) -> int:
        """The schedule that every candidate gets. It is the full one unless guided screens."""
        full = self.full_epochs(train_epochs)
        short = full // 3 if self.screening_epochs is None else self.screening_epochs
        return short if self.strategy == "guided" and 0 < short < full else full
