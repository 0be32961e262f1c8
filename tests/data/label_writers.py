"""Write segments, as (first frame, frame after the last, phase) at 25 fps, in every format."""

import io
import json

import numpy as np

FPS = 25


def clock(frame, mark=".", digits=3):
    return f"00:00:{frame / FPS:0{digits + 3}.{digits}f}".replace(".", mark)


def lines(header, row):
    return lambda segments: header + "".join(row(*segment) + "\n" for segment in segments)


def each_frame(segments):
    return [phase for start, stop, phase in segments for _ in range(start, stop)]


def eaf(tiers, media='MEDIA_URL="file:///lab/a.mp4" MIME_TYPE="video/mp4"', more=""):
    slots, body = "", ""
    number = 0
    for tier, segments in tiers.items():
        body += f'<TIER LINGUISTIC_TYPE_REF="default-lt" TIER_ID="{tier}">\n'
        for start, stop, phase in segments:
            number += 2
            for slot, frame in ((number, start), (number + 1, stop)):
                slots += f'<TIME_SLOT TIME_SLOT_ID="ts{slot}" TIME_VALUE="{frame * 40}"/>\n'
            body += (
                f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{number}" '
                f'TIME_SLOT_REF1="ts{number}" TIME_SLOT_REF2="ts{number + 1}">'
                f"<ANNOTATION_VALUE>{phase}</ANNOTATION_VALUE>"
                "</ALIGNABLE_ANNOTATION></ANNOTATION>\n"
            )
        body += "</TIER>\n"
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n<ANNOTATION_DOCUMENT FORMAT="3.0" VERSION="3.0" '
        'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" '
        'xsi:noNamespaceSchemaLocation="EAFv3.0.xsd">\n'
        f'<HEADER TIME_UNITS="milliseconds"><MEDIA_DESCRIPTOR {media}/></HEADER>\n'
        f"<TIME_ORDER>\n{slots}</TIME_ORDER>\n{body}{more}</ANNOTATION_DOCUMENT>\n"
    )


def one_hot(segments, header="frame,", index="{},", mark=int):
    names = ["dig", "rear up", "sniff"]
    rows = (
        index.format(frame) + ",".join(str(mark(name == phase)) for name in names)
        for frame, phase in enumerate(each_frame(segments))
    )
    return "\n".join([header + ",".join(names), *rows]) + "\n"


def array(values):
    saved = io.BytesIO()
    np.save(saved, values)
    return saved.getvalue()


def detections(segments, **more):
    return [{"segment": [a / FPS, b / FPS], "label": phase, **more} for a, b, phase in segments]


def label_studio(tiers):
    result = [
        {
            "from_name": tier,
            "value": {"ranges": [{"start": a + 1, "end": b}], "timelinelabels": [p]},
        }
        for tier, segments in tiers.items()
        for a, b, p in segments
    ]
    return json.dumps([{"data": {"video": "a.mp4"}, "annotations": [{"result": result}]}])


