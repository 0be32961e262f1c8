"""Putting the file together, and handing it out only if it computes what hsx's network does."""

import torch
from safetensors.torch import load_file
from torch import nn

from engine.base.errors import BadInput
from engine.genomes.blocks.layers import Shape
from engine.genomes.genome import parse_genome
from engine.models import catalogue
from engine.results.python_file import header
from engine.results.python_file.check import check
from engine.results.python_file.expressions import INDENT, lines_of
from engine.results.python_file.genome_code import GenomeCode
from engine.results.python_file.sources import Sources, Unwritable
from engine.results.python_file.stock_code import stock_statements
from engine.results.python_file.subject import Subject
from engine.results.python_file.swap_code import SwapCode
from engine.results.trained import Trained

NOISE = 0.02
"""It is added to untrained weights, of which some are zero and would hide a branch."""


def checked_code(subject: Subject) -> str:
    if subject.choice:
        model, weights = Trained(subject.choice).module, load_file(subject.choice.weights)
    else:
        model = _untrained(subject)
        weights = model.state_dict()
    try:
        code = _code(subject, model)
        check(code, model, weights, catalogue.random_batch(subject.data.shape))
    except Unwritable as error:
        raise BadInput(
            f"{subject.name} cannot be written as Python: {error}. Nothing was written; an .onnx "
            "file holds the network with its swaps too"
        ) from error
    return code


@torch.no_grad()
def _untrained(subject: Subject) -> nn.Module:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = catalogue.build(subject.network, subject.data.shape, len(subject.data.classes))
        for weight in model.parameters():
            weight.add_(torch.randn_like(weight), alpha=NOISE)
    return model.eval()


def _code(subject: Subject, model: nn.Module) -> str:
    sources = Sources()
    build = [
        "def build(num_classes: int = len(CLASSES)) -> nn.Module:",
        *_body(subject, model, sources),
        f"{INDENT}return model",
    ]
    top = [
        *header.docstring(subject, sum(weight.numel() for weight in model.parameters())),
        *sources.import_lines(),
        "",
        *header.constants(subject),
    ]
    return "\n\n\n".join(["\n".join(top), *sources.definitions, "\n".join(build)]) + "\n"


def _body(subject: Subject, model: nn.Module, sources: Sources) -> list[str]:
    network, shape, classes = subject.network, subject.data.shape, len(subject.data.classes)
    swaps = SwapCode(model, catalogue.example_input(shape), sources)
    if network.genome is None:
        statements = stock_statements(network, shape, classes, sources)
        later = list(swaps.replacements())
    else:
        genome, names = parse_genome(network.genome), [name for name, _ in model.named_children()]
        writer = GenomeCode(sources, swaps.replaced)
        statements = writer.statements(genome, Shape(*shape), classes, names)
        later = []
    lines = [line for statement in statements for line in lines_of(statement, 1)]
    return [*lines, *later, *swaps.single_calls(), *swaps.first_pass()]
