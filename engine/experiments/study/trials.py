"""The trials of one of a study's variants, each with its id and its config."""

from collections.abc import Iterable

from engine.experiments.inputs import RunInputs
from engine.experiments.study.tuning import probe_seed
from engine.records.run import Run, Trial, Variant


def seed_trials(
    run: Run, inputs: RunInputs, variant: Variant, places: Iterable[int]
) -> list[Trial]:
    """`places` count the study's seeds from 0."""
    config, prefix = inputs.config_of(run, variant), _prefix(run, variant)
    return [
        Trial.of(f"{prefix}-seed{seed}", variant.name, config.model_copy(update={"seed": seed}))
        for seed in (run.spec.seed + place for place in places)
    ]


def probes_of(run: Run, inputs: RunInputs, variant: Variant) -> list[Trial]:
    """A probe for each recipe that the variant may pick, in their order."""
    config, prefix = inputs.config_of(run, variant), _prefix(run, variant)
    probe = {"role": "probe", "seed": probe_seed(run.spec), "fold_recipes": []}
    return [
        Trial.of(f"{prefix}-probe{n}", variant.name, config.model_copy(update=probe | {"train": x}))
        for n, x in enumerate(variant.tuning.recipes if variant.tuning else ())
    ]


def _prefix(run: Run, variant: Variant) -> str:
    return f"v{list(run.variants).index(variant.name)}"
