"""The top of the file: a docstring on the weights and the input, and its constants."""

import shlex
import textwrap
from collections.abc import Sequence
from importlib.metadata import version

from engine.results.python_file.expressions import INDENT, WIDTH, between, lines_of, list_of
from engine.results.python_file.subject import Subject
from engine.spec.names import VIDEO_MODELS
from engine.spec.paths import short_name

_FITS = {
    "stretch": "stretch it to {size}",
    "pad": "scale it to fit within {size}, centred on black,",
    "crop": "scale it to cover {size}, and crop the centre,",
}


def docstring(subject: Subject, parameters: int) -> list[str]:
    network = subject.network
    kind = "a genome" if network.genome is not None else network.model
    if activations := dict.fromkeys(map(short_name, network.swaps.values())):
        sites = f"{len(network.swaps)} site{'s' * (len(network.swaps) > 1)}"
        kind += f" with {', '.join(activations)} at {sites}"
    paragraphs = [
        _wrapped(f"The network {subject.name} of hsx run {subject.run}."),
        _wrapped(
            f"It is {kind}, and has {parameters:,} parameters. It was checked with "
            f"{' and '.join(f'{name} {version(name)}' for name in _libraries(subject))}."
        ),
        *_loading(subject),
        _wrapped(_features(subject) if network.features else _pixels(subject)),
    ]
    text = "\n\n".join("\n".join(map(_escaped, lines)) for lines in paragraphs)
    return [f'"""{text}', '"""']


def constants(subject: Subject) -> list[str]:
    values: dict[str, Sequence[object]] = {"CLASSES": subject.data.classes}
    if not subject.network.features:
        values |= {"MEAN": subject.data.mean, "STD": subject.data.std}
    return [x for name in values for x in lines_of(between(f"{name} = ", list_of(values[name])))]


def _libraries(subject: Subject) -> list[str]:
    network = subject.network
    if network.genome is not None or network.tcn:
        return ["torch"]
    if network.model in VIDEO_MODELS:
        return ["torch", "pytorchvideo"]
    return ["torch", "timm" if network.model.startswith("timm/") else "torchvision"]


def _loading(subject: Subject) -> list[list[str]]:
    if not subject.choice:
        return [["The run holds no weights for it, so it is yet to be trained."]]
    variant = f"--variant={shlex.quote(subject.name)}"
    command = f"hsx export {subject.run} {variant} --to weights.safetensors"
    code = [
        "from safetensors.torch import load_file",
        "model = build().eval()",
        'model.load_state_dict(load_file("weights.safetensors"))',
    ]
    return [
        ["Export its weights, and then load them:"],
        [INDENT + command],
        [INDENT + line for line in code],
    ]


def _pixels(subject: Subject) -> str:
    data, is_video = subject.data, subject.spec.is_video
    *_, height, width = data.shape
    fit = _FITS[subject.spec.data.fit].format(size=f"{height} high and {width} wide")
    picture, resampling = (
        ("frame", "area averaging") if is_video else ("image", "Pillow's bicubic filter")
    )
    text = (
        f"The input is RGB, of shape (N, {', '.join(map(str, data.shape))}). For each {picture}, "
        f"{fit} with {resampling}; then take (pixel / 255 - MEAN) / STD."
    )
    if data.pixel_range:
        low, high = data.pixel_range
        text += f" Before that, map the values from {low:g} to {high:g} onto 0 to 255."
    if subject.choice and subject.choice.fps:
        rate = subject.choice.fps / subject.spec.phases.clip_stride
        text += f" A clip has {rate:g} frames a second."
    if len(data.shape) == 4 and subject.network.head == "frame":
        return f"{text} The output is logits for CLASSES, of shape (N, classes, frames)."
    return f"{text} The output is logits for CLASSES."


def _features(subject: Subject) -> str:
    backbone = subject.network.backbone
    origin = f"from {backbone.name}, which this file leaves out" if backbone else "as given"
    return (
        f"The input is each frame's features, {origin}, in shape (N, {subject.data.shape[0]}, "
        "frames). Take (features - mean) / std, with both from the metadata of the weights. The "
        "output is logits for CLASSES, of shape (N, classes, frames). In training mode it has "
        "those of every stage, along a first axis."
    )


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, WIDTH - len('"""'), break_on_hyphens=False)


def _escaped(line: str) -> str:
    """Make any text safe within a docstring."""
    plain = "".join(x if x.isprintable() and x != "\\" else repr(x)[1:-1] for x in line)
    return plain.replace('""', r"\"\"")
