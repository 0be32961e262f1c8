"""Each format, and the choices among a file's labels. The video has 300 frames at 25 fps."""

import json
from itertools import groupby, pairwise

import numpy as np
import pytest

from engine.base.errors import BadInput
from engine.data.faults import Faults
from engine.data.labels.alignment import Clock, align, fitted
from engine.data.labels.choices import LabelChoices
from engine.data.labels.folder import find_annotations, label_files
from engine.data.labels.notes import reading_notes
from engine.data.labels.vocabulary import Vocabulary, phases_in_order, read_mapping
from engine.spec.video import Phases
from tests.data.label_writers import WRITERS, array, detections, eaf, label_studio

DIG, REAR = (25, 100, "dig"), (100, 225, "rear")
HEADER = "start_frame,end_frame,phase\n"


class Lab:
    """A folder of labels, read as a study reads it."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, content):
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)

    def read(self, name, content, frames=300, fps=25, video="a", **settings):
        """Gives the video's segments as (first frame, frame after the last, phase)."""
        self.write(name, content)
        phases = Phases(**settings)
        files, choices = label_files(self.folder), LabelChoices.of(phases)
        found = find_annotations(files, [video], [video], None, "no {}".format, choices)
        clock = Clock.steady("a.mp4", frames, fps)
        annotation = fitted(found[video], clock, phases.label_fps)
        mapping = read_mapping(self.folder)
        vocabulary = Vocabulary(phases_in_order([annotation], mapping), mapping)
        labels = align(annotation, clock, vocabulary.index, phases.label_fps)
        self.phases, self.notes = vocabulary.names, " ".join(reading_notes([annotation]))
        runs = [list(run) for _, run in groupby(range(frames), labels.__getitem__)]
        return [(r[0], r[-1] + 1, self.phases[labels[r[0]]]) for r in runs if labels[r[0]] >= 0]

    def faults(self, videos):
        faults = Faults()
        find_annotations(label_files(self.folder), videos, videos, faults, "no {}".format)
        return faults.messages


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


def random_segments(random):
    cuts = random.choice(np.arange(1, 300), random.integers(1, 9), replace=False)
    phases = np.cumsum(random.integers(1, 3, len(cuts) + 1)) % 3
    bounds = pairwise([0, *sorted(cuts.tolist()), 300])
    return [(*x, ["dig", "rear up", "sniff"][p]) for x, p in zip(bounds, phases, strict=True)]


def named_a(name):
    return "a." + name.rpartition(".")[2]


@pytest.mark.parametrize("name", WRITERS)
def test_random_segments_are_read_back_from_every_format(lab, name):
    for seed in range(8):
        segments = random_segments(np.random.default_rng(seed))
        assert lab.read(named_a(name), WRITERS[name](segments)) == segments, seed


@pytest.mark.parametrize("name", WRITERS)
def test_a_damaged_file_gives_labels_or_a_message_with_its_name(lab, name):
    for seed in range(6):
        random = np.random.default_rng(seed)
        content = WRITERS[name](random_segments(random))
        content = bytearray(content.encode() if isinstance(content, str) else content)
        for place in random.integers(0, min(len(content), 1500), 2):
            content[place] = random.choice(list(b',\n"-9\t:\0[ '))
        try:
            lab.read(named_a(name), bytes(content))
        except BadInput as error:
            assert named_a(name) in str(error), seed


