"""A methods paragraph, written from the run's own record."""

from pathlib import Path

from engine.base.text import counted, listed
from engine.experiments.study.evidence import rules_of
from engine.phases.sweep import decoder_metric
from engine.records.folds import fold_count
from engine.records.guessing import (
    guess_notes,
)
from engine.records.metrics import ACCURACY
from engine.records.rival_studies import rival_studies
from engine.records.run import Run
from engine.results import rivals
from engine.results.runtime_notes import latency_note
from engine.results.search import measures
from engine.results.setup_notes import (
    augmentations,
    difference_notes,
    method_notes,
    recipe_notes,
    tcn_size,
)
from engine.results.tuning import tuning_warnings
from engine.results.verdict_notes import coverage_notes
from engine.spec.paths import short_name
from engine.spec.recipe import optimizer_of
from engine.spec.runtimes import TORCH
from engine.spec.writing import as_typed

_SCHEDULES = {
    "onecycle": "falls linearly to zero",
    "cosine": "falls to zero along a cosine",
    "step": "falls tenfold at one half and at three quarters",
    "constant": "stays",
}


def methods(run: Run) -> str:
    sentences = [_data(run), _recipe(run), _tuning(run), *difference_notes(run)]
    private = run.data.notes_on_files if run.data else []
    sentences += [*(note for note in method_notes(run) if note not in private), _choices(run)]
    sentences += [_search(run)] if run.spec.kind == "search" else _comparison(run)
    sentences += rivals.recipe_notes(run)
    sentences += dict.fromkeys(x for study in rival_studies(run) for x in _comparison(study))
    sentences += [latency_note(run.spec)] * (run.spec.runtime == TORCH and _has_latency(run))
    return " ".join(filter(None, [*sentences, _provenance(run)]))


def _has_latency(run: Run) -> bool:
    timed = any("latency_ms" in found.metrics for found in run.candidates.values())
    return timed or any(variant.latency_ms for variant in run.variants.values())


def _data(run: Run) -> str:
    if run.data is None:
        return ""
    data = run.data
    source = Path(run.spec.data.source).name + " (synthetic)" * data.synthetic
    train, val, test = (data.counts.get(split, 0) for split in ("train", "val", "test"))
    unit, kinds = ("labelled frames", "phases") if run.spec.is_video else ("images", "classes")
    sides = data.shape[-2:]
    pixels = f"{' × '.join(map(str, sides))} {'grey ' * data.is_grey}pixels"
    pixels += " (height × width)" * (len(set(sides)) > 1)
    shape = f"in clips of {run.spec.phases.clip_length} frames of " * run.spec.is_video or "of "
    if any(network.features for network in run.networks()[:1]):
        shape = "in whole videos of "
    if run.spec.reads_features:
        pixels = f"{data.shape[0]:,} features a frame"
    apart = ", split by group" if data.groups else ", split by video" * run.spec.is_video
    opening = f"We used {source}, with {len(data.classes)} {kinds}"
    if data.folds > 1:
        return (
            f"{opening}, in {data.folds}-fold cross-validation over {test:,} {unit} "
            f"{shape}{pixels}{apart}. The first fold trains on {train:,} and validates on {val:,}."
        )
    return (
        f"{opening}: {train:,} training, {val:,} validation and {test:,} test {unit} "
        f"{shape}{pixels}{apart}."
    )


def _recipe(run: Run) -> str:
    spec, first = run.spec, next(iter(run.variants.values()), None)
    train = first.train if first else spec.train
    subject = next(map(short_name, spec.model_names), first.name if first else "Each finalist")
    if first and first.network.tcn:
        subject = f"A multi-stage temporal convolutional network ({tcn_size(first.network.tcn)})"
    starts = {"none": "from scratch", "pretrained": "from pretrained weights"}
    if first and first.network.loads_weights:
        starts["none"] = "from the weights that its code loads"
    if first and first.network.features:
        starts["pretrained"] = starts["none"]
    start = starts.get(spec.model.weights, f"from {Path(spec.model.weights).name}")
    if not train.epochs:
        return f"{subject} was scored as it starts {start}, without training."
    optimisers = {"sgd": f"SGD (momentum {train.momentum:g})", "adamw": "AdamW", "adam": "Adam"}
    optimiser = optimisers[optimizer_of(train)]
    settings = {
        "peak learning rate": train.lr,
        "batch size": train.batch_size,
        "weight decay": train.weight_decay,
        "label smoothing": train.label_smoothing,
    }
    details = [f"{name} {value:g}" for name, value in settings.items() if value]
    rise = f"a rate that rises linearly over {train.warmup:.0%} of the steps"
    details.append(f"{rise} and then {_SCHEDULES.get(train.schedule, train.schedule)}")
    used = listed([*(augmentations(train) or ["no augmentation"]), *recipe_notes(train)])
    return (
        f"{subject} was trained {start if spec.model_names else starts['none']} for "
        f"{counted(train.epochs, 'epoch')} with {optimiser}, {listed(details)}, and with {used}."
    )


