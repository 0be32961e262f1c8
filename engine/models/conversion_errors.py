"""The refusal of a network that ONNX Runtime cannot compute."""

from collections.abc import Iterator
from contextlib import contextmanager

from engine.base.errors import BadInput
from engine.spec.runtimes import TITLES, Runtime


class NotConvertible(BadInput):
    """ONNX Runtime cannot compute this network. The message is the cause alone."""


@contextmanager
def refusing(name: str, runtime: Runtime) -> Iterator[None]:
    """Give a failed conversion the network's name, and the way out."""
    try:
        yield
    except NotConvertible as cause:
        raise BadInput(
            f'{name} cannot run in {TITLES[runtime]}: {cause}. Mend it, or set runtime = "torch"'
        ) from cause
