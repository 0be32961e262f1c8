"""The frame under the cursor of the Phases tab, and the keys that find mistakes."""

from dataclasses import replace

import numpy as np

from engine.phases.probabilities import read_probabilities, write_probabilities
from engine.records.predictions import Predictions
from engine.store.reading import load_run
from engine.training.jobs import PROBABILITIES
from hsx_tui.decodings import Decoded, Decodings
from hsx_tui.views.frame import player_time
from tests.results.clips import write_clip


def picture_sides(user):
    lines = [line for line in user.screen.split("\n") if "▀" in line]
    return len(lines), lines[0].count("▀") if lines else 0


async def test_mistakes_lead_through_the_videos_with_the_frames_of_their_files(
    tui, records, tmp_path, monkeypatch
):
    """Every third frame was predicted. The raw labels are wrong at 10, and then at 10 and 30."""
    monkeypatch.setenv("COLORTERM", "truecolor")
    write_clip(tmp_path / "videos" / "second.mp4", np.arange(180) / 6)
    run = load_run(records.phases())
    source = run.spec.data.model_copy(update={"source": str(tmp_path)})
    run.spec = run.spec.model_copy(update={"data": source})
    async with tui(records.store(run)) as user:
        await user.sees("xX mistake", "i frame")
        await user.press("x")
        assert "no later mistake" in user.messages
        await user.press("left_square_bracket", "x")
        await user.sees("▌first", "▲ ≈5.00 s", "has moved")
        await user.press("x", "x")
        await user.sees("▌second", "15.00 s, frame 90", "truth      B grasp", "raw      ✗ C pull")
        await user.until(lambda: picture_sides(user) == (13, 51))
        await user.press("i")
        await user.until(lambda: picture_sides(user) == (16, 64))
        await user.press("i", "X")
        await user.sees("▲ 5.00 s, frame 30", "by window")
        assert picture_sides(user) == (0, 0)


def test_a_mistake_is_a_stretch_of_wrong_frames_that_have_labels():
    pair = np.array([0, 0, 1, 1, -1, 1, 1]), np.array([0, 2, 0, 1, 0, 0, 0])
    mistakes = Decoded(Predictions([pair])).mistakes(0)
    assert [(each.start, each.stop) for each in mistakes] == [(1, 3), (5, 7)]


def test_each_video_names_the_fold_that_predicted_it(records):
    folder = records.phases()
    run = load_run(folder)
    trial, path = run.trials["baseline"], folder.trial("baseline") / PROBABILITIES
    assert Decodings(folder, run, trial, "test").fold(0) == ""
    found = read_probabilities(path)
    videos = [replace(x, fold=fold) for x, fold in zip(found.videos, (0, 2, 0, 1), strict=True)]
    write_probabilities(path, replace(found, videos=videos))
    run.data = run.data.model_copy(update={"folds": 3})
    shown = Decodings(folder, run, trial, "test")
    assert [shown.fold(video) for video in range(3)] == ["fold 3/3", "fold 1/3", "fold 2/3"]


def test_times_carry_over_into_minutes_and_hours():
    assert list(map(player_time, (7.266, 59.999, 3725.4))) == ["7.27 s", "1:00.00", "1:02:05.40"]
