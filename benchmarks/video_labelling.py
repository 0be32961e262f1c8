"""CPU time to label a whole video with each head, and for one training step with each.

    python -m benchmarks.video_labelling VIDEO --size 64

`stock` is pytorchvideo's X3D-M as it comes, given one clip for each frame. All three run on one
thread in fp32, batched alike, taking turns. Time does not depend on the weights' values.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import torch
from torch import nn

from engine.accelerate import rewrite
from engine.data.videos.decoding import FRAMES, decode_videos
from engine.data.videos.prepared import MEAN, STD
from engine.data.videos.video_file import inspect
from engine.models.x3d import build_x3d, create_x3d
from engine.records.data import DataInfo
from engine.spec.video import Head
from engine.training.augment import Preprocessor
from engine.training.clip_layout import ClipLayout, label_video
from engine.training.clips import classifier

PHASES = 10
CLIP_LENGTH = 16
CPU = torch.device("cpu")


def median_seconds(tasks: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The first round warms up and is not counted."""
    seconds: dict[str, list[float]] = {name: [] for name in tasks}
    for _ in range(rounds + 1):
        for name, task in tasks.items():
            started = time.process_time()
            task()
            seconds[name].append(time.process_time() - started)
    return {name: median(times[1:]) for name, times in seconds.items()}


def as_in_a_trial(head: Head, example: torch.Tensor) -> nn.Module:
    network = build_x3d("x3d_m", PHASES, head).to(memory_format=torch.channels_last_3d)
    rewrite(network, example)
    return network


def backward_pass(network: nn.Module, clips: torch.Tensor) -> None:
    network.train()(clips).logsumexp(dim=1).mean().backward()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("video", type=Path)
    parser.add_argument("--size", type=int, default=64)
    parser.add_argument("--stride", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(1)

    video_file = inspect(options.video)
    [entry] = decode_videos([video_file], video_file.fps, options.size)
    frames = np.load(entry / FRAMES, mmap_mode="r")
    pixels = Preprocessor(DataInfo.model_construct(mean=MEAN, std=STD), CPU)
    clips = pixels.plain(torch.from_numpy(np.stack([frames[:CLIP_LENGTH]] * 4)))
    networks = {head: as_in_a_trial(head, clips) for head in ("frame", "clip")}
    steps = {head: partial(backward_pass, network, clips) for head, network in networks.items()}
    for head, seconds in median_seconds(steps, 3 * options.rounds).items():
        print(f"forward and backward, 4 clips, {head} head: {1000 * seconds:.0f} ms")

    networks["stock"] = create_x3d(
        input_clip_length=CLIP_LENGTH, input_crop_size=options.size, model_num_class=PHASES
    ).to(memory_format=torch.channels_last_3d)
    tasks = {}
    for name, network in networks.items():
        layout = ClipLayout("frame" if name == "frame" else "clip", CLIP_LENGTH, options.stride)
        tasks[name] = partial(label_video, classifier(network.eval(), pixels, CPU), frames, layout)
    with torch.no_grad():
        seconds = median_seconds(tasks, options.rounds)
    for name, taken in seconds.items():
        print(
            f"labelling {len(frames)} frames, {name}: {taken:.2f} s, "
            f"{len(frames) / taken:.0f} frames/s, {taken / seconds['frame']:.1f} x the frame head"
        )


if __name__ == "__main__":
    main()
