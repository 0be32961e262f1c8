"""The ask-and-tell optimiser. Any number of trainings may be under way at once."""

from collections.abc import Sequence
from random import Random
from typing import Generic

from threadpoolctl import ThreadpoolController

from engine.evolution.breeding import Breeder
from engine.evolution.guided import GuidedStrategy
from engine.evolution.history import Child, History, Proposal, Settings
from engine.evolution.objectives import Measurements, to_losses
from engine.evolution.paper import PaperStrategy
from engine.evolution.space import G, SearchSpace


class SearchOptimiser(Generic[G]):
    """An optimiser whose proposals follow from the seed and history, so a replay resumes it."""

    def __init__(self, space: SearchSpace[G], settings: Settings, starts: Sequence[G] = ()) -> None:
        self.settings = settings
        self.starts = starts
        self.history: History[G] = History()
        self.breeder = Breeder(space, self.history, settings)
        self.paper = PaperStrategy(self.breeder)
        self.guided = GuidedStrategy(self.breeder)
        self.threads = ThreadpoolController()

    def ask(self, is_closing: bool = False) -> Proposal[G] | None:
        """Propose the next training. None means wait, or that it is over if nothing is pending.

        While the budget `is_closing`, promotions come before new candidates.
        """
        # The matrices are small, and the other cores are training.
        with self.threads.limit(limits=1, user_api="blas"):
            proposal = self._propose(is_closing)
        if proposal is not None:
            self.replay(proposal)
        return proposal

    def replay(self, proposal: Proposal[G]) -> None:
        """Add a proposal to the history, as `ask` does and as resuming a search must."""
        history = self.history
        history.pending.add(proposal.candidate)
        if proposal.is_promotion:
            history.promoted[proposal.candidate] = None
            return
        description = self.breeder.space.describe(proposal.child.genome)
        if description is None:
            raise ValueError(f"candidate {proposal.candidate} is outside the search space")
        history.children.append(proposal.child)
        history.descriptions.append(description)
        history.keys.add(description.key)

    def tell(
        self,
        proposal: Proposal[G],
        scores: Measurements | None,
        share_of_limit: float | None = None,
    ) -> None:
        """Record a training's value for each objective, or None if it failed or was refused."""
        if share_of_limit:
            self.history.shares_of_limit[proposal.candidate] = share_of_limit
        losses = None if scores is None else to_losses([scores], self.settings.objectives)[0]
        results = self.history.promoted if proposal.is_promotion else self.history.results
        results[proposal.candidate] = losses
        self.history.pending.remove(proposal.candidate)

    def _propose(self, is_closing: bool) -> Proposal[G] | None:
        settings, history = self.settings, self.history
        count = len(history.children)
        random = Random(f"{settings.seed}/{count}/{len(history.promoted)}")
        if promotion := self._promotion(is_closing, random):
            return promotion
        generation = count // settings.population
        has_room = settings.generations is None or generation < settings.generations
        if has_room and (child := self._child(random)):
            return Proposal(count, child, generation)
        return self._promotion(True, random)

    def _promotion(self, is_closing: bool, random: Random) -> Proposal[G] | None:
        number = self.guided.promotion(is_closing, random) if self.settings.screens else None
        if number is None:
            return None
        generation = (len(self.history.children) - 1) // self.settings.population
        return Proposal(number, self.history.children[number], generation, is_promotion=True)

    def _child(self, random: Random) -> Child[G] | None:
        if len(self.history.children) < len(self.starts):
            for genome in self.starts:
                if self.breeder.describe_if_new(genome):
                    return Child(genome, (), ("start",))
        child = None
        if self.settings.strategy == "guided":
            child = self.guided.child(random)
        elif self.settings.strategy == "paper":
            child = self.paper.child(random)
        return child or self.breeder.newcomer(random)
