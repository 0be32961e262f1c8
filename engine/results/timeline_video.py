"""A predicted video with its timeline, as an MP4 file. Frames pass through one at a time."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from av.video.stream import VideoStream
from numpy.typing import NDArray

from engine.base.errors import BadInput
from engine.base.files import replacing
from engine.data.pixel_range import PixelRange
from engine.data.videos.containers import decoded_frames, orientation_of
from engine.data.videos.indexing import ASSUMED_FPS
from engine.data.videos.video_file import VideoFile, inspect, scaled_frames
from engine.results.playback import shown_sides
from engine.results.predictions import VideoPrediction
from engine.results.timeline_band import TimelineBand
from engine.spec.sizes import size_of

Planes = list[NDArray[np.uint8]]
"""A picture's Y, U and V. The last two have half its height and width."""

TICK = Fraction(1, 60_000)
"""It divides the usual frame times, and MPEG-4 takes no finer one."""
NARROWEST = 320
"""A narrower video is enlarged, to leave room for the phase's name."""
ENCODERS = {"libx264": {"preset": "veryfast", "crf": "20"}, "mpeg4": {"qmin": "3", "qmax": "3"}}
"""The first one that this build of PyAV has is used."""
BT709, UNSPECIFIED = 1, 2
"""These are FFmpeg's numbers for colour matrices, primaries and transfer curves."""
HD_LINES = 720
WHITE, BLACK, GREY = 235, 16, 128


def write_timeline_video(
    prediction: VideoPrediction,
    phases: Sequence[str],
    to: Path,
    pixel_range: PixelRange | None = None,
) -> None:
    """`phases` are the run's, whose order gives the colours. `pixel_range` is for deep frames."""
    video_file = inspect(Path(prediction.file))
    count, times = video_file.clock.frames, video_file.clock.times
    if prediction.segments[-1].end_frame != count - 1:
        raise BadInput(f"{prediction.file} has changed since it was read; predict on it again")
    if times is None:
        times = np.linspace(
            0, prediction.segments[-1].end_seconds or count / ASSUMED_FPS, count + 1
        )
    sides = _output_sides(video_file)
    band = TimelineBand(prediction.segments, times, phases, sides)
    pictures = _pictures(video_file, sides, pixel_range)
    ticks = np.round(times / float(TICK)).astype(int)
    try:
        to.parent.mkdir(parents=True, exist_ok=True)
        with (
            replacing(to) as aside,
            av.open(str(aside.absolute()), "w", "mp4", {"movflags": "faststart"}) as container,
        ):
            codec = next(name for name in ENCODERS if name in av.codecs_available)
            rate = Fraction(count / (times[-1] - times[0])).limit_denominator(1001)
            stream = container.add_stream(codec, rate, ENCODERS[codec])
            assert isinstance(stream, VideoStream)
            _configure(stream, sides[0] + 2 * band.line, sides[1])
            parts = zip(ticks[:-1], pictures, _bands(band, prediction, times), strict=True)
            for tick, picture, beneath in parts:
                container.mux(_timed(stream.encode(_stacked(picture, beneath, tick)), ticks))
            container.mux(_timed(stream.encode(), ticks))
    except (OSError, av.FFmpegError) as error:
        raise BadInput(f"cannot write {to}: {error.strerror}") from None


def _output_sides(video_file: VideoFile) -> tuple[int, int]:
    height, width = shown_sides(video_file)
    scale = math.ceil(NARROWEST / width)
    return 2 * math.ceil(scale * height / 2), 2 * math.ceil(scale * width / 2)


def _configure(stream: VideoStream, height: int, width: int) -> None:
    encoder = stream.codec_context
    encoder.height, encoder.width, encoder.pix_fmt = height, width, "yuv420p"
    stream.time_base = encoder.time_base = TICK
    encoder.colorspace = encoder.color_primaries = encoder.color_trc = BT709
    encoder.color_range = ColorRange.MPEG
    encoder.thread_type = "AUTO"
    # With reordered frames, an MP4 of variable rate states a wrong length.
    encoder.max_b_frames = 0


def _timed(packets: list[av.Packet], ticks: NDArray[np.integer]) -> list[av.Packet]:
    """State how long each frame stays, or players would cut the last one short."""
    for packet in packets:
        number = ticks.searchsorted(packet.pts or 0)
        packet.duration = int(ticks[number + 1] - ticks[number])
    return packets


def _pictures(
    video_file: VideoFile, sides: tuple[int, int], pixel_range: PixelRange | None
) -> Iterator[Planes]:
    """An ordinary file stays in YUV, which spares two conversions of each frame."""
    every = np.arange(video_file.clock.frames)
    if video_file.path.is_file() and video_file.depth == "8-bit":
        return decoded_frames(
            video_file.path, len(every), every, lambda frame, scaler: _planes(frame, scaler, sides)
        )
    scaler, frames = (
        VideoReformatter(),
        scaled_frames(video_file, every, size_of(sides), pixel_range),
    )
    return (_planes(av.VideoFrame.from_ndarray(pixels), scaler, sides) for pixels in frames)


def _planes(frame: av.VideoFrame, scaler: VideoReformatter, sides: tuple[int, int]) -> Planes:
    """Scale a frame to `sides`, upright and in the colours of BT.709."""
    orientation = orientation_of(frame)
    height, width = sides[::-1] if orientation.transpose else sides
    if frame.colorspace == UNSPECIFIED and min(frame.width, frame.height) >= HD_LINES:
        frame.colorspace = BT709  # Players assume the same.
    scaled = scaler.reformat(
        frame,
        width,
        height,
        "yuv420p",
        dst_colorspace=Colorspace.ITU709,
        dst_color_range=ColorRange.MPEG,
        interpolation="BICUBIC",
    )
    planes: list[Any] = list(scaled.planes)  # PyAV's types omit that they are buffers.
    rows = (np.frombuffer(x, np.uint8).reshape(x.height, -1)[:, : x.width] for x in planes)
    return [orientation.upright(plane) for plane in rows]


def _bands(
    band: TimelineBand, prediction: VideoPrediction, times: NDArray[np.float64]
) -> Iterator[Planes]:
    """Yield the band of each frame, with a white cursor in a black frame."""
    scaler, half = VideoReformatter(), max(1, band.line // 16)
    for segment in prediction.segments:
        image = band.during(segment.phase)
        plain = _planes(av.VideoFrame.from_ndarray(np.asarray(image)), scaler, image.size[::-1])
        for seconds in times[segment.start_frame : segment.end_frame + 1]:
            middle = min(max(band.column(seconds), 2 * half), image.width - 2 * half)
            luma, *colours = (plane.copy() for plane in plain)
            luma[band.line :, middle - 2 * half : middle + 2 * half] = BLACK
            luma[band.line :, middle - half : middle + half] = WHITE
            for plane in colours:
                plane[band.line // 2 :, middle // 2 - half : middle // 2 + half] = GREY
            yield [luma, *colours]


def _stacked(upper: Planes, lower: Planes, tick: int) -> av.VideoFrame:
    parts = [part.ravel() for pair in zip(upper, lower, strict=True) for part in pair]
    frame = av.VideoFrame.from_numpy_buffer(
        np.concatenate(parts).reshape(-1, upper[0].shape[1]), "yuv420p"
    )
    frame.pts, frame.time_base = int(tick), TICK
    return frame
