"""The expression that builds an activation, be it torch's or the user's."""

import inspect
import sys

from engine.genomes.activations import ACTIVATIONS, is_custom, parse_activation
from engine.genomes.arguments import CHANNELS, Arguments
from engine.models.activations import PReLUAlong
from engine.models.channels import Channels
from engine.models.user_code import find_user_code, real_path
from engine.results.python_file.expressions import Expression, call, literal, literals
from engine.results.python_file.sources import Sources
from engine.spec.paths import file_of


def activation_code(name: str, channels: Channels | None, sources: Sources) -> Expression:
    """`name` must be one that `build_activation` can build for these channels."""
    kind, arguments = parse_activation(name)
    if is_custom(kind):
        function, arguments = _users_own(kind, arguments, sources)
    elif channels and channels.axis != 1 and arguments.need_channels:
        function = sources.name_of(PReLUAlong)
        arguments = Arguments(named={"axis": channels.axis, **arguments.named})
    else:
        function = f"nn.{ACTIVATIONS[kind].module}"
    if channels:
        arguments = arguments.with_channels(channels.number)
    return call(function, list(map(literal, arguments.positional)), literals(arguments.named))


def _users_own(reference: str, given: Arguments, sources: Sources) -> tuple[str, Arguments]:
    """Copy the user's code. As it was built, a required argument that is left means channels."""
    signature = inspect.signature(find_user_code(reference))
    file, name = real_path(file_of(reference)), reference.rpartition(":")[2]
    modules = list(sys.modules.values())
    sources.take(next(x for x in modules if vars(x).get("__file__") == str(file)), name)
    bound = signature.bind_partial(*given.positional, **given.named).arguments
    implied = {
        each.name: CHANNELS
        for each in signature.parameters.values()
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        and each.default is each.empty
        and each.name not in bound
    }
    return name, Arguments(given.positional, given.named | implied)
