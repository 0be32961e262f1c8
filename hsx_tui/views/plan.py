"""What a spec would do, as `--dry-run` prints it."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich.console import Group, RenderableType
from rich.table import Table

from engine.base.text import MISSING, counted, duration
from engine.experiments.forecast import Forecast
from engine.experiments.networks import channel_notes
from engine.experiments.plan import Plan
from engine.models.sites import Site
from engine.records.metrics import ACCURACY, METRICS
from engine.records.score_text import margin_text
from engine.results.choice import weights_notes
from engine.results.document import differences_document
from engine.results.forest import reference_text
from engine.results.runtime_notes import int8_notes, latency_text, untrained_notes
from engine.results.setup_notes import (
    augmentations,
    changes,
    network_notes,
    normalisation_text,
    recipe_notes,
    tcn_size,
)
from engine.results.study import left_out_note, reused_text
from engine.spec import Spec
from engine.spec.paths import short_name
from engine.spec.writing import as_typed
from hsx_tui.views.tables import spaced
from hsx_tui.views.text import facts_table, paragraph, plain, table

MOST_FILES_NAMED = 8
MOST_CLASSES_NAMED = 6
UNEVEN = 3
"""Classes are uneven if the commonest has this many times the examples of the rarest."""
FLATTERING = 1.25
"""Accuracy flatters a guesser who gets this many times what even classes would give."""
NOTABLE = 20.0
"""No one takes a lower accuracy than this for a good one."""
NO_PRECEDENT = "the time is known once these networks have trained on this data"


def plan_view(plan: Plan, forecast: Forecast | None = None) -> Group:
    spec, data = plan.spec, plan.data
    model = next((Path(name).name for name in spec.model_names), "evolved networks")
    is_temporal = any(network.features for network in plan.networks()[:1])
    shape = "whole videos" if is_temporal else " × ".join(map(str, data.shape[1:]))
    about = f"{model} on {Path(spec.data.source).name}: {data.classes} classes, {shape}"
    if data.files:
        about += ", " + ", ".join(f"{count:,} {name} files" for name, count in data.files.items())
    parts: list[RenderableType | None] = [Group(plain(spec.name, "bold"), plain(about, "dim"))]
    notes = plan_notes(plan)
    if data.videos:
        from hsx_tui.views.video_index import videos_view

        parts.append(videos_view(data.videos))
    parts += [_recipe_view(plan), paragraph("\n".join(notes), "yellow") if notes else None]
    if spec.kind == "search":
        from hsx_tui.views.search import search_plan_view

        return spaced(*parts, search_plan_view(plan))
    reference = next(each for each in plan.variants if each.name == spec.against)
    variants = table("variant", ">sites", f"differs from {reference_text(spec.against)} in")
    for each in plan.variants:
        lines = filter(None, [changes(reference, each), " ".join(each.sites)])
        variants.add_row(plain(each.name), str(len(each.sites)), paragraph("\n".join(lines)))
    ending = [plain(plan_summary(plan), "bold")]
    ending += [plain(forecast_text(plan, forecast))] if forecast else []
    return spaced(*parts, variants, left_out_note(plan.left_out), Group(*ending))


def plan_notes(plan: Plan) -> list[str]:
    """List what hsx inferred about the data and the networks, beyond what the spec says."""
    networks = plan.networks()
    return [
        *plan.data.notes,
        *_imbalance_notes(plan),
        *plan.notes,
        *channel_notes(networks, is_grey=plan.data.pictures.is_grey),
        *network_notes(networks),
        *weights_notes(plan.spec, networks),
        *int8_notes(plan.spec),
        *untrained_notes(plan.spec, plan.variants),
    ]


def _imbalance_notes(plan: Plan) -> list[str]:
    counts = plan.data.class_counts.values()
    if plan.spec.metric != ACCURACY.name or not plan.data.guess:
        return []
    name, score = plan.data.guess
    if max(counts) < UNEVEN * min(counts) or score < max(FLATTERING * 100 / len(counts), NOTABLE):
        return []
    return [
        f"The classes are uneven: always answering '{name}' scores {score:.1f}% accuracy. "
        'With metric = "balanced_accuracy" every class counts alike.'
    ]


def _counts_text(counts: dict[str, int]) -> str:
    """List the classes from the commonest to the rarest, without the middle of a long list."""
    ordered = sorted(counts.items(), key=lambda pair: -pair[1])
    named = [f"{name} {count:,}" for name, count in ordered]
    if len(named) > MOST_CLASSES_NAMED:
        if len(set(counts.values())) == 1:
            return f"{ordered[0][1]:,} files each"
        named[2:-2] = [f"{len(named) - 4:,} more"]
    return ", ".join(named)


def _data_facts(plan: Plan) -> dict[str, str]:
    data, metric = plan.data, METRICS[plan.spec.metric]
    facts = {"frames" if data.videos else "images": plan.preparation}
    if data.class_counts and not data.videos:
        facts["classes"] = _counts_text(data.class_counts)
    facts["metric"] = metric.label + ", where lower is better" * (not metric.higher_is_better)
    if data.folds > 1:
        facts["metric"] += f", on the pooled predictions of {data.folds} folds"
    return facts


def _margin_text(spec: Spec) -> str:
    metric = METRICS[spec.metric]
    if metric.unit:
        return margin_text(metric, spec.margin)
    return f"{spec.margin * metric.point:g} of {metric.label}"


def _recipe_view(plan: Plan) -> Table:
    train = plan.variants[0].train if plan.variants else plan.spec.train
    own = "each genome's own"
    spec, weights = plan.spec, plan.spec.model.weights
    start = {"none": "scratch", "pretrained": "pretrained weights"}
    if spec.model_names and any(each.loads_weights for each in plan.networks()[:1]):
        start["none"] = "the weights that its code loads"
    is_temporal = any(network.features for network in plan.networks()[:1])
    if is_temporal:
        start["pretrained"] = start["none"]
    recipes = plan.variants[0].recipes if plan.variants else []
    optimizer, lr, batch = (
        "tuned" if len({getattr(x, name) for x in recipes}) > 1 else getattr(train, name) or own
        for name in ("optimizer", "lr", "batch_size")
    )
    facts = _data_facts(plan) | {
        "recipe": f"from {start.get(weights, Path(weights).name)}, {optimizer}, lr {lr}, "
        + ", ".join([f"batch {batch}", *recipe_notes(train)]),
        "augmentation": ", ".join(
            augmentations(train) + ["no mirroring"] * (not train.flip and not is_temporal)
        )
        or "none",
    }
    if recipes and not any(x.epochs for each in plan.variants for x in each.recipes):
        facts["recipe"] = f"from {start.get(weights, Path(weights).name)}, without training"
        del facts["augmentation"]
    facts["latency"] = latency_text(spec)
    if tcn := next((network.tcn for network in plan.networks()[:1]), None):
        facts["network"] = f"{tcn_size(tcn)}; a stage sees {2 ** (tcn.layers + 1) - 1:,} frames"
    if spec.tune:
        lists = (f"{key}: {', '.join(map(as_typed, xs))}" for key, xs in spec.tune.items())
        facts["tuning"] = "\n".join([*lists, "each variant picks its own, on validation data"])
    if len(plan.variants) > 1:
        facts["verdicts"] = f"against {spec.against}; equivalent within {_margin_text(spec)}"
    inputs = {
        short_name(each.model): normalisation_text(each.normalisation)
        for each in plan.networks()
        if each.normalisation
    }
    if inputs:
        named = (f"{name}: {facts}" if len(inputs) > 1 else facts for name, facts in inputs.items())
        facts["input"] = "\n".join(named)
    if plan.code:
        names = [file.name for file in plan.code.digests]
        more = f" and {len(names) - MOST_FILES_NAMED:,} more" * (len(names) > MOST_FILES_NAMED)
        facts["code copied"] = ", ".join(names[:MOST_FILES_NAMED]) + more
    return facts_table(facts)


def plan_summary(plan: Plan) -> str:
    """Count a study's variants, seeds, folds and epochs in one sentence."""
    spec, is_open = plan.spec, plan.most_trials > plan.trials
    lengths = sorted({recipe.epochs for each in plan.variants for recipe in each.recipes})
    seeds = f"{spec.first_seeds} to " * is_open + counted(
        spec.most_seeds if is_open else spec.first_seeds, "seed"
    )
    probes = f" + {counted(plan.probes, 'probe')}" * bool(plan.probes)
    factors, folds = f"{counted(len(plan.variants), 'variant')} × {seeds}{probes}", plan.data.folds
    if folds > 1:
        factors = f"({factors}) × {folds} folds" if probes else f"{factors} × {folds} folds"
    trials = f"{folds * plan.trials:,} to " * is_open + counted(
        folds * plan.most_trials, "training" if folds > 1 else "trial"
    )
    epochs = f"{lengths[0]} to " * (len(lengths) > 1) + counted(lengths[-1], "epoch")
    return f"{factors} = {trials} of {epochs}."


