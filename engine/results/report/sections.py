"""What a report holds, and in what order."""

from rich.text import Text

from engine.experiments.search.ranking import rank_candidates
from engine.experiments.study.conclusion import conclusion
from engine.records.run import Run
from engine.results.report import phase_figures, search_figures, study_figures
from engine.results.report.drawing import styled
from engine.results.report.methods import methods
from engine.results.report.page import Part, Prose, Section
from engine.spec.writing import to_toml
from hsx_tui.views import phases, search, study
from hsx_tui.views.run import left_out

Draft = list[tuple[str, list[Part | None]]]
ROOMY = 200
"""A width at which the terminal's tables leave nothing out."""


def sections(run: Run) -> list[Section]:
    with styled():
        draft = _search(run) if run.spec.kind == "search" else _study(run)
        draft.append(("Training", [study_figures.curves(run)]))
    draft.insert(0, ("", [Prose(run.error, "trouble") if run.error else None]))
    draft.append(("Methods", [Prose(methods(run)), Prose(to_toml(run.spec), "code")]))
    kept = [(title, [part for part in parts if part is not None]) for title, parts in draft]
    return [(title, parts) for title, parts in kept if parts]


def _study(run: Run) -> Draft:
    result = [
        study.results_table(run, ROOMY),
        study_figures.forest(run),
        _prose(study.lost_trials(run), "trouble"),
        _prose(study.collapsed_trials(run), "trouble"),
        _prose(left_out(run.left_out), "note"),
        _prose(study.seeds_needed(run), "note"),
        _prose(study.chosen_network(run), "note"),
    ]
    return [("", [Prose(conclusion(run), "lead")]), ("Result", result), ("Phases", _phases(run))]


def _phases(run: Run) -> list[Part | None]:
    results, trial = phases.finished_results(run), phases.leading_trial(run)
    if trial is None:
        return []
    parts: list[Part | None] = []
    if results:
        fps = next(iter(run.videos.values())).fps
        parts += [phase_figures.windows(results, fps), *phases.sweep_tables(results, fps, ROOMY)]
        parts.append(phases.segment_table(results))
    return [*parts, phase_figures.timelines(run, trial)]


def _search(run: Run) -> Draft:
    ranking = rank_candidates(run.candidates.values(), run.spec.search.weights)
    tally = search.tally(run).plain
    if not ranking.front:
        return [("", [Prose(tally, "lead")])]
    finalists = [found for found in run.candidates.values() if found.roles]
    lead = f"The search found a front of {len(ranking.front)}" + "".join(
        f"; the {' and '.join(found.roles)}, {found.id}, reaches {found.test_accuracy:.2f}% test "
        f"accuracy with {search.compact(found.params or 0)} parameters"
        for found in finalists
        if found.test_accuracy is not None
    )
    drawn = [found for found in finalists or ranking.ranked[:1] if found.layers]
    remarks = [
        _prose(study.collapsed_trials(run), "trouble"),
        _prose(study.chosen_network(run), "note"),
    ]
    progress = search_figures.progress(run.generations) if run.generations else None
    return [
        ("", [Prose(f"{lead}.", "lead"), Prose(tally, "note")]),
        ("Front", [search_figures.front(ranking), search.front_table(ranking, ROOMY)]),
        (
            "Finalists",
            [search.finalists_table(run), *remarks, *map(search_figures.architecture, drawn)],
        ),
        ("Search", [progress, search.effects_table(run, ranking)]),
    ]


def _prose(text: Text | None, kind: str) -> Prose | None:
    return None if text is None else Prose(text.plain, kind)
