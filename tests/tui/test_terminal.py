"""The installed command, in a pseudo-terminal."""

import os
import pty
import re
import select
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from engine.store.folder import RunFolder

HSX_TUI = Path(sys.executable).with_name("hsx-tui")


class Terminal:
    def __init__(self, *arguments, **variables):
        self.master, slave = pty.openpty()
        variables = {"TERM": "xterm-256color", "COLUMNS": "80", "LINES": "24"} | variables
        self.process = subprocess.Popen(
            [HSX_TUI, *arguments],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            env=os.environ | variables,
            start_new_session=True,
        )
        os.close(slave)

    def until(self, text):
        seen, deadline = b"", time.monotonic() + 120
        while text.encode() not in seen:
            left = deadline - time.monotonic()
            assert left > 0 and select.select([self.master], [], [], left)[0], seen[-2000:]
            seen += os.read(self.master, 1 << 16)
        return seen.decode(errors="replace")

    def press(self, keys):
        os.write(self.master, keys.encode())


@contextmanager
def terminal(*arguments, **variables):
    opened = Terminal(*arguments, **variables)
    try:
        yield opened
    finally:
        opened.process.kill()
        opened.process.wait()
        with suppress(OSError):
            os.close(opened.master)


def test_training_outlives_the_interface_however_that_ends(runs, tiny_study):
    long_study = tiny_study.read_text().replace("epochs = 3", "epochs = 100_000")
    Path("long.toml").write_text(f"workers = 1\n{long_study}")
    with terminal() as first:
        first.until("No runs yet")
        first.press("n")
        first.until("Basics")
        first.press("\x0f")
        first.until("Load a preset")
        first.press("long.toml\r")
        first.until("100,000 epochs")
        first.press("\x12")
        first.until("Training loss")
        libraries = [part.path for part in psutil.Process(first.process.pid).memory_maps()]
        assert not any("libtorch" in path for path in libraries)
        os.killpg(first.process.pid, signal.SIGKILL)
    [folder] = [RunFolder(path.parent) for path in runs.glob("*/db.json")]

    with terminal("last") as second:
        second.until("Training loss")
        os.close(second.master)  # No SIGHUP is sent: this is not its controlling terminal.
        assert second.process.wait(timeout=60) != 0

    with terminal("last") as third:
        third.until("running")
        third.press("\x11")
        third.until("\x1b[?1049l")  # It leaves the alternate screen.
        assert third.process.wait(timeout=60) == 0
    assert folder.is_alive()


def test_no_color_means_no_colour(records):
    with terminal(records.phases().id, NO_COLOR="1") as plain:
        drawn = plain.until("smoothed ")
    codes = {int(n) for found in re.findall(r"\x1b\[([\d;]+)m", drawn) for n in found.split(";")}
    assert codes <= {0, 1, 2, 3, 4, 7, 39, 49}
