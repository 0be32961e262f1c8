import re
import shutil
from pathlib import Path

from engine.records.events import TrialEnded
from engine.store.folder import RunFolder
from engine.store.journal import write_database
from engine.store.reading import load_run
from tests.results.predicted import scans

RELEASED = Path(__file__).parents[1] / "store" / "released"


async def open_tab(user, *texts):
    await user.sees("Mistakes")
    await user.press("shift+tab")
    await user.sees(*texts)


async def test_a_cell_leads_to_its_images(tui, runs, tmp_path):
    folder = scans(runs)
    (tmp_path / "scan8.png").unlink()
    async with tui(folder) as user:
        await open_tab(user, "=rare taken for normal: 2 of 2 (100.0%)", "[b]cyst")
        await user.press("enter")
        await user.sees("▌95% scan9.png", "90% scan8.png", "the file has moved")
        await user.sees("true =rare 2.5%  predicted normal 95.0%", "group @smith4 · fold 2")
        await user.press("enter")
        await user.until(lambda: len(re.findall("[▀░▒▓█]{78}", user.screen)) == 78 // 3 // 2)
        await user.press("v")
        await user.sees("weighted seed 0", "no images")
        await user.press("n")
        await user.sees("weighted seed 1", "1/1")
        await user.press("escape", "escape", "right")
        await user.sees("=rare taken for [b]cyst: 0 of 2")
        await user.press("e")
        await user.answer("Export", "eval-predictions.csv")
        await user.until(lambda: "the test predictions of 4 trials" in user.messages)


async def test_a_live_run_gains_its_mistakes_as_trials_end(tui, runs, records):
    folder = scans(runs)
    run = load_run(folder)
    endings = [
        TrialEnded(trial=k, status="finished", outcome=x.outcome) for k, x in run.trials.items()
    ]
    run.status = "running"
    for trial in run.trials.values():
        trial.status, trial.outcome = "running", None
    write_database(folder, run)
    with records.live(folder) as journal:
        async with tui(folder) as user:
            await open_tab(user, "when a first trial has finished")
            for ending in endings[:3]:
                journal.record(ending)
            await user.sees("baseline seed 0")
            await user.press("M")
            await user.sees("weighted against baseline", "One shared seed cannot tell")
            journal.record(endings[3])
            await user.sees("1 won, 1 lost", "no verdict")
            assert user.line("=rare").split()[2:8] == ["+75.0", "+50.0", "to", "+100.0", "▲", "won"]


async def test_a_run_of_the_first_release_says_that_it_has_no_predictions(tui, runs):
    folder = RunFolder(shutil.copytree(RELEASED / "format1-images", runs / "e0000005"))
    async with tui(folder) as user:
        await open_tab(user, "There are no predictions", "hsx 0.1 kept none")


async def test_a_video_run_has_scores_by_phase_and_no_pictures(tui, records):
    async with tui(records.phases()) as user:
        await user.sees("Mistakes")
        await user.press("7")
        await user.sees("precision", "Won and lost")
        assert user.line("grasp").split()[1:5] == ["60", "100.0", "100.0", "100.0"]
        assert "images" not in user.screen and "Matrix" not in user.screen
