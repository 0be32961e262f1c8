"""Which network is to be written, and what is known of its input. Free of torch."""

from dataclasses import dataclass

from engine.base.errors import BadInput
from engine.records.data import DataInfo
from engine.records.network import Network
from engine.records.run import Run
from engine.records.selection import best_variant
from engine.results.choice import Choice, choose, choose_variant
from engine.spec import Spec
from engine.spec.paths import short_name
from engine.store.folder import RunFolder
from engine.training.jobs import WEIGHTS


@dataclass(frozen=True)
class Subject:
    run: str
    name: str
    """The variant's name, or the candidate's id."""
    spec: Spec
    data: DataInfo
    """Its shape and statistics are those of this network's input."""
    network: Network
    """It names the run's copies of the user's files."""
    choice: Choice | None = None
    """The trial whose weights the other formats hold, if the run has any."""


def choose_subject(folder: RunFolder, run: Run, wanted: str | None) -> Subject:
    """By default, the network whose weights the other formats hold."""
    if run.data is None:
        raise BadInput(f"run {run.id} has not read its data yet; see `hsx show {run.id}`")
    wanted = wanted or best_variant(run)
    variants = {each.candidate: each for each in run.variants.values()}
    if run.spec.kind == "search" and wanted not in run.variants:
        from engine.experiments.search.candidates import find_candidate, network_of

        candidate = find_candidate(run, wanted or "fittest")
        if candidate.id not in variants:
            network = network_of(run, folder.path, candidate)
            return _subject(folder, run, candidate.id, run.spec, network)
        wanted = variants[candidate.id].name
    variant = run.variants[choose_variant(run, wanted)]
    return _subject(folder, run, variant.name, run.spec_of(variant), variant.network)


def _subject(folder: RunFolder, run: Run, name: str, spec: Spec, network: Network) -> Subject:
    if ".py:" in network.model:
        raise BadInput(
            f"{name} is built by your own code, {short_name(network.model)}, which hsx does not "
            "rewrite; export its weights to a .safetensors file, and apply any swaps with "
            "hsx.swap_activations"
        )
    network = network.relocated(run.copies_in(folder.path))
    trials = run.trials_by_variant().get(name, [])
    if any(x.outcome and (folder.trial(x.id) / WEIGHTS).is_file() for x in trials):
        choice = choose(folder, run, name)
        return Subject(run.id, name, spec, choice.data, network, choice)
    assert run.data
    mean, std = network.normalisation or (run.data.mean, run.data.std)
    seen = {"mean": mean, "std": std, "shape": network.input_shape(run.data.shape)}
    if name in run.variants:  # It may have an input of its own, which its trials record.
        if not trials:
            raise BadInput(f"{name} has no trial yet; see `hsx show {run.id}`")
        if config := trials[0].config:
            seen = config.input.model_dump(include={"mean", "std", "shape", "pixel_range"})
    return Subject(run.id, name, spec, run.data.model_copy(update=seen), network)
