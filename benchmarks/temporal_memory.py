"""Peak resident memory of a worker that trains a temporal network on many long videos.

    python -m benchmarks.temporal_memory [--videos 80] [--frames 2000] [--features 2048]

The features are random, and lie in a temporary folder and again in a temporary cache.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

PHASES = 7


def write_set(root: Path, videos: int, frames: int, features: int) -> None:
    random = np.random.default_rng(0)
    for folder in ("features", "groundTruth"):
        (root / folder).mkdir()
    labels = "\n".join(f"phase{frame * PHASES // frames}" for frame in range(frames))
    for number in range(videos):
        np.save(root / f"features/{number}.npy", random.random((features, frames), np.float32))
        (root / f"groundTruth/{number}.txt").write_text(labels)


def peaks_while_running(command: list[str], cache: Path) -> dict[str, float]:
    """The high-water mark in MiB of each kind of process that works for the command."""
    environment = os.environ | {"HSX_CACHE": str(cache)}
    started = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    peaks = {"coordinator": 0.0, "worker": 0.0}
    while started.poll() is None:
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                kinds = [kind for kind in peaks if f"engine.runner.{kind}" in process.cmdline()]
                if kinds and process.environ().get("HSX_CACHE") == str(cache):
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    for mark in re.findall(r"VmHWM:\s*(\d+)", status):
                        peaks[kinds[0]] = max(peaks[kinds[0]], int(mark) / 1024)
        time.sleep(0.5)
    if started.returncode:
        raise SystemExit(started.returncode)
    return peaks


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.temporal_memory", description=__doc__)
    for name, default in {"videos": 80, "frames": 2000, "features": 2048, "epochs": 10}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (root := Path(scratch, "set")).mkdir()
        write_set(root, given.videos, given.frames, given.features)
        settings = f"data.source={root}", "model.name=tcn", f"train.epochs={given.epochs}"
        command = [str(Path(sys.executable).with_name("hsx")), "run", "default", "--headless"]
        command += [f"--runs={scratch}/runs", *(f"--set={x}" for x in (*settings, "seeds=1"))]
        for kind, peak in peaks_while_running(command, Path(scratch, "cache")).items():
            print(f"{kind}: peak {peak:,.0f} MiB resident")


if __name__ == "__main__":
    main()
