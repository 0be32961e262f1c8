"""Finding and ending the coordinator of a run.

No process id is stored, since it could name another process later or on another machine. A run's
coordinator is the one on this machine that has the run's own lock file open.
"""

from contextlib import suppress
from pathlib import Path

import psutil


def wake_coordinator(lock: Path) -> None:
    """Let the coordinator continue if a signal has stopped it."""
    for coordinator in _coordinators(lock):
        with suppress(psutil.Error):
            coordinator.resume()


def kill_coordinator(lock: Path) -> None:
    """Kill the coordinator and every process that it has started."""
    for coordinator in _coordinators(lock):
        with suppress(psutil.Error):
            for process in [coordinator, *coordinator.children(recursive=True)]:
                with suppress(psutil.Error):
                    process.kill()


def _coordinators(lock: Path) -> list[psutil.Process]:
    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError, ValueError, IndexError):
            process = psutil.Process(pid)
            words = process.cmdline()
            if "--lock" in words and _has_open(process, words[words.index("--lock") + 1], lock):
                found.append(process)
    return found


def _has_open(process: psutil.Process, descriptor: str, lock: Path) -> bool:
    # In a container, the same path can name another file.
    link = Path(f"/proc/{process.pid}/fd/{descriptor}")
    if link.exists() and not link.samefile(lock):
        return False
    # A copy made of hard links has the same lock file, but in another folder.
    paths = [Path(file.path) for file in process.open_files() if file.fd == int(descriptor)]
    return any(path.name == lock.name and path.parent.samefile(lock.parent) for path in paths)
