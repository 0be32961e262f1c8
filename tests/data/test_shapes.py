import av
import numpy as np
import pytest
from PIL import ExifTags, Image

from engine.base.cache import silent
from engine.data.image_cache import cache_folder
from engine.data.image_decoding import decode_image, read_header
from engine.data.image_files import Listing, list_images, sample_pictures
from engine.data.pictures import Pictures
from engine.data.sources import outline, prepare
from engine.data.videos.prepared import open_videos
from engine.data.videos.video_file import inspect, scaled_frames
from engine.spec import Data
from engine.spec.reading import build_spec

BANDS = np.repeat([60, 120, 180], 16).astype(np.uint8)
WIDE = np.tile(BANDS, (16, 1))
"""Three squares side by side, from dark to bright."""


def assert_fitted(pixels, fit):
    """`pixels` is WIDE at 24 x 24."""
    grey = pixels[..., 1].astype(int)
    expected = [120] * 3 if fit == "crop" else [60, 120, 180]
    assert grey[12, [4, 12, 19]] == pytest.approx(expected, abs=4)
    assert (grey[:, 12] > 0).tolist() == [fit != "pad" or 8 <= row < 16 for row in range(24)]


@pytest.mark.parametrize(
    ("sides", "size"),
    [
        ([(32, 32)], 32),
        ([(3000, 3000)], 224),
        ([(2, 2)], 4),
        ([(40, 120)], [40, 120]),
        ([(400, 1200), (400, 1200), (500, 500)], [129, 387]),
        ([(1920, 1080)], [298, 168]),
        ([(100, 10_000)], [20, 2000]),
        ([(1, 50_000)], [4, 2048]),
    ],
)
def test_the_automatic_size_has_the_usual_shape_within_the_area_of_224_squared(sides, size):
    assert Pictures(sides, is_grey=False).automatic_size == size


def test_the_sentence_counts_the_pictures_of_another_shape():
    pictures = Pictures([(400, 1200)] * 29 + [(500, 500)] * 3, is_grey=True)
    assert pictures.describe([129, 387], "stretch") == (
        "Images are grey, usually 400 × 1200 (height × width), and are scaled whole to 129 × 387; "
        "3 of 32 sampled images have another shape and are stretched."
    )
    assert "whole" not in pictures.describe(64, "crop")


@pytest.mark.parametrize("fit", ["stretch", "pad", "crop"])
def test_a_wide_image_is_stretched_padded_or_cropped(tmp_path, fit):
    Image.fromarray(WIDE).save(tmp_path / "a.png")
    assert_fitted(decode_image(tmp_path / "a.png", 24, fit=fit), fit)
    assert np.array_equal(decode_image(tmp_path / "a.png", [16, 48], fit=fit)[..., 0], WIDE)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
def test_an_image_that_is_stored_on_its_side_has_its_upright_shape(tmp_path, suffix):
    exif, file = Image.Exif(), tmp_path / f"a{suffix}"
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(WIDE)).convert("RGB").save(file, exif=exif)
    assert read_header(file).sides == (16, 48)
    assert_fitted(decode_image(file, 24, fit="pad"), "pad")


def test_grey_is_seen_in_files_that_were_saved_as_rgb(tmp_path, make_images):
    Image.fromarray(WIDE).convert("RGB").save(tmp_path / "grey.jpg")
    coloured = make_images(tmp_path / "pets", each=1) / "cat/0.png"
    assert sample_pictures([str(tmp_path / "grey.jpg")]).is_grey
    assert not sample_pictures([str(tmp_path / "grey.jpg"), str(coloured)]).is_grey


def test_a_corrected_label_in_a_table_reaches_the_cache(tmp_path, make_images):
    files = list_images(make_images(tmp_path / "pets", each=2)).files
    (tmp_path / "pets.csv").touch()
    data = Data(source=str(tmp_path / "pets.csv"), size=8)
    for labels in ([0, 0, 1, 1], [0, 1, 0, 1]):
        entry = cache_folder(Listing(["cat", "dog"], files, {"train": labels}), data, silent)
        assert np.load(entry / "train-labels.npy").tolist() == labels


@pytest.mark.parametrize("turned", [False, True])
def test_a_video_keeps_its_upright_shape_and_is_fitted_like_an_image(tmp_path, turned):
    stored = np.dstack([np.rot90(WIDE) if turned else WIDE] * 3)
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("mpeg4", rate=10)
        stream.height, stream.width = stored.shape[:2]
        stream.set_display_rotation(-90 * turned)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(stored, format="rgb24")))
        container.mux(stream.encode())
    video = inspect(tmp_path / "a.mp4")
    assert video.sides == (16, 48)
    for fit in ("stretch", "pad", "crop"):
        assert_fitted(next(scaled_frames(video, np.array([0]), 24, fit=fit)), fit)
    [frame] = scaled_frames(video, np.array([0]), [8, 24])
    assert frame[4, [4, 12, 19], 1] == pytest.approx([60, 120, 180], abs=4)


def write_wide_videos(tmp_path, count):
    (tmp_path / "labels").mkdir()
    for video in range(count):
        (tmp_path / f"videos/{video}").mkdir(parents=True)
        (tmp_path / f"labels/{video}.txt").write_text("cut\nsew\n")
        for frame in range(2):
            Image.fromarray(WIDE + video).save(tmp_path / f"videos/{video}/{frame}.png")


def test_a_table_of_groups_keeps_a_subjects_videos_in_one_split(tmp_path):
    write_wide_videos(tmp_path, 8)
    rows = (f"{video},{'abcd'[video % 4]}\n" for video in range(8))
    (table := tmp_path / "subjects.csv").write_text("".join(["name,group\n", *rows]))
    data = {"source": str(tmp_path), "groups": str(table), "folds": "groups"}
    roles = outline(build_spec({"data": data})).videos.partition.roles
    assert roles.shape == (4, 8)
    assert np.array_equal(roles[:, :4], roles[:, 4:])


def test_a_set_of_wide_videos_is_prepared_at_its_own_shape_or_as_the_spec_says(tmp_path):
    write_wide_videos(tmp_path, 4)
    texts = {"data.source": str(tmp_path), "phases.clip_length": "2", "data.size": "24"}
    assert outline(build_spec({}, texts | {"data.size": "auto"})).shape == [3, 2, 16, 48]
    for fit in ("stretch", "pad"):
        prepared = prepare(build_spec({}, texts | {"data.fit": fit}), silent)
        assert_fitted(open_videos(prepared.entry).videos[0].frames()[0], fit)
        assert prepared.info.preparation in prepared.info.notes
