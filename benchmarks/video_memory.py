"""Peak resident memory while a set with one long video is prepared, by that video's length.

    python -m benchmarks.video_memory --minutes 1 60

The video is generated: 1280 x 720 H.264 at 25 fps. Each length is prepared in a fresh process,
into a temporary cache that needs 45 MB a minute.
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
from pathlib import Path

import av
import numpy as np

from engine.data.videos.prepared import open_videos, prepare_videos
from engine.spec import Spec

RATE = 25
LOOP_SECONDS = 4


def write_loop(path: Path) -> None:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=RATE, options={"preset": "veryfast"})
        stream.width, stream.height = 1280, 720
        blocks = np.random.default_rng(0).integers(0, 256, (9, 16, 3), dtype=np.uint8)
        picture = blocks.repeat(80, axis=0).repeat(80, axis=1)
        for number in range(RATE * LOOP_SECONDS):
            frame = av.VideoFrame.from_ndarray(np.roll(picture, 4 * number, axis=1))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def repeat(loop: Path, times: int, path: Path) -> None:
    """Copying packets is far quicker than encoding an hour."""
    with av.open(str(path), "w") as joined, av.open(str(loop)) as source:
        template = source.streams.video[0]
        stream = joined.add_stream_from_template(template)
        for turn in range(times):
            shift = turn * round(LOOP_SECONDS / template.time_base)
            source.seek(0)
            for packet in source.demux(template):
                if packet.size:
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    packet.stream = stream
                    joined.mux(packet)


def write_set(root: Path, minutes: int) -> None:
    for folder in ("videos", "labels"):
        (root / folder).mkdir()
    write_loop(root / "loop.mp4")
    for name, seconds in {"long": 60 * minutes, "short": 8, "shorter": 4}.items():
        repeat(root / "loop.mp4", seconds // LOOP_SECONDS, root / "videos" / f"{name}.mp4")
        rows = (f"{frame}\t{frame // 50 % 7}\n" for frame in range(seconds * RATE))
        (root / "labels" / f"{name}.txt").write_text("Frame\tPhase\n" + "".join(rows))


def prepare(root: Path, minutes: int) -> None:
    os.environ["HSX_CACHE"] = str(root / "cache")
    spec = Spec.model_validate({"data": {"source": str(root), "size": 224}, "phases": {"fps": 5}})
    stored = sum(video.path.stat().st_size for video in open_videos(prepare_videos(spec)).videos)
    usage = resource.getrusage(resource.RUSAGE_SELF)
    print(
        f"{minutes} min: peak {usage.ru_maxrss / 1024:.0f} MiB resident, "
        f"{stored / 2**20:,.0f} MiB of frames, {usage.ru_utime + usage.ru_stime:.0f} s of CPU"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--minutes", type=int, nargs="+", default=[1, 60])
    for minutes in parser.parse_args().minutes:
        with tempfile.TemporaryDirectory() as folder:
            # A child inherits its parent's peak, so the encoder gets a process of its own too.
            for stage in (write_set, prepare):
                context = multiprocessing.get_context("spawn")
                process = context.Process(target=stage, args=(Path(folder), minutes))
                process.start()
                process.join()


if __name__ == "__main__":
    main()
