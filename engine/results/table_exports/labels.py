"""The names under which tables and figures print a study's variants."""

from collections import Counter
from collections.abc import Mapping

from engine.base.errors import BadInput, suggest
from engine.records.run import Run
from engine.results.table_exports.row_settings import variant_settings


def choose_labels(runs: list[Run], given: Mapping[str, str]) -> dict[str, str]:
    """The specs' labels, where they are right for every run, and over those the given ones."""
    names = dict.fromkeys(name for run in runs for name in run.variants)
    for name, label in given.items():
        if name not in names:
            raise BadInput(f"there is no variant '{name}' to label; {suggest(str(name), names)}")
        if not (isinstance(label, str) and label.strip()):
            raise BadInput(f"the label of {name} must be text that is not empty")
    shared = {name: found for name in names if (found := _shared_label(runs, name))}
    return shared | dict(given)


def _shared_label(runs: list[Run], name: str) -> str | None:
    """A run without a label takes another's only if its variant has the very same settings."""
    owners = [run for run in runs if name in run.variants]
    labelled = [run for run in owners if name in run.spec.labels]
    labels = {run.spec.labels[name] for run in labelled}
    if len(labels) != 1:
        return None
    meant = [variant_settings(run, run.variants[name]) for run in labelled]
    fits = all(variant_settings(run, run.variants[name]) in meant for run in owners)
    return labels.pop() if fits else None


def with_labels(run: Run, labels: Mapping[str, str]) -> Run:
    """A copy whose variants go by their labels. Those that share one keep their names beside it."""
    wanted = {name: labels.get(name, name) for name in run.variants}
    counts = Counter(wanted.values())
    new = {
        name: x if counts[x] == 1 or x == name else f"{x} ({name})" for name, x in wanted.items()
    }
    parts = {
        "spec": run.spec.model_copy(update={"against": new.get(run.reference, run.reference)}),
        "variants": {
            new[name]: variant.model_copy(update={"name": new[name]})
            for name, variant in run.variants.items()
        },
        "trials": {
            id: trial.model_copy(update={"variant": new.get(trial.variant, trial.variant)})
            for id, trial in run.trials.items()
        },
    }
    return run.model_copy(update=parts)
