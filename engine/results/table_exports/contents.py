"""Which table an export holds. CSV gets plain values, and the other formats a paper's layout."""

from collections.abc import Mapping

from engine.base.errors import BadInput
from engine.records.run import Run
from engine.results.table_exports import flat_tables
from engine.results.table_exports.labels import choose_labels
from engine.results.table_exports.paper_table import paper_table
from engine.results.table_exports.row_settings import difference_notes, differing_keys, row_settings
from engine.results.table_exports.side_by_side import flat_side_by_side, headings, side_by_side
from engine.results.table_exports.summary import summarise
from engine.results.tables import Table
from engine.store.folder import RunFolder
from engine.store.reading import load_run


def run_table(run: Run, labels: Mapping[str, str], *, flat: bool) -> Table:
    _check_results(run)
    if run.spec.kind == "search":
        return flat_tables.search_results(run, flat=flat)
    summary = summarise(run, labels)
    return flat_tables.study_results(run, summary) if flat else paper_table(summary)


def runs_table(folders: list[RunFolder], labels: Mapping[str, str], *, flat: bool) -> Table:
    runs, names = [], {}
    for folder in folders:
        run = load_run(folder)
        if run.spec.kind == "search":
            raise BadInput(
                f"run {folder.id} is a search, and only studies go side by side; export it alone"
            )
        if folder.id in names:
            raise BadInput(f"run {folder.id} is named twice; give each run once")
        _check_results(run)
        runs.append(run)
        names[folder.id] = folder.notes().name or run.spec.name
    labels = choose_labels(runs, labels)
    headed = dict(zip(headings(names), runs, strict=True))
    studies = {heading: summarise(run, labels) for heading, run in headed.items()}
    if flat:
        differing = {name: differing_keys(row) for name, row in row_settings(headed).items()}
        return flat_side_by_side(studies, differing)
    return side_by_side(studies, difference_notes(headed, labels))


def _check_results(run: Run) -> None:
    if not any(trial.outcome and trial.role != "probe" for trial in run.trials.values()):
        raise BadInput(f"run {run.id} has no results yet; see `hsx show {run.id}`")
