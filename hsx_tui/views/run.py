"""A whole run, as `hsx show` prints it."""

from rich.console import Group
from rich.text import Text

from engine.base.text import duration
from engine.experiments.study.conclusion import conclusion
from engine.records.run import Run
from engine.results import study
from engine.results.setup_notes import run_facts, run_notes
from engine.results.tables import Note, note_of
from hsx_tui.views.forest import Forest
from hsx_tui.views.listing import lost_count
from hsx_tui.views.tables import Part, spaced
from hsx_tui.views.text import paragraph, plain, status_text

LEAST_WIDTHS = {"verdict_text": 105, "val": 92, "sd": 86}
"""The narrowest screen that shows each of these columns. The forest plot has the verdicts too."""


def run_view(run: Run, name: str, width: int) -> Group:
    parts: list[Part] = [Group(heading(run, name), plain(run_facts(run), "dim")), _trouble(run)]
    parts.append(note_of(run_notes(run), "note"))
    if run.spec.kind == "search":
        from hsx_tui.views.search import search_view, verdict_parts

        parts += [search_view(run, width), *study.trial_notes(run), *verdict_parts(run, width)]
    elif run.trials:
        if run.spec.is_video:
            from hsx_tui.views.phases import phases_view

            parts.append(phases_view(run, width))
        table = study.study_table(run)
        hidden = [key for key, least in LEAST_WIDTHS.items() if width < least]
        forest = Forest.of(run, table.rows)
        parts += [table.without(hidden), forest if forest.rows else None]
        parts += [*study.further_tables(run), *study.study_notes(run)]
        parts.append(Note(conclusion(run), "lead"))
    return spaced(*parts)


def heading(run: Run, name: str = "") -> Text:
    line = Text.assemble(plain(name or run.spec.name, "bold"), "  ", plain(run.id, "dim"), "  ")
    line += status_text(run.status)
    if run.status != "finished":
        line += f" at {run.progress.fraction:.0%}"
    if run.live and run.progress.seconds_left is not None:
        line += f", {duration(run.progress.seconds_left)} left"
    return line + lost_note(run)


def lost_note(run: Run) -> Text:
    """Count the run's failed and diverged trials, as a suffix for its status."""
    statuses = [trial.status for trial in run.trials.values() if trial.is_lost]
    lost = lost_count(statuses.count("failed"), statuses.count("diverged"))
    return Text.assemble(" · ", (lost, "red")) if lost else Text()


def _trouble(run: Run) -> Text | None:
    if run.error:
        return paragraph(run.error, "red")
    if run.status in ("stopped", "interrupted"):
        return plain(f"`hsx resume {run.id}` continues it.", "yellow")
    return plain(run.progress.activity) if run.status == "queued" else None
