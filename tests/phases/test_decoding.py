import numpy as np
import pytest

from engine.base.errors import BadInput
from engine.phases.decoders import Decoder, candidates
from engine.phases.probabilities import (
    TrialProbabilities,
    VideoProbabilities,
    read_probabilities,
    write_probabilities,
)
from engine.phases.smoothing import moving_average
from engine.phases.sweep import decode_split, score_decoders, sweep
from engine.records.segments import to_labels, to_segments


def random_probabilities(seed, frames, phases=3):
    return np.random.default_rng(seed).dirichlet(np.ones(phases), frames)


def video(split, truth, predicted):
    return VideoProbabilities(split, split, np.eye(2)[predicted] * 0.8 + 0.1, np.array(truth))


def trial_of(*videos):
    return TrialProbabilities(["cut", "sew"], 5.0, None, np.full((3, 3), 1 / 3), list(videos))


@pytest.mark.parametrize("window", [1, 2, 3, 8, 19, 20, 39, 41, 10**30])
@pytest.mark.parametrize("causal", [False, True])
def test_moving_average_is_the_mean_over_the_defined_frames(window, causal):
    probabilities = random_probabilities(0, 20)
    firsts = [t - window + 1 if causal else t - window // 2 for t in range(20)]
    expected = [probabilities[max(first, 0) : first + window].mean(axis=0) for first in firsts]
    np.testing.assert_allclose(moving_average(probabilities, window, causal), expected)


@pytest.mark.parametrize("decoder", candidates([2, 5, 64], online=True), ids=lambda d: d.name)
def test_causal_smoothing_never_reads_ahead(decoder):
    probabilities = random_probabilities(1, 40)
    whole = decoder.decode(probabilities)
    for seen in range(1, 40):
        assert decoder.decode(probabilities[:seen]).tolist() == whole[:seen].tolist()


@pytest.mark.parametrize("decoder", candidates([4, 128]), ids=lambda d: d.name)
def test_smoothing_never_crosses_videos(decoder):
    long = video("val", [0] * 50, [0] * 50)
    trial = trial_of(long, video("val", [1, 1], [1, 1]), long)
    assert decode_split(trial, "val", decoder).pairs[1][1].tolist() == [1, 1]


def test_validation_alone_chooses_the_decoder():
    flicker = [0, 0, 0, 1, 0, 0, 0]
    trial = trial_of(video("val", [0] * 7, flicker), video("test", flicker, flicker))
    result, _ = sweep(trial, candidates([1, 3]))
    assert result.decoder == "centred_w3"
    assert result.test_sweep["raw"] == 100 > result.metrics["accuracy"]


def test_decoders_are_found_again_by_name():
    decoders = candidates([4, 1, 4])
    assert [decoder.name for decoder in decoders] == ["raw", "centred_w4", "causal_w4", "viterbi"]
    assert [Decoder.named(decoder.name) for decoder in decoders] == decoders


@pytest.mark.parametrize(
    "name",
    ["", "Viterbi", "centred", "centered_w8", "causal_w", "causal_w0", "causal_w-2", "raw_w4"],
)
def test_an_unknown_decoder_is_refused_with_the_valid_spellings(name):
    with pytest.raises(BadInput, match=f"'{name}'.*raw, centred_wN, causal_wN or viterbi"):
        Decoder.named(name)


def test_a_window_of_one_frame_is_the_raw_decoder():
    assert Decoder.named("centred_w1").name == Decoder.named("causal_w1").name == "raw"


@pytest.mark.parametrize("seed", range(10))
def test_segments_hold_all_that_the_labels_do(seed):
    labels = np.random.default_rng(seed).integers(-1, 2, seed * 3)
    assert to_labels(to_segments(labels), len(labels)).tolist() == labels.tolist()


def test_stored_probabilities_come_back_video_by_video(tmp_path):
    trial = trial_of(video("val", [0, -1, 1], [0, 1, 1]), video("test", [1], [0]))
    write_probabilities(tmp_path / "trial.npz", trial)
    again = read_probabilities(tmp_path / "trial.npz")
    assert (again.phases, again.fps) == (["cut", "sew"], 5.0)
    assert again.of_split("val")[0].truth.tolist() == [0, -1, 1]
    np.testing.assert_allclose(again.of_split("test")[0].probabilities, [[0.9, 0.1]])


def test_a_damaged_probabilities_file_is_named(tmp_path):
    (tmp_path / "trial.npz").write_bytes(b"PK\x03\x04 cut short")
    with pytest.raises(BadInput, match=r"trial\.npz"):
        read_probabilities(tmp_path / "trial.npz")


def test_the_sample_in_the_manual_of_the_first_release_still_runs(tmp_path):
    write_probabilities(tmp_path / "p.npz", trial_of(video("val", [0] * 4, [0, 0, 1, 0])))
    scores = score_decoders(read_probabilities(tmp_path / "p.npz"), "val", candidates([5, 25]))
    assert (scores["raw"].accuracy, scores["centred_w25"].f1_50_per_video) == (75, 100)
