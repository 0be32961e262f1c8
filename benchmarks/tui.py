"""How quickly the terminal interface starts and answers, and how much of a core it takes.

It drives the installed `hsx-tui` in a pseudo-terminal of 160 x 45, over made-up records.
"""

import argparse
import fcntl
import math
import os
import pty
import random
import select
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from engine.records.events import LossesSeen, Progressed
from engine.records.network import Network
from engine.records.run import Epoch, Progress, Run, Trial, Variant
from engine.spec import Spec, Train
from engine.spec.sections import BASELINE
from engine.store.folder import RunFolder
from engine.store.journal import Journal, write_database

COLUMNS, LINES = 160, 45
HSX_TUI = str(Path(sys.executable).with_name("hsx-tui"))
EMPTY_APP = """
from textual.app import App
from textual.widgets import Static

class Empty(App):
    def compose(self):
        yield Static("ready")

Empty().run()
"""
EPOCHS = 20
SECONDS_BETWEEN_REPORTS = 0.5
"""As often as a real trial reports its loss."""

Times = tuple[float, float]
"""Wall-clock and CPU seconds."""


class Terminal:
    def __init__(self, *command: str | Path) -> None:
        self._master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", LINES, COLUMNS, 0, 0))
        self._since = time.perf_counter(), 0.0
        self._process = subprocess.Popen(
            command,
            stdin=slave,
            stdout=slave,
            stderr=slave,
            env=os.environ | {"TERM": "xterm-256color"},
        )
        os.close(slave)

    def cpu_seconds(self) -> float:
        times = psutil.Process(self._process.pid).cpu_times()
        return times.user + times.system

    def press(self, keys: str) -> None:
        self._since = time.perf_counter(), self.cpu_seconds()
        os.write(self._master, keys.encode())

    def until(self, text: str) -> Times:
        """From the start, or from the last key, until `text` is drawn."""
        seen = b""
        while text.encode() not in seen:
            if not select.select([self._master], [], [], 120)[0]:
                raise TimeoutError(f"'{text}' never appeared")
            seen = seen[-100:] + os.read(self._master, 1 << 16)
        return time.perf_counter() - self._since[0], self.cpu_seconds() - self._since[1]

    def share_of_a_core(self, seconds: float) -> float:
        before, end = self.cpu_seconds(), time.perf_counter() + seconds
        while (left := end - time.perf_counter()) > 0:
            if select.select([self._master], [], [], left)[0]:
                os.read(self._master, 1 << 16)
        return (self.cpu_seconds() - before) / seconds

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        os.close(self._master)


def made_up_study(variants: int, seeds: int, points: int, share_done: float = 1.0) -> Run:
    noise = random.Random(0)
    names = [BASELINE, *(f"hardswish@stage{number}" for number in range(1, variants))]
    at = [round(EPOCHS * (step + 1) / points, 5) for step in range(int(points * share_done))]
    epochs = [
        Epoch(number=n, train_loss=1 / n, val_loss=1 / n, val_score=95 - 50 / n, seconds=1)
        for n in range(1, int(EPOCHS * share_done) + 1)
    ]
    trials = [
        Trial(
            id=f"v{number}-s{seed}",
            variant=name,
            seed=seed,
            planned_epochs=EPOCHS,
            status="finished" if share_done == 1 else "running",
            loss_at=at,
            losses=[_loss(place, noise) for place in at],
            epochs=epochs,
        )
        for number, name in enumerate(names)
        for seed in range(seeds)
    ]
    return Run(
        id="",
        created=time.time(),
        status="finished" if share_done == 1 else "running",
        spec=Spec(name="made-up", seeds=seeds),
        variants={
            name: Variant(name=name, network=Network(model="resnet18"), train=Train())
            for name in names
        },
        trials={trial.id: trial for trial in trials},
    )


def _loss(epoch: float, noise: random.Random) -> float:
    return round((0.1 + 2 * math.exp(-epoch / 4)) * noise.lognormvariate(0, 0.2), 5)


def stored(root: Path, run: Run, copies: int = 1) -> Path:
    """Makes `root` hold this many copies of the run: r0, r1, ..."""
    (root / "r0").mkdir(parents=True)
    first = RunFolder(root / "r0")
    write_database(first, run)
    for number in range(1, copies):
        (root / f"r{number}").mkdir()
        (root / f"r{number}" / first.database.name).hardlink_to(first.database)
    return root


