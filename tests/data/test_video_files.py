"""Timestamps, orientations, fields and depths of video files, and deep frames in folders."""

import re
from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
import pytest
from PIL import Image

from engine.base.cache import silent
from engine.base.errors import BadInput
from engine.data.sources import outline, prepare
from engine.data.videos.decoding import sample
from engine.data.videos.prepared import open_videos
from engine.data.videos.video_file import inspect, scaled_frames
from engine.spec import Spec

RAMP = np.linspace(0, 1, 256).reshape(16, 16)


def write(path, frames, milliseconds=None, codec="libx264", layout="yuv420p", matrix=None, sound=0):
    with av.open(str(path), "w") as container:
        container.metadata["title"] = path.name
        stream = container.add_stream(codec, rate=25)
        stream.width, stream.height, stream.pix_fmt = frames[0].width, frames[0].height, layout
        stream.codec_context.time_base = Fraction(1, 1000)
        if matrix:
            stream.set_display_matrix(matrix)
        if sound:
            audio = container.add_stream("pcm_s16le", rate=8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), "i2"), layout="mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux(audio.encode(silence))
        for number, frame in enumerate(frames):
            frame.pts = 40 * number if milliseconds is None else int(milliseconds[number])
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def greys(count):
    return [av.VideoFrame.from_ndarray(np.full((16, 16, 3), 4 * n, np.uint8)) for n in range(count)]


def every_frame(path, size=16, pixel_range=None):
    video_file = inspect(path)
    return np.stack(
        list(scaled_frames(video_file, np.arange(video_file.clock.frames), size, pixel_range))
    )


def make_lab(root, write_one):
    """Videos a, b and c, which train, validate and test. `write_one` gets a path with no suffix."""
    for folder in ("videos", "labels", "splits"):
        (root / folder).mkdir()
    for name, split in zip("abc", ("train", "val", "test"), strict=True):
        write_one(root / "videos" / name)
        (root / "labels" / f"{name}.csv").write_text("start,end,phase\n0,1,cut\n2,3,sew\n")
        (root / "splits" / f"{split}.txt").write_text(name)
    return Spec.model_validate({"data": {"source": str(root), "size": 16}})


def write_folder(path, values):
    path.mkdir()
    for number in range(4):
        Image.fromarray(np.roll(values, number * ord(path.name))).save(path / f"{number}.tif")


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".mts"])
@pytest.mark.parametrize("seconds", [20, 3600])
def test_a_jump_in_timestamps_is_refused_with_its_place(tmp_path, suffix, seconds):
    times = 40 * np.arange(60) + 1000 * seconds * (np.arange(60) >= 30)
    path = write(tmp_path / f"a{suffix}", greys(60), times)
    with pytest.raises(BadInput, match=f"jump by {seconds:,} s after frame 29 of 60"):
        inspect(path)


def test_timestamps_that_jump_backwards_are_refused(tmp_path):
    late = write(tmp_path / "late.mts", greys(30), 3000 + 40 * np.arange(30))
    early = write(tmp_path / "early.mts", greys(30), 1000 + 40 * np.arange(30))
    (tmp_path / "joined.mts").write_bytes(late.read_bytes() + early.read_bytes())
    with pytest.raises(BadInput, match="jump backwards"):
        inspect(tmp_path / "joined.mts")


def test_a_slow_video_has_no_jumps(tmp_path):
    video_file = inspect(write(tmp_path / "lapse.mkv", greys(5), 120_000 * np.arange(5)))
    assert sample(video_file, 1 / 120).tolist() == [0, 1, 2, 3, 4]


def test_a_short_pause_is_a_still_picture_and_the_plan_says_so(tmp_path):
    times = [0, 40, 80, 3080]
    spec = make_lab(tmp_path, lambda path: write(path.with_suffix(".mkv"), greys(4), times))
    assert sample(inspect(tmp_path / "videos/a.mkv"), 25).tolist() == [0, 1, *[2] * 75, 3]
    assert "a gap of 3.0 s after frame 2" in outline(spec).notes[0]


@pytest.mark.skipif(not hasattr(av.VideoStream, "set_display_matrix"), reason="needs newer PyAV")
@pytest.mark.parametrize("first", [1, -1])
@pytest.mark.parametrize("second", [1, -1])
@pytest.mark.parametrize("turned", [False, True])
def test_each_point_is_shown_where_the_display_matrix_puts_it(tmp_path, first, second, turned):
    a, b, c, d = (0, first, second, 0) if turned else (first, 0, 0, second)
    stored = np.zeros((32, 32, 3), np.uint8)
    stored[10:14, 26:30] = 255
    x, y = 12, -4  # From the centre.
    matrix = [a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30]
    path = write(tmp_path / "a.mp4", [av.VideoFrame.from_ndarray(stored)], matrix=matrix)
    bright = np.argwhere(every_frame(path, 32)[0, ..., 0] > 128)
    assert (bright.mean(axis=0) - 15.5).tolist() == [b * x + d * y, a * x + c * y]


