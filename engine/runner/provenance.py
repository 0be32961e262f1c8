"""Where and with what a run ran. Nothing is taken from the environment's variables."""

import platform
import subprocess
from contextlib import suppress
from importlib import metadata

PACKAGES = ("hsx", "torch", "torchvision", "pytorchvideo", "timm", "numpy")


def provenance() -> dict[str, str]:
    facts = {"python": platform.python_version(), "system": platform.platform(terse=True)}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            facts[package] = metadata.version(package)
    with suppress(OSError, subprocess.SubprocessError):
        facts["git"] = subprocess.check_output(
            ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"],
            stderr=subprocess.DEVNULL,
            text=True,
            timeout=5,
        ).strip()
    return facts
