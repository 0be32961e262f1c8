"""The report's section on mistakes. The user's images and their names appear only on request."""

import io

from engine.base.errors import BadInput
from engine.base.text import counted
from engine.records.run import Run, Trial
from engine.records.selection import mean_scores
from engine.results import class_tables
from engine.results.answers import UNTRACEABLE, Answer, Answers
from engine.results.by_class import confusion_of
from engine.results.class_changes import CAUTION, Changes
from engine.results.pictures import Pictures
from engine.results.report.class_figures import changes_figure, confusion_figure
from engine.results.report.page import Gallery, Part, Thumbnail
from engine.results.stored import first_to_show, load_examples, load_predictions, tested_trials
from engine.results.tables import Note
from engine.store.folder import RunFolder

MOST_CLASS_ROWS = 30
FEWEST_CLASSES_FOR_A_LIST = 5
MOST_CHANGE_FIGURES = 4
THUMBNAILS, THUMBNAIL_SIDE = 24, 320


def mistakes(folder: RunFolder, run: Run, *, images: bool) -> list[Part | None]:
    chosen = first_to_show(run)
    if chosen is None:
        return []
    counts = class_tables.counts_by_variant(run, folder)
    return [
        *_confusions(folder, run, chosen.variant),
        class_tables.scores_table(run, counts, MOST_CLASS_ROWS),
        *_changes(run, class_tables.changes_by_variant(run, counts)),
        *(_worst_images(folder, run, chosen) if images else ()),
    ]


def _confusions(folder: RunFolder, run: Run, variant: str) -> list[Part | None]:
    assert run.data
    trials = tested_trials(run)[variant]
    try:
        confusion = confusion_of(folder, run.data, trials[0])
        for trial in trials[1:]:
            confusion += confusion_of(folder, run.data, trial)
    except BadInput as error:
        return [Note(f"No confusion matrix, since {error}.", "note")]
    whose = f"{variant}, {counted(len(trials), 'seed')}"
    parts: list[Part | None] = [confusion_figure(run.data.classes, confusion, whose)]
    if len(confusion) >= FEWEST_CLASSES_FOR_A_LIST:
        parts.append(class_tables.confusions_table(run.data, confusion, len(trials)))
    return parts


def _changes(run: Run, changes: dict[str, Changes]) -> list[Part | None]:
    """Those variants get a figure that are best on validation."""
    if not changes:
        return []
    trials, metric = tested_trials(run), run.metric
    scores = {x: metric.sign * mean_scores(trials[x], "val").get(metric.name, 0) for x in changes}
    drawn = sorted(changes, key=lambda name: -scores[name])[:MOST_CHANGE_FIGURES]
    meaning = (
        f"A class is won if its recall is higher than under {run.reference} on every seed that "
        f"the two share, and lost if it is lower. {CAUTION} All seeds have the same test data, so "
        "a class with few examples may move otherwise on new data."
    )
    figures = [
        changes_figure(changes[name], name, run.reference, number)
        for number, name in enumerate(drawn, start=1)
    ]
    return [Note(meaning), class_tables.changes_table(run, changes), *figures]


def _worst_images(folder: RunFolder, run: Run, trial: Trial) -> list[Part]:
    assert run.data
    try:
        found = load_predictions(folder, trial)
        answers = Answers.of(found, run.data.classes, load_examples(folder))
    except BadInput as error:
        return [Note(f"No images, since {error}.", "warning")]
    if answers is None:
        return [Note(f"No images. {UNTRACEABLE}", "warning")]
    wrong, pictures = answers.behind(), Pictures(run)
    heading = f"{trial.variant}, seed {trial.seed}, makes {counted(len(wrong), 'mistake')}."
    return [
        Note(heading + " The most confident come first." * bool(len(wrong))),
        Gallery([_thumbnail(pictures, answers.at(place)) for place in wrong[:THUMBNAILS]]),
    ]


def _thumbnail(pictures: Pictures, answer: Answer) -> Thumbnail:
    lines = [
        f"true: {answer.true}, {answer.true_probability:.1%}",
        f"predicted: {answer.predicted}, {answer.confidence:.1%}",
        " · ".join([answer.name, *answer.origin]),
    ]
    try:
        picture = pictures.read(answer, THUMBNAIL_SIDE)
    except BadInput as error:
        return Thumbnail("\n".join([f"No image: {error}.", *lines]), None)
    picture.info.clear()  # A file's metadata is no part of what the user asked to show.
    png = io.BytesIO()
    picture.save(png, "PNG")
    return Thumbnail("\n".join(lines), png.getvalue())
