from types import SimpleNamespace

from engine.records.run import Progress
from engine.runner import progress


def test_the_time_left_follows_the_pace_when_more_seeds_become_due(monkeypatch):
    clock, reports = [0.0], []
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    run = SimpleNamespace(status="running", progress=Progress())
    reporter = progress.ProgressReporter(SimpleNamespace(run=run, record=reports.append))
    for clock[0], done, expected in [(0, 40, 50), (10, 41, 50), (100, 50, 80)]:
        reporter.report(done, expected, "", "")
    assert (reports[-1].progress.fraction, reports[-1].progress.seconds_left) == (0.625, 300)
