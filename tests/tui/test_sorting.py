import re

from engine.records.events import CandidateChanged, LossesSeen
from engine.store.reading import load_run
from hsx_tui.widgets.rows import Order, RowsColumn


def found(user, pattern):
    return re.findall(pattern, user.screen, flags=re.MULTILINE)


def variants(user):
    return "".join(found(user, r"^[ ▌]([ABC]) \w"))


def test_missing_values_are_last_and_equals_keep_their_order_in_both_directions():
    values = {"a": None, "b": 10, "c": 9, "d": 10, "e": -1, "f": 0}
    order = Order()
    order.advance([RowsColumn("plain", 1, str), RowsColumn("value", 1, str, key=values.get)])
    assert "".join(order.sorted("abcdef")) == "efcbda"
    order.reverse()
    assert "".join(order.sorted("abcdef")) == "bdcfea"


async def test_a_click_on_a_heading_sorts_by_value_and_the_cursor_keeps_its_row(tui, records):
    """The differences are none for A, +0.25 for B and -2 for C."""
    async with tui(records.study()) as user:
        await user.sees("▌A baseline", "o/O sort")
        await user.click("Δ")
        assert variants(user) == "BCA" and "Δ↓" in user.screen
        await user.click("Δ")
        assert variants(user) == "CBA" and "Δ↑" in user.screen
        assert "▌A baseline" in user.screen
        await user.press("right")  # The cursor's readings take the column's place.
        assert variants(user) == "CBA" and "by Δ↑" in user.screen


async def test_the_key_goes_through_the_columns_and_back_to_the_first_order(tui, records):
    async with tui(records.study()) as user:
        await user.sees("▌A baseline")
        await user.press("o")
        assert variants(user) == "ACB" and "variant↑" in user.screen
        await user.press(*"ooooo")
        assert variants(user) == "ABC" and not found(user, "[↑↓] ")
        await user.press("O")
        assert variants(user) == "CBA" and "reversed" in user.screen


async def test_trials_stay_sorted_while_their_losses_stream(tui, records):
    folder = records.study(status="running", ended=None)
    with records.live(folder) as journal:
        async with tui(folder) as user:
            await user.sees("Training loss")
            await user.press("2", *"oooo")
            trials = r"^[ ▌](\S+ seed \d)"
            assert "loss↑" in user.screen and found(user, trials)[0] == "baseline seed 1"
            journal.record(LossesSeen(trial="t0-1", at=[4.1], losses=[99.0]))
            await user.until(lambda: found(user, trials)[-1] == "baseline seed 1")
            assert "▌baseline seed 0" in user.screen


async def test_sorted_candidates_take_in_a_new_one_and_still_follow_the_fittest(tui, records):
    folder = records.search()
    with records.live(folder) as journal:
        async with tui(folder, (120, 40)) as user:
            await user.sees("▌c0001")
            await user.press("o")
            candidate = load_run(folder).candidates["c0001"].model_copy(update={"id": "c0005"})
            candidate.metrics |= {"accuracy": 99.0, "latency_ms": 0.5}
            journal.record(CandidateChanged(candidate=candidate))
            await user.sees("▌c0005")
            assert found(user, r"^[ ▌]c000(\d)") == list("012345")


async def test_videos_sort_by_their_accuracy_and_the_arrows_follow_that_order(tui, records):
    """The first, second and third video have 1, 2 and 6 wrong frames."""
    async with tui(records.phases(), (100, 45)) as user:
        await user.sees("▌first")
        await user.press(*"ooo")
        assert "by raw %↑" in user.screen and "▌first  3/3" in user.screen
        assert found(user, r"^[ ▌](\w+)  \d/3") == ["third", "second", "first"]
        await user.press("up")
        assert "▌second" in user.screen
        await user.click("third")
        assert "▌third" in user.screen


async def test_compared_variants_sort_across_their_runs(tui, records):
    records.study(name="slow"), records.study("a0000002", name="quick")
    async with tui() as user:
        await user.sees("2 runs")
        await user.press("space", "space", "v")
        await user.sees("slow: baseline")
        await user.click("test %")
        assert found(user, r": (\S+) .* \d\d\.\d\d")[::2] == [
            "hardswish@initial",
            "baseline",
            "hardswish@all",
        ]
