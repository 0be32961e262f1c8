"""A search's last stage as studies, so that a study's statistics and words serve it too."""

from engine.records.run import Comparison, Run


def rival_studies(run: Run) -> list[Run]:
    """For each rival, a view of the run that holds the finalists, with it as their reference."""
    finalists = [name for name in run.variants if name not in run.rivals]
    grouped, studies = run.trials_by_variant() if run.rivals else {}, []
    for rival in (each for each in run.rivals.values() if each.name in run.variants):
        variants = {
            name: run.variants[name].model_copy(
                update={"comparison": rival.comparisons.get(name, Comparison())}
            )
            for name in (rival.name, *finalists)
        }
        parts = {
            "spec": run.spec.model_copy(update={"against": rival.name}),
            "variants": variants,
            "trials": {trial.id: trial for name in variants for trial in grouped[name]},
        }
        studies.append(run.model_copy(update=parts))
    return studies
