"""The frame behind a predicted frame, with its number and time in the file."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from engine.base.errors import BadInput
from engine.data import needle
from engine.data.videos.decoding import decode_videos
from engine.data.videos.video_file import inspect
from engine.records.phases import Video
from engine.results import playback
from engine.results.footage import open_footage
from engine.results.playback import Seeker
from engine.spec import Spec
from tests.results.clips import number_in, numbered, write_clip

ROOM = (64, 64)
STEADY = np.arange(200) / 25


def footage_of(root, frames, fps=5, name="a", backbone=None, folder_fps=None, **data):
    spec = Spec()
    changes = {"data": {"source": str(root), **data}, "model": {"backbone": backbone}}
    changes["phases"] = {"folder_fps": folder_fps}
    spec = spec.model_copy(
        update={key: getattr(spec, key).model_copy(update=x) for key, x in changes.items()}
    )
    video = Video(name=name, split="test", frames=frames, fps=fps, truth=[])
    return open_footage(spec, SimpleNamespace(pixel_range=None), video)


@pytest.mark.parametrize(
    ("file", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.mts", "libx264"),
        ("a.avi", "libx264"),
        ("a.avi", "mpeg4"),
        ("a.mpg", "mpeg2video"),
    ],
)
def test_frames_are_found_in_any_order_without_the_cache(tmp_path, file, codec):
    write_clip(tmp_path / "videos" / file, STEADY, codec)
    footage = footage_of(tmp_path, 40)
    for index in (39, 0, 20, 21, 21, 19, 33, 13):
        assert number_in(footage.read(index, ROOM)) == footage.numbering.numbers[index] == 5 * index
        assert footage.numbering.seconds[index] == pytest.approx(index / 5)


def test_a_long_way_through_a_file_goes_on_from_call_to_call(tmp_path, monkeypatch):
    monkeypatch.setattr(playback, "FRAMES_A_CALL", 40)
    write_clip(tmp_path / "videos" / "a.mpg", STEADY, "mpeg2video")
    footage = footage_of(tmp_path, 40)
    *on_the_way, found = (footage.read(30, ROOM) for _ in range(4))
    assert on_the_way == [None] * 3 and number_in(found) == 150


def test_a_turned_video_of_variable_rate_shows_the_frame_that_a_player_would(tmp_path):
    """A hundred frames fill the first second, and then each stays for 0.07 s."""
    seconds = np.append(np.arange(100) / 100, 1 + 0.07 * np.arange(100))
    path = write_clip(tmp_path / "videos" / "a.mp4", seconds, turned=True)
    footage = footage_of(tmp_path, len(np.arange(0, inspect(path).clock.times[-1], 0.5)), fps=2)
    for index, number in ((1, 50), (10, 157), (3, 107)):
        pixels = footage.read(index, ROOM)
        assert pixels.shape == (32, 64, 3)
        assert number_in(pixels) == footage.numbering.numbers[index] == number
        assert footage.numbering.seconds[index] == pytest.approx(seconds[number])


def test_pixels_that_are_not_square_keep_their_shape(tmp_path):
    write_clip(tmp_path / "videos" / "a.mp4", STEADY[:10], pixel_shape=2)
    assert footage_of(tmp_path, 2).read(1, ROOM).shape == (16, 64, 3)


@pytest.mark.parametrize("fit", ["stretch", "pad"])
def test_the_cache_serves_small_pictures_and_previews_large_ones(tmp_path, monkeypatch, fit):
    path = write_clip(tmp_path / "videos" / "a.mp4", STEADY[:50])
    assert footage_of(tmp_path, 10, size=32, fit=fit).preview(7, ROOM) is None
    decode_videos([inspect(path)], 5.0, 32, fit=fit)
    monkeypatch.delattr(Seeker, "frame")
    footage = footage_of(tmp_path, 10, size=32, fit=fit)
    small, large = footage.read(7, (32, 32)), footage.preview(7, ROOM)
    assert (small.shape, large.shape) == ((16, 32, 3), (32, 64, 3))
    assert number_in(small) == number_in(large) == 35
    assert small[-1, 0].tolist() == pytest.approx([200, 100, 40], abs=8)


def test_a_folder_of_frames_is_numbered_from_0(tmp_path):
    (tmp_path / "videos" / "a").mkdir(parents=True)
    for number in range(12):
        Image.fromarray(numbered(number)).save(tmp_path / "videos" / "a" / f"{number + 1}.png")
    footage = footage_of(tmp_path, 6, folder_fps=10)
    assert number_in(footage.read(5, ROOM)) == footage.numbering.numbers[5] == 10


def test_needle_shows_the_frames_that_it_generates():
    frames = list(needle.render(30, 0.5, needle.SIZE))
    footage = footage_of("needle", len(frames), 0.5, "synthetic31")
    assert (footage.read(9, ROOM) == frames[9]).all() and footage.numbering.seconds[9] == 18


@pytest.mark.parametrize(
    ("features", "number", "is_exact"), [(49, 3, True), (10, 15, True), (25, 7, False)]
)
def test_features_are_matched_to_the_videos_beside_them(tmp_path, features, number, is_exact):
    write_clip(tmp_path / "videos" / "a.mp4", STEADY[:50])
    footage = footage_of(tmp_path, features, backbone="none")
    assert (number_in(footage.read(3, ROOM)), footage.numbering.is_exact) == (number, is_exact)


def test_features_alone_are_numbered_by_their_rows_and_timed_only_at_a_given_rate(tmp_path):
    sampled = footage_of(tmp_path, 4, backbone="none", folder_fps=15).numbering
    assert (sampled.numbers.tolist(), sampled.seconds[3]) == ([0, 3, 6, 9], 0.6)
    whole = footage_of(tmp_path, 4, backbone="none").numbering
    assert (whole.numbers.tolist(), whole.seconds) == ([0, 1, 2, 3], None)


def test_a_changed_or_missing_video_is_never_shown_as_if_it_were_right(tmp_path):
    write_clip(tmp_path / "videos" / "a.mp4", STEADY[:50])
    with pytest.raises(BadInput, match="another length"):
        footage_of(tmp_path, 20)
    shutil.rmtree(tmp_path / "videos")
    with pytest.raises(BadInput, match="has moved"):
        footage_of(tmp_path, 10)
    with pytest.raises(BadInput, match="put videos/ beside features/"):
        footage_of(tmp_path, 10, backbone="none").read(0, ROOM)
