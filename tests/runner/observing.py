"""Watching real runs from a test."""

import time

import psutil


def scores(document):
    """All that must repeat exactly: every trial's curve and result, without the times."""
    return [
        (
            trial["seed"],
            trial["accuracy"],
            [(e["train_loss"], e["val_loss"]) for e in trial["epochs"]],
        )
        for variant in document["variants"]
        for trial in variant["trials"]
    ]


def until(condition, seconds=200):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return found


def have_ended(pids):
    def has_ended(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(has_ended, pids))
