"""What a report holds, and in what order."""

from engine.experiments.search.ranking import rank_run
from engine.experiments.study.conclusion import conclusion
from engine.records.rival_studies import rival_studies
from engine.records.run import Run
from engine.results import phases, rivals, search, study
from engine.results.class_tables import class_tables
from engine.results.report import curve_figures, phase_figures, search_figures, study_figures
from engine.results.report.drawing import styled
from engine.results.report.methods import methods
from engine.results.report.mistakes import mistakes
from engine.results.report.page import Part, Section
from engine.results.table_exports.labels import with_labels
from engine.results.tables import Note
from engine.results.video_tables import run_tables
from engine.spec.writing import to_toml
from engine.store.folder import RunFolder

Draft = list[tuple[str, list[Part | None]]]


def sections(folder: RunFolder, run: Run, *, images: bool = False) -> list[Section]:
    labelled = with_labels(run, run.spec.labels)
    with styled():
        if run.spec.kind == "search":
            draft = _search(run)
        else:
            # The conclusion finds a lone variant by the name baseline.
            lead = conclusion(labelled if len(run.variants) > 1 else run)
            draft = [("", [Note(lead, "lead")]), *_study(labelled)]
        draft.append(("Mistakes", mistakes(folder, labelled, images=images)))
        draft.append(("Training", [*curve_figures.curves(labelled)]))
    draft.insert(0, ("", [Note(run.error, "trouble") if run.error else None]))
    draft.append(("Methods", [Note(methods(labelled)), Note(to_toml(run.spec), "code")]))
    kept = [(title, [part for part in parts if part is not None]) for title, parts in draft]
    return [(title, parts) for title, parts in kept if parts]


def _study(run: Run) -> Draft:
    result: list[Part | None] = [study.study_table(run), study_figures.forest(run)]
    in_mistakes = class_tables(run)
    result += [table for table in study.further_tables(run) if table not in in_mistakes]
    result += study.study_notes(run)
    return [("Result", result), ("Phases", _phases(run))]


def _phases(run: Run) -> list[Part | None]:
    results, trial = phases.finished_results(run), phases.leading_trial(run)
    if trial is None:
        return []
    parts: list[Part | None] = []
    if results:
        fps = phases.known_fps(run)
        parts.append(phase_figures.windows(results, fps, run.metric))
        parts += phases.sweep_tables(results, fps, run.metric)
        parts.append(phases.segment_table(results, run.metric))
        parts += run_tables(run, results, phases.leading_variant(results, trial))
    return [*parts, phase_figures.timelines(run, trial)]


def _search(run: Run) -> Draft:
    ranking, runtime = rank_run(run), run.spec.runtime
    if not ranking.front:
        return [("", [search.tally(run)])]
    finalists = [found for found in run.candidates.values() if found.roles]
    drawn = [search_figures.architecture(x) for x in finalists or ranking.ranked[:1] if x.layers]
    progress = search_figures.progress(run.generations, run.metric) if run.generations else None
    scores = [search.finalists_table(run), study.other_metrics_table(run)]
    lead = f"{search.search_conclusion(run, ranking)} {rivals.rivals_conclusion(run)}"
    forests = [study_figures.forest(each) for each in rival_studies(run)[:1]]
    return [
        ("", [Note(lead.strip(), "lead"), search.tally(run)]),
        ("Rivals", [*rivals.verdict_tables(run), *forests, *rivals.rival_notes(run)]),
        ("Front", [search_figures.front(ranking, runtime), search.front_table(ranking, runtime)]),
        ("Finalists", [*scores, *study.trial_notes(run), *drawn]),
        ("Search", [progress, search.effects_table(run, ranking)]),
    ]
