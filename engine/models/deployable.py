"""Whether networks can run in ONNX Runtime, asked from a process that must not import torch."""

from engine.models.conversion_errors import refusing
from engine.models.inspection import ask
from engine.records.network import Network
from engine.spec.runtimes import INT8, Runtime


def check_deployable(
    networks: dict[str, Network], shape: list[int], classes: int, runtime: Runtime
) -> None:
    """Raises BadInput at the first that fails. Of those that have the same parts, one is tried."""
    kinds: dict[str, str] = {}
    for name, network in networks.items():
        parts = network.model_dump_json(exclude={"swaps"}), sorted({*network.swaps.values()})
        kinds.setdefault(repr(parts), name)
    if kinds:
        ask(_convert_each, {x: networks[x] for x in kinds.values()}, shape, classes, runtime)


def _convert_each(
    networks: dict[str, Network], shape: list[int], classes: int, runtime: Runtime
) -> None:
    from engine.models.catalogue import build
    from engine.models.onnx_graph import convert_untrained
    from engine.models.quantisation import quantise

    for name, network in networks.items():
        own = network.input_shape(shape)
        with refusing(name, runtime):
            graph, inputs = convert_untrained(build(network, own, classes), own)
            if runtime == INT8:
                quantise(graph, [inputs[:2]])