def forecast_text(plan: Plan, forecast: Forecast) -> str:
    """Say what is reused, and how long the rest will take."""
    sentences, left = [], plan.trials - sum(forecast.reused.values())
    if forecast.gpu and (forecast.reused or forecast.seconds):
        sentences.append(f"Assumes a working {forecast.gpu}.")
    if forecast.reused:
        later = f", and has {counted(forecast.reusable_later, 'further seed')} ready"
        sentences.append(
            f"Reuses {reused_text(forecast.reused)}{later * bool(forecast.reusable_later)}."
        )
    if not left:
        time = "Nothing is left to train"
    elif forecast.seconds is None:
        return " ".join([*sentences, f"{counted(left, 'trial')} to train; {NO_PRECEDENT}."])
    else:
        time = f"{counted(left, 'trial')} to train, in about {duration(forecast.seconds)}"
    if forecast.most_seconds and forecast.most_seconds != forecast.seconds:
        time += f"; up to {duration(forecast.most_seconds)} with every further seed"
    return " ".join([*sentences, f"{time}."])


def forecast_brief(forecast: Forecast) -> str:
    """Put the forecast in a few words, or in none if nothing is known."""
    reused, seconds = sum(forecast.reused.values()), forecast.seconds
    time = f"~{duration(seconds)}" + "+" * (forecast.most_seconds != seconds) if seconds else ""
    return ", ".join(filter(None, [f"{reused:,} reused" * bool(reused), time]))


