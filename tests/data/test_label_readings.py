"""Files that could be misread. The video has 300 frames at 25 fps unless a test says otherwise."""

from itertools import groupby, pairwise

import numpy as np
import pytest

from engine.base.errors import BadInput
from engine.data.labels.alignment import Clock, align, fitted
from engine.data.labels.reader import read_label_file
from engine.data.labels.vocabulary import Vocabulary, phases_in_order


@pytest.fixture
def read(tmp_path):
    """Gives each video's segments as (first frame, last frame, phase)."""

    def segments(annotation, clock, label_fps):
        annotation = fitted(annotation, clock, label_fps)
        vocabulary = Vocabulary(phases_in_order([annotation], {}), {})
        labels = align(annotation, clock, vocabulary.index, label_fps)
        runs = [list(run) for _, run in groupby(range(clock.frames), labels.__getitem__)]
        return [(r[0], r[-1], vocabulary.names[labels[r[0]]]) for r in runs if labels[r[0]] >= 0]

    def read(text, frames=300, fps=25, label_fps=None):
        (tmp_path / "a.txt").write_text(text)
        clock = Clock.steady("a.mp4", frames, fps)
        found = {
            one.video: segments(one, clock, label_fps)
            for one in read_label_file(tmp_path / "a.txt")
        }
        return found.get("", found)

    return read


def frame_rows(frames, change, header="frame,phase\n"):
    return header + "".join(f"{i},{'dig' if i < change else 'rear'}\n" for i in frames)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("0,dig", [(0, 299, "dig")]),
        ("0,dig 50,rear", [(0, 49, "dig"), (50, 299, "rear")]),
        ("0,dig 40,rear 80,dig", [(0, 39, "dig"), (40, 79, "rear"), (80, 299, "dig")]),
        ("0,dig 1,rear 90,dig", [(0, 0, "dig"), (1, 89, "rear"), (90, 299, "dig")]),
        ("20,dig 60,rear 100,", [(20, 59, "dig"), (60, 99, "rear")]),
        ("0,dig 100,dig 130,rear", [(0, 129, "dig"), (130, 299, "rear")]),
        ("0,dig 99,dig 100,rear 299,rear", [(0, 99, "dig"), (100, 299, "rear")]),
        (
            "0,dig 10,rear 20,dig 30,dig 200,rear",
            [(0, 9, "dig"), (10, 19, "rear"), (20, 199, "dig"), (200, 299, "rear")],
        ),
    ],
)
def test_a_change_of_phase_holds_until_the_next_or_the_end(read, rows, expected):
    assert read("frame,phase\n" + rows.replace(" ", "\n")) == expected


def test_a_table_of_every_nth_frame_keeps_its_gaps(read):
    frames = [*range(0, 100, 10), *range(200, 250, 10)]
    assert read(frame_rows(frames, 150)) == [(0, 99, "dig"), (200, 249, "rear")]


@pytest.mark.parametrize(
    "rows", ["10,dig 49,dig 200,rear 249,rear", "0,dig 10,dig 20,dig 200,rear", "0,a 50,a 100,b"]
)
def test_rows_that_may_be_samples_or_changes_are_refused(read, rows):
    with pytest.raises(BadInput, match="if each holds until the next"):
        read("frame,phase\n" + rows.replace(" ", "\n"))


@pytest.mark.parametrize("end", ["endFrame", "end", "stop_frame", "Last frame", "frameend"])
@pytest.mark.parametrize("start", ["frame", "Frame No"])
def test_beside_an_end_the_frame_is_a_start(read, start, end):
    text = f"label,{start},{end}\ndig,10,49\nrear,200,249\nsniff,260,279\n"
    assert read(text) == [(10, 49, "dig"), (200, 249, "rear"), (260, 279, "sniff")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("frame,duration,phase\n10,40,dig\n200,50,rear\n", "'duration' seems to say how long"),
        ("frame,n_frames,phase\n10,40,dig\n200,50,rear\n", "'n_frames' seems to say how long"),
        ("frame,fin,phase\n10,49,dig\n200,249,rear\n", "'fin' seems to say how long"),
        ("0,59\n60,119\n", "seems to say how long"),
        ("frame,phase,is\n10,dig,START\n49,dig,STOP\n", "'is' marks starts and stops"),
        ("rat,frame,phase\nA,10,dig\nA,90,rear\nB,30,dig\nB,70,rear\n", "'rat' changes where"),
        ("start end phase rank\n0 99 Hole 1 3\n", "has more than 4 cells"),
    ],
)
def test_a_column_that_would_change_the_reading_is_not_ignored(read, text, message):
    with pytest.raises(BadInput, match=message):
        read(text)


