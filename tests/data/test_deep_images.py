"""Images whose pixels are not 8-bit. `RAMP`, at any depth, should become the levels 0 to 255."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from engine.base.cache import silent
from engine.base.errors import BadInput
from engine.data.deep_images import DeepImage
from engine.data.image_decoding import decode_image
from engine.data.images import open_splits
from engine.data.pixel_range import find_range, misfit, to_bytes
from engine.data.sources import outline, prepare
from engine.spec import Spec

RAMP = np.arange(256).reshape(16, 16)


def save(path, values, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".tif":
        colours = "rgb" if values.ndim == 3 else "minisblack"
        tifffile.imwrite(path, values, photometric=colours, **options)
    elif path.suffix == ".png":
        path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(values)))
    else:
        header = f"P{values.ndim + 3} 16 16 {options.get('maxval', 65535)}\n"
        path.write_bytes(header.encode() + values.astype(">u2").tobytes())
    return path


def spec_for(root):
    return Spec.model_validate({"data": {"source": str(root), "size": 16}})


def make_set(root, values, suffix=".tif", splits=("train", "test"), **options):
    """Five images in each of two classes and each split: `values`, each rolled by its number."""
    places = [(split, name) for split in splits for name in "ab" for _ in range(5)]
    for number, (split, name) in enumerate(places):
        rolled = np.roll(values, divmod(number, 16), axis=(0, 1))
        save(root / split / name / f"{number:02}{suffix}", rolled, **options)
    return spec_for(root)


@pytest.mark.parametrize("colour", [False, True], ids=["grey", "RGB"])
@pytest.mark.parametrize(
    ("suffix", "kind", "low", "step", "options"),
    [
        (".png", "u2", 0, 16, {}),
        (".png", "u2", 300, 1, {}),
        (".png", "u2", 0, 257, {}),
        (".pgm", "u2", 0, 4, {}),
        (".pgm", "u2", 0, 16, {"maxval": 4095}),
        (".tif", "u2", 30000, 2, {"compression": "lzw"}),
        (".tif", "i1", -128, 1, {}),
        (".tif", "i2", -1000, 10, {"byteorder": ">", "compression": "zlib"}),
        (".tif", "u4", 0, 2**24, {}),
        (".tif", "f2", 0, 1 / 256, {}),
        (".tif", "f4", -0.5, 1 / 256, {"byteorder": ">", "compression": "zlib"}),
        (".tif", "f8", 0, 2**-40, {}),
    ],
)
def test_any_depth_is_scaled_by_its_range(tmp_path, colour, suffix, kind, low, step, options):
    levels = np.dstack([RAMP, RAMP.T, 255 - RAMP]) if colour else RAMP
    spec = make_set(tmp_path, (low + step * levels).astype(kind), suffix, **options)
    prepared = prepare(spec, silent)
    assert prepared.info.pixel_range == (low, low + 255 * step)
    expected = np.broadcast_to(np.atleast_3d(levels), (16, 16, 3))
    assert np.array_equal(
        open_splits(prepared.entry, prepared.partition)["train"].pixels[0], expected
    )
    predicted = decode_image(tmp_path / f"train/a/00{suffix}", 16, prepared.info.pixel_range)
    assert np.array_equal(predicted, expected)


@pytest.mark.parametrize("stray", [np.nan, np.inf, -np.inf, 65535, -9999, -3e38])
def test_stray_pixels_do_not_stretch_the_range(tmp_path, stray):
    values = (RAMP + 100).astype(np.float32)
    values[4, 4] = values[9, 12] = stray
    info = prepare(make_set(tmp_path, values), silent).info
    assert info.pixel_range == (100, 355)
    pixels = decode_image(tmp_path / "train/a/00.tif", 16, info.pixel_range)
    assert (pixels[4, 4, 0], pixels[4, 5, 0]) == (255 * (stray > 0), RAMP[4, 5])


def test_a_small_bright_object_on_a_dim_ground_is_not_cut_off():
    values = np.random.default_rng(0).integers(90, 110, (128, 128, 1), np.uint16)
    values[50:54, 50:54] = 30000
    assert find_range([DeepImage(values)], "") == (90, 30000)


@pytest.mark.parametrize("splits", [("train", "test"), (".",)], ids=["given", "held out"])
def test_test_images_have_no_say_in_the_range(tmp_path, splits):
    spec = make_set(tmp_path, (4 * RAMP).astype(np.uint16), splits=splits)
    files = sorted(tmp_path.glob(f"{splits[-1]}/*/*.tif"))
    prepared = prepare(spec, silent)
    for row in open_splits(prepared.entry, prepared.partition)["test"].rows:
        save(files[row], (5 * RAMP + row).astype(np.uint16))
    assert prepare(spec, silent).info.pixel_range == (0, 1020)


def test_a_dim_class_stays_dimmer_than_a_bright_one(tmp_path):
    for number in range(10):
        save(
            tmp_path / f"dim/{number}.png", np.roll(RAMP % 8, number, 1).astype(np.uint16) + number
        )
        save(tmp_path / f"bright/{number}.png", (np.roll(RAMP, number) + 3000).astype(np.uint16))
    pixel_range = prepare(spec_for(tmp_path), silent).info.pixel_range
    assert decode_image(tmp_path / "dim/0.png", 16, pixel_range).max() <= 1
    assert decode_image(tmp_path / "bright/0.png", 16, pixel_range).min() >= 230


def test_a_full_16_bit_image_among_8_bit_ones_gives_its_high_bytes(tmp_path):
    spec = make_set(tmp_path, RAMP.astype(np.uint8), ".png")
    save(tmp_path / "train/a/00.png", (256 * RAMP + RAMP.T).astype(np.uint16))
    prepared = prepare(spec, silent)
    assert prepared.info.pixel_range is None
    assert np.array_equal(
        open_splits(prepared.entry, prepared.partition)["train"].pixels[0, ..., 0], RAMP
    )


@pytest.mark.parametrize(
    ("most", "one", "message"),
    [
        ("u1", "u2", "is deeper and does not fill 16 bits"),
        ("u2", "f4", "has floating-point pixels"),
    ],
)
def test_a_set_that_mixes_scales_is_refused(tmp_path, most, one, message):
    spec = make_set(tmp_path, RAMP.astype(most))
    save(tmp_path / "test/b/odd.tif", (4 * RAMP).astype(one))
    with pytest.raises(BadInput, match=f"odd.tif {message}"):
        prepare(spec, silent)


def test_a_test_set_on_another_scale_is_refused(tmp_path):
    make_set(tmp_path, (RAMP / 255).astype(np.float32), splits=["train"])
    spec = make_set(tmp_path, RAMP.astype(np.float32), splits=["test"])
    with pytest.raises(BadInput, match="10 of the 10 test files are on another scale"):
        prepare(spec, silent)


@pytest.mark.parametrize(
    ("pixel_range", "kind", "step"),
    [
        (None, "u2", 16),
        (None, "f4", 1 / 255),
        ((0.0, 4080.0), "u1", 1),
        ((0.0, 4080.0), "u2", 257),
        ((0.0, 4080.0), "f4", 1 / 255),
        ((-1000.0, 3000.0), "f4", 1 / 100),
        ((20000.0, 24000.0), "u2", 16),
        ((0.0, 65535.0), "u2", 16),
        ((0.0, 1.0), "u2", 16),
    ],
)
def test_an_image_on_another_scale_than_the_training_set_is_refused(
    tmp_path, pixel_range, kind, step
):
    with pytest.raises(BadInput, match="convert it to the depth and scale of the training set"):
        decode_image(save(tmp_path / "a.tif", (step * RAMP).astype(kind)), 16, pixel_range)


def test_8_bits_suit_a_network_that_learnt_from_all_16(tmp_path):
    path = save(tmp_path / "a.png", RAMP.astype(np.uint8))
    assert np.array_equal(decode_image(path, 16, (0.0, 65535.0))[..., 0], RAMP)


@pytest.mark.parametrize("channels", [1, 3])
def test_transparent_deep_pixels_are_white(tmp_path, channels):
    values = np.dstack([16 * RAMP] * channels + [65535 * (RAMP % 2)]).astype(np.uint16)
    pixels = decode_image(save(tmp_path / "a.png", values), 16, (0.0, 4080.0))
    assert np.array_equal(pixels[..., 2], np.where(RAMP % 2, RAMP, 255))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_deep_image_is_turned_upright(tmp_path, suffix, orientation):
    plain = Image.fromarray(RAMP.astype(np.uint8))
    plain.getexif()[0x0112] = orientation
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(RAMP.astype(np.uint16)).save(tmp_path / f"a{suffix}", exif=exif)
    pixels = decode_image(tmp_path / f"a{suffix}", 16, (0.0, 255.0))
    assert np.array_equal(pixels[..., 0], ImageOps.exif_transpose(plain))


def test_a_tiff_of_five_bands_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.ones((8, 8, 5), np.uint16), planarconfig="contig")
    with pytest.raises(BadInput, match="5 channels of uint16 that are neither grey nor RGB"):
        decode_image(tmp_path / "a.tif", 8)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pgm"])
def test_a_deep_image_that_is_cut_short_is_named(tmp_path, suffix):
    values = np.random.default_rng(0).integers(0, 2**16, (16, 16, 3), np.uint16)
    path = save(tmp_path / f"a{suffix}", values)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(BadInput, match="is a broken image"):
        decode_image(path, 16)


@given(st.integers(0, 99), st.integers(-20, 20), st.integers(-(10**4), 10**4))
def test_the_units_of_a_set_do_not_matter(seed, power, offset):
    counts = np.random.default_rng(seed).integers(0, 4096, (3, 12, 12, 1))
    plain = [DeepImage(each) for each in counts]
    scaled = [DeepImage((each + offset) * 2.0**power) for each in counts]
    scaled_range = find_range(scaled, "")
    assert misfit(scaled[0], scaled_range) is None
    expected = to_bytes(plain[0], find_range(plain, ""))
    assert np.array_equal(to_bytes(scaled[0], scaled_range), expected)


@pytest.mark.parametrize(
    ("mark", "kind"), [(65535, "u2"), (9999, "f4"), (-9999, "f4"), (-32768, "i2")]
)
def test_a_corner_without_data_does_not_stretch_the_range(mark, kind):
    values = (10 * RAMP).astype(kind)
    values[:3, -3:] = mark
    assert find_range([DeepImage(values[..., None])], "") == (0, 2550)


def test_the_white_of_a_mask_is_no_mark_for_missing_data():
    assert find_range([DeepImage(65535 * (RAMP[..., None] > 99))], "") == (0, 65535)


@pytest.mark.parametrize("kind", ["u1", "u2", "f8"])
@pytest.mark.parametrize("pages", [1, 2])
def test_the_plan_says_that_only_the_first_page_is_read(tmp_path, kind, pages):
    spec = make_set(tmp_path, RAMP.astype(kind))
    for path in tmp_path.glob("*/*/*.tif"):
        tifffile.imwrite(path, np.stack([RAMP.astype(kind)] * pages))
    assert ("Only the first page" in " ".join(outline(spec).notes)) == (pages > 1)