@contextmanager
def streaming(folder: RunFolder) -> Iterator[None]:
    """Stands in for a coordinator whose trials all report at the real rate."""
    lock, over, noise = folder.claim(), threading.Event(), random.Random(1)

    def report(journal: Journal) -> None:
        while not over.wait(SECONDS_BETWEEN_REPORTS):
            for trial in journal.run.trials.values():
                at = trial.loss_at[-1] + 0.05
                journal.record(LossesSeen(trial=trial.id, at=[at], losses=[_loss(at, noise)]))
            progress = Progress(fraction=at / EPOCHS, seconds_left=round(10 * (EPOCHS - at)))
            journal.record(Progressed(status="running", progress=progress))

    with closing(Journal(folder)) as journal:
        thread = threading.Thread(target=report, args=[journal])
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()
            os.close(lock)


def start_times(scratch: Path, repeats: int) -> None:
    small = made_up_study(variants=4, seeds=2, points=10)
    few, many = stored(scratch / "few", small, 5), stored(scratch / "many", small, 10_000)
    long = stored(scratch / "long", made_up_study(variants=4, seeds=2, points=125_000))
    wide = stored(scratch / "wide", made_up_study(variants=25, seeds=100, points=400))
    cases = {
        "empty Textual app": ([sys.executable, "-c", EMPTY_APP], "ready"),
        "first frame": ([HSX_TUI, "--runs", few], "help"),
        "5 runs listed": ([HSX_TUI, "--runs", few], "made-up"),
        "10,000 runs listed": ([HSX_TUI, "--runs", many], "made-up"),
        "1,000,000 points in 8 trials": ([HSX_TUI, "--runs", long, "r0"], "Training loss"),
        "1,000,000 points in 2,500 trials": ([HSX_TUI, "--runs", wide, "r0"], "Training loss"),
    }
    times: dict[str, list[Times]] = {name: [] for name in cases}
    for _ in range(1 + repeats):
        for name, (command, text) in cases.items():
            with closing(Terminal(*command)) as terminal:
                times[name].append(terminal.until(text))
    for name, (_, *warm) in times.items():  # The first round builds the indexes.
        _print_medians(name, warm)
    _print_medians("10,000 runs, index lost", times["10,000 runs listed"][:1])


def loads(scratch: Path, seconds: float) -> None:
    small = made_up_study(variants=4, seeds=2, points=400)
    idle = {
        "idle, list of 10,000 runs": (["--runs", scratch / "many"], "made-up"),
        "idle, a finished run": (["--runs", stored(scratch / "past", small), "r0"], "Training"),
    }
    for name, (arguments, text) in idle.items():
        with closing(Terminal(HSX_TUI, *arguments)) as terminal:
            terminal.until(text)
            terminal.share_of_a_core(3)
            print(f"{name:36}{terminal.share_of_a_core(seconds):8.1%} of a core")

    root = stored(scratch / "live", made_up_study(variants=4, seeds=2, points=400, share_done=0.4))
    command = (HSX_TUI, "--runs", root, "r0")
    with streaming(RunFolder(root / "r0")), closing(Terminal(*command)) as terminal:
        terminal.until("Training loss")
        terminal.press("m")  # All eight curves, rather than four means.
        terminal.share_of_a_core(3)
        print(f"{'eight trials streaming':36}{terminal.share_of_a_core(seconds):8.1%} of a core")
        answers = []
        for title in ("Validation loss", "Training loss") * 20:
            terminal.press("v")
            answers.append(terminal.until(title))
            terminal.share_of_a_core(0.23)
        _print_medians("a key that redraws a chart", answers)
        print(f"{'the slowest of these':36}{1000 * max(answers)[0]:8.0f} ms")


def list_keys(scratch: Path) -> None:
    """Time a key in the list of 10,000 runs, at every stage of the preview that it sets off."""
    with closing(Terminal(HSX_TUI, "--runs", scratch / "many")) as terminal:
        terminal.until("made-up")
        answers = []
        for number in range(40):
            terminal.press("j")
            answers.append(terminal.until("▌"))
            terminal.share_of_a_core(0.14 + 0.005 * (number % 8))
        _print_medians("a key in the list, with previews", answers)
        print(f"{'the slowest of these':36}{1000 * max(answers)[0]:8.0f} ms")
        terminal.press("o")
        _print_medians("10,000 runs sorted by name", [terminal.until("name↑")])


def _print_medians(name: str, times: list[Times]) -> None:
    wall, cpu = (1000 * statistics.median(column) for column in zip(*times, strict=True))
    print(f"{name:36}{wall:8.0f} ms {cpu:8.0f} ms of CPU", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="starts of each kind")
    parser.add_argument("--seconds", type=float, default=30, help="for each share of a core")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        start_times(Path(scratch), arguments.repeats)
        list_keys(Path(scratch))
        loads(Path(scratch), arguments.seconds)


if __name__ == "__main__":
    main()
