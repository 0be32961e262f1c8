import os

import pytest

from engine.records.events import Progressed, StatusChanged
from engine.records.run import Progress
from engine.store.folder import Notes


def names_in_order(user, *names):
    rows = user.screen.split("\n")[2:6]
    return [name for row in rows for name in names if name in row]


async def test_an_empty_list_offers_the_demos_and_fills_when_a_run_appears(tui, records):
    async with tui() as user:
        await user.sees("Activation study", "Video phases", "Architecture search")
        records.study()
        await user.sees("stem-or-all", "1 run")
        assert "No runs yet" not in user.screen
        await user.press("enter")
        await user.sees("Training loss")


async def test_the_list_follows_a_run_from_its_progress_to_its_death(tui, records):
    folder = records.study(status="running", ended=None)
    with records.live(folder) as journal:
        async with tui() as user:
            await user.sees("running")
            progress = Progress(fraction=0.42, seconds_left=75)
            journal.record(Progressed(status="running", progress=progress))
            await user.sees("42%, 75 s left", "s stop")
            os.close(records.locks.pop())
            await user.sees("interrupted", "r resume")


async def test_stopping_asks_first(tui, records):
    folder = records.study(status="running", ended=None)
    with records.live(folder) as journal:
        async with tui() as user:
            await user.sees("s stop")
            await user.press("s", "n")
            assert not folder.stop_request.exists()
            await user.press("s", "y")
            await user.until(folder.stop_request.exists)
            journal.record(StatusChanged(status="stopped", at=0))
            os.close(records.locks.pop())
            await user.sees("stopped")


async def test_runs_filter_by_words_and_tags_and_sort(tui, records):
    records.study(), records.search()
    records.phases().write_notes(Notes(tags=("paper",)))
    names = ("stem-or-all", "gestures", "small-nets")
    async with tui() as user:
        await user.sees("3 runs")
        assert names_in_order(user, *names) == ["small-nets", "gestures", "stem-or-all"]
        await user.press("o")
        assert names_in_order(user, *names) == ["gestures", "small-nets", "stem-or-all"]
        await user.press("O")
        assert names_in_order(user, *names) == ["stem-or-all", "small-nets", "gestures"]
        await user.press("slash", *"#PAP", "enter")
        assert names_in_order(user, *names) == ["gestures"]
        await user.press("escape")
        assert len(names_in_order(user, *names)) == 3


async def test_a_name_tags_and_a_note_are_kept(tui, records):
    folder = records.study()
    async with tui() as user:
        await user.sees("stem-or-all")
        for key, question, text in (
            ("m", "Name", "final"),
            ("t", "Tags", "#a, b a"),
            ("w", "Note", "for table 2"),
        ):
            await user.press(key)
            await user.answer(question, text)
        await user.sees("final #a #b", "for table 2")
    assert folder.notes() == Notes("final", ("a", "b"), "for table 2")


async def test_only_a_yes_deletes_and_only_the_chosen_run(tui, records):
    kept, doomed = records.search(), records.study()
    async with tui() as user:
        await user.sees("2 runs")
        await user.press("down", "d", "enter", "escape")
        assert doomed.path.exists()
        await user.press("d", "y")
        await user.sees("1 run ")
    assert kept.path.exists() and not doomed.path.exists()


async def test_a_damaged_run_is_listed_and_explained(tui, records):
    records.study().database.write_text("{")
    async with tui() as user:
        await user.sees("failed")
        await user.press("enter")
        await user.until(lambda: "is damaged" in user.messages)


async def test_marked_runs_compare_by_curves_results_and_differing_settings(tui, records):
    from engine.spec import Spec, Train

    records.study(name="slow")
    records.study("a0000002", spec=Spec(name="quick", seeds=2, train=Train(lr=0.25)))
    async with tui() as user:
        await user.sees("2 runs")
        await user.press("space", "space", "v")
        await user.sees("quick: baseline", "slow: hardswish@all")
        await user.press("2")
        assert user.line("hardswish@all").count("88.00 -2.00 worse") == 2
        await user.press("3")
        assert user.line("train.lr").split() == ["train.lr", "0.25", "auto"]
        assert "seeds" not in user.screen


@pytest.mark.parametrize(("tested_on", "warns"), [("same", False), ("other", True)])
async def test_the_comparison_warns_by_the_test_data_alone(tui, records, tested_on, warns):
    from engine.store.journal import write_database
    from engine.store.reading import load_run

    for run_id, whole, test in [("a0000001", "small", "same"), ("a0000002", "large", tested_on)]:
        folder = records.study(run_id)
        run = load_run(folder)
        run.data.fingerprint, run.data.test_fingerprint = whole, test
        write_database(folder, run)
    async with tui() as user:
        await user.sees("2 runs")
        await user.press("space", "space", "v")
        await user.sees("hardswish@all")
        await user.press("2")
        assert ("not tested on the same data" in user.screen) == warns


async def test_export_and_report_write_files_and_ask_before_replacing(tui, records, tmp_path):
    records.study()
    (tmp_path / "table.csv").write_text("mine")
    async with tui() as user:
        await user.sees("stem-or-all")
        for reply in "ny":
            assert (tmp_path / "table.csv").read_text() == "mine"
            await user.press("e")
            await user.answer("Export", "table.csv")
            await user.sees("Replace")
            await user.press(reply)
        await user.until(lambda: "hardswish@all" in (tmp_path / "table.csv").read_text())
        await user.press("p")
        await user.answer("report", "page.html")
        await user.until((tmp_path / "page.html").exists)
    assert "stem-or-all" in (tmp_path / "page.html").read_text()


async def test_the_ending_of_an_exports_name_chooses_the_curves(tui, records, tmp_path):
    records.study()
    async with tui() as user:
        await user.sees("stem-or-all")
        await user.press("e")
        await user.sees("losses and scores by epoch")
        await user.answer("Export", "my-curves.csv")
        await user.until((tmp_path / "my-curves.csv").exists)
    assert (tmp_path / "my-curves.csv").read_text().startswith("variant,seed,role,epoch,")


async def test_help_palette_and_mouse_reach_the_same_commands(tui, records):
    records.study()
    async with tui() as user:
        await user.sees("stem-or-all")
        await user.press("question_mark")
        await user.sees("Rename the run")
        await user.press("escape", "ctrl+p", *"renam")
        await user.until(lambda: "Rename" in user.screen and "New study" not in user.screen)
        await user.press("enter")
        await user.answer("Name", "by palette")
        await user.sees("by palette", "enter open")
        await user.click("enter open")
        await user.sees("Training loss")
        await user.click("Trials")
        await user.sees("baseline seed 1")