@pytest.mark.parametrize(
    ("separator", "note"),
    [
        (",", "slow; left; paw"),
        (",", "a\tb"),
        (";", "holes 1,2,3,4"),
        ("|", "a; b, c"),
        (" ", "a,b"),
    ],
)
def test_a_note_may_hold_other_separators(read, separator, note):
    rows = [["start_frame", "end_frame", "phase", "note"]]
    rows += [["0", "99", "dig", note], ["100", "299", "rear", note]]
    assert read("\n".join(map(separator.join, rows))) == [(0, 99, "dig"), (100, 299, "rear")]


@pytest.mark.parametrize("text", ["0,99,a; b\n100,299,c; d\n", "1 100 a; b\n101 300 c; d\n"])
def test_without_a_header_a_name_may_hold_other_separators(read, text):
    assert read(text) == [(0, 99, "a; b"), (100, 299, "c; d")]


@pytest.mark.parametrize("header", ["Frame,Phase\n", ""])
@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("rate", [1, 2, 5, 12.5, 15])
def test_rows_at_a_lower_rate_need_that_rate(read, header, first, rate):
    text = frame_rows(range(first, first + int(12 * rate)), first + 4 * rate, header)
    with pytest.raises(BadInput, match=r"phases\.label_fps"):
        read(text)
    assert read(text, label_fps=rate) == [(0, 99, "dig"), (100, 299, "rear")]


def test_rows_a_second_count_from_one_though_the_last_part_of_a_second_has_none(read):
    text = frame_rows(range(1, 13), 5)
    assert read(text, frames=315, label_fps=1) == [(0, 99, "dig"), (100, 299, "rear")]


def test_a_frame_table_may_label_a_part_of_the_video(read):
    assert read(frame_rows(range(200), 50)) == [(0, 49, "dig"), (50, 199, "rear")]
    assert read(frame_rows(range(12), 4) + "299,\n") == [(0, 3, "dig"), (4, 11, "rear")]


@pytest.mark.parametrize(
    "text",
    ["1 4 dig\n5 11 rear\n", "1\t4\tG1\n5\t9\tG2\n", "1-4 dig\n5-9 rear\n", "0 dig\n4 rear\n"],
)
def test_small_whole_numbers_without_a_unit_bring_a_question(read, text):
    with pytest.raises(BadInput, match="could be a frame or a second"):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        "1-100 idle \n101-300 whisk eggs \n",
        "0-99 idle\n100-299 whisk eggs\n",
        "Kitchen 3\n1 - 100\tidle\n101 - 300\twhisk eggs\n",
        "frames,phase\n1–100,idle\n101–300,whisk eggs\n",
        "1..100: idle\n101..300: whisk eggs\n",
        "0:00-0:04 idle\n0:04-0:12 whisk eggs\n",
        "0-4 idle\n4-12 whisk eggs\n",
        "00:00:00,000 --> 00:00:04,000 idle\n00:00:04,000 --> 00:00:12,000 whisk eggs\n",
    ],
)
def test_ranges_are_segments(read, text):
    assert read(text) == [(0, 99, "idle"), (100, 299, "whisk eggs")]


def test_a_name_that_looks_like_a_range_stays_a_name(read):
    assert read("1-2 pass\n" * 100 + "2-3 pass\n" * 200)[1] == (100, 299, "2-3 pass")


@pytest.mark.parametrize(
    "text",
    [
        "1\n00:00:01,000 --> 00:00:04,000\ndig\n\n2\n00:00:04,000 --> 00:00:09,000\n<i>rear</i>\n",
        "WEBVTT\n\nNOTE by Kim\n\nfirst\n00:01.000 --> 00:04.000 align:start\n<v Kim>dig\n\n"
        "NOTE unsure\n\nsecond\n00:00:04.000 --> 00:00:09.000\nrear\n",
    ],
)
def test_subtitles_are_segments(read, text):
    assert read(text) == [(25, 99, "dig"), (100, 224, "rear")]


