"""A search: the optimiser's proposals become trials, and their outcomes become its results."""

import time
from collections import deque
from dataclasses import replace
from typing import Any

from engine.base import limits
from engine.base.cache import silent
from engine.data.sources import prepare
from engine.evolution.history import Child, Proposal, Settings
from engine.evolution.optimiser import SearchOptimiser
from engine.experiments.search import generations as results
from engine.experiments.search.candidates import Finalists
from engine.experiments.search.domains import open_domain
from engine.experiments.search.ranking import objectives_of
from engine.records.events import CandidateChanged, GenerationEnded, TrialsAdded
from engine.records.run import Trial
from engine.records.search import Candidate, Measures
from engine.spec import Spec
from engine.store.journal import Journal
from engine.training.jobs import Job, RunInputs, TrialJob

CLOSING_SHARE = 0.85
"""Past this share of the budget, promising candidates are promoted before new ones are bred."""
HOPELESS = 12
"""If this many candidates fail before any succeeds, the fault is not in the candidates."""


def candidate_id(number: int) -> str:
    return f"c{number:04}"


def optimiser_settings(spec: Spec) -> Settings:
    search, epochs = spec.search, spec.train.epochs
    return Settings(
        objectives=objectives_of(search.weights),
        strategy=search.strategy,
        seed=spec.seed,
        population=search.population,
        generations=search.generation_limit,
        mutation_rate=search.mutation_rate,
        crossover_rate=search.crossover_rate,
        crossover_points=search.crossover_points,
        selection=search.selection,
        tournament_size=search.tournament_size,
        archive_size=search.archive_size,
        screens=search.first_epochs(epochs) < search.full_epochs(epochs),
    )


def _enlarged(spec: Spec, inputs: RunInputs) -> RunInputs:
    data = spec.data.model_copy(update={"size": spec.search.scaled_side(inputs.data.shape[-1])})
    prepared = prepare(spec.model_copy(update={"data": data}), silent, inputs.data)
    info = inputs.data.model_copy(update={"shape": prepared.info.shape})
    return replace(inputs, data=info, entry=prepared.entry)


