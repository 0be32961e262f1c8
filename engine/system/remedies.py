"""What to do about a GPU that cannot be used, such as which build of torch to install."""

from dataclasses import dataclass
from importlib import metadata

from engine.system.nvml import Gpu

SILENT_DRIVER = "there is an NVIDIA card, but its driver does not answer"
SILENT_DRIVER_REMEDY = (
    "see what `nvidia-smi` says; after a driver update, reboot; in Docker, add --gpus"
)


@dataclass(frozen=True)
class Build:
    """A build of torch for x86-64. It runs on any driver for its major release of CUDA."""

    cuda: tuple[int, int]
    least_driver: int
    oldest_card: tuple[int, int]
    newest_major: int
    """These two bound the compute capabilities for which it has kernels."""

    def has_kernels_for(self, capability: tuple[int, int]) -> bool:
        return self.oldest_card <= capability and capability[0] <= self.newest_major

    @property
    def command(self) -> str:
        packages = " ".join(
            f"{name}=={metadata.version(name).partition('+')[0]}"
            for name in ("torch", "torchvision")
        )
        index = f"https://download.pytorch.org/whl/cu{self.cuda[0]}{self.cuda[1]}"
        return f"`pip install --force-reinstall {packages} --index-url {index}`"


BUILDS = (Build((13, 0), 580, (7, 5), 12), Build((12, 6), 525, (5, 0), 9))
"""Newest first."""


def mismatch(gpu: Gpu, torch_cuda: str) -> str:
    """Say how the installed torch does not suit a GPU, as far as their versions alone can tell."""
    cuda = tuple(map(int, torch_cuda.split(".")[:2]))
    if gpu.driver_cuda and gpu.driver_cuda[0] < cuda[0]:
        return "its driver supports CUDA only up to {}.{}".format(*gpu.driver_cuda)
    build = next((each for each in BUILDS if each.cuda == cuda), None)
    if build and gpu.capability and not build.has_kernels_for(gpu.capability):
        return "there is no kernel image for compute capability {}.{}".format(*gpu.capability)
    return ""


def remedy(gpu: Gpu, torch_cuda: str | None, error: str = "") -> str:
    """Say how to make the GPU usable. `torch_cuda` is the installed build's release of CUDA."""
    if gpu.closed:
        return "ask the machine's administrator to open it"
    if not (gpu.capability and gpu.driver_cuda):
        return "install a torch built for the CUDA version that `nvidia-smi` shows"
    capability = "compute capability {}.{}".format(*gpu.capability)
    for_card = [build for build in BUILDS if build.has_kernels_for(gpu.capability)]
    for_both = [build for build in for_card if build.cuda[0] <= gpu.driver_cuda[0]]
    installed_major = int(torch_cuda.partition(".")[0]) if torch_cuda else None
    if not for_card:
        return f"see pytorch.org/get-started, since hsx knows no build of torch for {capability}"
    if not for_both:
        build = for_card[-1]
        update = f"update the NVIDIA driver to {build.least_driver} or later"
        return update + f", then {build.command}" * (installed_major != build.cuda[0])
    if any(x.cuda[0] == installed_major for x in for_both) and "no kernel image" not in error:
        return "see what `nvidia-smi` and `dmesg` report, since torch suits this card and driver"
    driver = "a driver for CUDA {}.{}".format(*gpu.driver_cuda)
    return f"install the torch for {capability} and {driver}: {for_both[0].command}"
