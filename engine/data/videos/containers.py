"""Reading a video file with PyAV: when its frames appear, and what they show."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from engine.base.errors import BadInput
from engine.data.deep_images import DeepImage, check_pixel_count
from engine.data.orientation import Orientation
from engine.data.scaling import scaled_sides
from engine.spec.sizes import Fit, Size

if TYPE_CHECKING:
    from av import VideoFormat, VideoFrame
    from av.container import InputContainer
    from av.video.reformatter import VideoReformatter
    from av.video.stream import VideoStream

Converted = TypeVar("Converted")

# Decoders may swallow a packet at the very end of a stream.
MISSING_AT_END = 2
# A codec stores a frame after at most this many that are shown later.
MOST_REORDERED = 16
# Codecs alone may start the picture this long after the sound.
CODEC_DELAY_SECONDS = 0.25
# FFmpeg states this length when it writes to a pipe.
UNKNOWN_AVI_FRAMES = 2**30
PROGRESSIVE_FIELD_ORDERS = (0, 1)
"""These are FFmpeg's numbers for an unknown and a progressive field order."""

# A frame that stays this long, in seconds and in usual frames, is a pause.
PAUSE_SECONDS = 1
PAUSE_FRAMES = 25
# A pause past the first length is a jump. So are pauses past the second that dwarf all the rest.
JUMP_SECONDS = 60
DWARFING_SECONDS = 10
DWARFING_RATIO = 4
RETIME = "`ffmpeg -i IN -vf setpts=N/{fps:g}/TB -r {fps:g} OUT`"


@dataclass(frozen=True, eq=False)
class StreamTiming:
    times: NDArray[np.float64]
    """These are the frames' times in a player, and then the video's end."""
    fps: float
    sides: tuple[int, int]
    """These are the upright height and width."""
    grey: bool
    """This is true if the pixels have no place for colour."""
    deep: bool
    """This is true for grey or RGB values of over 8 bits, which need not fill their range."""


def read_timing(path: Path) -> StreamTiming:
    """Read the frames' times from the packets' timestamps, and decode only the first frame.

    Interlaced H.264 may give each field a packet, so its frames are counted by decoding them.
    """
    with opened_video(path) as (container, stream):
        codec = stream.codec_context
        check_pixel_count(path, codec.width, codec.height)
        layout = codec.format
        grey, deep = bool(layout and layout.name.startswith("gray")), _is_deep(layout)
        stored_sides = codec.height, codec.width
        stated_fps = float(stream.guessed_rate or stream.average_rate or 25)
        tick = float(stream.time_base or 0)
        is_h264 = stream.codec_context.name == "h264"
        stamps = _read_stamps(path, container, stream)
        sounds = [
            s.start_time * (s.time_base or 0)
            for s in container.streams.audio
            if s.start_time is not None
        ]
    if not stamps:
        raise BadInput(f"{path}: has no frames; copy or convert it again")
    if is_h264 and (frames := _frames_of_fields(path, len(stamps))):
        stamps, stated_fps = frames

    lead = 0.0
    if None in stamps or len(set(stamps)) < len(stamps):
        starts = np.arange(len(stamps)) / stated_fps
    else:
        ticks = np.array(stamps)
        starts = (np.sort(ticks) - ticks.min()) * tick
        _refuse_jumps(path, starts, ticks * tick)
        lead = ticks.min() * tick - float(min(sounds, default=np.inf))
    steady = len(starts) == 1 or abs(np.median(np.diff(starts)) * stated_fps - 1) < 0.05
    fps = stated_fps if steady else (len(starts) - 1) / starts[-1]
    times = np.append(starts, starts[-1] + 1 / fps) + (lead if lead > CODEC_DELAY_SECONDS else 0)
    return StreamTiming(times, fps, _first_sides(path) or stored_sides, grey, deep)