class Search:
    def __init__(self, journal: Journal, inputs: RunInputs) -> None:
        self._journal, self._inputs = journal, inputs
        run = self._run = journal.run
        self._search = run.spec.search
        self._domain = open_domain(
            run.spec, inputs.data.shape, len(inputs.data.classes), run.searched, inputs.copies
        )
        self._twin_inputs = inputs
        if self._search.scaling == "resolution":
            self._twin_inputs = _enlarged(run.spec, inputs)
        has_started = len(run.candidates) >= max(1, len(self._search.start))
        starts = () if has_started else self._domain.starts()
        self._optimiser = SearchOptimiser(self._domain.space, optimiser_settings(run.spec), starts)
        self._history = self._optimiser.history
        self._open: dict[str, Proposal[Any]] = {}
        """The proposals that await a result, by the id of their first trial."""
        self._waiting: deque[TrialJob] = deque()
        self._finalists: Finalists | None = None
        self._headline: str | None = None
        self._needs_a_result = False
        """Whether the optimiser has nothing to propose until it is told more."""
        self._earlier_seconds = max((found.clock for found in run.candidates.values()), default=0)
        self._began: float | None = None
        """When a worker was first free. Waiting for a device is not charged to the budget."""
        self._replay()
        if any(found.roles for found in run.candidates.values()):
            self._finalists = self._conclude()

    def next_job(self) -> Job | None:
        if self._began is None:
            self._began = time.monotonic()
        if not (self._waiting or self._finalists or self._needs_a_result or self._is_spent()):
            self._ask()
        if self._waiting:
            return self._waiting.popleft()
        if self._open:
            return None
        self._finalists = self._finalists or self._conclude()
        return self._finalists.next_job()

    def job_ended(self, job: Job) -> None:
        self._headline = None
        self._needs_a_result = False
        if self._finalists:
            self._finalists.ended(job.id)
        else:
            self._settle(job.id.removesuffix(results.SCALED))
            self._close_generations()

    def most_at_once(self) -> int:
        if self._finalists:
            return max(1, len(self._run.variants))
        return 2 * (self._search.trainings or limits.SEARCH_TRAININGS)

    def fraction_done(self) -> float:
        search, epochs = self._search, self._run.spec.train.epochs
        candidates = (search.generation_limit or 0) * search.population
        searched = self._share_spent(more=-len(self._open))
        if candidates:
            searched = max(searched, len(self._history.results) / candidates)
        trainings = min(
            filter(None, [candidates, search.trainings]), default=10 * search.population
        )
        settings = self._optimiser.settings
        searching = trainings * search.full_epochs(epochs) * (0.6 if settings.screens else 1)
        retraining = len(search.finalists) * epochs
        if not self._finalists:
            return min(searched, 1) * searching / (searching + retraining)
        finals = [self._run.trials[name].epochs_done / epochs for name in self._run.variants]
        retrained = sum(finals) / len(finals) if finals else 1
        return (searching + retrained * retraining) / (searching + retraining)

    def headline(self) -> str:
        if self._headline is None:
            self._headline = results.headline(self._run)
        return self._headline

    def _ask(self) -> None:
        proposal = self._optimiser.ask(is_closing=self._share_spent(more=1) > CLOSING_SHARE)
        if proposal is None:
            self._needs_a_result = True
            return
        self._record_proposal(proposal)
        self._open_proposal(proposal)
        self._close_generations()

    def _clock(self) -> float:
        running = 0 if self._began is None else time.monotonic() - self._began
        return self._earlier_seconds + running

    def _share_spent(self, more: int = 0) -> float:
        """Of the trainings or the minutes, whichever runs out first."""
        trainings = len(self._history.children) + len(self._history.promoted) + more
        share = trainings / (self._search.trainings or limits.SEARCH_TRAININGS)
        if self._search.minutes and self._history.children:
            share = max(share, self._clock() / (60 * self._search.minutes))
        return share

    def _is_spent(self) -> bool:
        is_hopeless = len(self._history.results) >= HOPELESS and not self._history.succeeded()
        return self._share_spent() >= 1 or is_hopeless

    def _replay(self) -> None:
        """Tell the optimiser all that the record holds, and queue whatever had not finished."""
        candidates = self._run.candidates
        if not any(found.status == "finished" for found in candidates.values()):
            for found in [*candidates.values()]:
                self._reopen(found)
        numbers = {name: number for number, name in enumerate(candidates)}
        told = []
        unfinished = []
        for name, found in candidates.items():
            parents = tuple(numbers[parent] for parent in found.parents)
            child = Child(self._domain.genome(found), parents, tuple(found.operators))
            proposal = Proposal(numbers[name], child, found.generation)
            self._optimiser.replay(proposal)
            if found.arrival is None:
                unfinished.append(proposal)
            else:
                told.append((found.arrival, proposal, found))
        for _, proposal, found in sorted(told, key=lambda entry: entry[0]):
            self._optimiser.tell(
                proposal, vars(found.first) if found.status == "finished" else None
            )
            if found.promoted_in is None:
                continue
            promotion = Proposal(proposal.candidate, proposal.child, found.promoted_in, True)
            self._optimiser.replay(promotion)
            if found.promotion == "queued":
                unfinished.append(promotion)
            else:
                self._optimiser.tell(promotion, vars(found) if found.screening else None)
        for proposal in unfinished:
            self._open_proposal(proposal)

    def _reopen(self, candidate: Candidate) -> None:
        """Nothing has ever succeeded, so the failures say nothing about the candidates."""
        names = (candidate.id, candidate.id + results.SCALED)
        trials = filter(None, map(self._run.trials.get, names))
        failed = [trial for trial in trials if trial.status == "failed"]
        fresh = {"status": "queued", "error": None}
        self._journal.record(
            TrialsAdded(trials=[trial.model_copy(update=fresh) for trial in failed])
        )
        self._update(candidate, arrival=None, **fresh)

    def _record_proposal(self, proposal: Proposal[Any]) -> None:
        name = candidate_id(proposal.candidate)
        if proposal.is_promotion:
            self._update(
                self._run.candidates[name], promotion="queued", promoted_in=proposal.generation
            )
            return
        self._update(
            self._domain.record(proposal.child.genome, name, proposal.generation),
            parents=[candidate_id(parent) for parent in proposal.child.parents],
            operators=list(proposal.child.operators),
        )

    def _open_proposal(self, proposal: Proposal[Any]) -> None:
        run = self._run
        candidate = run.candidates[candidate_id(proposal.candidate)]
        schedule = self._search.full_epochs if proposal.is_promotion else self._search.first_epochs
        epochs = schedule(run.spec.train.epochs)
        recipe = run.spec.train.model_copy(update={"epochs": epochs})
        spec = run.spec.model_copy(update={"train": recipe})
        first = candidate.id + (results.FULL if proposal.is_promotion else "")
        self._open[first] = proposal
        for name in self._trial_ids(first):
            if name not in run.trials:
                trial = Trial(id=name, variant=candidate.id, seed=spec.seed, planned_epochs=epochs)
                self._journal.record(TrialsAdded(trials=[trial]))
            if not run.trials[name].ended:
                is_twin = name != first
                network = self._domain.network(candidate, scaled=is_twin)
                inputs = self._twin_inputs if is_twin else self._inputs
                self._waiting.append(
                    TrialJob(name, spec, inputs, network, spec.seed, candidate=True)
                )
        self._settle(first)

    def _trial_ids(self, first: str) -> list[str]:
        return [first, first + results.SCALED] if self._search.scaling else [first]

    def _settle(self, first: str) -> None:
        """Record a proposal's result and tell the optimiser, once all its trials have ended."""
        trials = [self._run.trials[name] for name in self._trial_ids(first)]
        if first not in self._open or not all(trial.ended for trial in trials):
            return
        proposal = self._open.pop(first)
        candidate = self._run.candidates[candidate_id(proposal.candidate)]
        error = results.failure_of(trials)
        changes: dict[str, Any] = {"error": error}
        if not error:
            changes |= results.measures_of(trials).model_dump(exclude_unset=True)
        status = "failed" if error else "finished"
        if not proposal.is_promotion:
            changes |= {"status": status, "arrival": len(self._history.results)}
        elif error:
            changes["promotion"] = status
        else:
            screening = Measures.model_validate(vars(candidate))
            changes |= {"promotion": status, "screening": screening}
        self._update(candidate, **changes)
        self._optimiser.tell(proposal, None if error else vars(candidate) | changes)

    def _update(self, candidate: Candidate, **changes: Any) -> None:
        changes["clock"] = self._clock()
        self._journal.record(CandidateChanged(candidate=candidate.model_copy(update=changes)))

    def _close_generations(self, *, last_too: bool = False) -> None:
        """The newest generation can still grow, and an older one may be waiting for a result."""
        newest = (len(self._history.children) - 1) // self._search.population
        unfinished = [proposal.generation for proposal in self._open.values()]
        if not self._history.succeeded():
            return
        for index in range(len(self._run.generations), min([newest + last_too, *unfinished])):
            summary = results.summarise_generation(self._run, index)
            self._journal.record(GenerationEnded(generation=summary))

    def _conclude(self) -> Finalists:
        if not self._history.succeeded():
            first = next(iter(self._run.candidates.values()))
            raise RuntimeError(f"every candidate failed; {first.id}: {first.error}")
        self._close_generations(last_too=True)
        return Finalists(self._journal, self._inputs, self._domain)
