"""Converting a network to ONNX, and running it on one thread of ONNX Runtime."""

import io
import warnings
from collections.abc import Callable, Mapping

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor, nn

from engine.base.errors import describe_error
from engine.models.catalogue import random_batch
from engine.models.conversion_errors import NotConvertible

INPUT, OUTPUT, BATCH = "input", "scores", "batch"
OPSET = 20
TOLERANCE = 1e-3
"""The difference allowed from torch's logits, as a share of the largest one."""
ONLY_FATAL_ERRORS = 4
"""A level of ONNX Runtime's log. Lesser errors are raised as well, so they need no printing."""

Exporter = Callable[[nn.Module, Tensor, dict[int, str]], bytes]


def open_session(graph: bytes) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = ONLY_FATAL_ERRORS
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def logits_of(session: onnxruntime.InferenceSession, inputs: Tensor) -> Tensor:
    return torch.from_numpy(session.run(None, as_feed(inputs))[0])


def convert(model: nn.Module, example: Tensor, probe: Tensor, *, quick: bool = True) -> bytes:
    """Return a graph for any batch size, once it has given torch's logits for `probe`.

    Tracing takes a tenth of a second and `torch.export` takes seconds, but knows more operations.
    So with `quick`, the latter gets only the networks that tracing fails on.
    """
    # A temporal network takes videos of any length, too.
    axes = {0: BATCH} | ({2: "frames"} if example.ndim == 3 else {})
    if example.ndim == 3:  # An exporter reads the outer signature before a hook gives the mask.
        model = nn.Sequential(model)
    with torch.no_grad():
        expected = model.eval()(probe.clone())
    exporters: list[Exporter] = [_traced, _exported] if quick else [_exported]
    for export in exporters:
        try:
            with warnings.catch_warnings(action="ignore"):
                graph = export(model, example.clone(), axes)
            session = open_session(graph)
            found = torch.cat([logits_of(session, part) for part in (probe[:-1], probe[-1:])])
            gap = float((found - expected).abs().max())
        except Exception as error:
            cause = (
                f"{describe_error(error.__cause__ or error).rstrip('.')}. The usual causes are an "
                "operation that ONNX lacks, len(x) in place of x.size(0), and an `if` on a tensor"
            )
            continue
        if gap <= TOLERANCE * max(1.0, float(expected.abs().max())):
            return graph
        cause = f"as ONNX, it gives scores that differ from torch's by {gap:.2g}"
    raise NotConvertible(cause)


def convert_untrained(model: nn.Module, shape: list[int]) -> tuple[bytes, Tensor]:
    """Convert a network whose weights do not matter. Returns random inputs for it, too.

    Its batch norms first take the statistics of those inputs. With their initial ones a deep
    network's values fade to zero, and its equal biases merge, so it would be another graph.
    """
    inputs = random_batch(shape, 4 if len(shape) == 4 else 16)
    model.eval()
    for module in model.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.train().momentum = 1.0
    with torch.no_grad():
        model(inputs.clone())
    return convert(model, inputs[:2], inputs[:4]), inputs


def with_metadata(graph: bytes, metadata: Mapping[str, str]) -> bytes:
    model = onnx.load_from_string(graph)
    onnx.helper.set_model_props(model, dict(metadata))
    return bytes(model.SerializeToString())


def as_feed(inputs: Tensor) -> dict[str, np.ndarray]:
    return {INPUT: inputs.cpu().contiguous().numpy()}


def _traced(model: nn.Module, example: Tensor, axes: dict[int, str]) -> bytes:
    file = io.BytesIO()
    torch.onnx.export(
        model,
        (example,),
        file,  # type: ignore[arg-type]
        input_names=[INPUT],
        output_names=[OUTPUT],
        dynamic_axes={INPUT: axes, OUTPUT: axes},
        opset_version=OPSET,
        dynamo=False,
    )
    return file.getvalue()


def _exported(model: nn.Module, example: Tensor, axes: dict[int, str]) -> bytes:
    program = torch.onnx.export(
        model,
        (example,),
        input_names=[INPUT],
        output_names=[OUTPUT],
        dynamic_shapes=(axes,),
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    program.model.graph.metadata_props.clear()
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # They hold stack traces, with this machine's paths.
    return bytes(program.model_proto.SerializeToString())
