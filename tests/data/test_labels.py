import json

import numpy as np
import pytest

from engine.base.errors import BadInput
from engine.data.labels.alignment import Clock, align, fitted
from engine.data.labels.folder import find_annotations, label_files
from engine.data.labels.reader import read_label_file
from engine.data.labels.vocabulary import Vocabulary, phases_in_order, read_mapping

NTSC = 30000 / 1001
SEGMENTS = [(0, 19, "Video Start"), (20, 64, "Hole 1"), (65, 119, "Task End")]
EXPECTED = ["Video Start"] * 20 + ["Hole 1"] * 45 + ["Task End"] * 55
IDS = {"Video Start": 0, "Hole 1": 1, "Task End": 2}


def rows(header, row):
    return "\n".join(filter(None, [header, *(row(*segment) for segment in SEGMENTS)])) + "\n"


def seconds(frame):
    return f"{frame / NTSC:.2f}"


def studio_task(video="/data/upload/1/0a1b2c3d-a.mp4"):
    result = [
        {"value": {"ranges": [{"start": a + 1, "end": b + 1}], "timelinelabels": [phase]}}
        for a, b, phase in SEGMENTS
    ]
    guess = {"value": {"ranges": [{"start": 1, "end": 9}], "timelinelabels": ["Guess"]}}
    return {
        "id": 4,
        "data": {"video": video},
        "annotations": [{"result": result}, {"result": [guess], "was_cancelled": True}],
        "predictions": [{"result": [guess]}],
    }


FILES = {
    "frames.csv": rows("start_frame,end_frame,phase", lambda a, b, p: f"{a},{b},{p}"),
    "bare.csv": rows("start,end,phase", lambda a, b, p: f"{a},{b},{p}"),
    "remarks.csv": rows("start,end,phase,notes", lambda a, b, p: f'{a},{b},{p},"ok, 2"'),
    "timed.csv": "frame,time,phase\n"
    + "".join(f"{i},{seconds(i)},{p}\n" for i, p in enumerate(EXPECTED)),
    "headless.csv": rows("", lambda a, b, p: f"{a},{b},{p}"),
    "seconds.csv": rows("start,end,label", lambda a, b, p: f"{seconds(a)},{seconds(b + 1)},{p}"),
    "milliseconds.csv": rows(
        "Phase,Start (ms),End (ms)", lambda a, b, p: f"{p},{a * 1001 // 30},{(b + 1) * 1001 // 30}"
    ),
    "clock.tsv": rows(
        "Start\tEnd\tPhase", lambda a, b, p: f"00:00:0{seconds(a)}\t00:00:0{seconds(b + 1)}\t{p}"
    ),
    "spreadsheet.csv": "\ufeffCase 12;;\r\n;;\r\n"
    + rows(
        "START_S;END_S;PHASE",
        lambda a, b, p: f"{seconds(a)};{seconds(b + 1)}; {p} \r\n;;".replace(".", ","),
    ),
    "cholec80.txt": "Frame\tPhase\n" + "".join(f"{i}\t{p}\n" for i, p in enumerate(EXPECTED)),
    "from_one.csv": "frame,phase\n" + "".join(f"{i},{p}\n" for i, p in enumerate(EXPECTED, 1)),
    "heichole.csv": "".join(f"{i},{IDS[p]}\n" for i, p in enumerate(EXPECTED)),
    "every_fifth.csv": "frame,id\n"
    + "".join(f"{i},{IDS[EXPECTED[i]]}\n" for i in range(0, 120, 5)),
    "changes.csv": rows("frame,phase", lambda a, b, p: f"{a},{p}"),
    "ms_tcn.txt": "\n".join(EXPECTED) + "\n\n",
    "ms_tcn_ids.txt": "\n".join(str(IDS[p]) for p in EXPECTED),
    "titled_lines.txt": "Case 12\n" + "\n".join(EXPECTED),
    "jigsaws.txt": rows("", lambda a, b, p: f"{a + 1} {b + 1} {p} "),
    "boris.csv": rows(
        "Observation id,Media file name,FPS,Subject,Behavior,Behavioral category,Behavior type,"
        "Start (s),Stop (s),Duration (s),Image index start\n"
        "o1,a.mp4,29.97,,Drop,,POINT,1.000,1.000,NA,30",
        lambda a, b, p: f"o1,a.mp4,29.97,,{p},x,STATE,{a / NTSC:.3f},{(b + 1) / NTSC:.3f},1,{a}",
    ),
    "studio.json": json.dumps([studio_task()]),
    "studio_min.json": json.dumps(
        [{"videoLabels": [r["value"] for r in studio_task()["annotations"][0]["result"]]}]
    ),
}


