"""A search: the optimiser's proposals become trials, and their outcomes become its results."""

import time
from typing import Any

from engine.base import limits
from engine.base.errors import BadInput
from engine.base.text import counted
from engine.evolution.history import Child, Proposal, Settings
from engine.evolution.optimiser import SearchOptimiser
from engine.experiments.inputs import RunInputs
from engine.experiments.networks import variant_of
from engine.experiments.search import generations
from engine.experiments.search.domains import NO_NETWORK, open_domain
from engine.experiments.search.finals import Finals
from engine.experiments.search.measuring import measured_config
from engine.experiments.search.probing import RivalProbing
from engine.experiments.search.ranking import objectives_of
from engine.records.config import TESTED_ROLES, TrialConfig, TrialRole
from engine.records.events import CandidateChanged, GenerationEnded
from engine.records.metrics import METRICS
from engine.records.run import Trial
from engine.records.search import Candidate, Measures
from engine.spec import Spec
from engine.spec.runtimes import TITLES
from engine.store.journal import Journal

CLOSING_SHARE = 0.85
"""Past this share of the budget, promising candidates are promoted before new ones are bred."""
HOPELESS = 12
"""If this many candidates fail before any succeeds, the fault is not in the candidates."""
MOST_TOO_SLOW = 50
"""If this many candidates in a row are over the limit on latency, the search ends."""


def candidate_id(number: int) -> str:
    return f"c{number:04}"