@pytest.mark.parametrize(
    ("text", "video", "expected"),
    [
        (
            "Observation id,Source,FPS,Subject,Behavior,Behavioral category,Behavior type,Time,"
            "Media file name,Image index\no1,player #1:a.mp4,10,,dig,,START,1.0,a.mp4,NA\n"
            "o1,player #1:a.mp4,10,,dig,,STOP,4.0,a.mp4,NA\n",
            {"fps": 10},
            [(10, 40, "dig")],
        ),
        (WRITERS["elan_header.txt"]([DIG, REAR]), {}, [DIG, REAR]),
        (
            ",background,dig,rear\n"
            + "".join(f"{n},{n < 10:d},{10 <= n < 25:d},{n >= 25:d}\n" for n in range(30)),
            {"frames": 30},
            [(0, 10, "background"), (10, 25, "dig"), (25, 30, "rear")],
        ),
        (
            "000000010\t000000100\tfit axle\t\n000000100\t000000250\tfit door\t\n",
            {},
            [(10, 100, "fit axle"), (100, 250, "fit door")],
        ),
        (
            "10 100 fit axle\n100 250 fit door\n",
            {},
            [(10, 100, "fit axle"), (100, 250, "fit door")],
        ),
        ("phase,start\ndig,0:00\nrear,0:04\n", {}, [(0, 100, "dig"), (100, 300, "rear")]),
        ("phase,start_s\ndig,1\n,4\nrear,8\n", {}, [DIG, (200, 300, "rear")]),
        ("time,phase\n" + "".join(f"{n},dig\n" for n in range(1, 7)), {}, [(25, 175, "dig")]),
        ("Begin Time\tEnd Time\tDuration\tKim\n1.0\t4.0\t3.0\tdig\n", {}, [DIG]),
        (
            "Begin Time - msec\tEnd Time - msec\tActor\n1000\t4000\tdig\n4000\t9000\trear\n",
            {},
            [DIG, REAR],
        ),
        ("Kim\t\t0.000\t1.000\t\t\nKim\t\t1.000\t4.000\tdig\t\n", {}, [DIG]),
        ("dig,rear,notes\n" + "1,0,slow\n" * 300, {}, [(0, 300, "dig")]),
        ("dig,rear\n" + "0,0\n" * 25 + "1,0\n" * 75 + "-1,-1\n" * 200, {}, [DIG]),
    ],
)
def test_a_table_gives_the_frames_that_it_means(lab, text, video, expected):
    assert lab.read("a.txt", text, **video) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("phase,start\ndig,0\nrear,4\n", "could be a frame or a second"),
        ("phase,start\ndig,0:00\nrear,0:40\n", "line 3: ends at 40 s"),
        ("phase,start\ndig,0:01\nrear,0:01\n", "line 3: starts when line 2 does"),
        ("time,phase\n0,dig\n3,dig\n7,rear\n8,rear\n", "come in pairs"),
        ("time,phase,is\n1,dig,START\n4,dig,STOP\n", "marks starts and stops"),
        (HEADER + "0,99,a\n99,199,b\n200,299,c\n", "a segment includes its end frame"),
        ("Behavior,Behavior type,Time\ndig,STOP,1\n", "line 2: is a STOP without a START"),
        ("dig,rear\n" + "1,0\n" * 299 + "2,0\n", "line 301: '2' under 'dig' is not 0 or 1"),
        ("dig,rear\n" + "1,0\n" * 100, "ends at frame 99"),
    ],
)
def test_a_table_that_is_unclear_or_wrong_is_refused(lab, text, message):
    with pytest.raises(BadInput, match=message):
        lab.read("a.csv", text)


def test_flags_beside_a_column_of_phases_are_no_one_hot_table(lab):
    rows = "".join(f"{n},{n >= 100:d},{n % 2},0\n" for n in range(300))
    assert lab.read("a.csv", "frame,phase,blurred,dark\n" + rows) == [
        (0, 100, "0"),
        (100, 300, "1"),
    ]


TWO_TRACKS = {
    "a.eaf": ("tier", eaf({"Kim": [DIG], "Lee": [REAR]})),
    "a.json": ("tier", label_studio({"Kim": [DIG], "Lee": [REAR]})),
    "a.txt": ("tier", "Kim\t\t1.000\t4.000\tdig\nLee\t\t4.000\t9.000\trear\n"),
    "a.tsv": (
        "tier",
        "Begin Time - msec\tEnd Time - msec\tKim\tLee\n1000\t4000\tdig\t\n4000\t9000\t\trear\n",
    ),
    "a-labels.csv": ("subject", "animal,start_s,end_s,phase\nKim,1,4,dig\nLee,4,9,rear\n"),
    "a.csv": (
        "subject",
        "Subject,Behavior,Behavior type,Time\n"
        "Kim,dig,START,1\nLee,rear,START,4\nKim,dig,STOP,4\nLee,rear,STOP,9\n",
    ),
}


@pytest.mark.parametrize("name", TWO_TRACKS)
def test_of_several_tiers_or_subjects_only_the_chosen_are_read(lab, name):
    track, text = TWO_TRACKS[name]
    with pytest.raises(BadInput, match=rf"several {track}s, 'Kim', 'Lee'; .* phases\.{track}"):
        lab.read(name, text)
    with pytest.raises(BadInput, match="did you mean 'Lee'"):
        lab.read(name, text, **{track: "Leee"})
    with pytest.raises(BadInput, match="did you mean 'Lee'"):
        lab.read(name, text, **{track: ["Kim", "Leee"]})
    assert lab.read(name, text, **{track: ["Kim", "Lee"]}) == [DIG, REAR]
    assert lab.read(name, text, **{track: "lee"}) == [REAR]
    assert f"the labels are those of the {track} 'Lee'" in lab.notes


def test_each_video_of_a_table_may_have_its_own_subject(lab):
    text = "video,subject,start_s,end_s,phase\na,1,1,4,dig\nb,2,4,9,rear\n"
    assert lab.read("all.csv", text) == lab.read("all.csv", text, subject=1) == [DIG]
    with pytest.raises(BadInput, match="no labels for 'a' in the subject '2'"):
        lab.read("all.csv", text, subject=2)


