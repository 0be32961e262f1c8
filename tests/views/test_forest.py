import pytest

from hsx_tui.views.forest import Forest

BASE = {"variant": "base", "delta": None, "scores": {0: 80, 1: 70, 2: 60, 3: 50}}


def row(name, delta, half_width, verdict="inconclusive", scores=None):
    interval = {"low": delta - half_width, "high": delta + half_width}
    said = {"verdict": verdict, "verdict_text": verdict}
    return {"variant": name, "delta": delta, "scores": scores or {}} | interval | said


def bars(forest, cells=23):
    """With 23 cells, a span of 20 points has one cell for each."""
    return [bar.plain[:cells] for bar in forest.lines(cells + len("  inconclusive"))[0]]


def test_seeds_are_drawn_at_their_paired_differences_and_the_margin_beside_zero():
    rows = [
        BASE,
        row("wide", 0, 10),
        row("x", 6, 3, "better", {0: 84, 2: 68, 3: 45, 9: 99}),
        row("y", 0, 1, "equivalent"),
    ]
    assert bars(Forest(rows, "base", margin=2))[1:] == [
        "      •  ┊ │ ┊├•─▲─•┤  ",
        "         ┊├◆┤┊         ",
    ]


def test_rows_alone_are_enough():
    assert bars(Forest([BASE, row("x", 0, 10, scores={0: 85})])) == [" ├─────────○─────────┤ "]


def test_a_huge_interval_or_difference_is_cut_off_with_an_arrow():
    usual = [row("a", 0, 10), row("b", 0, 5)]
    drawn = bars(Forest([*usual, row("noisy", 2, 500), row("broken", -400, 5, "worse")]))
    assert drawn[:2] == bars(Forest(usual))
    assert drawn[2:] == ["←──────────┼─○────────→", "←          │           "]


@pytest.mark.parametrize(("now", "span"), [(5, (-10, 10)), (12, (-12, 12)), (1, (-1, 1))])
def test_the_scale_holds_still_until_it_is_too_small_or_mostly_empty(now, span):
    assert Forest([row("x", 0, now)], earlier=Forest([row("x", 0, 10)]).span).span == span


def test_the_axis_names_the_reference():
    axis = Forest([BASE, row("x", 0, 1)], "base").lines(100)[1]
    assert "points of test accuracy, from base " in axis[-1].plain
