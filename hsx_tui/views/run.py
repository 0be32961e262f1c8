"""A whole run, as `hsx show` prints it."""

from pathlib import Path

from rich.console import Group, RenderableType
from rich.text import Text

from engine.experiments.plan import model_names
from engine.experiments.study.conclusion import conclusion
from engine.records.run import Run
from engine.results.setup_notes import run_notes
from hsx_tui.views import study
from hsx_tui.views.forest import Forest
from hsx_tui.views.listing import lost_count
from hsx_tui.views.text import counted, duration, paragraph, plain, status_text


def run_view(run: Run, name: str, width: int) -> Group:
    parts: list[RenderableType | None] = [Group(heading(run, name), setting(run)), _trouble(run)]
    parts.append(notes_view(run))
    if run.spec.kind == "search":
        from hsx_tui.views.search import search_view

        parts += [search_view(run, width), study.collapsed_trials(run), study.chosen_network(run)]
    elif run.trials:
        if run.data and run.data.video:
            from hsx_tui.views.phases import phases_view

            parts.append(phases_view(run, width))
        compared = any(each.comparison.delta is not None for each in run.variants.values())
        parts += [
            study.results_table(run, width),
            Forest(list(run.variants.values())) if compared else None,
            left_out(run.left_out),
            study.lost_trials(run),
            study.collapsed_trials(run),
            study.seeds_needed(run),
            study.chosen_network(run),
            plain(conclusion(run), "bold"),
        ]
    return spaced(*parts)


def spaced(*parts: RenderableType | None) -> Group:
    """The parts that there are, with a blank line between them."""
    return Group(*[piece for part in parts if part is not None for piece in ("", part)][1:])


def heading(run: Run, name: str = "") -> Text:
    line = Text.assemble(plain(name or run.spec.name, "bold"), "  ", plain(run.id, "dim"), "  ")
    line += status_text(run.status)
    if run.status != "finished":
        line += f" at {run.progress.fraction:.0%}"
    if run.live and run.progress.seconds_left is not None:
        line += f", {duration(run.progress.seconds_left)} left"
    return line + lost_note(run)


def lost_note(run: Run) -> Text:
    """What follows a run's status if any of its trials failed or diverged."""
    statuses = [trial.status for trial in run.trials.values()]
    lost = lost_count(statuses.count("failed"), statuses.count("diverged"))
    return Text.assemble(" · ", (lost, "red")) if lost else Text()


def setting(run: Run) -> Text:
    """What was trained, on what and where."""
    spec, data = run.spec, run.data
    model = next((Path(name).name for name in model_names(spec)), "evolved networks")
    pretrained = "pretrained " if spec.model.weights != "none" and model_names(spec) else ""
    synthetic = " (synthetic)" if data and data.synthetic else ""
    parts = [f"{pretrained}{model} on {Path(spec.data.source).name}{synthetic}"]
    if data:
        counts = " / ".join(f"{data.counts.get(split, 0):,}" for split in ("train", "val", "test"))
        parts.append(f"{counts} {'frames' if data.video else 'images'}")
    parts.append(counted(spec.train.epochs, "epoch"))
    used = {f"{trial.device} {trial.precision}" for trial in run.trials.values() if trial.device}
    return plain(" · ".join([*parts, *sorted(used)]), "dim")


def notes_view(run: Run) -> Text | None:
    """What hsx understood of the data and the networks, where that is not plain from the spec."""
    notes = run_notes(run)
    return paragraph("\n".join(notes), "dim") if notes else None


def left_out(reasons: list[str]) -> Text | None:
    lines = [f"Left out {reason}." for reason in reasons]
    return paragraph("\n".join(lines), "yellow") if lines else None


def _trouble(run: Run) -> Text | None:
    if run.error:
        return paragraph(run.error, "red")
    if run.status in ("stopped", "interrupted"):
        return plain(f"`hsx resume {run.id}` continues it.", "yellow")
    return plain(run.progress.activity) if run.status == "queued" else None
