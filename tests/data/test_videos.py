"""Frame n of these videos shows n in binary, as eight stripes."""

import shutil
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from engine.base.errors import BadInput
from engine.data.videos import decoding
from engine.data.videos.indexing import index_videos
from engine.data.videos.prepared import open_videos, prepare_videos
from engine.data.videos.video_file import inspect, scaled_frames
from engine.spec import Spec

FRAMES = 120


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HSX_CACHE", str(tmp_path / "cache"))


def stripes(number, blue=0):
    picture = np.zeros((32, 64, 3), np.uint8)
    picture[:] = 230 * np.unpackbits(np.uint8(number)).repeat(8)[:, None]
    picture[0, 0, 2] = blue
    return picture


def numbers_in(frames):
    return np.packbits(frames[:, 8, 2::4, 1] > 115, axis=1)[:, 0].astype(int)


def write_video(path, rate=30, milliseconds=None, rotation=0):
    with av.open(str(path), "w") as container:
        container.metadata["title"] = path.name
        stream = container.add_stream("mpeg4" if path.suffix == ".avi" else "libx264", rate=rate)
        stream.width, stream.height, stream.bit_rate = 64, 32, 500_000
        if rotation:
            stream.set_display_rotation(rotation)
        if milliseconds is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        for number in range(FRAMES):
            frame = av.VideoFrame.from_ndarray(stripes(number))
            frame.pts = number if milliseconds is None else int(milliseconds[number])
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def write_frames(folder):
    folder.mkdir()
    for number in range(FRAMES):
        Image.fromarray(stripes(number, ord(folder.name))).save(folder / f"frame{number}.png")


@pytest.fixture
def lab(tmp_path):
    """Makes a set of three videos whose phase changes every seven frames."""

    def make(suffix=".mp4", times=None, **video):
        for folder in ("videos", "labels"):
            (tmp_path / folder).mkdir()
        starts = range(0, FRAMES, 7)
        if times is None:
            lines = [f"{a},{min(a + 7, FRAMES) - 1},{a // 7}" for a in starts]
        else:
            lines = [f"{times[a]:.3f},{times[min(a + 7, FRAMES)]:.3f},{a // 7}" for a in starts]
        for name in "abc":
            path = tmp_path / "videos" / f"{name}{suffix}"
            write_video(path, **video) if suffix else write_frames(path)
            (tmp_path / "labels" / f"{name}.csv").write_text("\n".join(["start,end,phase", *lines]))
        return tmp_path

    return make


def spec_for(root, **phases):
    return Spec.model_validate({"data": {"source": str(root), "size": 32}, "phases": phases})


def prepared(root, **phases):
    return open_videos(prepare_videos(spec_for(root, **phases)))


