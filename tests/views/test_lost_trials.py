"""A run says at first sight that some of its trials failed or diverged."""

import os
from contextlib import closing

from engine.records.events import StatusChanged, TrialEnded, TrialsAdded
from engine.records.run import Run, Trial
from engine.spec import Spec
from engine.store.folder import RunFolder
from engine.store.index import RunIndex
from engine.store.journal import Journal, write_database
from hsx_tui.views.differing import DifferingSettings
from hsx_tui.views.listing import listing_lines
from hsx_tui.views.run import heading
from hsx_tui.widgets.run_rows import run_columns

TRIALS = [Trial(id=name, variant="baseline", seed=0, planned_epochs=1) for name in "abcd"]


def test_the_first_line_and_the_lists_count_lost_trials_while_live_and_afterwards(runs, hsx):
    folder = RunFolder(runs / "a1")
    folder.path.mkdir(parents=True)
    write_database(folder, Run(id="a1", created=1, status="running", spec=Spec(name="lossy")))
    lock, index = folder.claim(), RunIndex(runs)

    def first_sights():
        [row] = index.rows()
        [_, line] = listing_lines([row], 80)
        return [
            heading(journal.run),
            line,
            run_columns([row], [], DifferingSettings([]), 80)[-1].cell(row),
        ]

    with closing(Journal(folder)) as journal:
        journal.record(TrialsAdded(trials=TRIALS))
        assert not any("trial" in text for text in first_sights())
        for name, status in zip("abcd", ["failed", "diverged", "failed", "finished"], strict=True):
            journal.record(TrialEnded(trial=name, status=status))
        assert all("2 trials failed, 1 diverged" in text for text in first_sights())
        journal.record(TrialsAdded(trials=TRIALS[:1]))
        assert all("1 trial failed, 1 diverged" in text for text in first_sights())
        journal.record(StatusChanged(status="finished", at=2))
        os.close(lock)
        assert all("1 trial failed, 1 diverged" in text for text in first_sights())
    [row] = hsx.json("ls")
    assert (row["failed_trials"], row["diverged_trials"]) == (["c"], ["b"])
