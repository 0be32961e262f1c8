"""Which of a plan's trials other runs have trained, and how long the rest will take."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from engine.base.cache import cache_root, silent
from engine.experiments.copies import copy_user_files
from engine.experiments.inputs import RunInputs, gather
from engine.experiments.plan import Plan
from engine.experiments.reuse import Reuser, Source
from engine.experiments.study.trials import probes_of, seed_trials
from engine.experiments.study.tuning import choose_recipe
from engine.records.events import Tuned
from engine.records.run import Run, Trial, Variant
from engine.spec.sections import BASELINE
from engine.store.folder import RunFolder
from engine.system.devices import chosen_gpus, one_kind


@dataclass
class Forecast:
    reused: dict[str, int] = field(default_factory=dict)
    """How many of the plan's certain trials come from each run, by its id."""
    reusable_later: int = 0
    """How many further seeds are ready, should the study ask for them."""
    seconds: float | None = None
    """The time for the certain trials that remain. None if some have no precedent to go by."""
    most_seconds: float | None = None
    """The same if every variant gets `max_seeds`."""
    gpu: str | None = None
    """The name of the GPU that all this assumes, which has not been tried. None for the CPU."""


def forecast(plan: Plan, root: Path, workers: int) -> Forecast:
    """Look through the runs in `root`.

    Data is decoded only at sizes that they have trained on, so the cache most likely holds it.
    """
    run = plan.as_run("")
    run.variants = {name: x.model_copy(deep=True) for name, x in run.variants.items()}
    gpu = next(iter(one_kind(chosen_gpus(plan.spec.device))), None)
    reuser = Reuser(root, run, lambda: gpu)
    shapes, baseline = plan.shapes, plan.shapes.get(BASELINE)
    known = [shapes[k] for k, x in run.variants.items() if reuser.similar(x.network, shapes[k])]
    if Path(plan.spec.data.source).name not in reuser.data_names or baseline not in known:
        return Forecast()
    run.variants = {name: x for name, x in run.variants.items() if shapes[name] in known}
    cache_root().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_root()) as scratch:
        run.copies = copy_user_files(RunFolder(Path(scratch)), run, plan.code)
        inputs, _ = gather(run, Path(scratch), silent)

    found, first = Forecast(gpu=gpu.name if gpu else None), plan.spec.first_seeds
    most = plan.spec.most_seeds if len(plan.variants) > 1 else first
    certain: list[float | None] = [None] * (len(plan.variants) - len(run.variants))
    possible: list[float | None] = []
    for variant in run.variants.values():
        probes = probes_of(run, inputs, variant)
        sources = reuser.find(probes)
        if probes and len(sources) == len(probes):
            tuned = choose_recipe(run, variant.name, [sources[x.id].trial for x in probes])
            (tuned or Tuned(variant=variant.name, chosen=0)).apply(run)
        seeds = seed_trials(run, inputs, variant, range(most))
        if not variant.awaits_tuning:
            sources |= reuser.find(seeds)
        for trial in (*probes, *seeds[:first]):
            if source := sources.get(trial.id):
                found.reused[source.folder.id] = found.reused.get(source.folder.id, 0) + 1
        found.reusable_later += sum(trial.id in sources for trial in seeds[first:])
        pace = _seconds_an_epoch(reuser, inputs, run, variant)
        certain += _durations([*probes, *seeds[:first]], sources, pace)
        possible += _durations(seeds[first:], sources, pace)
    found.seconds = _total(certain, workers)
    found.most_seconds = _total(certain + possible, workers)
    return found


def _seconds_an_epoch(
    reuser: Reuser, inputs: RunInputs, run: Run, variant: Variant
) -> float | None:
    """Scale the latest trial of the variant's network to this amount of data."""
    config = inputs.config_of(run, variant)
    source = reuser.similar(variant.network, config.input.shape)
    if source is None or (outcome := source.trial.outcome) is None:
        return None
    ours = inputs.varied.get(variant.name, inputs).data.counts["train"]
    seconds = (outcome.total_seconds or outcome.train_seconds) / source.trial.planned_epochs
    return seconds * ours / source.examples


def _durations(
    trials: list[Trial], sources: dict[str, Source], pace: float | None
) -> list[float | None]:
    """A trial of no epochs still evaluates, which takes no longer than one epoch."""
    return [pace and pace * max(1, x.planned_epochs) for x in trials if x.id not in sources]


def _total(durations: list[float | None], workers: int) -> float | None:
    known = [seconds for seconds in durations if seconds is not None]
    if len(known) < len(durations):
        return None
    return max([sum(known) / workers, *known])
