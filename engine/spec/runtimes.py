"""The runtimes in which latency is measured, and the packages that they need."""

import shlex
import sys
from importlib.util import find_spec
from typing import Literal

from engine.base.errors import BadInput

Runtime = Literal["torch", "onnxruntime", "onnxruntime-int8"]
TORCH: Runtime = "torch"
ONNX_RUNTIME: Runtime = "onnxruntime"
INT8: Runtime = "onnxruntime-int8"
TITLES = {TORCH: "PyTorch", ONNX_RUNTIME: "ONNX Runtime", INT8: "ONNX Runtime int8"}
ONNX_PACKAGES = ("onnx", "onnxruntime", "onnxscript")
CALIBRATION_IMAGES = 256


def require_onnx(purpose: str) -> None:
    """Raise BadInput, with the command that installs them, if the extra's packages are missing."""
    if missing := [name for name in ONNX_PACKAGES if find_spec(name) is None]:
        python = shlex.quote(sys.executable)
        has_pip = find_spec("pip") is not None
        install = f"{python} -m pip install" if has_pip else f"uv pip install --python {python}"
        raise BadInput(
            f"{purpose} needs hsx's onnx extra; install it with `{install} {' '.join(missing)}`"
        )
