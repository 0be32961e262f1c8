"""Where and with what a run ran. Nothing is taken from the environment's variables."""

import platform
import subprocess
from contextlib import suppress

from engine.system.environment import versions


def provenance() -> dict[str, str]:
    facts = {"python": platform.python_version(), "system": platform.platform(terse=True)}
    facts |= versions()
    with suppress(OSError, subprocess.SubprocessError):
        facts["git"] = subprocess.check_output(
            ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"],
            stderr=subprocess.DEVNULL,
            text=True,
            timeout=5,
        ).strip()
    return facts
