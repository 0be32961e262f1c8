"""`hsx predict --to FILE.mp4`."""

from types import SimpleNamespace

import av
import numpy as np
import pytest
from PIL import Image

from engine.base.errors import BadInput
from engine.data.videos.video_file import inspect
from engine.results import choice, timeline_video
from engine.results.new_files import gather_files
from engine.results.predictions import PredictedSegment, VideoPrediction
from engine.results.timeline_video import write_timeline_video
from engine.store import reading
from hsx_tui.cli import results
from tests.results.clips import number_in, numbered, write_clip

PHASES = ["unused", "切開 \0\ud800😀", "a long name " * 100]
BLUE, GREEN = (95, 175, 255), (0, 215, 135)
"""Colours 75 and 42 of xterm, which are the second and the third phase's."""
BAND = 40


def halves(path, times):
    """`times` holds each frame's, and then the end."""
    last = len(times) - 1
    spans = [(0, last // 2, PHASES[1]), (last // 2, last, PHASES[2])]
    segments = [PredictedSegment(a, b - 1, times[a], times[b], phase, 1) for a, b, phase in spans]
    return VideoPrediction(str(path), "raw", segments)


def frames_of(path):
    with av.open(str(path)) as container:
        return [(x.time, x.to_ndarray(format="rgb24")) for x in container.decode(video=0)]


def test_every_frame_keeps_its_time_upright_above_its_phase_and_the_cursor(tmp_path):
    times = np.append(np.arange(10) * 0.02, 0.2 + 0.06 * np.arange(11))
    source = write_clip(tmp_path / "in.mp4", times[:-1], turned=True)
    write_timeline_video(halves(source, times), PHASES, tmp_path / "out.mp4")
    frames = frames_of(tmp_path / "out.mp4")
    assert [time for time, _ in frames] == pytest.approx(times[:-1])
    end = inspect(source).clock.times[-1]
    for number, (time, pixels) in enumerate(frames):
        assert pixels.shape == (160 + BAND, 320, 3) and number_in(pixels[:-BAND]) == number
        assert pixels[140, 160].tolist() == pytest.approx([200, 100, 40], abs=8)
        assert pixels[-30, 2].tolist() == pytest.approx(BLUE if number < 10 else GREEN, abs=30)
        assert pixels[-3].min(axis=1).argmax() == pytest.approx(320 * time / end, abs=2)
        assert pixels[-BAND:-20, 26:].max() > 200
    strip = frames[15][1][-4]
    assert [*strip[20], *strip[300]] == pytest.approx([*BLUE, *GREEN], abs=8)


@pytest.mark.parametrize(("missing", "codec"), [("", "h264"), ("libx264", "mpeg4")])
def test_odd_sides_become_even_in_a_format_that_players_open(tmp_path, monkeypatch, missing, codec):
    times = np.arange(5) / 25
    source = write_clip(tmp_path / "in.mkv", times[:-1], sides=(33, 321))
    monkeypatch.setattr(av, "codecs_available", av.codecs_available - {missing})
    write_timeline_video(halves(source, times), PHASES, tmp_path / "out.mp4")
    with av.open(str(tmp_path / "out.mp4")) as container:
        [stream] = container.streams
        assert (stream.codec_context.name, stream.pix_fmt) == (codec, "yuv420p")
        assert (stream.height, stream.width, container.duration) == (34 + BAND, 322, 160_000)


def test_a_folder_of_frames_plays_at_the_rate_of_its_prediction(tmp_path):
    for number in range(4):
        Image.fromarray(numbered(number)).save(tmp_path / f"{number}.png")
    write_timeline_video(halves(tmp_path, np.arange(5) / 2), PHASES, tmp_path / "out.mp4")
    shown = [(time, number_in(x[:-BAND])) for time, x in frames_of(tmp_path / "out.mp4")]
    assert shown == [(0, 0), (0.5, 1), (1, 2), (1.5, 3)]


@pytest.fixture
def predict(tmp_path, monkeypatch):
    """The command, on a run whose network is made up."""
    times = np.arange(5) / 25
    for name in "ab":
        write_clip(tmp_path / "videos" / f"{name}.mp4", times[:-1])
    monkeypatch.chdir(tmp_path / "videos")
    monkeypatch.setattr(results, "locate", lambda *_: None)
    monkeypatch.setattr(reading, "load_run", lambda _: None)
    monkeypatch.setattr(results, "_predict", lambda _, files, *__: [halves(files[0], times)])

    def run(file, to, is_video=True, reads_features=False, force=False):
        chosen = SimpleNamespace(
            run="r",
            spec=SimpleNamespace(is_video=is_video, reads_features=reads_features),
            data=SimpleNamespace(classes=PHASES, pixel_range=None),
            trial=SimpleNamespace(phases=None),
            describe=str,
        )
        monkeypatch.setattr(choice, "choose", lambda *_: chosen)
        folder = tmp_path / "videos"
        results.predict("r", [folder / file], folder / to, device="cpu", force=force)
        return folder / to

    return run


def test_a_file_is_replaced_only_by_force_and_only_by_a_whole_video(predict, monkeypatch):
    with pytest.raises(BadInput, match="exists"):
        predict("a.mp4", "b.mp4")
    written = predict("a.mp4", "b.mp4", force=True)
    assert frames_of(written)[0][1].shape == (160 + BAND, 320, 3)

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    before = written.read_bytes()
    monkeypatch.setattr(timeline_video, "_timed", full_disk)
    with pytest.raises(BadInput, match="No space left"):
        predict("a.mp4", "b.mp4", force=True)
    assert written.read_bytes() == before and len(list(written.parent.iterdir())) == 2


@pytest.mark.parametrize(
    ("file", "to", "run", "cause"),
    [
        ("a.mp4", "../videos/a.mp4", {}, "is the video to predict on"),
        (".", "out.mp4", {}, "takes one video, not 2"),
        ("a.mp4", "out.avi", {}, "only as .mp4"),
        ("a.png", "out.mp4", {"is_video": False}, "learnt from images"),
        ("a.npy", "out.mp4", {"reads_features": True}, "learnt from features"),
        ("a.npy", "out.mp4", {}, "is an array of features"),
    ],
)
def test_what_cannot_become_a_video_is_refused(predict, tmp_path, file, to, run, cause):
    (tmp_path / "videos" / file).touch()
    with pytest.raises(BadInput, match=cause):
        predict(file, to, force=True, **run)


def test_a_run_on_features_takes_a_folder_of_arrays_and_no_video(tmp_path):
    for name in ("a.npy", "a.mp4"):
        (tmp_path / name).touch()
    assert gather_files([tmp_path], video=True, features=True) == [tmp_path / "a.npy"]
    with pytest.raises(BadInput, match="is a video, but this run learnt from features"):
        gather_files([tmp_path / "a.mp4"], video=True, features=True)
