"""Finding one of a search's candidates, and turning it into a network or a study."""

from pathlib import Path

from engine.base.errors import BadInput, suggest
from engine.experiments.search.domains import open_domain
from engine.experiments.search.ranking import rank_run
from engine.records.network import Network
from engine.records.run import Run
from engine.records.search import Candidate
from engine.spec import Model, Spec
from engine.spec.search import Search


def find_candidate(run: Run, name: str) -> Candidate:
    """Find a candidate by its id (`c0007` or `7`), or by its role: fittest, knee or accurate."""
    if run.spec.kind != "search":
        raise BadInput(f"run {run.id} is a study, and only a search has candidates")
    if name in run.rivals:
        raise BadInput(
            f"{name} is a rival, not a candidate; its network can be exported once it has trained "
            "with the finalists, and for a study of it set model.name"
        )
    wanted = name.strip().lower()
    if wanted in ("fittest", "knee", "accurate"):
        finalists = [found for found in run.candidates.values() if wanted in found.roles]
        ranking = rank_run(run)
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
