"""Training a found network properly: as a search's finalist, or later as a study."""

from collections import deque
from pathlib import Path

from engine.base.errors import BadInput, suggest
from engine.experiments.search.domains import Domain, open_domain
from engine.experiments.search.generations import FINAL
from engine.experiments.search.ranking import rank_candidates
from engine.records.events import CandidateChanged, Compared, TrialsAdded, VariantAdded
from engine.records.run import Comparison, Network, Run, Trial, Variant
from engine.records.search import Candidate
from engine.spec import Model, Spec
from engine.spec.search import Search
from engine.store.journal import Journal
from engine.training.jobs import RunInputs, TrialJob


class Finalists:
    """They are chosen on validation data, and theirs are the only trials that see test data."""

    def __init__(self, journal: Journal, inputs: RunInputs, domain: Domain) -> None:
        self._journal, self._inputs = journal, inputs
        run = journal.run
        table = rank_candidates(run.candidates.values(), run.spec.search.weights)
        roles: dict[str, list[str]] = {}
        for role in run.spec.search.finalists:
            if holder := table.holder(role):
                roles.setdefault(holder.id, []).append(role)
        self._waiting: deque[str] = deque()
        for candidate_id, held in roles.items():
            name = candidate_id + FINAL
            candidate = run.candidates[candidate_id].model_copy(update={"roles": held})
            journal.record(CandidateChanged(candidate=candidate))
            if name in run.trials and run.trials[name].status in ("finished", "diverged"):
                self.ended(name)
                continue
            epochs = run.spec.train.epochs
            trial = Trial(id=name, variant=name, seed=run.spec.seed, planned_epochs=epochs)
            journal.record(
                VariantAdded(variant=Variant(name=name, network=domain.network(candidate)))
            )
            if name not in run.trials or run.trials[name].ended:
                journal.record(TrialsAdded(trials=[trial]))
            self._waiting.append(name)

    def next_job(self) -> TrialJob | None:
        if not self._waiting:
            return None
        run, name = self._journal.run, self._waiting.popleft()
        return TrialJob(name, run.spec, self._inputs, run.variants[name].network, run.spec.seed)

    def ended(self, name: str) -> None:
        run = self._journal.run
        if outcome := run.trials[name].outcome:
            candidate = run.candidates[name.removesuffix(FINAL)]
            tested = candidate.model_copy(update={"test_accuracy": outcome.accuracy})
            self._journal.record(
                Compared(comparisons={name: Comparison(accuracy=outcome.accuracy)})
            )
            self._journal.record(CandidateChanged(candidate=tested))


def find_candidate(run: Run, name: str) -> Candidate:
    """By its id (`c0007` or `7`), or by a role: fittest, knee or accurate."""
    if run.spec.kind != "search":
        raise BadInput(f"run {run.id} is a study, and only a search has candidates")
    wanted = name.strip().lower()
    if wanted in ("fittest", "knee", "accurate"):
        finalists = [found for found in run.candidates.values() if wanted in found.roles]
        ranking = rank_candidates(run.candidates.values(), run.spec.search.weights)
        if holder := next(iter(finalists), None) or ranking.holder(wanted):
            return holder
        raise BadInput(f"run {run.id} has no finished candidate yet")
    for candidate in run.candidates.values():
        if candidate.id.lstrip("c0") == wanted.lstrip("c0") and wanted.lstrip("c"):
            return candidate
    raise BadInput(f"run {run.id} has no candidate '{name}'; {suggest(name, run.candidates)}")


def network_of(run: Run, folder: Path, candidate: Candidate) -> Network:
    assert run.data
    shape, classes, copies = run.data.shape, len(run.data.classes), run.copies_in(folder)
    return open_domain(run.spec, shape, classes, run.searched, copies).network(candidate)


def study_of(run: Run, candidate: Candidate) -> Spec:
    """A study of the candidate, with the search's data and full schedule."""
    spec = run.spec
    if spec.search.space == "blocks":
        model = Model(genomes={candidate.id: candidate.genome}, name=candidate.id)
    else:
        # Later entries win, so the candidate's go last.
        kept = {key: x for key, x in spec.model.activations.items() if key not in candidate.genome}
        model = spec.model.model_copy(update={"activations": kept | candidate.genome})
    name = f"{spec.name}-{candidate.id}"
    return spec.model_copy(
        update={"kind": "study", "name": name, "model": model, "search": Search()}
    )
