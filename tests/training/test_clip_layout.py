import numpy as np
import pytest

from engine.training.clip_layout import ClipLayout, label_video


@pytest.mark.parametrize("head", ["frame", "clip"])
@pytest.mark.parametrize("frames", [1, 2, 7, 8, 9, 50])
@pytest.mark.parametrize(("length", "stride"), [(1, 1), (4, 1), (4, 3), (13, 2)])
def test_each_frame_gets_the_answer_given_for_it(head, frames, length, stride):
    video = np.arange(frames, dtype=np.uint8).reshape(-1, 1, 1, 1).repeat(3, axis=3)

    def read_numbers(clips):
        answers = np.eye(frames)[clips[:, :, 0, 0, 0]].transpose(0, 2, 1)
        return answers if head == "frame" else answers[:, :, length // 2]

    probabilities = label_video(read_numbers, video, ClipLayout(head, length, stride))
    np.testing.assert_allclose(probabilities, np.eye(frames))


def test_the_frame_head_reads_each_frame_once():
    clips = ClipLayout("frame", 16, 2).covering(320)
    assert sorted(clips.ravel()) == list(range(320))
    assert (np.diff(clips) == 2).all()