def pauses(times: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the seconds that each frame stays if that is unusually long, and otherwise 0."""
    gaps = np.diff(times)
    return gaps * (gaps > max(PAUSE_SECONDS, PAUSE_FRAMES * np.median(gaps)))


def decoded_frames(
    path: Path,
    count: int,
    wanted: NDArray[np.integer],
    convert: Callable[[VideoFrame, VideoReformatter], Converted],
) -> Iterator[Converted]:
    """Yield the `wanted` frames, whose numbers never fall, of a video that has `count`."""
    from av.video.reformatter import VideoReformatter

    repeats = np.bincount(wanted, minlength=count)
    scaler = VideoReformatter()
    decoded = 0
    with opened_video(path) as (container, stream):
        for decoded, frame in enumerate(_decode(container, stream), 1):
            if decoded <= count and repeats[decoded - 1]:
                yield from [convert(frame, scaler)] * repeats[decoded - 1]

        # A frame lost on the way would shift every label after it.
        if not decoded or abs(count - decoded) > MISSING_AT_END:
            raise BadInput(
                f"{path}: lists {count} frames, but {decoded} could be decoded; "
                "it is damaged or was cut between key frames, so encode it again"
            )
        if missing := repeats[decoded:].sum():
            yield from [convert(frame, scaler)] * missing


def scaled_frame(
    frame: VideoFrame, scaler: VideoReformatter, size: Size, fit: Fit
) -> NDArray[np.uint8]:
    """Return the whole frame in RGB, scaled for `size`, but not yet upright, padded or cropped."""
    height, width = scaled_sides(*_upright_sides(frame), size, fit)
    if orientation_of(frame).transpose:
        height, width = width, height
    scaled = scaler.reformat(frame, width, height, "rgb24", interpolation="AREA")
    return np.asarray(scaled.to_ndarray(), np.uint8)


def deep_frame(frame: VideoFrame, scaler: VideoReformatter) -> DeepImage:
    """Return the frame upright and at full size, with 10 to 14 bits widened to 16."""
    layout = "rgb48le" if frame.format.is_rgb else "gray16le"
    values = np.atleast_3d(scaler.reformat(frame, format=layout).to_ndarray())
    return DeepImage(orientation_of(frame).upright(values))


def orientation_of(frame: VideoFrame) -> Orientation:
    side_data: Any = frame.side_data
    matrix = side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return Orientation()
    return Orientation.of_display_matrix(np.frombuffer(bytes(matrix), np.int32).tolist())


@contextmanager
def opened_video(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    import av

    # Tags are often not UTF-8. From version 19, PyAV bears that unasked and lacks the option.
    is_strict = int(av.__version__.partition(".")[0]) < 19
    options: dict[str, Any] = {"metadata_errors": "ignore"} if is_strict else {}
    try:
        with av.open(str(path), "r", **options) as container:
            best = container.streams.best("video")
            if best is None or best.codec_context is None:
                raise BadInput(f"{path}: has no video that can be decoded; remove or convert it")
            yield container, next(s for s in container.streams.video if s.index == best.index)
    except av.FFmpegError as error:
        raise BadInput(
            f"{path}: cannot read this video ({error.strerror}); copy or convert it again"
        ) from None


def _read_stamps(path: Path, container: InputContainer, stream: VideoStream) -> list[int | None]:
    """Return the timestamps of the video's packets, and refuse a file that was cut short."""
    stamps, reached = [], 0.0
    for packet in container.demux():
        if packet.size and not packet.is_discard:
            end = max(packet.pts or 0, packet.dts or 0) + (packet.duration or 0)
            reached = max(reached, end * float(packet.time_base or 0))
            if packet.stream_index == stream.index:
                stamps.append(packet.pts)
    # Only these formats state a length and yet can be read to a cut without an error.
    stated = {
        "matroska,webm": (container.duration or 0) / 1e6,
        "avi": (stream.frames % UNKNOWN_AVI_FRAMES) * float(stream.time_base or 0),
    }.get(container.format.name, 0)
    if stamps and stated - reached > max(PAUSE_SECONDS, MISSING_AT_END * reached / len(stamps)):
        raise BadInput(
            f"{path}: should last {stated:.1f} s, but is cut short at {reached:.1f} s; copy it "
            "again, or keep what is there with `ffmpeg -i IN -c copy OUT`"
        )
    return stamps


def _first_sides(path: Path) -> tuple[int, int] | None:
    """PyAV tells only of a decoded frame how it is turned."""
    with opened_video(path) as (container, stream):
        first = next(container.decode(stream), None)
        return None if first is None else _upright_sides(first)


def _upright_sides(frame: VideoFrame) -> tuple[int, int]:
    is_turned = orientation_of(frame).transpose
    return (frame.width, frame.height) if is_turned else (frame.height, frame.width)


def _decode(container: InputContainer, stream: VideoStream) -> Iterator[VideoFrame]:
    stream.codec_context.thread_type = "AUTO"
    stream.codec_context.thread_count = 4
    return container.decode(stream)


def _is_deep(layout: VideoFormat | None) -> bool:
    """Tell whether pixels are grey or RGB of over 8 bits. YUV has a standard black and white."""
    if layout is None or not (layout.is_rgb or layout.name.startswith("gray")):
        return False
    return layout.components[0].bits > 8


def _frames_of_fields(path: Path, packets: int) -> tuple[list[int | None], float] | None:
    """Return the frames' timestamps and rate, if this H.264 video has a packet for each field."""
    with opened_video(path) as (container, stream):
        order = getattr(stream.codec_context, "field_order", 0)
        first = next(container.decode(stream), None)
        if first is None or (order in PROGRESSIVE_FIELD_ORDERS and not first.interlaced_frame):
            return None
    with opened_video(path) as (container, stream):
        stream.codec_context.options = {"skip_loop_filter": "all"}
        stamps = [frame.pts for frame in _decode(container, stream)]
        fps = float(stream.codec_context.framerate or stream.guessed_rate or 25)
    # With more than two packets to a frame, frames were lost, which decoding then reports.
    fewest = packets / 2 - MISSING_AT_END
    return (stamps, fps) if fewest <= len(stamps) < packets - MISSING_AT_END else None


def _refuse_jumps(path: Path, starts: NDArray[np.float64], stored: NDArray[np.float64]) -> None:
    """Refuse jumps in time. `starts` is sorted, and `stored` is in the packets' order."""
    if len(starts) < 2:
        return
    retime = RETIME.format(fps=round(1 / np.median(np.diff(starts)), 3))
    displaced = np.argsort(stored) - np.arange(len(stored)) > MOST_REORDERED
    long = pauses(starts)
    long[long < DWARFING_SECONDS] = 0
    if displaced.any():
        raise BadInput(
            f"{path}: its timestamps jump backwards, as when recordings are joined; "
            f"give its frames new times with {retime}"
        )
    if long.max() > JUMP_SECONDS or long.sum() > DWARFING_RATIO * (starts[-1] - long.sum()):
        raise BadInput(
            f"{path}: its timestamps jump by {long.max():,.0f} s after frame {long.argmax()} of "
            f"{len(starts)}, which may be a fault of the clock or a still picture; close the gap "
            f"with {retime}, or fill it with `ffmpeg -i IN -vf fps=RATE OUT`"
        )
