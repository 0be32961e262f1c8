import io

import numpy as np
import pytest

from engine.base.cache import silent
from engine.base.errors import BadInput
from engine.data.sources import outline, prepare
from engine.data.videos import arrays
from engine.data.videos.feature_files import read_features
from engine.data.videos.prepared import open_videos
from engine.spec import Spec
from engine.spec.names import holds, is_video_source
from hsx_tui.views.video_index import videos_document

WIDTH = 5
LENGTHS = {"a": 40, "b": 50, "c": 60, "d": 70}


def rows(name, frames=None):
    """Feature f of frame t is t + 100 f, plus a number for the video."""
    frames = frames or LENGTHS[name]
    return np.arange(frames)[:, None] + 100 * np.arange(WIDTH) + ord(name)


def label(root, name, frames, first=20):
    (root / f"groundTruth/{name}.txt").write_text("cut\n" * first + "mix\n" * (frames - first))


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "set"
    for folder in ("features", "groundTruth"):
        (root / folder).mkdir(parents=True)
    (root / "mapping.txt").write_text("0 mix\n1 cut\n")
    for name, frames in LENGTHS.items():
        np.save(root / f"features/{name}.npy", rows(name).T.astype(np.float32))
        label(root, name, frames)
    return root


def spec_for(root, **phases):
    return Spec.model_validate({"data": {"source": str(root)}, "phases": phases}).with_backbone()


def prepared(root, **phases):
    return prepare(spec_for(root, **phases), silent)


def videos(root, **phases):
    return {video.name: video for video in open_videos(prepared(root, **phases).entry).videos}


def faults(root, **phases):
    with pytest.raises(BadInput) as raised:
        prepared(root, **phases)
    return str(raised.value).split("\n")


@pytest.mark.parametrize("block", [7 * WIDTH, 1000 * WIDTH])
@pytest.mark.parametrize(
    "stored",
    [
        lambda x: np.ascontiguousarray(x.T, np.float32),
        lambda x: np.asfortranarray(x.T, np.float64),
        lambda x: np.asfortranarray(x, np.float16),
        lambda x: x.astype(">i2")[None, :, :, None, None],
    ],
)
def test_any_layout_and_type_becomes_rows_of_float32(root, monkeypatch, stored, block):
    monkeypatch.setattr(arrays, "BLOCK_VALUES", block)
    for name in LENGTHS:
        np.save(root / f"features/{name}.npy", stored(rows(name)))
    for name, video in videos(root).items():
        frames = video.frames()
        assert frames.dtype == np.float32 and frames.flags.c_contiguous
        assert np.array_equal(frames, rows(name))
        assert video.labels.tolist() == [1] * 20 + [0] * (LENGTHS[name] - 20)


def test_the_plan_and_the_run_describe_features_alike_and_claim_no_seconds(root):
    found = outline(spec_for(root))
    size = found.pictures.automatic_size
    # A plan writes the rate that it assumed into the spec.
    info = prepared(root, fps=found.videos.fps).info
    assert found.at_size(size).shape == info.shape == [WIDTH]
    assert found.preparation(size, "stretch") == info.preparation
    assert "5 given features, stored as features × frames" in info.preparation
    assert info.classes == ["mix", "cut"] and not info.rate_is_known and not info.synthetic
    assert videos_document(found.videos)["splits"]["test"]["minutes"] is None


@pytest.mark.parametrize("axis", [0, 1])
def test_labels_tell_the_axes_of_equally_long_videos_apart(root, axis):
    for name in LENGTHS:
        np.save(root / f"features/{name}.npy", rows(name, 40) if axis else rows(name, 40).T)
        label(root, name, 40)
    assert prepared(root).info.feature_axis == axis
    for name in LENGTHS:
        label(root, name, 80)
    assert "either axis could be time" in faults(root)[0]


def test_square_arrays_are_refused(root):
    for name in LENGTHS:
        np.save(root / f"features/{name}.npy", np.full((40, 40), ord(name)))
        label(root, name, 40)
    assert "40 × 40, so either axis could be time" in faults(root)[0]


def saved(array, save=np.save):
    save(file := io.BytesIO(), array)
    return file.getvalue()