def optimiser_settings(spec: Spec) -> Settings:
    search, epochs = spec.search, spec.train.epochs
    return Settings(
        objectives=objectives_of(search.weights, METRICS[spec.metric]),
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


class SearchExperiment:
    def __init__(self, journal: Journal, inputs: RunInputs) -> None:
        self._journal, self._inputs = journal, inputs
        run = self._run = journal.run
        self._search = run.spec.search
        self._domain = open_domain(
            run.spec, inputs.data.shape, len(inputs.data.classes), run.searched, inputs.files.copies
        )
        has_started = len(run.candidates) >= max(1, len(self._search.start))
        starts = () if has_started else self._domain.starts()
        self._optimiser = SearchOptimiser(self._domain.space, optimiser_settings(run.spec), starts)
        self._history = self._optimiser.history
        self._open: dict[str, tuple[Proposal[Any], list[str]]] = {}
        """The proposals that await a result, each with its trials' ids, by the candidate's id."""
        self._twins: list[Trial] = []
        """The scaled twins of candidates that have just been found within the limit on latency."""
        self._probing = RivalProbing(journal, inputs)
        self._finals = Finals(journal, inputs, self._domain)
        self._headline: str | None = None
        self._needs_a_result = False
        """Whether the optimiser has nothing to propose until it is told more."""
        self._earlier_seconds = max((found.clock for found in run.candidates.values()), default=0)
        self._began: float | None = None
        """When the search proper began. Waiting for a device or for rivals is not charged."""

    def unfinished(self) -> list[Trial]:
        trials = [trial for proposal in self._replay() for trial in self._open_proposal(proposal)]
        has_finalists = any(found.roles for found in self._run.candidates.values())
        return trials + (self._conclude() if has_finalists else [])

    def ask(self) -> list[Trial]:
        if self._finals.have_begun:
            return self._finals.ask()
        probes = self._probing.ask()
        if not self._probing.is_over:
            return probes
        if self._began is None:
            self._began = time.monotonic()
        if self._twins:
            twins, self._twins = self._twins, []
            return twins
        if not (self._needs_a_result or self._is_spent()):
            proposal = self._optimiser.ask(is_closing=self._share_spent(more=1) > CLOSING_SHARE)
            if proposal:
                self._record_proposal(proposal)
                trials = self._open_proposal(proposal)
                self._close_generations()
                return trials
            self._needs_a_result = True
        return [] if self._open else self._conclude()

    def tell(self, trial: Trial) -> None:
        self._headline, self._needs_a_result = None, False
        if trial.role in TESTED_ROLES:
            self._finals.compare()
        elif trial.role != "probe":
            proposal, ids = self._open[trial.variant]
            if trial.outcome and len(ids) < 1 + bool(self._search.scaling):
                self._twins += self._open_proposal(proposal)
            else:
                self._settle(trial.variant)
            self._close_generations()

    def most_at_once(self) -> int:
        if self._finals.have_begun:
            return self._finals.most_at_once()
        return 2 * (self._search.trainings or limits.SEARCH_TRAININGS)

    def work(self) -> tuple[float, float]:
        return self.fraction_done(), 1.0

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
        probed, probing = self._probing.epochs()
        retrained, retraining = self._finals.epochs()
        searched = 1 if self._finals.have_begun else min(searched, 1)
        done = probed + searched * searching + retrained * retraining
        return done / (probing + searching + retraining)

    def headline(self) -> str:
        if self._headline is None:
            self._headline = generations.headline(self._run)
        return self._headline

    def _clock(self) -> float:
        running = 0 if self._began is None else time.monotonic() - self._began
        return self._earlier_seconds + running

    def _share_spent(self, more: int = 0) -> float:
        """The share spent of the trainings or of the minutes, whichever is larger."""
        trainings = len(self._history.children) + len(self._history.promoted) + more
        trainings -= len(self._history.over_the_limit())
        share = trainings / (self._search.trainings or limits.SEARCH_TRAININGS)
        if self._search.minutes and self._history.children:
            share = max(share, self._clock() / (60 * self._search.minutes))
        return share

    def _is_spent(self) -> bool:
        results, too_slow = list(self._history.results), self._history.over_the_limit()
        is_hopeless = len(results) - len(too_slow) >= HOPELESS and not self._history.succeeded()
        is_stuck = len(results) >= MOST_TOO_SLOW and too_slow.issuperset(results[-MOST_TOO_SLOW:])
        return self._share_spent() >= 1 or is_hopeless or is_stuck

    def _replay(self) -> list[Proposal[Any]]:
        """Tell the optimiser all that the record holds, and return the open proposals."""
        candidates = self._run.candidates
        if not any(found.status == "finished" for found in candidates.values()):
            for found in [*candidates.values()]:
                self._update(found, arrival=None, status="queued", error=None)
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
            metrics = found.first.metrics if found.status == "finished" else None
            self._optimiser.tell(proposal, metrics, self._share_of_limit(found))
            if found.promoted_in is None:
                continue
            promotion = Proposal(proposal.candidate, proposal.child, found.promoted_in, True)
            self._optimiser.replay(promotion)
            if found.promotion == "queued":
                unfinished.append(promotion)
            else:
                self._optimiser.tell(promotion, found.metrics if found.screening else None)
        return unfinished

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

    def _open_proposal(self, proposal: Proposal[Any]) -> list[Trial]:
        """Return those of the proposal's trials that are still to run."""
        run, candidate = self._run, self._run.candidates[candidate_id(proposal.candidate)]
        first = candidate.id + "-full" * proposal.is_promotion
        # A twin waits until its candidate is known to be within the limit.
        is_unproven = self._search.max_latency_ms and not proposal.is_promotion
        is_unproven = is_unproven and not (first in run.trials and run.trials[first].outcome)
        trials = [
            Trial.of(
                first + "-scaled" * scaled, candidate.id, self._config(proposal, scaled), scaled
            )
            for scaled in ([False, True] if self._search.scaling and not is_unproven else [False])
        ]
        self._open[candidate.id] = proposal, [trial.id for trial in trials]
        # While nothing has ever succeeded, a failure says nothing about its candidate.
        retries = not self._history.succeeded()
        known = [run.trials.get(trial.id) for trial in trials]
        due = [
            trial
            for trial, earlier in zip(trials, known, strict=True)
            if not (earlier and earlier.ended) or (retries and run.is_due(trial.id))
        ]
        if not due:
            self._settle(candidate.id)
        return due

    def _config(self, proposal: Proposal[Any], scaled: bool) -> TrialConfig:
        spec, search = self._run.spec, self._search
        candidate = self._run.candidates[candidate_id(proposal.candidate)]
        setup = variant_of(spec, candidate.id, self._domain.network(candidate, scaled=scaled))
        schedule = search.full_epochs if proposal.is_promotion else search.first_epochs
        role: TrialRole = "promotion" if proposal.is_promotion else "screening"
        epochs = schedule(spec.train.epochs)
        return measured_config(spec, self._inputs, setup, role, epochs, scaled=scaled)

    def _settle(self, name: str) -> None:
        """Record a candidate's result and tell the optimiser, once its trials have ended."""
        proposal, ids = self._open[name]
        trials = [self._run.trials[trial_id] for trial_id in ids]
        if not all(trial.ended for trial in trials):
            return
        del self._open[name]
        candidate, error = self._run.candidates[name], generations.failure_of(trials)
        changes: dict[str, Any] = {"error": error}
        if not error:
            metrics = candidate.metrics | generations.metrics_of(trials, self._run.metric)
            changes |= {"epochs": trials[0].planned_epochs, "metrics": metrics}
            changes["float_metrics"] = trials[0].outcome and trials[0].outcome.float_val
        status = "failed" if error else "finished"
        if latency := trials[0].refused_latency_ms:
            status = "too slow"
            changes["metrics"] = candidate.metrics | {"latency_ms": latency}
        if not proposal.is_promotion:
            changes |= {"status": status, "arrival": len(self._history.results)}
        else:
            screening = Measures(**candidate.model_dump(include=set(Measures.model_fields)))
            changes |= {"promotion": status, "screening": None if error else screening}
        self._update(candidate, **changes)
        share = self._share_of_limit(self._run.candidates[name])
        self._optimiser.tell(proposal, None if error else changes["metrics"], share)

    def _share_of_limit(self, candidate: Candidate) -> float | None:
        latency, limit = candidate.metrics.get("latency_ms"), self._search.max_latency_ms
        return latency / limit if latency and limit else None

    def _update(self, candidate: Candidate, **changes: Any) -> None:
        changes["clock"] = self._clock()
        self._journal.record(CandidateChanged(candidate=candidate.model_copy(update=changes)))

    def _close_generations(self, *, last_too: bool = False) -> None:
        """The newest generation can still grow, and an older one may be waiting for a result."""
        newest = (len(self._history.children) - 1) // self._search.population
        unfinished = [proposal.generation for proposal, _ in self._open.values()]
        if not self._history.succeeded():
            return
        for index in range(len(self._run.generations), min([newest + last_too, *unfinished])):
            summary = generations.summarise_generation(self._run, index)
            self._journal.record(GenerationEnded(generation=summary))

    def _nothing_trained(self) -> Exception:
        candidates = list(self._run.candidates.values())
        if not candidates:
            return BadInput(NO_NETWORK)
        if failed := [found for found in candidates if found.status != "too slow"]:
            others = " or was too slow" * (len(failed) < len(candidates))
            return RuntimeError(
                f"every candidate failed{others}; {failed[0].id}: {failed[0].error}"
            )
        fastest = min(candidates, key=lambda found: found.metrics["latency_ms"])
        return BadInput(
            f"no network is within search.max_latency_ms = {self._search.max_latency_ms:g}: the "
            f"fastest of {counted(len(candidates), 'candidate')}, {fastest.id}, takes "
            f"{fastest.metrics['latency_ms']:.3g} ms in {TITLES[self._run.spec.runtime]}; raise "
            "the limit, or search among smaller networks"
        )

    def _conclude(self) -> list[Trial]:
        if not self._history.succeeded():
            raise self._nothing_trained()
        self._close_generations(last_too=True)
        return self._finals.begin()
