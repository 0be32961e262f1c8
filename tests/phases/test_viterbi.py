from itertools import product

import numpy as np
import pytest

from engine.phases.decoders import VITERBI
from engine.phases.evidence import log_evidence, support
from engine.phases.viterbi import learn_transitions, log_move_chances, viterbi
from engine.records.segments import to_segments

RED, GREEN, BLUE = range(3)


def labels_of(*runs):
    """From (frames, phase) pairs."""
    return np.concatenate([np.full(frames, phase) for frames, phase in runs])


def runs_of(labels):
    return [(stop - start, phase) for start, stop, phase in to_segments(labels)]


def network(labels, sureness, phases=3):
    """Probabilities that give each frame's label `sureness`, and the others equal shares."""
    is_label = np.eye(phases, dtype=bool)[labels]
    return np.where(is_label, sureness, (1 - sureness) / (phases - 1)).astype(np.float32)


def in_order(phases=3, videos=10, frames_a_phase=30):
    """The transitions of training videos that all show every phase once, in order."""
    return learn_transitions([np.repeat(np.arange(phases), frames_a_phase)] * videos, phases)


UNUSUAL_VIDEOS = {
    "ends early": [(60, RED)],
    "skips a phase": [(40, RED), (40, BLUE)],
    "starts late": [(12, GREEN), (60, BLUE)],
    "shows the middle only": [(25, GREEN)],
    "goes back": [(30, RED), (30, GREEN), (30, RED), (30, GREEN), (30, BLUE)],
    "runs backwards": [(30, BLUE), (30, GREEN), (30, RED)],
    "shows everything twice": [(20, RED), (20, GREEN), (20, BLUE)] * 2,
}


@pytest.mark.parametrize("sureness", [0.8, 0.9, 0.98, 1.0])
@pytest.mark.parametrize("name", UNUSUAL_VIDEOS)
def test_a_video_may_leave_the_order_of_the_training_videos(name, sureness):
    runs = UNUSUAL_VIDEOS[name]
    assert runs_of(VITERBI.decode(network(labels_of(*runs), sureness), in_order())) == runs


@pytest.mark.parametrize(
    "runs",
    [[(1, GREEN)], [(2, BLUE)], [(1, RED), (1, BLUE)], [(1, GREEN), (60, BLUE)]],
    ids=str,
)
def test_even_single_frames_may_start_end_and_skip(runs):
    assert runs_of(viterbi(network(labels_of(*runs), 0.9), in_order())) == runs


def test_a_stored_table_whose_unseen_moves_are_all_but_impossible_allows_a_skip():
    stored = np.array(
        [
            [29 / 30, 1 / 30, 3e-23, 3e-23],
            [3e-23, 29 / 30, 1 / 30, 3e-23],
            [3e-23, 3e-23, 29 / 30, 1 / 30],
            [1, 1e-21, 1e-21, 1e-21],
        ]
    )
    runs = [(40, RED), (40, BLUE)]
    assert runs_of(VITERBI.decode(network(labels_of(*runs), 0.98), stored)) == runs


def test_a_long_video_keeps_a_brief_return_to_an_earlier_phase():
    runs = [(10_000, GREEN), (3, RED), (10_000, BLUE)]
    transitions = in_order(frames_a_phase=10_000)
    assert runs_of(viterbi(network(labels_of(*runs), 0.9), transitions)) == runs


def test_a_sure_stretch_is_followed_though_the_rest_is_unsure():
    runs = [(30, RED), (30, GREEN), (4, RED), (30, BLUE)]
    probabilities = network(labels_of(*runs), 0.75)
    probabilities[60:64] = [0.95, 0.03, 0.02]
    assert runs_of(viterbi(probabilities, in_order())) == runs


def test_a_phase_that_training_never_showed_is_given_only_where_the_network_sees_it():
    transitions = learn_transitions([labels_of((30, RED), (30, BLUE))], 3)
    for runs in [(20, RED), (5, GREEN), (20, BLUE)], [(9, GREEN)], [(20, BLUE), (20, RED)]:
        assert runs_of(viterbi(network(labels_of(*runs), 0.9), transitions)) == runs


def test_a_phase_may_last_longer_than_the_single_frame_that_it_had_in_training():
    transitions = learn_transitions([labels_of((30, RED), (1, GREEN), (30, BLUE))], 3)
    runs = [(20, RED), (20, GREEN), (20, BLUE)]
    assert runs_of(viterbi(network(labels_of(*runs), 0.7), transitions)) == runs