ASS = (
    "[Script Info]\nScriptType: v4.00+\n\n[Events]\n"
    "Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text\n"
    "Comment: 0,0:00:00.00,0:00:05.00,Default,,0,0,0,,check this\n"
)
BORIS_7 = (
    "Observation id,o1,,,,\n,,,,,\nMedia file(s),,,,,\nPlayer #1,/lab/a.mp4,,,,\n"
    "Time offset (s),2.0,,,,\n,,,,,\nTime,Media file path,FPS,Subject,Behavior,Status\n"
)
WRITERS = {
    "frames.csv": lines("start_frame,end_frame,phase\n", lambda a, b, p: f"{a},{b - 1},{p}"),
    "seconds.csv": lines("start_s,end_s,phase\n", lambda a, b, p: f"{a / FPS},{b / FPS},{p}"),
    "shared_ends.txt": lines("", lambda a, b, p: f"{a:09}\t{b:09}\t{p}\t"),
    "shared_ends.csv": lines("start_frame,end_frame,phase\n", lambda a, b, p: f"{a},{b},{p}"),
    "jigsaws.txt": lines("", lambda a, b, p: f"{a + 1} {b} {p}"),
    "ranges.txt": lines("", lambda a, b, p: f"{a + 1}-{b} {p}"),
    "starts.csv": lines("phase,start\n", lambda a, b, p: f"{p},{clock(a)}"),
    "starts_ms.csv": lines("onset_ms,label\n", lambda a, b, p: f"{a * 40},{p}"),
    "start_frames.csv": lines("start_frame,phase\n", lambda a, b, p: f"{a},{p}"),
    "chapters.txt": lines("", lambda a, b, p: f"{clock(a)} {p}"),
    "times.csv": lambda segments: (
        "time,phase\n" + "".join(f"{n / FPS},{p}\n" for n, p in enumerate(each_frame(segments)))
    ),
    "cholec80.txt": lambda segments: (
        "Frame\tPhase\n" + "".join(f"{n}\t{p}\n" for n, p in enumerate(each_frame(segments)))
    ),
    "lines.txt": lambda segments: "\n".join(each_frame(segments)),
    "one_hot.csv": one_hot,
    "one_hot_pandas.csv": lambda segments: one_hot(segments, ",", mark=bool),
    "one_hot_bare.csv": lambda segments: one_hot(segments, "", "", mark=float),
    "boris_aggregated.csv": lines(
        "Subject,Behavior,Behavior type,Start (s),Stop (s)\n",
        lambda a, b, p: f"Rat,{p},STATE,{a / FPS},{b / FPS}",
    ),
    "boris_tabular.csv": lines(
        "Observation id,Subject,Behavior,Behavior type,Time,Media file name\n"
        "o,,beep,POINT,1,a.mp4\n",
        lambda a, b, p: f"o,,{p},START,{a / FPS},a.mp4\no,,{p},STOP,{b / FPS},a.mp4",
    ),
    "boris_7.csv": lines(
        BORIS_7,
        lambda a, b, p: (
            f"{a / FPS + 2:.3f},a.mp4,25,,{p},START\n{b / FPS + 2:.3f},a.mp4,25,,{p},STOP"
        ),
    ),
    "elan_header.txt": lines(
        "Begin Time - hh:mm:ss.ms\tEnd Time - hh:mm:ss.ms\tDuration - hh:mm:ss.ms\tSurgeon\n",
        lambda a, b, p: f"{clock(a)}\t{clock(b)}\t{clock(b - a)}\t{p}",
    ),
    "elan_rows.txt": lines(
        "", lambda a, b, p: f"Surgeon\t\t{clock(a)}\t{a / FPS}\t{clock(b)}\t{b / FPS}\t{p}"
    ),
    "elan.eaf": lambda segments: eaf({"default": [], "Surgeon": segments}),
    "subtitles.srt": lines("", lambda a, b, p: f"1\n{clock(a, ',')} --> {clock(b, ',')}\n{p}\n"),
    "subtitles.vtt": lines("WEBVTT\n\n", lambda a, b, p: f"{clock(a)} --> {clock(b)}\n{p}\n"),
    "subtitles.ass": lines(
        ASS,
        lambda a, b, p: (
            f"Dialogue: 0,{clock(a, digits=2)[1:]},{clock(b, digits=2)[1:]},Default,,0,0,0,,"
            f"{{\\i1}}{p}"
        ),
    ),
    "activitynet.json": lambda segments: json.dumps(
        {"version": "1.3", "database": {"a": {"annotations": detections(segments)}}}
    ),
    "results.json": lambda segments: json.dumps({"results": {"a": detections(segments, score=1)}}),
    "label_studio.json": lambda segments: label_studio({"phases": segments}),
    "strings.npy": lambda segments: array(each_frame(segments)),
}