@pytest.mark.parametrize("header", ["start_frame,end_frame,{},{}\n", "frame,video,{},{}\n"])
@pytest.mark.parametrize("names", [("phase", "step"), ("Kim", "Lee")])
def test_of_several_columns_the_chosen_is_read(lab, header, names):
    rows = (
        "0,99,dig,slow\n100,299,dig,fast\n" if "end" in header else "0,a,dig,slow\n100,a,dig,fast\n"
    )
    text = header.format(*names) + rows
    with pytest.raises(BadInput, match=rf"'{names[0]}', '{names[1]}'.* phases\.column"):
        lab.read("a.csv", text)
    assert lab.read("a.csv", text, column=names[1]) == [(0, 100, "slow"), (100, 300, "fast")]
    assert f"those of the column '{names[1]}'" in lab.notes


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ignore": "raer"}, r"phases\.ignore: no label file has a phase 'raer'; did you mean 're"),
        ({"priority": ["dig", "raer"]}, r"phases\.priority: .* did you mean 'rear'"),
        ({"tier": "Kim"}, "no label file has a tier 'Kim'; leave the setting out"),
        ({"column": "phaze"}, "has no column 'phaze' .* did you mean 'phase'"),
    ],
)
def test_a_chosen_name_that_occurs_nowhere_is_refused(lab, settings, message):
    with pytest.raises(BadInput, match=message):
        lab.read("a.csv", HEADER + "0,99,dig\n100,299,rear\n", **settings)


def test_a_chosen_name_may_occur_only_in_a_video_that_is_left_out(lab):
    lab.write("b.csv", HEADER + "0,99,sniff\n")
    assert lab.read("a.csv", HEADER + "25,99,dig\n", ignore="sniff") == [DIG]


def test_ignored_frames_fall_to_what_overlaps_them_or_have_no_label(lab):
    text = HEADER + "25,99,dig\n50,149,Sniff\n"
    with pytest.raises(BadInput, match=r"'Sniff' overlaps 'dig'.*phases\.priority.*phases\.ignore"):
        lab.read("a.csv", text)
    assert lab.read("a.csv", text, ignore="sniff") == [DIG]
    assert (lab.phases, lab.notes) == (["dig"], "In a.csv, 'Sniff' is ignored.")


@pytest.mark.parametrize("ignore", ["idle", 0])
def test_an_array_of_ids_is_named_by_the_mapping_also_to_ignore_one(lab, ignore):
    lab.write("mapping.txt", "0 idle\n1 dig\n2 rear\n")
    content = array(np.repeat([-100, 1, 2, 0], [25, 75, 125, 75]))
    assert lab.read("a.npy", content) == [DIG, REAR, (225, 300, "idle")]
    assert lab.read("a.npy", content, ignore=ignore) == [DIG, REAR]
    assert lab.phases == ["dig", "rear"]


@pytest.mark.parametrize("seed", range(12))
def test_each_frame_falls_to_the_first_in_priority_of_the_phases_that_cover_it(lab, seed):
    random = np.random.default_rng(seed)
    order = random.permutation(["dig", "rear", "sniff"]).tolist()
    rows = [(*sorted(random.choice(300, 2, replace=False)), name) for name in order * 2]
    marks = {name: np.zeros(300, int) for name in sorted(order)}
    for first, last, name in rows:
        marks[name][first : last + 1] = 1
    frames = [next((name for name in order if marks[name][n]), None) for n in range(300)]
    in_seconds = "".join(f"{a / 25},{(b + 1) / 25},{name}\n" for a, b, name in rows)
    multi_hot = "\n".join(",".join(map(str, row)) for row in zip(*marks.values(), strict=True))
    for text in ("start_s,end_s,phase\n" + in_seconds, "dig,rear,sniff\n" + multi_hot):
        found = lab.read("a.csv", text, priority=order[:2])
        assert {n: p for a, b, p in found for n in range(a, b)} == {
            n: p for n, p in enumerate(frames) if p
        }
        assert f"settled in the order '{order[0]}', '{order[1]}'" in lab.notes


def test_phases_that_the_order_leaves_out_may_not_overlap_each_other(lab):
    with pytest.raises(BadInput, match="'rear' overlaps 'dig'"):
        lab.read("a.csv", HEADER + "0,99,dig\n50,149,rear\n0,9,sniff\n", priority="sniff")


@pytest.mark.parametrize(
    "comment", ["# fps: 10", "# FPS=10.0,,", "# Kim, frame rate: 10", "# 10 fps"]
)
def test_a_comment_gives_the_rate_at_which_a_file_counts_frames(lab, comment):
    text = f"{comment}\n{HEADER}10,39,dig\n40,89,rear\n"
    assert lab.read("a.csv", text) == [DIG, REAR]
    assert "frames count at 10 a second" in lab.notes