def test_every_unusable_file_is_named_with_its_cause(root):
    good = saved(rows("a").T)
    broken = {
        "e.npy": (b"", "is empty"),
        "f.npy": (good[:-9], "is cut short"),
        "g.npy": (good[:20], "is damaged"),
        "h.npy": (good + good, "bytes after its array"),
        "i.npy": (saved({"features": 1}), "pickled"),
        "j.npy": (saved(rows("a"), np.savez), "numpy.savez"),
        "k.npy": (saved(np.zeros((WIDTH, 0))), "has no frames"),
        "l.npy": (saved(np.zeros((40, WIDTH, 7, 7))), "two axes"),
        "m.npy": (saved(np.array(["text"])), "real numbers"),
        "n.pt": (b"PK", "only from .npy"),
        "o.npy": (saved(np.zeros((6, 40))), "is 6 × 40, but the others are features × frames"),
        "p.npy": (saved(rows("a")), "transpose it"),
    }
    for name, (content, _) in broken.items():
        (root / "features" / name).write_bytes(content)
        label(root, name[0], 40)
    for line, (name, (_, cause)) in zip(faults(root), broken.items(), strict=True):
        assert f"{name}: " in line and cause in line


def test_values_that_are_not_finite_are_placed(root):
    for name, value in {"a": np.nan, "b": -np.inf, "c": 1e300}.items():
        values = rows(name).astype(float)
        values[33, 2] = value
        np.save(root / f"features/{name}.npy", values.T)
    for line, what in zip(faults(root), ["NaN", "infinite", "beyond float32"], strict=True):
        assert f"feature 2 of frame 33 is {what}" in line


def test_a_small_difference_in_length_is_cut_with_a_note(root):
    label(root, "a", 38)
    label(root, "b", 53)
    found = videos(root)
    assert np.array_equal(found["a"].frames(), rows("a")[:38]) and len(found["a"].labels) == 38
    assert found["b"].labels.tolist() == [1] * 20 + [0] * 30
    assert any("up to 3 frames in a, b," in note for note in prepared(root).info.notes)


@pytest.mark.parametrize(
    ("frames", "cause"), [(161, "4 times the"), (20, "1/2 of the"), (55, "both are of one video")]
)
def test_a_large_difference_names_the_two_rates(root, frames, cause):
    label(root, "a", frames, first=10)
    [line] = faults(root)
    assert cause in line and "phases.label_fps and phases.folder_fps" in line


def test_labels_at_another_rate_fall_on_the_rows_of_their_times(root):
    for name, frames in LENGTHS.items():
        label(root, name, 16 * frames + 11, first=160)
    for name, video in videos(root, label_fps=32, folder_fps=2).items():
        assert video.labels.tolist() == [1] * 10 + [0] * (LENGTHS[name] - 10)


def test_a_lower_rate_takes_every_nth_row_in_training_and_in_prediction(root):
    (root / "groundTruth/a.txt").write_text("start_s,end_s,phase\n0,1,cut\n1,4,mix\n")
    video = videos(root, folder_fps=10, fps=2)["a"]
    assert np.array_equal(video.frames(), rows("a")[::5])
    assert video.labels.tolist() == [1] * 2 + [0] * 6
    assert prepared(root, folder_fps=10, fps=2).info.rate_is_known
    values, numbers, _ = read_features(root / "features/a.npy", WIDTH, 2, 10)
    assert np.array_equal(values, video.frames()) and numbers.tolist() == list(range(0, 40, 5))


def test_prediction_refuses_another_width_and_reads_a_square_as_the_run_did(root):
    with pytest.raises(BadInput, match="is 5 × 40, but the network takes 6 features"):
        read_features(root / "features/a.npy", 6, 30)
    np.save(root / "square.npy", rows("a", WIDTH).T)
    assert np.array_equal(
        read_features(root / "square.npy", WIDTH, 30, axis=0)[0], rows("a", WIDTH)
    )


def test_a_copy_in_another_split_is_refused_whatever_its_type(root):
    (root / "splits").mkdir()
    (root / "splits/test.txt").write_text("e\n")
    np.save(root / "features/e.mp4.npy", rows("a").T.astype(np.float64))
    label(root, "e", 40)
    assert "e.mp4.npy (test) is a copy of 'a'" in faults(root)[0]


@pytest.mark.parametrize(
    ("files", "has_features", "is_video"),
    [
        ("features/a.npy labels/a.csv", True, True),
        ("features/a.pt", True, True),
        ("features/a.csv groundTruth/a.txt", True, True),
        ("features/a.npy videos/a.mp4", True, True),
        ("features/plot.png videos/a.mp4", False, True),
        ("features/a.png labels/b.png", False, False),
        ("features/a.npy cats/a.png dogs/b.png", False, False),
        ("features/a.npy labels/a.csv train/cats/a.png", False, False),
    ],
)
def test_an_image_set_with_a_folder_called_features_stays_one(
    tmp_path, files, has_features, is_video
):
    for file in map(tmp_path.joinpath, files.split()):
        file.parent.mkdir(parents=True)
        file.touch()
    assert holds(str(tmp_path), "features") == has_features
    assert is_video_source(str(tmp_path)) == is_video
