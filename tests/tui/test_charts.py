import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console
from rich.text import Text

from engine.results.curves import Curve, mean_curve
from engine.system import devices
from hsx_tui.views.canvas import Canvas
from hsx_tui.views.curves import Series, curves_plot
from hsx_tui.views.meters import machine_load
from hsx_tui.views.plot import Axis, score_axis
from hsx_tui.zoom import Zoom


def lines_of(canvas):
    return ["".join(segment.text for segment in row) for row in canvas.rows()]


def curve(*values):
    return Curve(np.arange(1.0, len(values) + 1), np.array(values, dtype=float))


def test_a_level_line_lights_one_row_of_dots_as_far_as_it_goes():
    canvas = Canvas(4, 2)
    canvas.line(np.array([0, 0.49]), np.array([0.0, 0.0]), "")
    assert lines_of(canvas) == ["    ", "⣀⣀  "]


def test_one_spike_among_a_million_points_stays_visible():
    y = np.zeros(1_000_000)
    y[620_000] = 1
    canvas = Canvas(10, 3)
    canvas.line(np.linspace(0, 1, len(y)), y, "")
    assert lines_of(canvas)[0] == "      ⡇   "


@given(
    st.lists(st.floats(width=32) | st.floats(0, 3), max_size=12),
    st.tuples(st.integers(12, 90), st.integers(4, 30)),
    st.booleans(),
    st.booleans(),
)
def test_any_values_give_a_chart_of_the_asked_size(values, size, log, loss):
    series = [Series("A", "cyan", [curve(*values).smoothed(0.25)])]
    console = Console(width=200, file=io.StringIO())
    plot = curves_plot(Text("loss"), series, Axis(0, 12), size, log=log, loss=loss)
    console.print(plot)
    lines = console.file.getvalue().splitlines()
    assert len(lines) == size[1] and max(map(len, lines)) <= size[0]


def test_ticks_are_round():
    assert Axis(0.013, 2.4, log=True).ticks(9) == [0.02, 0.05, 0.1, 0.2, 0.5, 1, 2]
    assert Axis(0.013, 2.4, log=True).ticks(3) == [0.1, 1]
    assert sorted(score_axis([61, 98.5]).ticks(9)) == [70, 80, 90, 95, 98]


def test_the_mean_is_over_the_seeds_that_have_a_value_there():
    mean = mean_curve([curve(1, 2, 3), curve(3, np.nan), curve()])
    assert mean.values.tolist() == [2, 2, 3]


def test_smoothing_removes_zigzag_and_keeps_the_first_fall():
    line = np.linspace(5, 1, 100)
    assert curve(*line).smoothed(0.25).values[:-12] == pytest.approx(line[:-12])
    zigzag = line + np.resize([1, -1], 100)
    assert curve(*zigzag).smoothed(0.25).values[12:-12] == pytest.approx(line[12:-12], abs=0.05)


@given(st.lists(st.tuples(st.sampled_from(["step", "magnify"]), st.sampled_from([0.5, 2, -0.3]))))
def test_the_view_stays_within_the_axis_and_holds_the_cursor(moves):
    zoom = Zoom()
    for name, amount in moves:
        getattr(zoom, name)(abs(amount) if name == "magnify" else amount)
        assert 0 <= zoom.start < zoom.stop <= 1 + 1e-9
        assert zoom.cursor is None or zoom.start - 1e-9 <= zoom.cursor <= zoom.stop + 1e-9


def test_the_load_line_gives_each_gpus_load_and_their_memory_together(monkeypatch):
    gpus = [devices.Gpu("", "", "", 80 * 2**30, 60 * 2**30, load) for load in (93, 0)]
    monkeypatch.setattr(devices, "visible_gpus", lambda: gpus)
    assert [reading.plain for reading in machine_load()[:2]] == ["gpu 93% 0%", "40.0/160 GiB"]
