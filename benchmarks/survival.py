"""Kills real runs at random moments, and crowds a machine with runs. Exits with 1 on any loss.

python -m benchmarks.survival [--kills 100] [--crowd 20]
"""

import argparse
import json
import os
import pty
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from engine.records.run import Outcome
from engine.store.folder import RunFolder
from engine.store.reading import Follower, load_run

BIN = Path(sys.executable).parent
SMALL_NETWORK = """
[model]
name = "small"
genomes.small = [
    { type = "Conv", filters = 8 },
    { type = "Dropout", rate = 0.1 },
    { type = "Conv", filters = 16, stride = 2 },
]
"""
SPECS = {
    "images": 'seeds = 4\nreuse = false\ntrain.epochs = 40\nswap.to = "gelu"\n' + SMALL_NETWORK,
    "video": """
        seeds = 2
        reuse = false
        data = { source = "needle", size = 16 }
        model.name = "x3d_xs"
        train = { epochs = 5, batch_size = 4 }
        swap = { to = "hardswish", cells = "middle/a" }
        phases = { fps = 1, clip_length = 4, clips_per_epoch = 16, windows = [1, 4] }
    """,
    "search": """
        kind = "search"
        train.epochs = 9
        search = { population = 6, generations = 6, epochs = 6, max_flops = 300_000 }
    """,
}


