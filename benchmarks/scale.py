"""CPU time and peak memory of hsx's own bookkeeping, at the usual size and at ten times that.

python -m benchmarks.scale [runs] [candidates] [videos]

The search's trainings are replaced by made-up scores, so that only the coordinator is measured.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HSX = str(Path(sys.executable).with_name("hsx"))


def measure(what: str, *command: object) -> tuple[str, float, float]:
    """CPU seconds and peak megabytes of a command."""
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{what} failed")
    return what, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def in_child(what: str, function: str, *arguments: object) -> tuple[str, float, float]:
    call = f"from benchmarks.scale import *; {function}(*{tuple(map(str, arguments))!r})"
    return measure(what, sys.executable, "-c", call)


def runs(folder: Path, count: int) -> list[tuple[str, float, float]]:
    in_child("making a run", "conduct", folder, "demo")
    content = (folder / "played/db.json").read_bytes()
    for number in range(count - 1):
        (folder / f"r{number}").mkdir()
        (folder / f"r{number}/db.json").write_bytes(content)
    listing = (HSX, "ls", "--runs", folder)
    return [measure("ls, index lost", *listing), measure("ls", *listing)]


def candidates(folder: Path, count: int) -> list[tuple[str, float, float]]:
    settings = (f"search.generations={count // 10}", "search.screening_epochs=0")
    return [
        in_child("coordinator", "conduct", folder, "demo-search", *settings),
        measure("show", HSX, "show", "last", "--runs", folder),
    ]


def videos(folder: Path, count: int) -> list[tuple[str, float, float]]:
    in_child("making videos", "write_videos", folder, count)
    return [
        in_child("decoding", "prepare_videos", folder),
        in_child("cached start", "prepare_videos", folder),
        in_child("sweep over all", "sweep", count),
    ]


def conduct(root: str, preset: str, *assignments: str) -> None:
    from engine.experiments.plan import make_plan
    from engine.records.events import TrialEnded
    from engine.records.run import Outcome, Run
    from engine.runner.coordinator import Coordinator
    from engine.runner.pool import JobEnded
    from engine.spec.reading import load_spec
    from engine.store.folder import RunFolder
    from engine.store.journal import write_database

    chance, messages = random.Random(0), []

    class PlayedPool:
        def submit(self, job) -> None:
            score = chance.uniform(50, 100)
            measured = {
                key: chance.uniform(1, 2) for key in ("latency_ms", "memory_mb", "robustness")
            }
            outcome = Outcome(
                test={"accuracy": score},
                val={"accuracy": score},
                best_epoch=1,
                train_seconds=1,
                params=1,
                measured=measured,
            )
            if job.id != "latency":
                messages.append(TrialEnded(trial=job.id, status="finished", outcome=outcome))
            messages.append(JobEnded(job.id))

        def poll(self, timeout: float) -> list:
            return [messages.pop(0) for _ in range(len(messages))]

        def has_room(self) -> bool:
            return not messages

        def describe(self) -> str:
            return "none"

        def arrange(self, most_at_once: int) -> None: ...

        def close(self) -> None: ...

    class Played(Coordinator):
        def _open_pool(self):
            return PlayedPool()

    plan = make_plan(load_spec(preset, assignments))
    folder = RunFolder(Path(root, "played"))
    folder.path.mkdir(parents=True)
    variants = {variant.name: variant for variant in plan.variants}
    write_database(
        folder, Run(id=folder.id, created=time.time(), spec=plan.spec, variants=variants)
    )
    coordinator = Played(folder, None, None)
    coordinator.conduct()
    assert coordinator._run.status == "finished", coordinator._run.error


def write_videos(root: str, count: str) -> None:
    import av
    import numpy as np

    for part in ("videos", "labels"):
        Path(root, part).mkdir(parents=True)
    for number in range(int(count)):
        pixels = np.random.default_rng(number).integers(0, 256, (64, 64, 3), dtype=np.uint8)
        with av.open(f"{root}/videos/{number}.mp4", "w") as container:
            stream = container.add_stream("mpeg4", rate=25, width=64, height=64)
            for _ in range(200):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
            container.mux(stream.encode())
        Path(root, f"labels/{number}.csv").write_text("start,end,phase\n0,99,a\n100,199,b\n")


def prepare_videos(root: str) -> None:
    from engine.base.cache import silent
    from engine.data.sources import prepare
    from engine.spec.reading import build_spec

    prepare(build_spec({"data": {"source": root}}), silent)


def sweep(count: str) -> None:
    import numpy as np

    from engine.phases import sweep as sweeping
    from engine.phases.decoders import candidates as decoders
    from engine.phases.probabilities import TrialProbabilities, VideoProbabilities
    from engine.phases.viterbi import learn_transitions

    truth = np.arange(1000) // 100
    noise = np.random.default_rng(0).dirichlet(np.ones(10), (int(count), 1000))
    predicted = [
        VideoProbabilities(
            str(n), "test" if n % 2 else "val", 0.8 * each + 0.2 * np.eye(10)[truth], truth
        )
        for n, each in enumerate(noise)
    ]
    trial = TrialProbabilities(
        list("abcdefghij"), 1, None, learn_transitions([truth], 10), predicted
    )
    sweeping.sweep(trial, decoders([2, 4, 8, 16, 32, 64, 128]))


def main() -> None:
    usual = {runs: 1000, candidates: 500, videos: 50}
    for job, count in usual.items():
        if sys.argv[1:] and job.__name__ not in sys.argv[1:]:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            os.environ |= {"HSX_CACHE": f"{scratch}/cache", "OPENBLAS_NUM_THREADS": "1"}
            os.environ["HSX_LOCKS"] = f"{scratch}/locks"
            small, large = (job(Path(scratch, str(n)), n) for n in (count, 10 * count))
        for (what, seconds, memory), (_, more_seconds, more_memory) in zip(
            small, large, strict=True
        ):
            print(
                f"{count:,} -> {10 * count:,} {job.__name__}, {what}: "
                f"{seconds:.2f} -> {more_seconds:.2f} s ({more_seconds / seconds:.1f}x), "
                f"{memory:.0f} -> {more_memory:.0f} MB ({more_memory / memory:.1f}x)",
                flush=True,
            )


if __name__ == "__main__":
    main()