@pytest.fixture
def phases_of(tmp_path):
    (tmp_path / "mapping.txt").write_text("".join(f"{i} {name}\n" for name, i in IDS.items()))

    def read(text, name="a.csv", frames=120, fps=NTSC, label_fps=None):
        (tmp_path / name).write_bytes(text.encode())
        clock = Clock.steady("a.mp4", frames, fps)
        [annotation] = read_label_file(tmp_path / name)
        annotation = fitted(annotation, clock, label_fps)
        mapping = read_mapping(tmp_path)
        vocabulary = Vocabulary(phases_in_order([annotation], mapping), mapping)
        labels = align(annotation, clock, vocabulary.index, label_fps)
        return [[*vocabulary.names, None][label] for label in labels]

    return read


@pytest.mark.parametrize("name", FILES)
def test_the_same_labels_in_every_format_give_the_same_frames(phases_of, name):
    assert phases_of(FILES[name], name) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        "2 3 G1\n6 6 G2\n",
        "frame,phase\n1,G1\n2,G1\n5,G2\n",
        "frame,phase\n0,\n1,G1\n2,G1\n3,\n4,\n5,G2\n",
        "\nG1\nG1\n\n\nG2\n",
    ],
)
def test_gaps_are_unlabelled(phases_of, text):
    assert phases_of(text, frames=6) == [None, "G1", "G1", None, None, "G2"]


def test_whole_numbers_that_end_with_the_video_only_as_seconds_are_seconds(phases_of):
    assert phases_of("start,end,phase\n0,1,a\n1,4,b\n", fps=30) == ["a"] * 30 + ["b"] * 90


def test_labels_may_count_frames_at_their_own_rate(phases_of):
    assert phases_of("a\nb\nb\nb\n", fps=30, label_fps=1) == ["a"] * 30 + ["b"] * 90


def test_spellings_of_a_phase_are_one_phase(phases_of):
    assert set(phases_of("hole 1\nHOLE  1\nHole 1 \n", frames=3)) == {"Hole 1"}
    assert set(phases_of("'=knot\n=knot\n", frames=2)) == {"=knot"}


def test_labels_a_frame_too_long_are_cut(phases_of):
    assert phases_of("start_frame,end_frame,phase\n0,120,a\n") == ["a"] * 120


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("start_frame,end_frame,phase\n0,50,a\n\n40,119,b\n", r"line 4: 'b' overlaps 'a' \(line 2"),
        ("start_frame,end_frame,phase\n0,9,a\n10,132,b\n", "line 3: ends at frame 132, but a.mp4"),
        ("start_s,end_s,phase\n0,9.5,a\n", r"line 2: ends at 9\.5 s"),
        ("start,end,phase\n9,3,a\n", "line 2: ends at 3, before"),
        ("start,end,phase\n0,1O,a\n", "line 2: '1O' is not"),
        ("start,end,phase\n0,119,\n", "line 2: names no phase"),
        ("start,end,phase\n0,119,cut, sew\n", "line 2: has more than 3 cells"),
        ("start,end,phase\n0,2,a\n", "line 2: 2 could be a frame or a second"),
        ("start_frame,end_frame,phase\n0,nan,a\n", "line 2: 'nan' is not a frame"),
        ("frame,phase\n0,a\n0,b\n", "line 3: frame 0 is also on line 2"),
        ("a\n" * 4, "line 4: ends at frame 3, but a.mp4 has 120"),
        ("start,end,phase\n", "no phases"),
        ("start,duration,phase\n0,119,a\n", "found no phases"),
        ("start_frame,end_frame\n0,59\n60,119\n", "found no phases"),
        (" \n", "is empty"),
    ],
)
def test_a_faulty_file_is_named_with_its_line(phases_of, text, message):
    with pytest.raises(BadInput, match=rf"a\.csv.*{message}"):
        phases_of(text)


@pytest.mark.parametrize("seed", range(100))
def test_damaged_files_give_labels_or_a_message(phases_of, seed):
    random = np.random.default_rng(seed)
    name = list(FILES)[seed % len(FILES)]
    text = list(FILES[name])
    for place in random.integers(0, len(text), 3):
        text[place] = random.choice(["", ",", "\n", '"', "-", "9e99", "\t", ":", "\0", "[", "²"])
    try:
        assert len(phases_of("".join(text), name)) == 120
    except BadInput as error:
        assert name in str(error)


def test_one_export_labels_many_videos(tmp_path):
    tasks = [studio_task(), studio_task("/data/local-files/?d=lab/b%201.mp4")]
    (tmp_path / "project-1.json").write_text(json.dumps(tasks))
    (tmp_path / "c-phase.txt").write_text(FILES["cholec80.txt"])
    videos = ["a", "b 1", "c"]
    found = find_annotations(label_files(tmp_path), videos, videos)
    assert {video: found[video].path.name for video in videos} == {
        "a": "project-1.json",
        "b 1": "project-1.json",
        "c": "c-phase.txt",
    }


def test_labels_that_count_from_another_number_than_the_mapping_are_refused(phases_of):
    with pytest.raises(BadInput, match=r"a\.csv: mapping\.txt has no id 3"):
        phases_of("1\n" * 40 + "2\n" * 40 + "3\n" * 40)
