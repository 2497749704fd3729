"""The `dtype` of decode_image, against the arrays that the files were written from."""

import io
import json
import struct
import zlib

import anabranch as ab
import numpy as np
import pytest
from peer import samples
from PIL import Image

from harness import jpeg, noise

MODES = ("L", "LA", "RGB", "RGBA")
# Grey, grey and alpha, RGB, RGBA.
PIXELS = [np.random.default_rng(n).integers(0, 2**16, (9, 13, n), np.uint16) for n in (1, 2, 3, 4)]


def encode_png(pixels, orientation=1):
    """Pillow cannot write 16-bit files of more than one channel."""
    height, width, channel_count = pixels.shape
    colour_type = {1: 0, 2: 4, 3: 2, 4: 6}[channel_count]
    exif = Image.Exif()
    exif[0x0112] = orientation
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 16, colour_type, 0, 0, 0),
        b"eXIf" + exif.tobytes().removeprefix(b"Exif\0\0"),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)),
        b"IEND",
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


def convert_with_pillow(file, mode):
    return np.atleast_3d(Image.open(io.BytesIO(file)).convert(mode))


def decode_in_each_mode(files, device, **options):
    def decode(image):
        return {mode: ab.decode_image(image, mode, **options) for mode in MODES}

    outputs = ab.pipeline(decode).run({"image": files}, device=device)
    return [{mode: samples(outputs[mode])[i] for mode in MODES} for i in range(len(files))]


def test_uint16_keeps_every_bit(target):
    results = decode_in_each_mode([encode_png(x) for x in PIXELS], target, dtype="uint16")
    for pixels, actual in zip(PIXELS, results, strict=True):
        is_grey = pixels.shape[2] < 3
        rgb = pixels[..., [0, 0, 0]] if is_grey else pixels[..., :3]
        has_alpha = pixels.shape[2] % 2 == 0
        alpha = pixels[..., -1] if has_alpha else np.full((9, 13), 65535, np.uint16)
        np.testing.assert_array_equal(actual["RGB"], rgb, strict=True)
        np.testing.assert_array_equal(actual["RGBA"], np.dstack([rgb, alpha]), strict=True)
        np.testing.assert_array_equal(actual["LA"], np.dstack([actual["L"], alpha]), strict=True)
        luma = rgb @ [0.299, 0.587, 0.114]
        np.testing.assert_allclose(actual["L"][..., 0], luma, atol=1e-6 if is_grey else 1, rtol=0)


def test_uint16_scales_an_8_bit_file(target):
    png = io.BytesIO()
    Image.fromarray((PIXELS[3] >> 8).astype(np.uint8)).save(png, "PNG")
    files = [jpeg(noise(9, 13)), png.getvalue()]
    for file, actual in zip(
        files, decode_in_each_mode(files, target, dtype=np.uint16), strict=True
    ):
        for mode in MODES:
            expected = convert_with_pillow(file, mode).astype(np.uint16) * 257
            np.testing.assert_array_equal(actual[mode], expected, strict=True)


def test_16_bit_colour_equals_pillow_by_default():
    files = [encode_png(x) for x in PIXELS[2:]]
    for file, actual in zip(files, decode_in_each_mode(files, "reference"), strict=True):
        for mode in MODES:
            np.testing.assert_array_equal(
                actual[mode], convert_with_pillow(file, mode), strict=True
            )


@pytest.mark.parametrize("cache", [0, 2**20])
def test_uint16_is_rotated_cropped_and_cached(target, cache):
    @ab.pipeline
    def crop(image):
        options = {"apply_exif_orientation": True}
        return {
            dtype: ab.crop(ab.decode_image(image, dtype=dtype, **options), 2, 1, 7, 5)
            for dtype in ("uint8", "uint16")
        }

    files = [encode_png(PIXELS[2]), encode_png(PIXELS[2], orientation=6), encode_png(PIXELS[0])]
    images = PIXELS[2], np.rot90(PIXELS[2], -1), PIXELS[0].repeat(3, axis=2)
    expected = np.stack([x[2:9, 1:6] for x in images])
    loader = ab.Loader(crop, {"image": files}, batch_size=3, device=target, cache=cache)
    for _ in range(2):
        (batch,) = loader
        np.testing.assert_array_equal(samples(batch["uint16"]), expected)
        np.testing.assert_array_equal(samples(batch["uint8"]), expected >> 8)


def is_decodable(image):
    return ab.holds(ab.try_decode_image(image), "image")


@pytest.mark.parametrize("function", [lambda image: ab.decode_image(image), is_decodable])
def test_16_bit_grey_needs_a_dtype(target, function):
    pipeline = ab.pipeline(function)
    for pixels in PIXELS[:2]:
        with pytest.raises(ab.SampleError, match=r"(?s)sample 1: .*16-bit grey.*dtype='uint16'"):
            pipeline.run({"image": [jpeg(noise(9, 13)), encode_png(pixels)]}, device=target)


def test_try_decode_image_takes_a_dtype(target):
    @ab.pipeline
    def get_maximum(image):
        decoded = ab.try_decode_image(image, dtype="uint16")
        return int(ab.unwrap(decoded, "image").max()) if ab.holds(decoded, "image") else -1

    file = encode_png(PIXELS[0])
    actual = get_maximum.run({"image": [file, file[:-40]]}, device=target)
    assert samples(actual) == [PIXELS[0].max(), -1]


def test_a_spec_of_version_1_keeps_the_high_byte():
    spec = json.dumps({"version": 1, "outputs": {"image": "decode_image(image, 'L')"}})
    actual = ab.Pipeline.from_json(spec).run({"image": [encode_png(PIXELS[0])]}, device="reference")
    np.testing.assert_array_equal(actual["image"][0], PIXELS[0] >> 8)
