"""Static quantisation of an ONNX graph to int8, by ONNX Runtime's own quantiser."""

import logging
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static
from onnxruntime.quantization.quant_utils import add_pre_process_metadata
from torch import Tensor

from engine.base.errors import describe_error
from engine.models.conversion_errors import NotConvertible
from engine.models.onnx_graph import ONLY_FATAL_ERRORS, as_feed, logits_of, open_session


class _Batches(CalibrationDataReader):
    def __init__(self, batches: Iterable[Tensor]) -> None:
        self._feeds = map(as_feed, batches)

    def get_next(self) -> Any:
        return next(self._feeds, None)


def quantise(graph: bytes, calibration: Iterable[Tensor]) -> bytes:
    """Weights get a scale for each channel, and each map the range that it has on `calibration`."""
    with tempfile.TemporaryDirectory() as scratch, _without_advice():
        simplified, quantised = Path(scratch, "float.onnx"), Path(scratch, "int8.onnx")
        batches = iter(calibration)
        first = next(batches)
        try:
            quantize_static(
                _simplified(graph, simplified),
                quantised,
                _Batches(chain([first], batches)),
                per_channel=True,
                activation_type=QuantType.QUInt8,
                weight_type=QuantType.QInt8,
            )
            content = quantised.read_bytes()
            logits_of(open_session(content), first[:1])
        except (OSError, MemoryError):
            raise
        except Exception as error:
            raise NotConvertible(f"in int8 it raises {describe_error(error)}") from error
    return content


@contextmanager
def _without_advice() -> Iterator[None]:
    """The quantiser warns of each norm that has one scale for all of its channels."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def _simplified(graph: bytes, file: Path) -> onnx.ModelProto:
    """Fold constants and norms first, since nothing can be folded across a quantiser."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = ONLY_FATAL_ERRORS
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(file)
    onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    model = onnx.load(file)
    add_pre_process_metadata(model)
    return model
