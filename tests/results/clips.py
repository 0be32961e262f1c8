"""Small videos whose frames show their own numbers."""

from fractions import Fraction

import av
import numpy as np

BITS = 8
QUARTER_TURN = [0, 1 << 16, 0, -(1 << 16), 0, 0, 0, 0, 1 << 30]
"""With this display matrix, players turn the stored picture clockwise."""


def numbered(number, height=32, width=64):
    """The upper half has a stripe for each bit of the number, and the lower half is orange."""
    pixels = np.full((height, width, 3), (200, 100, 40), np.uint8)
    bits = (number >> (np.arange(width) * BITS // width)) & 1
    pixels[: height // 2] = 255 * bits[:, None]
    return pixels


def number_in(pixels):
    height, width, _ = pixels.shape
    middles = (2 * np.arange(BITS) + 1) * width // (2 * BITS)
    return int((pixels[height // 4, middles, 1] > 127) @ (1 << np.arange(BITS)))


def write_clip(path, seconds, codec="libx264", turned=False, pixel_shape=1, sides=(32, 64)):
    """Frame n appears at `seconds[n]`. Frames are reordered, and every twentieth is a key frame."""
    path.parent.mkdir(parents=True, exist_ok=True)
    tick = Fraction(1, 25 if path.suffix in (".avi", ".mpg") else 1000)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=25, options={"g": "20", "bf": "2"})
        stream.height, stream.width = sides[::-1] if turned else sides
        stream.pix_fmt = "yuv444p" if sides[0] % 2 else "yuv420p"
        stream.codec_context.time_base = tick
        stream.codec_context.sample_aspect_ratio = Fraction(pixel_shape)
        if turned:
            stream.set_display_matrix(QUARTER_TURN)
        for number, time in enumerate(seconds):
            frame = av.VideoFrame.from_ndarray(np.rot90(numbered(number, *sides), turned).copy())
            frame.pts = round(time / tick)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
