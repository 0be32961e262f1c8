"""Following a run from the command line: bars on a terminal, plain lines in a pipe."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from engine.base.text import duration, number
from engine.experiments.study.tuning import probe_score
from engine.records.events import Event, GenerationEnded, TrialEnded
from engine.records.folds import fold_lengths, fold_text, next_epoch
from engine.records.run import Run, Trial
from engine.records.score_text import (
    error_name,
    named_score,
    score_text,
)
from engine.results.tuning import trial_name
from engine.store.folder import RunFolder
from engine.store.reading import Follower
from hsx_tui.cli.browse import print_run
from hsx_tui.cli.output import console, print_error, print_note
from hsx_tui.cli.process import BAD_INPUT, DONE, FAILED, INTERRUPTED
from hsx_tui.views.text import plain

SECONDS_BETWEEN_POLLS = 0.1
SECONDS_BETWEEN_FRAMES = 0.5
SECONDS_BETWEEN_PLAIN_LINES = 15.0
MOST_TRIALS_SHOWN = 8


def follow(folder: RunFolder, as_json: bool, *, owned: bool) -> int:
    """Follow a run and return the exit status. Ctrl-C and SIGTERM stop only an `owned` run."""
    with _noting_signals() as signals:
        follower = Follower(folder)
        print_note(f"run {folder.id}: {folder.notes().name or follower.run.spec.name}")
        _show_progress(follower, signals)
    if signals and not owned:
        return INTERRUPTED
    if signals:
        folder.stop()
    while not follower.run.live and folder.is_alive():  # It is saving its record, or resumed.
        time.sleep(0.01)
        follower.poll()
    follower.poll()
    run = follower.run
    if run.error:
        print_error(run.error)
    if as_json or not (run.bad_input and not run.trials):
        print_run(folder, run, as_json)
    if run.status == "failed":
        return BAD_INPUT if run.bad_input else FAILED
    return DONE if run.status == "finished" else INTERRUPTED


@contextmanager
def _noting_signals() -> Iterator[list[int]]:
    received: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM)
    before = [signal.signal(each, lambda got, _: received.append(got)) for each in numbers]
    try:
        yield received
    finally:
        for each, handler in zip(numbers, before, strict=True):
            signal.signal(each, handler)


def _show_progress(follower: Follower, signals: list[int]) -> None:
    run, errors = follower.run, console(stderr=True)
    next_frame, last_step = 0.0, ""
    with Live(console=errors, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        while run.live and not signals:
            time.sleep(SECONDS_BETWEEN_POLLS)
            for event in follower.poll():
                _announce(errors, run, event)
            now = time.monotonic()
            if errors.is_terminal and now >= next_frame:
                live.update(_bars(run), refresh=True)
                next_frame = now + SECONDS_BETWEEN_FRAMES
            elif not errors.is_terminal and run.live and run.progress.activity:
                step = run.progress.activity.split()[0]
                if now >= next_frame or step != last_step:
                    errors.print(plain(_overall(run)), soft_wrap=True)
                    next_frame, last_step = now + SECONDS_BETWEEN_PLAIN_LINES, step


def _announce(errors: Console, run: Run, event: Event) -> None:
    if isinstance(event, GenerationEnded):
        each = event.generation
        error = f"{error_name(run.metric)} {score_text(run.metric, each.best_error)}"
        line = f"generation {each.index}: best {error}"
        errors.print(f"{line}, {len(each.front)} on the front")
    elif isinstance(event, TrialEnded):
        trial = run.trials[event.trial]
        line = f"{trial_name(run, trial)}: "
        if trial.role == "probe" and not trial.is_lost:
            result = f"{named_score(run.metric, probe_score(run, trial))} on validation"
            errors.print(plain(line + (result if event.outcome else event.status)))
        elif event.outcome is None:
            errors.print(plain(f"{line}{event.status}: {event.error}", "red"), soft_wrap=True)
        elif (score := event.outcome.test.get(run.metric.name)) is not None:
            took = duration(event.outcome.train_seconds)
            errors.print(plain(f"{line}{named_score(run.metric, score)} in {took}"), soft_wrap=True)


def _overall(run: Run) -> str:
    progress = run.progress
    left = "" if progress.seconds_left is None else f", {duration(progress.seconds_left)} left"
    return f"{progress.fraction:.0%}{left} · {progress.activity or run.status}"


def _bars(run: Run) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(width=24)
    grid.add_column(no_wrap=True, overflow="ellipsis")
    grid.add_row(ProgressBar(1, run.progress.fraction), plain(_overall(run), "bold"))
    running = [trial for trial in run.trials.values() if trial.status == "running"]
    for trial in running[:MOST_TRIALS_SHOWN]:
        bar = ProgressBar(trial.planned_epochs, trial.epochs_done, complete_style="cyan")
        grid.add_row(bar, plain(_state(run, trial)))
    return grid


def _state(run: Run, trial: Trial) -> str:
    fold, epoch = next_epoch(trial)
    parts = [trial_name(run, trial), fold_text(trial), f"epoch {epoch}/{fold_lengths(trial)[fold]}"]
    words = "  ".join(filter(None, parts))
    return words + (f"  loss {number(trial.losses[-1], '.3f')}" if trial.losses else "")
