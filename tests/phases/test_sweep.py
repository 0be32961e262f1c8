from dataclasses import replace

import numpy as np
import pytest

from engine.phases import decoders
from engine.phases.decoders import candidates, decode_videos
from engine.phases.probabilities import (
    TrialProbabilities,
    VideoProbabilities,
    read_probabilities,
    write_probabilities,
)
from engine.phases.sweep import sweep
from engine.phases.viterbi import learn_transitions
from engine.records.metrics import METRICS


@pytest.mark.parametrize("strict", [False, True])
def test_videos_decoded_together_get_the_labels_that_each_gets_alone(monkeypatch, strict):
    monkeypatch.setattr(decoders, "BATCH_CELLS", 400)
    random = np.random.default_rng(0)
    videos = [random.dirichlet([0.4] * 4, frames) for frames in (17, 30, 1, 25, 22, 28, 2, 16)]
    transitions = learn_transitions([np.repeat(range(4), 5)], 4)
    together = decode_videos(videos, candidates([2, 5, 100], strict=strict), transitions)
    for decoder, labels in together.items():
        alone = [decoder.decode(video, transitions).tolist() for video in videos]
        assert [each.tolist() for each in labels] == alone


def flickering():
    truth = np.repeat([0, 1], 10)
    said = np.where(np.arange(20) == 6, 1, truth)
    videos = [VideoProbabilities(x, x, np.eye(2)[said], truth) for x in ("val", "test")]
    return TrialProbabilities(["cut", "sew"], 2.0, None, np.full((3, 3), 1 / 3), videos)


def test_an_error_chooses_the_decoder_that_makes_it_lowest():
    result, _ = sweep(flickering(), candidates([3]), METRICS["boundary_error"])
    assert result.decoder == "centred_w3"
    assert [result.val_sweep[x] for x in ("raw", "centred_w3", "causal_w3")] == [1, 0, 0.5]


def test_a_rate_that_is_only_assumed_gives_no_seconds(tmp_path):
    write_probabilities(tmp_path / "p.npz", replace(flickering(), rate_is_known=False))
    result, _ = sweep(read_probabilities(tmp_path / "p.npz"), candidates([1]))
    assert "boundary_error" not in result.metrics | result.raw_metrics
    assert result.raw_metrics["boundary_error_frames"] == 2
