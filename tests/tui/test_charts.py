import io
import re
import statistics

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console
from rich.text import Text

from engine.results.curves import Curve, mean_curve, seed_band
from engine.system import devices
from hsx_tui.views.canvas import Canvas
from hsx_tui.views.curves import Series, curves_plot
from hsx_tui.views.meters import machine_load
from hsx_tui.views.plot import Axis, Plot, score_axis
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
    band = seed_band([curve(*values), curve(*values[::-2])], 0.25)
    series = [Series("A", "cyan", [curve(*values).smoothed(0.25)], band)]
    lines = printed(curves_plot(Text("loss"), series, Axis(0, 12), size, log=log, loss=loss))
    assert len(lines) == size[1] and max(map(len, lines)) <= size[0]


def printed(plot):
    console = Console(width=200, file=io.StringIO())
    console.print(plot)
    return console.file.getvalue().splitlines()


@given(
    st.integers(0, 990),
    st.integers(1, 1000),
    st.sampled_from([Axis.around, lambda ends: Axis.around(ends, log=True), score_axis]),
    st.tuples(st.integers(40, 160), st.integers(8, 50)),
)
def test_ticks_are_round_and_evenly_spaced_and_label_their_own_cells(start, length, axis, size):
    ends = [start / 10, min(start + length, 1000) / 10]
    plot = Plot(Text(), axis(ends), axis(ends), *size)
    lines = printed(plot)
    rows = {n: float(line.split("┤")[0]) for n, line in enumerate(lines) if "┤" in line}
    places = [found.start() for found in re.finditer("┬", lines[-2])]
    columns = dict(zip(places, map(float, lines[-1].split()), strict=True))
    for which, ticks in enumerate((columns, rows)):
        assert len(ticks) >= 2 and len(set(np.diff(list(ticks)))) == 1
        assert all(plot.cell(value, value)[which] == cell for cell, value in ticks.items())
        assert all(value == round(value, 3) for value in ticks.values())
    assert all(0 <= share <= 1 for scale in (plot.x, plot.y) for share in scale.share(ends))


def test_a_log_axis_and_one_of_scores_have_their_usual_ticks():
    assert Axis(0.02, 2, log=True).over(13, gap=2).ticks == [0.02, 0.05, 0.1, 0.2, 0.5, 1, 2]
    assert score_axis([50, 99]).over(11, gap=2).ticks == [50, 80, 90, 95, 98, 99]


def test_the_band_is_one_standard_deviation_wherever_two_seeds_have_a_value():
    band = seed_band([curve(1, 2, 3), curve(3, 8), curve(8)], smoothing=0)
    seeds = [(1, 3, 8), (2, 8)]
    assert band.at.tolist() == [1, 2]
    assert band.low == pytest.approx([statistics.mean(x) - statistics.stdev(x) for x in seeds])
    assert band.high == pytest.approx([statistics.mean(x) + statistics.stdev(x) for x in seeds])
    assert not len(seed_band([curve(1, 2)], 0).at) and not len(seed_band([], 0).at)


def test_a_seed_that_is_still_training_does_not_widen_a_smoothed_band():
    line = np.linspace(5, 1, 100)
    band = seed_band([curve(*line), curve(*line[:40])], smoothing=0.25)
    assert band.high == pytest.approx(band.low) and len(band.at) == 40


def test_seeds_with_different_steps_per_epoch_are_averaged_by_epoch():
    at = np.arange(1, 4.1, 0.5)
    mean = mean_curve([Curve(at, 10 * at), curve(30, 60, 90, 120)])
    assert mean.values == pytest.approx(20 * mean.at) and mean.at[-1] == 4


def test_a_band_is_dotted_from_its_low_edge_to_its_high_one():
    seeds = [curve(10, 10, 10), curve(20, 20, 20), curve(30, 30, 30)]
    band = Series("", "cyan", [mean_curve(seeds)], seed_band(seeds, 0))
    limits = Series("", "red", [curve(0), curve(40)])
    plot = curves_plot(Text(), [limits, band], Axis(0, 3), (40, 20), log=False, loss=True)
    (column, top), (_, bottom) = plot.cell(2, 30), plot.cell(2, 10)
    dotted = {n for n, line in enumerate(printed(plot)) if line[column : column + 1] > "⠀"}
    assert set(range(top + 1, bottom)) <= dotted <= set(range(top, bottom + 1))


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