@pytest.mark.parametrize(
    "second",
    [
        "00:00:04,000 -> 00:00:09,000\nrear",
        "00:00:04,5 --> 00:00:09,000\nrear",
        "00:00:04,000 --> 00:00:09,000\n",
        "00:00:04,000 --> 00:00:09,000\nrear\nagain",
        "00:00:09,000 --> 00:00:04,000\nrear",
    ],
)
def test_a_damaged_subtitle_is_not_skipped(read, second):
    with pytest.raises(BadInput, match=r"a\.txt"):
        read(f"1\n00:00:01,000 --> 00:00:04,000\ndig\n\n2\n{second}\n")


def boris(*events, source="a.mp4", offset=0, durations="30.000"):
    header = "Source\tTime offset (s)\tMedia duration (s)\tBehavior\tBehavior type\tStart (s)"
    rows = [
        f"player #1:{source}\t{offset}\t{durations}\t{name}\tSTATE\t{start}\t{stop}\ta.mp4"
        for name, start, stop in events
    ]
    return "\n".join([f"{header}\tStop (s)\tMedia file name", *rows])


@pytest.mark.parametrize("offset", [5, -2.5, 1_700_000_000])
def test_the_time_offset_of_boris_is_subtracted(read, offset):
    text = boris(("dig", offset + 1, offset + 4), offset=offset)
    assert read(text, fps=10) == {"a.mp4": [(10, 39, "dig")]}


def test_times_of_boris_run_on_across_the_media_of_its_first_player(read):
    events = [("dig", 3, 6), ("walk", 11, 13), ("rear", 14, 17), ("rest", 43, 44)]
    source = "a.mp4;b.mp4;c.mp4|player #2:side.mp4"
    text = boris(*events, source=source, offset=2, durations="10.000;30.000;5.000|45.000")
    assert read(text, fps=10) == {
        "a.mp4": [(10, 39, "dig"), (90, 99, "walk")],
        "b.mp4": [(0, 9, "walk"), (20, 49, "rear")],
        "c.mp4": [(10, 19, "rest")],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (boris(("dig", 1, 4), offset=5), "lies before the video"),
        (boris(("dig", 1, 4), offset="soon"), "time offset 'soon' is no number"),
        (boris(("dig", 1, 4), source="a.mp4;b.mp4", durations="NA"), "lacks their durations"),
        (
            "Observation id,Behavior,Behavior type,Start (s),Stop (s),Media file name\n"
            "o,dig,STATE,1,2,a.mp4\no,dig,STATE,3,4,b.mp4\n",
            "does not list them",
        ),
        ("Behavior,Behavior type,Time,Frame index\ndig,START,1.0,10\n", "a START without a STOP"),
    ],
)
def test_events_of_boris_that_cannot_be_placed_are_refused(read, text, message):
    with pytest.raises(BadInput, match=message):
        read(text)