def plan_document(plan: Plan, forecast: Forecast | None = None) -> dict[str, Any]:
    data: dict[str, Any] = {
        "shape": plan.data.shape,
        "fit": plan.spec.data.fit,
        "grey": plan.data.pictures.is_grey,
        "usual_size": list(plan.data.pictures.usual_sides),
        "preparation": plan.preparation,
        "classes": plan.data.classes,
        "class_counts": plan.data.class_counts,
        "folds": plan.data.folds,
    }
    if plan.data.videos:
        from hsx_tui.views.video_index import videos_document

        data |= videos_document(plan.data.videos)
    return {
        "name": plan.spec.name,
        "kind": plan.spec.kind,
        "spec": plan.spec.model_dump(mode="json"),
        "data": data,
        "metric": plan.spec.metric,
        "margin": plan.spec.margin,
        "runtime": plan.spec.runtime,
        "variants": [
            {
                "name": x.name,
                "sites": x.sites,
                "shape": plan.shapes[x.name],
                "differences": differences_document(plan.variants[0], x),
            }
            for x in plan.variants
        ],
        "notes": plan_notes(plan),
        "code": [str(file) for file in plan.code.digests] if plan.code else [],
        "left_out": plan.left_out,
        "trials": plan.trials if plan.spec.kind == "study" else None,
        "trainings": plan.trials * plan.data.folds if plan.spec.kind == "study" else None,
        "most_trials": plan.most_trials if plan.spec.kind == "study" else None,
        "forecast": forecast and asdict(forecast),
    } | _rivals_document(plan)


def _rivals_document(plan: Plan) -> dict[str, Any]:
    if not plan.rivals:
        return {}
    from engine.experiments.search.probing import most_probes

    rivals = [
        {"id": each.name, "choices": each.choices, "most_probes": most_probes(each)}
        for each in plan.rivals
    ]
    return {"rivals": rivals}


def sites_view(sites: list[Site]) -> Group:
    listing = table("site", "group", ">stage", "band", "activation")
    for site in sites:
        listing.add_row(*(plain(str(value or MISSING)) for value in asdict(site).values()))
    groups = [site.group for site in sites]
    counts = ", ".join(f"{group} {groups.count(group)}" for group in dict.fromkeys(groups))
    return spaced(listing, plain(f"{counted(len(sites), 'site')}: {counts or 'none'}.", "bold"))