def _choices(run: Run) -> str:
    metric, owner = run.metric, "fold" if fold_count(run) > 1 else "trial"
    chosen = "epoch and decoder were" if run.spec.is_video else "epoch was"
    by = "" if metric is ACCURACY else f" by {metric.label}"
    if run.spec.is_video and (swept := decoder_metric(metric)) is not metric:
        by += f" and by {swept.label}, respectively,"
    sentences = [f"Each {owner}'s {chosen} chosen{by} on validation data; test data only reports."]
    sentences *= any(trial.planned_epochs for trial in run.trials.values()) or not run.trials
    if metric is not ACCURACY:
        direction = ", of which lower is better" * (not metric.higher_is_better)
        sentences.append(f"The score is {metric.label}{direction}.")
    if run.spec.is_video:
        sentences.append(
            "A video's precision, recall and Jaccard are means over the phases that its labels "
            "hold, with no relaxed boundaries, and are then averaged over videos."
        )
    return " ".join([*sentences, *guess_notes(run)])


def _tuning(run: Run) -> str:
    if not any(variant.tuning for variant in run.variants.values()):
        return ""
    lists = [f"{key} from {', '.join(map(as_typed, xs))}" for key, xs in run.spec.tune.items()]
    return (
        f"Each variant first chose {listed(lists)}, unless it set that itself, by the validation "
        f"{run.metric.label} of one training for each choice, with a seed that no score uses. "
        + "Each fold chose on its own validation data. " * (fold_count(run) > 1)
        + " ".join(tuning_warnings(run))
    ).strip()


def _comparison(run: Run) -> list[str]:
    counts = sorted({len(trials) for trials in run.trials_by_variant().values()})
    seeds = f"{counts[0]} to " * (len(counts) > 1) + counted(counts[-1], "seed")
    if len(run.variants) < 2:
        return [f"The score is the mean over {seeds}."]
    sentences = [
        f"Every variant ran with {'the same ' * (len(counts) == 1)}{seeds}. A seed fixes initial "
        "weights, data order and augmentation."
    ]
    if run.spec.seeds is None:
        sentences.append(
            f"After {run.spec.first_seeds} seeds, a variant got more only while they could settle "
            f"its verdict, up to {run.spec.max_seeds}."
        )
    if any(x.comparison.any_stopping and x.comparison.interval for x in run.variants.values()):
        family = (len(run.variants) - 1) * rules_of(run).references
        sentences.append(
            f"Each variant is compared with {run.reference} on their shared seeds, by a t interval "
            "whose variance is moderated toward that of all variants (Smyth, 2004), and whose "
            f"error rate is divided over {counted(family, 'comparison')} and over "
            "all numbers of seeds."
        )
    return [*sentences, *coverage_notes(run)]


def _search(run: Run) -> str:
    search = run.spec.search
    weighed = search.weights.by_measure(run.metric.name)
    weights = listed([f"{measures(run.metric)[k].label} {w:g}" for k, w in weighed.items()])
    first, full = (
        search.first_epochs(run.spec.train.epochs),
        search.full_epochs(run.spec.train.epochs),
    )
    promoted = f", and the promising ones again for {full}" if first < full else ""
    too_slow = sum(found.status == "too slow" for found in run.candidates.values())
    limit = (
        f" Another {too_slow} took over {search.max_latency_ms or 0:g} ms, and were not trained."
    )
    return (
        f"The {search.strategy} strategy searched the {search.space} space with a population of "
        f"{search.population} over {counted(len(run.generations), 'generation')}. It trained "
        f"{counted(len(run.candidates) - too_slow, 'candidate')} for {counted(first, 'epoch')}"
        f"{promoted}.{limit * bool(too_slow)} The fitness weighed {weights}."
    )


def _provenance(run: Run) -> str:
    facts = dict(run.provenance)
    device, commit = facts.pop("device", None), facts.pop("git", None)
    precisions = listed(sorted({t.precision for t in run.trials.values() if t.precision}))
    parts = [f"Training ran on {device} in {precisions}" if device and precisions else ""]
    parts.append("software: " + ", ".join(f"{k} {v}" for k, v in facts.items()) if facts else "")
    parts.append(f"data fingerprint {run.data.fingerprint}" if run.data else "")
    parts.append(f"commit of the working folder {commit}" if commit else "")
    return "; ".join(filter(None, parts)) + "." if any(parts) else ""
