"""What decides a trial's numbers besides its config: the software, and the kind of device."""

import hashlib
import os
import platform
import site
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from engine.base.cache import content_digest
from engine.system.devices import Gpu, cpu_name, torch_cuda_version

PACKAGES = ("hsx", "torch", "torchvision", "pytorchvideo", "timm", "numpy")
_KERNEL_PACKAGES = ("numba", "triton")


def versions(packages: tuple[str, ...] = PACKAGES) -> dict[str, str]:
    """The version of each of these packages that is installed."""
    found = {}
    for package in packages:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def environment(gpu: Gpu | None, *, users_code: bool) -> str:
    """A digest that is equal where a config gives the same trial.

    The user's code may import any package, so with `users_code` all installed ones count.
    """
    facts = [_software(users_code), gpu.name if gpu else _processor()]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:20]


@cache
def _software(with_all_packages: bool) -> list[object]:
    # A checkout keeps its version number while its code changes.
    source = content_digest(sorted(Path(__file__).parents[1].rglob("*.py")))
    # Libraries add to `sys.path` as they are imported, so it differs between hsx's processes.
    own = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    folders = [*site.getsitepackages(), site.getusersitepackages(), *filter(None, own)]
    folders *= with_all_packages
    installed = sorted({x.name for folder in folders for x in Path(folder).glob("*.dist-info")})
    libraries = versions(PACKAGES + _KERNEL_PACKAGES)
    return [platform.python_version(), source, libraries, torch_cuda_version(), installed]


@cache
def _processor() -> list[str]:
    """Virtual machines of one name differ in their instructions, which choose the precision."""
    with suppress(OSError, StopIteration), Path("/proc/cpuinfo").open() as lines:
        flags = next(line for line in lines if line.startswith(("flags", "Features"))).split()
        return [
            cpu_name(),
            *sorted(x for x in flags if x.startswith(("avx", "amx", "bf16", "sve"))),
        ]
    return [cpu_name()]
