import numpy as np
import pytest

from engine.records.segments import Segment, to_segments
from hsx_tui.views.ribbons import legend, ribbon


def test_a_ribbon_reads_without_colour():
    assert ribbon([Segment(0, 4, 0), Segment(6, 10, 2)], 10, 10).plain == "A───··C───"


def test_short_phases_stay_visible_and_in_order():
    labels = np.repeat([0, 1, 2, 3, 4, 5], [1, 500, 1, 2, 500, 1])
    drawn = ribbon(to_segments(labels), len(labels), 20).plain
    assert drawn.replace("─", "") == "ABCDEF"


@pytest.mark.parametrize("seed", range(20))
def test_a_ribbon_always_fills_its_width(seed):
    random = np.random.default_rng(seed)
    labels = random.integers(-1, seed % 4, random.integers(1, 300))
    width = int(random.integers(1, 90))
    assert ribbon(to_segments(labels), len(labels), width).cell_len == width


def test_phase_names_are_not_markup():
    assert "[bold]cut[/]" in legend(["[bold]cut[/]"]).plain


def test_a_legend_breaks_only_between_phases():
    assert legend(["cut up", "sew", "tie off"], 18).plain == "A cut up  B sew\nC tie off"
