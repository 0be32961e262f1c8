import av
import numpy as np
import pytest

from engine.base.errors import BadInput
from engine.data.faults import SHOWN
from engine.data.videos.indexing import index_videos
from engine.spec import Spec

GOOD = "start_frame,end_frame,phase\n0,9,dig\n10,49,rear\n"


@pytest.fixture
def video_index(tmp_path):
    """Indexes videos of 50 frames at 25 fps, with the given files beside or in place of them."""

    def video_index(videos, files):
        for folder in ("videos", "labels", "splits"):
            (tmp_path / folder).mkdir()
        for name in videos:
            with av.open(str(tmp_path / f"videos/{name}.mp4"), "w") as container:
                stream = container.add_stream("mpeg4", rate=25, width=16, height=16)
                for _ in range(50):
                    frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
                    container.mux(stream.encode(frame))
                container.mux(stream.encode())
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        return index_videos(Spec.model_validate({"data": {"source": str(tmp_path)}}))

    return video_index


def faults_of(video_index, videos, files):
    with pytest.raises(BadInput) as raised:
        video_index(videos, files)
    return str(raised.value).split("\n")


def test_every_faulty_label_file_and_video_is_reported_at_once(video_index):
    files = {
        "labels/a.csv": GOOD.replace("49", "4g"),
        "labels/b.csv": GOOD.replace("49", "99"),
        "labels/c.xml": "<annotations/>",
        "labels/e.csv": "",
        "videos/e.mp4": "?",
        "labels/f.csv": GOOD,
    }
    expected = ["a.csv line 3", "e.csv: is empty", "c.xml: hsx reads no", "d.mp4: no label file"]
    expected += ["e.mp4: cannot read", "b.csv line 3: ends at frame 99"]
    lines = faults_of(video_index, "abcdf", files)
    assert all(part in line for part, line in zip(expected, lines, strict=True))


def test_a_long_list_of_faults_is_cut(video_index):
    lines = faults_of(
        video_index, "abc", {"splits/train.txt": "".join(f"x{i}\n" for i in range(50))}
    )
    assert len(lines) == SHOWN + 1
    assert lines[-1].startswith(f"and {50 - SHOWN} more")


def test_one_frame_table_labels_every_video_and_the_plan_says_how(video_index):
    table = "VideoID;FrameNo;Phase\n7;5;1\n7;20;2\n8;0;1\n8;25;2\n9;0;2\n"
    found = video_index("789", {"labels/annotations.csv": table, "labels/notes.txt": "Ask Kim."})
    counts = [[np.sum(video.labels == phase) for phase in (0, 1)] for video in found.videos]
    assert counts == [[15, 30], [25, 25], [0, 50]]
    assert found.notes[0].startswith("In annotations.csv, each row starts a phase")


def test_two_exports_of_one_video_are_refused(video_index):
    table = "video,frame,phase\na,0,dig\nb,0,dig\nc,0,rear\n"
    lines = faults_of(video_index, "abc", {"labels/kim.csv": table, "labels/lee.csv": table})
    assert "lee.csv: labels 'a', as" in lines[0]


def test_subtitles_label_only_a_video_without_another_label_file(video_index):
    cue = "1\n00:00:00,000 --> 00:00:02,000\ndig\n"
    files = {"a.csv": GOOD, "a.en.srt": cue, "b.srt": cue, "c.csv": GOOD}
    found = video_index("abc", {f"labels/{name}": text for name, text in files.items()})
    formats = [video.label_format for video in found.videos]
    assert formats == ["segment table in frames", "subtitles in seconds", formats[0]]