@pytest.mark.parametrize("video", ["VideoID", "video_no", "videoid", "Clip", "case id", "file"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_frame_table_may_label_several_videos(read, video, order):
    rows = ["7;10;1", "8;30;1", "7;100;2", "8;150;2", "7;200;3", "8;250;3"][::order]
    assert read("\n".join([f"{video};FrameNo;Phase", *rows])) == {
        "7": [(10, 99, "1"), (100, 199, "2"), (200, 299, "3")],
        "8": [(30, 149, "1"), (150, 249, "2"), (250, 299, "3")],
    }


@pytest.mark.parametrize(("heading", "value"), [("file", "{0}.png"), ("trial", "{1}")])
def test_images_and_parts_of_a_video_are_no_videos(read, heading, value):
    rows = (f"{value.format(i, i // 50)},{i},{'ab'[i >= 100]}" for i in range(300))
    assert read("\n".join([f"{heading},frame,phase", *rows])) == [(0, 99, "a"), (100, 299, "b")]


def test_frames_whose_seconds_are_not_the_videos_are_refused(read):
    text = "start_frame,end_frame,start_s,end_s,phase\n0,59,0,4,dig\n60,179,4,12,rear\n"
    with pytest.raises(BadInput, match=r"run at 15 fps, but a\.mp4 runs at 25"):
        read(text)
    assert read(text, label_fps=15) == [(0, 99, "dig"), (100, 299, "rear")]


OTHER_TEXT = {
    "XML": '<?xml version="1.0"?>\n<annotations>\n<tag label="dig"/>\n</annotations>\n',
    "XML elements": "<label>dig</label>\n" * 20 + "<label>rear</label>\n" * 20,
    "HTML": "<html>\n<body>\n1 dig\n2 rear\n</body>\n</html>\n",
    "JSON": "[\n" + '"dig",\n' * 40 + '"rear"\n]\n',
    "JSON numbers": "[\n" + "0,\n" * 40 + "1\n]\n",
    "JSON lines": '{"label": "dig"}\n' * 40,
    "YAML": "phases:\n" + "  - dig\n" * 40,
    "YAML keys": "video: a\nphase: dig\n",
    "TOML": '[[segment]]\nphase = "dig"\n' * 20,
    "INI": "[segment]\nphase=dig\n" * 20,
    "log": "2026-01-01 10:00:00 started\n" * 40,
    "log levels": "INFO loading\nINFO loading\nWARNING slow\n",
    "numbered log": "1 INFO loading\n2 INFO done\n",
    "SubViewer": "0:00:01.000,0:00:04.000\ndig\n\n0:00:04.000,0:00:09.000\nrear\n",
    "prose": "These are the labels.\nAsk Kim about them.\n",
    "Markdown": "| phase |\n|---|\n| dig |\n| dig |\n",
    "file names": "".join(f"frame{number}.png\n" for number in range(40)),
    "names, then ranges": "dig 1-100\nrear 101-300\n",
    "names, then bounds": "dig 1 100\nrear 101 300\n",
    "names, then starts": "dig 1\nrear 101\n",
    "names and scores": "dig 0.91\ndig 0.91\ndig 0.91\nrear 0.85\n",
    "segments and scores": "1 100 dig 0.91\n101 300 rear 0.85\n",
    "a status": "200 OK\n",
    "a numbered list": "1 Open the tool.\n2 Label each frame.\n",
    "a report": "".join(f"Check {c}\n" for c in "abcdefgh") + "40 passed\n90 skipped\n",
    "frames and times": "frame,time\n0,0\n25,1\n",
    "code": "import os\nprint(os.name)\n",
    "boxes": "1 1 20 30 5 5\n2 3 21 30 5 5\n",
    "no times": "video,phase\n" + "a,dig\n" * 40,
}


@pytest.mark.parametrize("kind", OTHER_TEXT)
def test_text_in_no_known_format_is_refused_without_a_video(tmp_path, kind):
    (tmp_path / "a.txt").write_text(OTHER_TEXT[kind])
    with pytest.raises(BadInput, match=r"a\.txt"):
        read_label_file(tmp_path / "a.txt")


@pytest.mark.parametrize(
    "name", ["<bg>", "[none]", "Phase 1: Preparation", "cut, then sew", "3 knots", "-", "縫合"]
)
def test_one_label_a_line_takes_unusual_names(read, name):
    assert read(f"{name}\n" * 100 + "rest\n" * 200) == [(0, 99, name), (100, 299, "rest")]


def test_a_date_above_rows_without_a_header_is_a_title(read):
    assert read("2026-01-01 export\n1 100 a\n101 300 b\n") == [(0, 99, "a"), (100, 299, "b")]


@pytest.mark.parametrize("title", ["Case 12\nLabelled by Kim\n", "Exported 2026-01-01\n"])
def test_titles_above_one_label_a_line_are_no_frames(read, title):
    assert read(title + "dig\n" * 100 + "rear\n" * 200) == [(0, 99, "dig"), (100, 299, "rear")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("phase,start,duration\ndig,0:00,4\nrear,0:04,8\n", "durations but none of ends"),
        (
            "Begin Time\tEnd Time\tKim\tLee\n1.0\t4.0\tdig\trear\n",
            r"no column is headed 'phase'; choose one of 'Kim', 'Lee' with phases\.column",
        ),
        (",rest,dig\n0,0.9,0.1\n1,0.2,0.8\n", "numbers for each class"),
    ],
)
def test_a_table_that_lacks_a_column_is_told_which(read, text, cause):
    with pytest.raises(BadInput, match=cause):
        read(text)


def random_segments(random, step=1):
    """Segments that fill the video, with bounds on multiples of `step` and unlike neighbours."""
    cuts = random.choice(np.arange(step, 300, step), random.integers(1, 6), replace=False)
    phases = np.cumsum(random.integers(1, 3, len(cuts) + 1)) % 3
    bounds = pairwise([0, *sorted(cuts.tolist()), 300])
    names = [["dig", "rear up", "sniff"][phase] for phase in phases]
    return [(start, stop - 1, name) for (start, stop), name in zip(bounds, names, strict=True)]


@pytest.mark.parametrize("seed", range(60))
def test_any_segments_are_read_back_from_changes_samples_and_ranges(read, seed):
    random = np.random.default_rng(seed)
    step = int(random.choice([1, 5, 25, 50]))
    segments = random_segments(random, step)
    separator = random.choice(list(",;\t|"))
    changes = [(first, name) for first, _, name in segments]
    samples = [(i, name) for first, last, name in segments for i in range(first, last + 1, step)]
    for rows in (changes, samples):
        lines = [f"{frame}{separator}{name}" for frame, name in [("frame", "phase"), *rows]]
        assert read("\n".join(lines)) == segments
    assert read("".join(f"{a + 1}-{b + 1} {name}\n" for a, b, name in segments)) == segments


@pytest.mark.parametrize("seed", range(40))
def test_the_order_of_rows_and_columns_and_the_notes_change_nothing(read, seed):
    random = np.random.default_rng(seed)
    segments = random_segments(random)
    separator, *others = random.permutation(list(",;\t|"))
    rows = [[*map(str, row), "1".join(random.choice(others, 4))] for row in segments]
    table = np.array([["frame", "end", "phase", "note"], *random.permutation(rows)])
    assert read("\n".join(map(separator.join, table[:, random.permutation(4)]))) == segments


AT_10_FPS = [
    "frame,time_s,phase\n"
    + "".join(f"{i},{i / 10},{'dig' if i < 40 else 'rear'}\n" for i in range(110)),
    "start_frame,end_frame,phase,fps\n0,39,dig,10\n40,109,rear,10\n",
    "frame,phase,Frame rate\n0,dig,10\n40,rear,10\n110,,10\n",
]


@pytest.mark.parametrize("text", AT_10_FPS, ids=["times", "fps", "frame rate"])
def test_frames_that_a_column_puts_at_another_rate_need_that_rate(read, text):
    with pytest.raises(BadInput, match=r"run at 10 fps, but a\.mp4 runs at 25"):
        read(text)
    assert read(text, label_fps=10) == [(0, 99, "dig"), (100, 274, "rear")]
    assert read(text, fps=10) == [(0, 39, "dig"), (40, 109, "rear")]


def test_a_table_of_all_the_frames_may_have_the_times_of_a_fast_camera(read):
    assert read(AT_10_FPS[0], frames=110, fps=5) == [(0, 39, "dig"), (40, 109, "rear")]


@pytest.mark.parametrize("mark", ["NaN", "nan", "NA", "#N/A", "<NA>"])
def test_a_mark_for_a_missing_value_is_no_phase(read, mark):
    phases = ["dig"] * 100 + [mark] * 50 + ["None"] * 100 + [mark] * 50
    table = "frame,phase\n" + "".join(f"{i},{phase}\n" for i, phase in enumerate(phases))
    assert read(table) == read("\n".join(phases)) == [(0, 99, "dig"), (150, 249, "None")]


@pytest.mark.parametrize("header", ["frame,event\n", "frame,phase\n", ""])
@pytest.mark.parametrize(("start", "end"), [("{}_start", "{}_end"), ("Begin {}", "Stop {}")])
def test_names_that_mark_starts_and_ends_are_refused(read, header, start, end):
    rows = f"0,{start}\n99,{end}\n150,{start}\n299,{end}\n".format("dig", "dig", "rear", "rear")
    with pytest.raises(BadInput, match="marks starts and stops"):
        read(header + rows)


def test_a_procedure_may_have_phases_called_start_and_end(read):
    text = "frame,phase\n0,Task Start\n20,dig\n90,rear\n280,Task End\n"
    assert [phase for _, _, phase in read(text)] == ["Task Start", "dig", "rear", "Task End"]


@pytest.mark.parametrize("mark", ".,")
def test_milliseconds_that_may_be_grouped_in_thousands_are_refused(read, mark):
    header = "start_ms;end_ms;phase\n"
    with pytest.raises(BadInput, match="could be thousands or a fraction"):
        read(header + "0;4.000;dig\n4.000;12.000;rear\n".replace(".", mark))
    fractions = "0;400.000;dig\n400.000;12000.000;rear\n".replace(".", mark)
    assert read(header + fractions) == [(0, 9, "dig"), (10, 299, "rear")]
