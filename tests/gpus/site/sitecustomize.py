"""Python runs this as it starts. It puts the made-up GPUs into each module as that is imported."""

import sys
from importlib.machinery import PathFinder

from tests.gpus import cuda, driver

PATCHES = {
    "pynvml": driver.patch_nvml,
    "engine.system.devices": lambda x: setattr(x, "torch_cuda_version", lambda: driver.TORCH_CUDA),
    "engine.system.environment": cuda.patch_environment,
    "engine.system.proof": cuda.patch_proof,
    "engine.training.step": cuda.patch_step,
    "engine.training.trial": cuda.patch_trial,
}


class PatchingFinder:
    def find_spec(self, name, path, target=None):
        if name not in PATCHES:
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_patch(module):
            execute(module)
            PATCHES[name](module)

        spec.loader.exec_module = execute_and_patch
        return spec


sys.meta_path.insert(0, PatchingFinder())
