import math
import shutil

import pytest

from engine.records.events import (
    CandidateChanged,
    EpochEnded,
    LossesSeen,
    TrialEnded,
    TrialsAdded,
    TrialStarted,
)
from engine.records.run import Epoch, Trial
from engine.store.folder import Notes
from engine.store.journal import write_database
from engine.store.reading import load_run

HOSTILE = "x[/tmp/a][bold]網\x1b[31m"
AS_TEXT = "x[/tmp/a][bold]網␛[31m"


async def test_the_cursor_reads_the_mean_over_seeds(tui, records):
    async with tui(records.study()) as user:
        await user.sees("Training loss")
        await user.press("w", "w", "w", "right")
        await user.sees("at epoch 2")
        loss = (2 * math.exp(-2) + 2 * math.exp(-2.2)) / 2
        accuracy = 95 - (20 / 2 + 20 / 2.2) / 2
        assert user.line("A baseline").split()[3:5] == [f"{loss:.3f}", f"{accuracy:.2f}"]


@pytest.mark.parametrize("size", [(80, 24), (160, 50)])
async def test_among_18_variants_the_baseline_and_the_chosen_one_stand_out(tui, records, size):
    def in_the_charts():
        strips = user.app.screen._compositor.render_strips()
        last = user.screen.split("\n").index(user.line("└"))
        segments = [segment for strip in strips[3:last] for segment in strip]
        letters = {x for segment in segments for x in segment.text if x.isupper()}
        return letters, {x.style.color.name for x in segments if max(x.text, default="") > "⠀"}

    async with tui(records.crowd(), size) as user:
        await user.sees("Training loss")
        await user.press(*["down"] * 8)
        letters, colours = in_the_charts()
        assert letters == {"A", "I"} and len(colours) == 4  # A, I, the band of I, and the rest
        await user.press("o", "O", "space")
        letters, colours = in_the_charts()
        assert letters == {"A", "I"} and len(colours) == 3


async def test_a_click_on_a_tick_puts_the_cursor_at_its_epoch(tui, records):
    async with tui(records.study()) as user:
        await user.sees("Training loss", "└", "is inconclusive")
        lines = user.screen.split("\n")
        labels = lines[lines.index(user.line("└")) + 1]
        await user.pilot.click(offset=(labels.index("2"), 5))
        await user.sees("at epoch 2 ")


async def test_streamed_losses_show_and_a_restart_takes_back_the_unsaved_ones(tui, records):
    folder = records.study(status="running", ended=None)
    with records.live(folder) as journal:
        trial = Trial(id="t0-0", variant="baseline", seed=0, planned_epochs=4)
        journal.record(TrialsAdded(trials=[trial]))
        async with tui(folder) as user:
            await user.sees("Training loss")
            await user.press("2")
            journal.record(LossesSeen(trial="t0-0", at=[0.5], losses=[7.77]))
            await user.sees("7.77")
            journal.record(TrialStarted(trial="t0-0", device="cpu", precision="fp32"))
            journal.record(LossesSeen(trial="t0-0", at=[0.5], losses=[3.33]))
            await user.sees("3.33")


async def test_losses_that_are_no_numbers_crash_nothing(tui, records):
    folder = records.study(status="running", ended=None)
    losses = [0.0, -1.0, 1e300, math.inf, math.nan]
    epoch = Epoch(number=5, train_loss=math.nan, val_loss=math.inf, val_score=None, seconds=1)
    with records.live(folder) as journal:
        journal.record(LossesSeen(trial="t0-0", at=[4.0] * 5, losses=losses))
        journal.record(EpochEnded(trial="t0-0", epoch=epoch))
        journal.record(TrialEnded(trial="t0-0", status="diverged", error="the loss became nan"))
        async with tui(folder) as user:
            await user.sees("Training loss")
            await user.press(*"mlwv", "right", "plus", "l", "v", "2", "l")
            await user.sees("diverged", "the loss became nan")


async def test_a_failed_runs_cause_stands_above_its_log(tui, records):
    folder = records.study(status="failed", error="the disk is full")
    folder.log.write_text("".join(f"line {number} {HOSTILE}\n" for number in range(99)))
    async with tui(folder) as user:
        await user.sees("the disk is full")
        await user.press("5")
        await user.sees(f"line 98 {AS_TEXT}")
        assert "the disk is full" in user.screen.split("\n")[2]


