"""NumPy's `.npy` files, and those among them that hold one label for each frame."""

import sys
from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap
from numpy.typing import NDArray

from engine.base import limits
from engine.base.errors import BadInput
from engine.data.labels.annotation import NO_PHASE, Annotation, Span

_WAY_OUT = "save an integer or a string for each frame with numpy.save"


def open_array(path: Path) -> NDArray:
    """Map the array into memory. An array of objects is a pickle, and is never loaded."""
    try:
        return open_memmap(path, mode="r")
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}; check the path and its permissions") from None
    except Exception as error:  # The header is parsed as Python, which fails in many ways.
        pickled = "Python objects" in str(error)
        cause = "holds pickled objects, which hsx never loads" if pickled else "is damaged"
        raise BadInput(f"{path}: {cause}; save numbers or strings with numpy.save") from None


def holds_labels(values: NDArray) -> bool:
    """Tell whether the array is one row or one column, and so has no score for each class."""
    return values.ndim in (1, 2) and (
        values.shape[1:] in ((), (1,)) or (len(values) == 1 and values.dtype.kind != "f")
    )


def read_label_array(path: Path) -> Annotation:
    values = open_array(path)
    if not holds_labels(values) or not values.size or values.dtype.kind not in "biufUS":
        raise BadInput(f"{path}: is an array of {values.dtype} shaped {values.shape}; {_WAY_OUT}")
    if values.size > limits.LABEL_ROWS or values.nbytes > limits.LABEL_BYTES:
        raise BadInput(f"{path}: is too large, with {values.size:,} labels; is it the right file?")

    if values.dtype.kind == "U":  # NumPy makes strings of any 32 bits without a check.
        characters = np.ascontiguousarray(values).view(values.dtype.byteorder + "u4")
        if characters.max(initial=0) > sys.maxunicode:
            raise BadInput(f"{path}: is damaged; {_WAY_OUT}")

    distinct, codes = np.unique(values.ravel(), return_inverse=True)
    names = [_name(path, value) for value in distinct.tolist()]
    starts = np.flatnonzero(np.diff(codes, prepend=-1)).tolist()
    spans = [
        Span(start, stop, names[codes[start]], f"entry {stop - 1}")
        for start, stop in zip(starts, [*starts[1:], len(codes)], strict=True)
    ]
    annotation = Annotation(path, "array of labels", "frames", spans, complete=True)
    if values.dtype.kind in "if" and distinct[0] < 0:
        return annotation.noting("negative numbers are read as no phase")
    return annotation


def _name(path: Path, value: float | str | bytes) -> str:
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        return value.strip() or NO_PHASE
    if value % 1 and not np.isnan(value):
        raise BadInput(f"{path}: holds {value:g}, which is no phase's id; {_WAY_OUT}")
    return str(int(value)) if value >= 0 else NO_PHASE
