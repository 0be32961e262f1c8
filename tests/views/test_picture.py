import numpy as np
import pytest
from rich.color import ColorSystem

from hsx_tui.views.confusion import lay_out, matrix_lines
from hsx_tui.views.picture import picture_lines


def test_a_cell_holds_an_upper_and_a_lower_pixel():
    pixels = np.array([[[1, 2, 3]], [[200, 100, 50]]], dtype=np.uint8)
    [[cell]] = picture_lines(pixels, 1, 1, "truecolor")
    assert cell.text == "▀"
    assert (cell.style.color.triplet, cell.style.bgcolor.triplet) == ((1, 2, 3), (200, 100, 50))


@pytest.mark.parametrize("colours", ["truecolor", "256", None])
@pytest.mark.parametrize(
    ("shape", "cells"), [((100, 400), (80, 10)), ((400, 100), (10, 20)), ((1, 999), (80, 1))]
)
def test_a_picture_keeps_its_aspect_ratio(shape, cells, colours):
    lines = picture_lines(np.zeros(shape, dtype=np.uint8), 80, 20, colours)
    assert (sum(segment.cell_length for segment in lines[0]), len(lines)) == cells


@pytest.mark.parametrize("tint", [0, 4])
def test_grey_stays_grey_in_256_colours(tint):
    greys = np.arange(10, 240)
    pixels = np.stack([greys + tint, greys, greys], axis=-1)[None].repeat(2, axis=0)
    [line] = picture_lines(pixels.astype(np.uint8), len(greys), 1, "256")
    shown = np.array([x.style.color.downgrade(ColorSystem.EIGHT_BIT).get_truecolor() for x in line])
    assert (shown == shown[:, :1]).all() and np.abs(shown[:, 0] - greys).max() <= 16


def test_without_colour_a_picture_is_shaded():
    pixels = np.array([[100, 110, 120, 130, 140]] * 2, dtype=np.uint8)
    assert picture_lines(pixels, 5, 1, None)[0][0].text == " ░▒▓█"


@pytest.mark.parametrize("count", [2, 10, 100, 1000])
def test_a_matrix_fits_its_room_and_tells_its_columns_apart(count):
    classes = [f"肺\x1b a very long and much the same name {number}" for number in range(count)]
    grid = lay_out(classes, 50_000, 78, 17)
    last = (count - 1, count - 1)
    corner = (count - grid.rows, count - grid.columns)
    lines = matrix_lines(50_000 * np.eye(count, dtype=int), grid, corner, last, dark=True)
    assert len(lines) <= 17 and max(line.cell_len for line in lines) <= 78
    assert lines[0].plain.split()[-1] == lines[-1].plain.split()[0] == str(count - 1)


def test_a_cell_is_coloured_by_its_share_of_the_row():
    confusion = np.array([[0, 0, 0], [3000, 7000, 0], [3, 0, 7]])
    _, _, common, rare = matrix_lines(
        confusion, lay_out("abc", 9, 78, 9), (0, 0), (0, 0), dark=True
    )
    assert "on color" in common.spans[0].style and common.spans[0].style == rare.spans[0].style