async def test_ribbons_and_scores_follow_the_window_and_the_method(tui, records):
    """Of 180 test frames 9 are flipped. A causal window of 9 lags 4 frames at each of 6 changes."""
    async with tui(records.phases()) as user:
        await user.sees("centred w=3 (1.5 s) ★ chosen", "acc 95.0→100.0")
        await user.press("left_square_bracket")
        await user.sees("acc 95.0→95.0")
        assert user.line("smoothed ")[10:] == user.line(" raw   ")[10:]
        await user.press("right_square_bracket", "right_square_bracket", "m")
        await user.sees("causal w=9")
        assert 86 < float(user.line("acc ").split("→")[2].split()[0]) < 88
        await user.press("v")
        await user.sees("swapped", "causal w=9")


async def test_the_worst_video_is_a_key_away_and_the_cursor_names_its_phases(tui, records):
    async with tui(records.phases()) as user:
        await user.sees("▌first")
        await user.press("left_square_bracket", "w", "right")
        await user.sees("▌third", "15.00 s, frame 30", "B grasp")
        await user.press("f")
        await user.sees("Confusion")


async def test_a_folder_with_only_its_record_still_shows_the_ribbons(tui, records):
    folder = records.phases()
    shutil.rmtree(folder.path / "trials")
    async with tui(folder) as user:
        await user.sees("acc 95.0→100.0")
        await user.press("right_square_bracket")
        assert "probabilities" in user.messages and "centred w=3" in user.screen


async def test_arrows_walk_the_front_and_weights_rank_it_anew(tui, records):
    async with tui(records.search()) as user:
        await user.sees("◆ c0001  fittest", "8×4×4", "parent c0000")
        await user.press("right", "right")
        await user.sees("◆ c0002")
        await user.press("left", "left")
        await user.sees("◆ c0000")
        await user.press("w", *["minus"] * 6)
        await user.sees("◆ c0002  fittest")
        await user.press("x")
        await user.sees("by parameters")


async def test_a_new_candidate_joins_the_front_live(tui, records):
    folder = records.search()
    with records.live(folder) as journal:
        async with tui(folder) as user:
            await user.sees("◆ c0001")
            candidate = load_run(folder).candidates["c0001"].model_copy(update={"id": "c0005"})
            candidate.metrics |= {"accuracy": 99.0, "latency_ms": 0.5}
            journal.record(CandidateChanged(candidate=candidate))
            await user.sees("◆ c0005  fittest")


async def test_a_candidate_exports_as_its_genome(tui, records, tmp_path):
    async with tui(records.search()) as user:
        await user.sees("◆ c0001")
        await user.press("e", "enter")
        await user.until((tmp_path / "c0000003-c0001.json").exists)
    assert '"Conv"' in (tmp_path / "c0000003-c0001.json").read_text()


async def test_names_with_markup_and_escape_codes_show_as_text(tui, records):
    records.study(variant=HOSTILE).write_notes(Notes(HOSTILE, (HOSTILE,), HOSTILE))
    records.phases(phases=(HOSTILE, "b", "c"), video=HOSTILE)
    async with tui(size=(160, 45)) as user:
        await user.sees("2 runs")
        for keys, count in (
            (["down"], 4),
            (["d"], 1),
            (["n", "m"], 1),
            (["escape", "enter"], 3),
            (["2"], 3),
            (["3"], 4),
            (["escape", "up", "enter"], 2),
        ):
            await user.press(*keys)
            await user.until(lambda count=count: user.screen.count(AS_TEXT) >= count)
            assert "\x1b" not in user.screen


@pytest.mark.parametrize("kind", ["study", "phases", "search"])
async def test_every_tab_opens_before_any_result_and_on_a_tiny_screen(tui, records, kind):
    folder = getattr(records, kind)()
    nothing_yet = {"trials": {}, "candidates": {}, "generations": [], "videos": {}, "data": None}
    for changes, size in (({}, (24, 8)), (nothing_yet, (80, 24))):
        records.store(load_run(folder).model_copy(update=changes))
        async with tui(folder, size) as user:
            await user.sees("finished", "back")
            await user.press("right", "down", "plus", *"23456")
            assert user.app.is_running


async def test_a_trial_that_predicts_one_class_is_marked_in_the_list(tui, records):
    folder = records.study()
    run = load_run(folder)
    next(iter(run.trials.values())).outcome.only_class = 0
    write_database(folder, run)
    async with tui(folder) as user:
        await user.sees("baseline")
        await user.press("2")
        await user.sees("! suspect", "for every image")
        assert user.screen.count("! suspect") == 1
