import json

import pytest
import torch

from engine.base.errors import BadInput
from engine.genomes.genome import parse_genome, read_genome
from engine.models.network import build_network

PAPER = """
[{"type": "Conv", "filters": 32, "kernel_size": 3, "stride": 1, "padding": "same",
  "activation": "relu"},
 {"type": "DenseBlock", "num_layers": 4, "growth_rate": 12, "bottleneck_size": 4},
 {"type": "SEBlock", "reduction_ratio": 16},
 {"type": "SCConv", "filters": 64, "kernel_size": 3, "stride": 1, "padding": "same"},
 {"type": "Pooling", "pool_size": 2, "stride": 2, "pool_type": "MaxPooling"},
 {"type": "FC", "units": 10, "activation": "softmax"}]
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_papers_genome_survives_a_round_trip(tmp_path, encoding):
    (tmp_path / "genome.json").write_text(PAPER, encoding=encoding)
    genome = read_genome(tmp_path / "genome.json")
    assert parse_genome(json.loads(json.dumps(genome.as_json()))) == genome
    for written, printed in zip(genome.as_json()["blocks"], json.loads(PAPER), strict=True):
        assert printed.items() <= written.items()


def test_the_papers_genome_learns_with_as_many_logits_as_the_data_has_classes():
    torch.manual_seed(0)
    network = build_network(parse_genome(json.loads(PAPER)), (3, 8, 8), classes=4)
    images, labels = torch.randn(8, 3, 8, 8), torch.arange(8) % 4
    optimiser = torch.optim.SGD(network.parameters(), lr=0.1, momentum=0.9)
    for _ in range(30):
        logits = network(images)
        loss = torch.nn.functional.cross_entropy(logits, labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    assert logits.shape == (8, 4)
    assert loss < 0.3  # a softmax under the loss could not go below 0.74


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[]", "holds no blocks"),
        ("[{", "is not JSON"),
        ("[" * 100_000, "is not JSON"),
        ("[3]", "block 1 has no type"),
        ('[{"type": "Conf"}]', "did you mean 'Conv'"),
        ('[{"type": "conv", "filter": 3}]', "block 1 .Conv.: unknown gene 'filter'; did you mean"),
        ('[{"type": "Conv", "filters": 0}]', "filters: .* greater than"),
        ('[{"type": "Conv", "activation": "own.py:Act"}]', "is unknown"),
        ('[{"type": "FC", "activation": "softmax"}, {"type": "FC"}]', "move it to the end"),
        ('{"blocks": [{"type": "SRU"}], "dropout": 1}', "dropout: .* less than 1"),
        (json.dumps([{"type": "SRU"}] * 201), "the most is 200"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_genome_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "genome.json").write_text(text)
    with pytest.raises(BadInput, match=message):
        read_genome(tmp_path / "genome.json")


def test_a_huge_network_is_refused_before_it_is_allocated():
    genome = parse_genome([{"type": "Conv", "filters": 4096}, {"type": "FC", "units": 50_000}])
    with pytest.raises(BadInput, match="parameters"):
        build_network(genome, (3, 32, 32), 10)
