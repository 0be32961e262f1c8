"""A trained network as ONNX, handed out only if onnxruntime computes the same as torch."""

import numpy as np
import torch

from engine.base.errors import BadInput, describe_error
from engine.results.choice import Choice
from engine.results.trained import Trained

TOLERANCE = 1e-3
"""The difference allowed from torch's logits, as a share of the largest one."""


def to_onnx(choice: Choice) -> bytes:
    try:
        import onnx
        import onnxruntime
        import onnxscript  # noqa: F401 - torch's exporter needs it
    except ImportError:
        raise BadInput("ONNX export needs more packages: install hsx with its onnx extra") from None
    onnxruntime.disable_telemetry_events()
    trained = Trained(choice)
    example, probe = _inputs(trained)
    # A temporal network takes videos of any length, too.
    axes = {0: "batch"} | ({2: "frames"} if example.ndim == 3 else {})
    with torch.no_grad():
        expected = trained.module(probe).numpy()
    try:
        program = torch.onnx.export(
            trained.module,
            (example,),
            input_names=["input"],
            output_names=["scores"],
            dynamic_shapes=(axes,),
            dynamo=True,
            verbose=False,
        )
        assert program is not None
        program.model.graph.metadata_props.clear()
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()  # They hold stack traces, with this machine's paths.
        model = program.model_proto
        onnx.helper.set_model_props(model, choice.metadata())
        content: bytes = model.SerializeToString()
        session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        parts = [session.run(None, {"input": part.numpy()})[0] for part in (probe[:3], probe[3:])]
        found = np.concatenate(parts)
    except Exception as error:
        raise BadInput(
            f"{choice.describe()} cannot be written as ONNX "
            f"({describe_error(error.__cause__ or error)}). If its code says len(x), which fixes "
            "the batch size, write x.size(0); or else export it to a .safetensors file"
        ) from error
    gap = float(np.abs(found - expected).max())
    if not gap <= TOLERANCE * max(1.0, float(np.abs(expected).max())):
        raise BadInput(
            f"as ONNX, {choice.describe()} gives scores that differ from torch's by {gap:.2g}, so "
            "nothing was written; export it to a .safetensors file instead"
        )
    return content


def _inputs(trained: Trained) -> tuple[torch.Tensor, torch.Tensor]:
    """The input to export with, and one of other sizes to check with."""
    random = np.random.default_rng(0)
    if len(trained.shape) == 2:
        features, frames = trained.shape
        shapes = (2, features, frames), (4, features, frames // 3)
        example, probe = (torch.tensor(random.standard_normal(x, np.float32)) for x in shapes)
        return example, probe
    pixels = random.integers(0, 256, (6, *trained.shape[1:], 3), dtype=np.uint8)
    return trained.normalise(pixels[:2]), trained.normalise(pixels[2:])
