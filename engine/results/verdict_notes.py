"""What a study's intervals cover, and what would settle the verdicts that are still open."""

from engine.base.text import counted, listed
from engine.records.folds import fold_count
from engine.records.run import Run, Variant
from engine.records.score_text import (
    in_metric,
    margin_text,
)

MOST_NAMES = 6
MOST_SEEDS_ADVISED = 100


def coverage_notes(run: Run) -> list[str]:
    judged = [each for each in run.variants.values() if each.comparison.interval]
    if not judged:
        return []
    if not all(each.comparison.any_stopping for each in judged):
        return [
            "These verdicts are as an earlier hsx stored them: paired t intervals with "
            "Bonferroni's correction, which cover seed noise but not the draw of the test set."
        ]
    narrow = [each for each in judged if each.comparison.covers == "seeds"]
    covered = "seed noise" + f" and the draw of the {_test_set(run)}" * (narrow != judged)
    if all(each.comparison.covers == "test set" for each in judged):
        covered = f"the draw of the {_test_set(run)}"
    margin = margin_text(run.metric, run.spec.margin)
    notes = [
        f"Intervals cover {covered}, and hold together at 95% however seeds are added. "
        f"Equivalent means within {margin} of {run.reference}{in_metric(run.metric)}."
    ]
    if (folds := fold_count(run)) > 1:
        notes.append(
            f"They do not cover the draw of the training sets: seeds share the same {folds} folds."
        )
    if narrow:
        count, unit = _test_units(run)
        cause = (
            f"one test {unit} cannot show how {unit}s differ"
            if count == 1
            else "that takes two seeds whose trials have stored predictions"
        )
        notes.append(f"For {_names(narrow)} they leave out the draw of the test set: {cause}.")
    if lost := judged[0].comparison.reference_diverged:
        notes.append(f"They leave out {counted(lost, 'seed')} on which {run.reference} diverged.")
    return notes


def outlook_notes(run: Run) -> list[str]:
    unsettled = [x for x in run.variants.values() if x.comparison.verdict == "inconclusive"]
    judged = [each for each in unsettled if each.comparison.interval]
    notes = []
    if limited := [each for each in judged if each.comparison.test_set_limits]:
        notes.append(
            f"The test set is the limit for {_names(limited)}: at the present estimate, no number "
            f"of seeds settles a verdict on {_test_set(run)}. That takes more test data, or a "
            "wider margin."
        )
    if hopeful := [each for each in judged if not each.comparison.test_set_limits]:
        needed = {each.name: each.comparison.seeds_needed for each in hopeful}
        estimates = ", ".join(f"{name} {count or 'over 1,000'}" for name, count in needed.items())
        notes.append(f"Seeds to settle, about: {estimates}.")
        nearest = min(filter(None, needed.values()), default=0)
        if 0 < nearest <= MOST_SEEDS_ADVISED and run.status == "finished":
            limit = max(nearest, run.spec.most_seeds + 1, run.spec.max_seeds)
            notes[-1] += f" `hsx resume {run.id} --max-seeds {limit}` adds them where they help."
    return notes


def _test_units(run: Run) -> tuple[int, str]:
    """The number and the name of the test set's independent parts, by which an interval goes."""
    if run.data and run.data.groups:
        return run.data.groups["test"], "group"
    if run.spec.is_video:
        return sum(x.split == "test" and bool(x.truth) for x in run.videos.values()), "video"
    return run.data.counts["test"] if run.data else 0, "image"


def _test_set(run: Run) -> str:
    count, unit = _test_units(run)
    return counted(count, f"test {unit}")


def _names(variants: list[Variant]) -> str:
    if len(variants) > MOST_NAMES:
        return counted(len(variants), "variant")
    return listed([each.name for each in variants])