@pytest.mark.parametrize(
    ("comment", "settings"),
    [("# camera fps: 10", {}), ("# fps: 10", {"label_fps": 25}), ("# fps: 10", {"fps": None})],
)
def test_a_comment_on_a_rate_that_is_not_used_is_noted(lab, comment, settings):
    assert lab.read("a.csv", f"{comment}\n{HEADER}25,99,dig\n100,224,rear\n", **settings) == [
        DIG,
        REAR,
    ]
    assert "is not used" in lab.notes


def test_a_comment_is_no_frame_among_one_label_a_line(lab):
    text = "# fps: 1\n" + "dig\n" * 4 + "# checked\n" + "rear\n" * 8
    assert lab.read("a.txt", text) == [(0, 100, "dig"), (100, 300, "rear")]


def test_the_offset_of_the_video_in_elan_is_added(lab):
    media = 'MEDIA_URL="file:///lab/a.mp4" MIME_TYPE="video/mp4" TIME_ORIGIN="1000"'
    assert lab.read("session.eaf", eaf({"Kim": [(0, 75, "dig")]}, media)) == [DIG]


def referring(*values):
    annotations = "".join(
        f'<ANNOTATION><REF_ANNOTATION ANNOTATION_ID="a{90 + n}" ANNOTATION_REF="a2">'
        f"<ANNOTATION_VALUE>{value}</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>"
        for n, value in enumerate(values)
    )
    return eaf({"Kim": [DIG]}, more=f'<TIER PARENT_REF="Kim" TIER_ID="paw">{annotations}</TIER>')


def test_a_dependent_tier_has_the_times_of_its_parent(lab):
    assert lab.read("a.eaf", referring("left"), tier="paw") == [(25, 100, "left")]
    with pytest.raises(BadInput, match="has no start and end of its own"):
        lab.read("a.eaf", referring("left", "right"), tier="paw")


@pytest.mark.parametrize(("video", "key"), [("v_x1", "x1"), ("x1", "v_x1"), ("v_x1", "v_x1")])
def test_activitynet_knows_a_video_with_or_without_its_prefix(lab, video, key):
    own = {"annotations": detections([(25, 80, "dig"), (60, 100, "dig")])}
    text = json.dumps({"database": {key: own, "untested": {"annotations": []}}})
    assert lab.read("all.json", text, video=video) == [DIG]
    assert "all.json: has no segments for 'untested'" in lab.faults(["untested"])[0]


def test_of_overlapping_detections_the_surer_counts(lab):
    found = detections([(25, 225, "rear")], score=0.4) + detections([DIG], score=0.9)
    assert lab.read("all.json", json.dumps({"results": {"a": found}})) == [DIG, REAR]


UNREADABLE = {
    "a.xlsx": (b"PK\x03\x04", "reads no labels from .xlsx files"),
    "all.mat": (b"MATLAB", "reads no labels from .mat files"),
    "all.json": ('{"database": {"a": ', "not JSON"),
    "all.csv": ("video,start_s,end_s,phase\na,0,1,dig\nb,1,x,dig\n", "line 3: 'x' is not a time"),
    "a.eaf": (eaf({"Kim": [DIG]})[:-30], "is damaged"),
    "a-gt.eaf": (
        eaf({"Kim": [(0, 9, "&x;")]}).replace("\n", '\n<!DOCTYPE a [<!ENTITY x "dig">]>', 1),
        "is not a file as ELAN writes it",
    ),
    "a.npy": (array(np.array(["dig", None], object)), "pickled objects"),
    "a-gt.npy": (array(np.zeros(300))[:-9], "is damaged"),
    "a-labels.npy": (array(np.full(300, 0.5)), "holds 0.5"),
    "a-phase.npy": (array(np.zeros((300, 4))), "shaped (300, 4)"),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_a_file_that_cannot_be_read_is_named_and_not_missing(lab, name):
    content, cause = UNREADABLE[name]
    lab.write(name, content)
    first, *others = lab.faults(["a"])
    assert name in first and cause in first
    assert "no a" not in others


def test_a_broken_link_is_named(lab):
    (lab.folder / "a.csv").symlink_to(lab.folder / "gone.csv")
    [fault] = lab.faults(["a"])
    assert "a.csv: No such file" in fault


def test_a_file_of_another_kind_is_no_fault_beside_one_that_can_be_read(lab):
    lab.write("a.xlsx", b"PK")
    assert lab.read("all.csv", "video,start_s,end_s,phase\na,1,4,dig\n") == [DIG]