def assert_aligned(root, times, rates, **phases):
    for fps in rates:
        video = prepared(root, fps=fps, **phases).videos[0]
        shown = numbers_in(video.frames())
        assert video.labels.tolist() == (shown // 7).tolist()
        ticks = np.arange(len(shown)) / fps
        assert (times[shown] - 0.011 <= ticks).all() and (ticks < times[shown + 1]).all()
        assert len(shown) == pytest.approx(times[-1] * fps, abs=1.5)


@pytest.mark.parametrize("suffix", [".mp4", ".avi", ".mov", ".mkv"])
@pytest.mark.parametrize("rate", [25, Fraction(30000, 1001)], ids=["25", "29.97"])
def test_labels_stay_on_their_frames_at_any_rate(lab, suffix, rate):
    times = np.arange(FRAMES + 1) / float(rate)
    root = lab(suffix, None if rate == 25 else times, rate=rate)
    assert_aligned(root, times, [1, 7.5, 30])
    assert numbers_in(prepared(root).videos[0].frames()).tolist() == list(range(FRAMES))


@pytest.mark.parametrize("in_seconds", [False, True])
def test_labels_stay_on_their_frames_at_a_variable_rate(lab, in_seconds):
    milliseconds = np.cumsum([0] + [20] * 50 + [100] * 30 + [40] * 40)
    times = milliseconds / 1000
    root = lab(".mp4", times if in_seconds else None, milliseconds=milliseconds + 500)
    assert_aligned(root, times, [2, 10, 25])


def test_a_folder_of_frames_is_read_in_numeric_order(lab):
    root = lab("")
    assert numbers_in(prepared(root).videos[0].frames()).tolist() == list(range(FRAMES))
    assert_aligned(root, np.arange(FRAMES + 1) / 24, [5], folder_fps=24)


@pytest.mark.skipif(not hasattr(av.VideoStream, "set_display_rotation"), reason="needs newer PyAV")
def test_rotation_metadata_is_honoured(tmp_path):
    write_video(tmp_path / "phone.mp4", rotation=-90)
    [picture] = scaled_frames(inspect(tmp_path / "phone.mp4"), np.array([15]), 32)
    # A clockwise quarter turn takes the bright right half to the bottom.
    assert picture[:14].mean() < 20 and picture[18:].mean() > 200


def test_new_labels_change_the_fingerprint_but_need_no_decoding(lab, monkeypatch):
    root = lab()
    before = prepared(root)
    monkeypatch.delattr(decoding, "scaled_frames")
    (root / "labels" / "a.csv").write_text("start,end,phase\n0,119,0\n")
    after = prepared(root)
    assert set(after.videos[0].labels) == {0}
    assert after.fingerprint != before.fingerprint


def test_a_prepared_folder_stands_alone(lab, tmp_path):
    shipped = shutil.copytree(prepare_videos(spec_for(lab())), tmp_path / "elsewhere")
    shutil.rmtree(tmp_path / "cache")
    videos = open_videos(shipped).videos
    assert sorted(video.split for video in videos) == ["test", "train", "val"]
    assert videos[0].frames().shape == (FRAMES, 32, 32, 3)


def test_an_index_counts_what_decoding_gives_without_decoding(lab, tmp_path):
    root = lab()
    video_index = index_videos(spec_for(root, fps=15))
    assert not (tmp_path / "cache" / "video-frames").exists()
    assert video_index.frames_by_phase("train") == [4, 3] * 8 + [4, 0, 0]


def write_splits(root, **lists):
    (root / "splits").mkdir()
    for split, text in lists.items():
        (root / "splits" / f"{split}.txt").write_text(text)


def test_split_lists_may_give_file_names_or_paths(lab):
    root = lab()
    write_splits(root, train="C.mp4\r\n\r\n", val="# held out\nvideos/a.mp4", test="b")
    videos = index_videos(spec_for(root)).videos
    assert [video.split for video in videos] == ["val", "test", "train"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda root: write_splits(root, train="a\nb", test="c\na"), r"line 1: 'a' is also in"),
        (lambda root: write_splits(root, test="d"), r"test\.txt line 1: there is no video 'd'"),
        (lambda root: (root / "labels/b.csv").unlink(), r"b\.mp4: no label file"),
        (lambda root: (root / "videos/b.mp4").write_text("?"), r"b\.mp4: cannot read"),
        (lambda root: (root / "videos/b.mp4").unlink(), "none of its 2 videos is left"),
        (lambda root: shutil.copy(root / "videos/a.mp4", root / "videos/b.mp4"), "a copy of 'a'"),
    ],
)
def test_a_faulty_folder_is_refused_with_the_cause(lab, spoil, message):
    root = lab()
    spoil(root)
    with pytest.raises(BadInput, match=message):
        prepared(root)


def test_needle_is_synthetic_and_passes_through_its_ten_phases_in_order():
    spec = Spec.model_validate({"data": {"source": "needle", "size": 8}, "phases": {"fps": 2}})
    videos = open_videos(prepare_videos(spec))
    assert videos.synthetic and videos.phases[2] == "Hole 1"
    for video in videos.videos:
        assert len(video.frames()) == len(video.labels)
        assert list(dict.fromkeys(video.labels)) == list(range(10))
    assert len({len(video.labels) for video in videos.videos}) > 10