@pytest.mark.parametrize("sureness", [0.9, 1.0])
@pytest.mark.parametrize(("start", "stop"), [(0, 1), (10, 11), (10, 12), (45, 47)])
def test_a_flicker_of_one_or_two_frames_is_smoothed_however_sure(start, stop, sureness):
    truth = np.repeat([RED, GREEN, BLUE], 30)
    flickering = truth.copy()
    flickering[start:stop] = BLUE
    assert viterbi(network(flickering, sureness), in_order()).tolist() == truth.tolist()


def test_the_usual_order_overrules_an_unsure_network():
    truth = np.repeat([RED, GREEN, BLUE], 40)
    probabilities = network(truth, 0.7)
    probabilities[95:] = [0.6, 0.1, 0.3]
    assert viterbi(probabilities, in_order()).tolist() == truth.tolist()


def test_a_short_phase_is_kept_where_its_probability_peaks_without_coming_first():
    probabilities = network(labels_of((31, RED), (30, BLUE)), 0.8)
    probabilities[30] = [0.4, 0.3, 0.3]
    assert runs_of(viterbi(probabilities, in_order())) == [(30, RED), (1, GREEN), (30, BLUE)]


@pytest.mark.parametrize("seed", range(10))
def test_a_still_frame_gets_its_likeliest_phase_and_no_other(seed):
    still = np.random.default_rng(seed).dirichlet(np.full(9, 5))
    assert runs_of(viterbi(np.tile(still, (150, 1)), in_order(9))) == [(150, still.argmax())]


def test_a_weak_network_is_enough_to_find_the_procedure_twice():
    truth = np.tile(np.repeat(np.arange(9), 6), 2)
    assert viterbi(network(truth, 0.4, 9), in_order(9)).tolist() == truth.tolist()


@pytest.mark.parametrize("seed", range(40))
def test_a_sure_network_is_followed_through_any_order_of_phases(seed):
    random = np.random.default_rng(seed)
    phases = random.integers(2, 25)
    segments = random.integers(1, 9)
    truth = np.repeat(random.integers(phases, size=segments), random.choice([3, 4, 50], segments))
    probabilities = network(truth, random.uniform(0.9, 0.99, (len(truth), 1)), phases)
    transitions = in_order(phases, random.choice([1, 200]), random.choice([1, 5, 100]))
    assert viterbi(probabilities, transitions).tolist() == truth.tolist()


@pytest.mark.parametrize("seed", range(20))
def test_no_segment_has_a_phase_that_the_network_all_but_rules_out(seed):
    random = np.random.default_rng(seed)
    probabilities = np.repeat(random.dirichlet(np.full(9, 0.2), 8), random.integers(1, 20, 8), 0)
    for start, stop, phase in to_segments(viterbi(probabilities, in_order(9))):
        assert probabilities[start:stop, phase].max() >= 0.1


@pytest.mark.parametrize("seed", range(20))
def test_viterbi_finds_the_best_of_all_paths_whose_segments_have_support(seed):
    random = np.random.default_rng(seed)
    probabilities = random.dirichlet(np.ones(3), 6)
    transitions = in_order() if seed % 2 else random.dirichlet(np.ones(4), 4)
    evidence, moves = log_evidence(probabilities), log_move_chances(transitions)
    supported = support(probabilities)

    def log_chance(path):
        segments = to_segments(np.array(path))
        if not all(supported[start:stop, phase].any() for start, stop, phase in segments):
            return -np.inf
        return evidence[range(6), path].sum() + moves[(3, *path), (*path, 3)].sum()

    best = max(map(log_chance, product(range(3), repeat=6)))
    assert log_chance(viterbi(probabilities, transitions)) == pytest.approx(best)


def test_an_unseen_move_has_the_chance_of_the_seen_moves_that_explain_it():
    chances = np.exp(log_move_chances(in_order(frames_a_phase=10)))
    leave, skip, restart = 0.1, 1e-4, 1e-12
    moves = chances[[RED, RED, BLUE], [GREEN, BLUE, RED]]
    np.testing.assert_allclose(moves, [leave, leave * skip * leave, leave * restart])


def test_transitions_are_counted_within_videos_and_across_gaps():
    transitions = learn_transitions([np.array([0, 0, -1, 1, 1]), np.array([0, 0, 0])], 2)
    np.testing.assert_allclose(transitions, [[0.6, 0.2, 0.2], [0, 0.5, 0.5], [1, 0, 0]], atol=1e-9)