def golomb(number):
    return f"{number + 1:b}".zfill(2 * (number + 1).bit_length() - 1)


def unit(header, bits):
    bits += "1" + "0" * (-(len(bits) + 1) % 8)
    payload = int(bits, 2).to_bytes(len(bits) // 8)
    return b"\0\0\0\1" + bytes([header]) + re.sub(b"\0\0(?=[\0-\3])", b"\0\0\3", payload)


def field(number, bottom):
    """One uncompressed macroblock, whose brightness tells the frame's number."""
    bits = f"1{golomb(7)}100001{bottom}" + ("0" if bottom else f"{golomb(number % 2)}00")
    bits += "1" + golomb(25)
    bits += "0" * (-len(bits) % 8) + f"{16 + 8 * number:08b}" * 256 + "10000000" * 128
    return unit(0x61 if bottom else 0x65, bits)


def write_fields(path, count):
    """H.264 of 16 x 32 pixels at 25 fps with a packet for each field, as camcorders write it."""
    timing = f"00001{1:032b}{50:032b}10000"
    sequence = unit(0x67, f"{77:08b}{0:08b}{30:08b}11{golomb(2)}{golomb(1)}01100101{timing}")
    headers = sequence + unit(0x68, "1100111000111000")
    raw = path.with_suffix(".h264")
    raw.write_bytes(b"".join(headers + field(n, 0) + field(n, 1) for n in range(count)))
    with av.open(str(raw)) as source, av.open(str(path), "w") as container:
        stream = container.add_stream_from_template(source.streams.video[0])
        stream.time_base = Fraction(1, 50)
        packets = [packet for packet in source.demux() if packet.size]
        assert len(packets) == 2 * count
        for number, packet in enumerate(packets):
            packet.stream, packet.time_base = stream, Fraction(1, 50)
            packet.pts = packet.dts = number
            packet.duration = 1
            container.mux(packet)
    return path


@pytest.mark.parametrize("suffix", [".mts", ".mp4", ".mkv", ".avi"])
def test_two_fields_count_as_one_frame(tmp_path, suffix):
    path = write_fields(tmp_path / f"a{suffix}", 20)
    video_file = inspect(path)
    assert (video_file.clock.frames, video_file.fps) == (20, pytest.approx(25))
    assert video_file.clock.times == pytest.approx(np.arange(21) / 25)
    brightness = every_frame(path).mean(axis=(1, 2, 3))
    assert brightness == pytest.approx(8 * np.arange(20) * 255 / 219, abs=3)


def test_10_bit_yuv_keeps_its_standard_black_and_white(tmp_path):
    path = write(tmp_path / "a.mkv", greys(60), codec="ffv1", layout="yuv420p10le")
    assert every_frame(path).mean(axis=(1, 2, 3)) == pytest.approx(4 * np.arange(60), abs=3)


@pytest.mark.parametrize("layout", ["gray16le", "gbrp16le"])
def test_12_bit_values_in_a_16_bit_video_fill_the_range(tmp_path, layout):
    values, source = (4095 * RAMP).round().astype(np.uint16), "gray16le"
    if layout != source:
        values, source = np.dstack([values] * 3), "rgb48le"

    def write_one(path):
        frames = [av.VideoFrame.from_ndarray(values, source) for _ in range(4)]
        write(path.with_suffix(".mkv"), frames, codec="ffv1", layout=layout)

    prepared = prepare(make_lab(tmp_path, write_one), silent)
    assert prepared.info.pixel_range == (0, 4095)
    assert open_videos(prepared.entry).videos[0].frames()[0, ..., 1].ravel().tolist() == [
        *range(256)
    ]
    with pytest.raises(BadInput, match="but the training set is 8-bit"):
        every_frame(tmp_path / "videos/a.mkv")


@pytest.mark.parametrize(
    ("kind", "low", "high"), [("u2", 0, 1020), ("f4", -1, 1), ("i4", -510, 510)]
)
def test_deep_frames_are_scaled_by_the_range_of_the_training_videos(tmp_path, kind, low, high):
    def write_one(path):
        top = high * (1.25 if path.name == "c" else 1)
        write_folder(path, (low + (top - low) * RAMP + 1e-9).astype(kind))

    prepared = prepare(make_lab(tmp_path, write_one), silent)
    assert prepared.info.pixel_range == pytest.approx((low, high), rel=0.002)
    train, _, test = open_videos(prepared.entry).videos
    assert train.frames()[0, ..., 0] == pytest.approx(255 * RAMP, abs=1)
    predicted = every_frame(tmp_path / "videos/c", pixel_range=prepared.info.pixel_range)
    assert np.array_equal(predicted, test.frames())


def test_8_bit_frames_are_refused_by_a_network_that_learnt_from_deep_ones(tmp_path):
    write_folder(tmp_path / "a", (255 * RAMP).astype(np.uint8))
    with pytest.raises(BadInput, match="is 8-bit, but the training set has deeper values"):
        every_frame(tmp_path / "a", pixel_range=(0.0, 4095.0))


def test_a_folder_that_mixes_depths_is_refused(tmp_path):
    write_folder(tmp_path / "a", (255 * RAMP).astype(np.uint8))
    Image.fromarray((4095 * RAMP).astype(np.uint16)).save(tmp_path / "a/2.tif")
    with pytest.raises(BadInput, match="has both 8-bit and deep integer frames"):
        every_frame(tmp_path / "a")


def test_only_the_test_videos_and_their_labels_make_the_test_fingerprint(tmp_path):
    spec = make_lab(tmp_path, lambda path: write_folder(path, (255 * RAMP).astype(np.uint8)))
    before = prepare(spec, silent).info.test_fingerprint
    spec = spec.model_copy(update={"data": spec.data.model_copy(update={"size": 8})})
    (tmp_path / "labels/a.csv").write_text("start,end,phase\n0,0,wash\n1,1,sew\n2,3,cut\n")
    assert prepare(spec, silent).info.test_fingerprint == before
    (tmp_path / "labels/c.csv").write_text("start,end,phase\n0,2,cut\n3,3,sew\n")
    assert prepare(spec, silent).info.test_fingerprint != before


def test_a_run_of_the_first_release_keeps_the_high_bytes_of_its_frames(tmp_path):
    values = (4095 * RAMP).astype(np.uint16)
    spec = make_lab(tmp_path, lambda path: write_folder(path, values))
    earlier = prepare(spec, silent).info.model_copy(update={"test_fingerprint": ""})
    resumed = prepare(spec, silent, earlier)
    assert (resumed.info.fingerprint, resumed.info.pixel_range) == (earlier.fingerprint, None)
    assert np.array_equal(open_videos(resumed.entry).videos[0].frames()[0, ..., 0], values >> 8)


@pytest.mark.parametrize(("start", "sound", "first"), [(1500, 9, 1.5), (80, 9, 0), (1500, 0, 0)])
def test_times_count_from_the_sound_if_the_picture_starts_late(tmp_path, start, sound, first):
    path = write(tmp_path / "a.mkv", greys(50), start + 40 * np.arange(50), sound=sound)
    assert inspect(path).clock.times == pytest.approx(first + np.arange(51) / 25)
    assert sample(inspect(path), 25).tolist() == list(range(50))


def test_labels_of_a_late_picture_are_in_seconds_of_a_player_or_in_its_own_frames(tmp_path):
    times = 1500 + 40 * np.arange(50)
    spec = make_lab(tmp_path, lambda to: write(to.with_suffix(".mkv"), greys(50), times, sound=4))
    (tmp_path / "labels/a.csv").write_text("start_s,end_s,phase\n0,2.5,cut\n2.5,3.5,sew\n")
    (tmp_path / "labels/b.csv").write_text("start_frame,end_frame,phase\n0,4,cut\n5,9,sew\n")
    (tmp_path / "labels/c.csv").write_text("cut\n" * 5 + "sew\n" * 5)
    phases = spec.phases.model_copy(update={"label_fps": 5})
    index = outline(spec.model_copy(update={"phases": phases})).videos
    assert [video.labels.tolist() for video in index.videos] == [[0] * 25 + [1] * 25] * 3
    assert "whose picture starts at 1.50 s" in " ".join(index.notes)


@pytest.mark.parametrize("suffix", [".mkv", ".avi"])
def test_a_file_that_was_cut_short_is_refused(tmp_path, suffix):
    noise = np.random.default_rng(0).integers(0, 256, (125, 32, 32, 3), np.uint8)
    path = write(
        tmp_path / f"a{suffix}", list(map(av.VideoFrame.from_ndarray, noise)), codec="ffv1"
    )
    assert inspect(path).clock.frames == 125
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(BadInput, match=r"should last 5\.0 s, but is cut short at"):
        inspect(path)


def test_a_file_that_states_no_length_is_not_cut_short(tmp_path):
    with (
        (tmp_path / "a.avi").open("wb") as file,
        av.open(SimpleNamespace(write=file.write), "w", "avi") as pipe,
    ):
        stream = pipe.add_stream("ffv1", rate=25, width=16, height=16)
        for frame in [*greys(10), None]:
            pipe.mux(stream.encode(frame))
    assert inspect(tmp_path / "a.avi").clock.frames == 10


def test_a_tag_that_is_not_utf_8_does_no_harm(tmp_path):
    path = write(tmp_path / "cafe.mp4", greys(4))
    path.write_bytes(path.read_bytes().replace(b"cafe.mp4", "café.mp4".encode("latin-1")))
    assert len(every_frame(path)) == 4