def hsx(*arguments: object) -> str:
    command = [str(BIN / "hsx"), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def require(condition: object, otherwise: str) -> None:
    if not condition:
        sys.exit(f"FAILED: {otherwise}")


def outcomes(folder: RunFolder) -> dict[str, Outcome]:
    """Reading them also proves that the record is whole and strict JSON."""
    json.loads(folder.database.read_bytes(), parse_constant=sys.exit)
    return {name: each.outcome for name, each in load_run(folder).trials.items() if each.outcome}


def scores(folder: RunFolder) -> dict[str, Any]:
    return {
        name: (
            trial.outcome and trial.outcome.model_dump(exclude={"train_seconds"}),
            [epoch.model_dump(exclude={"seconds"}) for epoch in trial.epochs],
            trial.losses,
            trial.phases,
        )
        for name, trial in load_run(folder).trials.items()
    }


def processes(module: str) -> list[psutil.Process]:
    """Those of this script's runs, known by their cache."""
    found = []
    for process in psutil.process_iter(["cmdline"]):
        with suppress(psutil.Error):
            is_ours = process.environ().get("HSX_CACHE") == os.environ["HSX_CACHE"]
            if is_ours and any(word.startswith(module) for word in process.info["cmdline"] or []):
                found.append(process)
    return found


def require_no_process_left() -> None:
    deadline = time.monotonic() + 10
    while (left := processes("engine.runner.")) and time.monotonic() < deadline:
        time.sleep(0.1)
    require(not left, f"processes were left behind: {left}")


def wait_for_a_random_moment(folder: RunFolder, chance: random.Random) -> None:
    """One in five falls in the start-up; the others soon after training is under way."""
    if chance.random() < 0.2:
        time.sleep(chance.uniform(0, 3))
        return
    follower, started = Follower(folder), False
    while follower.run.live and not started:
        started = any(event.event == "start" for event in follower.poll())
        time.sleep(0.02)
    time.sleep(chance.uniform(0, 2.5))


def batter(spec: Path, root: Path, kills: int, chance: random.Random) -> tuple[RunFolder, Counter]:
    """Run the spec to its end, with up to `kills` kills on the way."""
    folder, dealt = RunFolder(root / hsx("run", spec, "--detach")), Counter[str]()
    while True:
        wait_for_a_random_moment(folder, chance)
        before = outcomes(folder)
        kind = chance.choice(["worker", "coordinator"])
        victims = processes(f"engine.runner.{kind}") if dealt.total() < kills else []
        with suppress(psutil.NoSuchProcess, IndexError):
            chance.choice(victims).kill()
            dealt[kind] += 1
        time.sleep(0.2)
        require(before.items() <= outcomes(folder).items(), f"{folder.id} lost a finished trial")
        run = load_run(folder)
        if not run.live:
            require_no_process_left()
            gave_up = any(trial.status == "failed" for trial in run.trials.values())
            if run.status == "finished" and not (gave_up and run.spec.kind == "study"):
                return folder, dealt
            require(run.status != "failed", f"{folder.id} failed: {run.error}")
            hsx("resume", folder.id, "--detach")


def survive(name: str, spec: Path, root: Path, kills: int, chance: random.Random) -> None:
    calm, _ = batter(spec, root, 0, chance)
    dealt, runs = Counter[str](), 0
    while dealt.total() < kills:
        folder, more = batter(spec, root, kills - dealt.total(), chance)
        dealt, runs = dealt + more, runs + 1
        if name == "search":  # Its latencies are measured, so no two searches are the same.
            generations = [len(load_run(each).generations) for each in (folder, calm)]
            require(len(set(generations)) == 1, f"{folder.id} lost generations")
            statuses = {each.status for each in load_run(folder).candidates.values()}
            require("queued" not in statuses, f"{folder.id} lost a candidate")
        else:
            require(scores(folder) == scores(calm), f"{folder.id} differs from {calm.id}")
        events = map(json.loads, folder.events.read_bytes().splitlines())
        ends = Counter(each["trial"] for each in events if each.get("outcome"))
        require(max(ends.values()) == 1, f"{folder.id} trained something twice")
    print(f"{name}: {dict(dealt)} killed over {runs} runs; nothing lost", flush=True)


def crowd(spec: Path, root: Path, count: int) -> None:
    ours, theirs = pty.openpty()
    tui = subprocess.Popen(
        [BIN / "hsx-tui", "--runs", root], stdin=theirs, stdout=theirs, stderr=theirs
    )
    screen = bytearray()

    def read_screen() -> None:
        with suppress(OSError):
            while chunk := os.read(ours, 65536):
                screen.extend(chunk)

    threading.Thread(target=read_screen, daemon=True).start()
    small = ["--set", "seeds=1", "--set", "train.epochs=3", "--set", "swap.to=", "--runs", root]
    command = [BIN / "hsx", "run", spec, *small, "--headless"]
    quiet: Any = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    submitted = [subprocess.Popen(command, **quiet) for _ in range(count)]
    require(all(process.wait() == 0 for process in submitted), "a run of the crowd failed")
    statuses = [row["status"] for row in json.loads(hsx("ls", "--json", "--runs", root))]
    require(statuses == ["finished"] * count, f"the crowd is listed as {statuses}")
    require(tui.poll() is None and b"finished" in screen, "the interface did not keep up")
    os.write(ours, b"q")
    require(tui.wait(30) == 0, "the interface did not quit cleanly")
    require_no_process_left()
    print(f"crowd: {count} runs at once all finished and are listed; no process is left")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--crowd", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance = random.Random(options.seed)
    scratch = Path(tempfile.mkdtemp(prefix="hsx-survival-"))
    print(f"working in {scratch}", flush=True)
    os.environ |= {"HSX_CACHE": str(scratch / "cache"), "HSX_RUNS": str(scratch / "runs")}
    os.environ |= {"HSX_LOCKS": str(scratch / "locks"), "HSX_CHECKPOINT_SECONDS": "0"}
    for number, (name, text) in enumerate(SPECS.items()):
        (scratch / f"{name}.toml").write_text(f'device = "cpu"\n{text}')
        if kills := len(range(number, options.kills, len(SPECS))):
            survive(name, scratch / f"{name}.toml", scratch / "runs", kills, chance)
    if options.crowd:
        crowd(scratch / "images.toml", scratch / "crowd", options.crowd)


if __name__ == "__main__":
    main()
