import json
import threading

from engine.records.events import Progressed, TrialEnded
from engine.records.run import Progress
from engine.spec import Spec, Train
from engine.store.index import RunIndex
from engine.store.reading import load_run
from hsx_tui.views import run as run_views
from hsx_tui.views.differing import DifferingSettings
from hsx_tui.widgets import preview

WIDE = (160, 50)


def with_a_winner(records, **fields):
    """Validation favours the variant that is worst on the test data."""
    run = load_run(records.study(**fields))
    run.trials["t2-0"].outcome.val["accuracy"] = 94
    return records.store(run)


def study_with(records, id, name="sweep", **train):
    return records.study(id, spec=Spec(name=name, seeds=2, train=Train(**train)))


async def test_a_wide_list_previews_the_run_under_the_cursor(tui, records):
    with_a_winner(records), records.search()
    async with tui(size=WIDE) as user:
        await user.sees("Front: 3 of 5")
        assert "hardswish@all" in user.line("stem-or-all") and "92.00" in user.line("stem-or-all")
        await user.press("down")
        await user.sees("95% interval", "best on validation hardswish@all")
        assert "Front: 3 of 5" not in user.screen
        await user.pilot.resize_terminal(80, 24)
        await user.until(lambda: "95% interval" not in user.screen)
        await user.sees("best on validation hardswish@all")


async def test_keys_work_while_a_preview_loads_and_a_late_one_is_dropped(tui, records, monkeypatch):
    records.study(), records.search()
    started, release = threading.Event(), threading.Event()

    def slow_view(run, name, width):
        started.set()
        release.wait(180)
        return f"view of {name}"

    monkeypatch.setattr(run_views, "run_view", slow_view)
    async with tui(size=WIDE) as user:
        await user.until(started.is_set)
        await user.press("down")
        assert "▌stem-or-all" in user.screen
        release.set()
        await user.until(lambda: "view of" in user.screen)
        assert "view of stem-or-all" in user.screen


async def test_a_live_runs_preview_follows_its_best_variant(tui, records, monkeypatch):
    monkeypatch.setattr(preview, "SECONDS_BETWEEN_UPDATES", 0)
    folder = records.study(status="running", ended=None)
    with records.live(folder) as journal:
        async with tui(size=WIDE) as user:
            await user.sees("So far, baseline is the best")
            outcome = journal.run.trials["t1-0"].outcome.model_copy(
                update={"val": {"accuracy": 99}}
            )
            journal.record(TrialEnded(trial="t1-0", status="finished", outcome=outcome))
            journal.record(Progressed(status="running", progress=Progress(fraction=0.5)))
            await user.sees("So far, hardswish@initial is the best")


async def test_a_preview_says_why_it_cannot_show_a_run(tui, records, monkeypatch):
    monkeypatch.setattr(preview, "MOST_BYTES", 100)
    records.search()
    records.study().database.write_text("{")
    async with tui(size=WIDE) as user:
        await user.sees("too large to preview")
        await user.press("down")
        await user.until(lambda: "damaged" in user.screen.split("──\n")[1].split("\n")[0][50:])
        assert not user.messages


async def test_runs_of_one_name_show_and_sort_by_the_settings_that_differ(tui, records):
    for id, epochs in (("a1", 10), ("a2", 9), ("a3", 100)):
        study_with(records, id, epochs=epochs, lr=0.25)
    async with tui(size=WIDE) as user:
        await user.sees("settings that differ")
        await user.click("settings that differ")
        assert [x for words in user.screen.split("\n")[2:5] for x in words.split() if "=" in x] == [
            f"train.epochs={epochs}" for epochs in (9, 10, 100)
        ]
        await user.press("slash", *"a2", "enter")
        assert "train." not in user.screen


def test_what_tells_a_run_from_its_namesakes_comes_first_even_at_its_default(records, runs):
    study_with(records, "a1", epochs=7, lr=0.25)
    study_with(records, "a2", epochs=7)
    study_with(records, "a3", name="other", epochs=8)
    rows = sorted(RunIndex(runs).rows())
    assert [list(DifferingSettings(rows).of(row).items()) for row in rows] == [
        [("train.lr", "0.25"), ("train.epochs", "7")],
        [("train.lr", "auto"), ("train.epochs", "7")],
        [("train.epochs", "8")],
    ]


def test_rows_that_an_earlier_release_stored_are_made_again(records, runs):
    with_a_winner(records)
    RunIndex(runs).rows()
    index = json.loads((runs / "index.json").read_text())
    for row in index["runs"].values():
        del row["best_variant"], row["best_val"], row["settings"]
    (runs / "index.json").write_text(json.dumps(index))
    [row] = RunIndex(runs).rows()
    assert (row.best_variant, row.best_val) == ("hardswish@all", 92)


def test_the_listed_score_is_over_the_seeds_that_made_the_choice(records, runs):
    run = load_run(with_a_winner(records))
    late = run.trials["t2-1"].model_copy(update={"id": "late", "seed": 2}, deep=True)
    late.outcome.val["accuracy"], run.trials["late"], run.seeds_for_choices = 50, late, 2
    records.store(run)
    assert RunIndex(runs).rows()[0].best_val == (94 + 90) / 2


async def test_the_model_comes_before_the_margin_and_tables_show_by_entry(tui, records):
    given = {"margin": 3, "vary": {"train.lr": [0.01, 0.1]}, "model": {"name": "/a/b/n.py:f"}}
    records.study("a1", spec=Spec.model_validate({"name": "one", "seeds": 2} | given))
    records.study("a2", name="two")
    async with tui(size=(200, 50)) as user:
        await user.sees("model=n.py:f vary.train.lr=0.01,0.1 margin=3")
