"""Decoding against Pillow, and files that cannot be decoded."""

import contextlib
import io
import os
import struct
import zlib

import anabranch as ab
import numpy as np
import pytest
from PIL import Image, ImageOps

from harness import (
    CPU,
    REFERENCE,
    anabranch,
    assert_identical,
    decode,
    jpeg,
    jpeg_files,
    noise,
    write_files,
    write_spec,
)

GOOD = jpeg(noise(64, 48))
PROGRESSIVE = jpeg(noise(64, 48), progressive=True)
GREY = jpeg(noise(64, 48), "L")

pytestmark = pytest.mark.filterwarnings("ignore:Palette images with Transparency")


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def picture(mode, height=21, width=30):
    rgba = np.dstack([noise(height, width), noise(height, width, seed=1)[..., 0]])
    return Image.fromarray(rgba).convert("RGB" if mode == "P" else mode).convert(mode)


def sixteen_bits():
    return Image.fromarray(noise(21, 30)[..., :2].copy().view("uint16")[..., 0])


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def pillow(path, mode, oriented=False):
    with Image.open(path) as stored:
        image = ImageOps.exif_transpose(stored) if oriented else stored
        if image.mode == "I;16" and mode:  # which Pillow would clip
            image = Image.fromarray((np.array(image) >> 8).astype("uint8"))
        return np.atleast_3d(image.convert(mode)) if mode else np.array(image)


def as_folder(path, files):
    """Formats are told by content, so every file can be called a JPEG."""
    return write_files(path, {f"{name}.jpg": contents for name, contents in files.items()})


def claiming(height, width):
    frame = GOOD.index(b"\xff\xc0")
    return GOOD[: frame + 5] + struct.pack(">HH", height, width) + GOOD[frame + 9 :]


def as_ycck(cmyk):
    """Sets the Adobe marker's transform, so that the same four planes are read as YCCK."""
    transform = cmyk.index(b"Adobe") + 11
    return cmyk[:transform] + b"\x02" + cmyk[transform + 1 :]


def four_inks():
    return saved(Image.frombytes("CMYK", (56, 40), picture("RGBA", 40, 56).tobytes()), "JPEG")


def pillow_reads(path):
    try:
        decode(path)
    except OSError:
        return False
    return True


def assert_decodes_as_pillow(evaluate, device, folder):
    (images,) = evaluate(device, folder, ["x"])
    for path, image in zip(jpeg_files(folder), images, strict=True):
        assert np.array_equal(image, decode(path)), path.name


def assert_refused(device, tmp_path, name, contents, cause, output="decode_image(image)"):
    data = write_files(tmp_path / "data", {"!first.jpg": GREY, name: contents, "~last.jpg": GREY})
    spec = write_spec(tmp_path / "spec.json", {"image": output})
    result = device.attempt(spec, "--data", data, "--out", tmp_path / "out")
    assert result.returncode == 1, name
    assert str(data / name) in result.stderr
    assert cause in result.stderr
    assert sorted(tmp_path.iterdir()) == [data, spec]
    (data / name).unlink()


def test_every_kind_of_jpeg_equals_pillow(evaluate, device, tmp_path):
    files = {"cmyk.jpg": four_inks(), "ycck.jpg": as_ycck(four_inks())}
    files["padded.jpg"] = GOOD[:-2] + bytes(500) + GOOD[-2:]
    for height, width in [(1, 1), (1, 35), (35, 1), (17, 23), (64, 64)]:
        pixels = noise(height, width)
        kinds = {
            "grey": jpeg(pixels, "L"),
            "progressive": jpeg(pixels, progressive=True),
            "restarts": jpeg(pixels, restart_marker_blocks=1),
            "rgb": jpeg(pixels, keep_rgb=True),
            **{f"subsampling{i}": jpeg(pixels, subsampling=i) for i in range(3)},
        }
        files |= {f"{kind}_{height}x{width}.jpg": contents for kind, contents in kinds.items()}
    assert_decodes_as_pillow(evaluate, device, write_files(tmp_path / "data", files))


def test_sample_photographs_equal_pillow(evaluate, sample_photos):
    assert_decodes_as_pillow(evaluate, CPU, sample_photos)


MODES = ["RGB", "L", "RGBA", "LA"]
IN_EACH_MODE = [f"decode_image(image, '{mode}', dtype='uint8')" for mode in MODES] + [
    "decode_image(image, apply_exif_orientation=True, dtype='uint8')"
]


def assert_modes_equal_pillow(evaluate, folder, odd_alpha=()):
    for path, *images, upright in zip(
        jpeg_files(folder), *evaluate(CPU, folder, IN_EACH_MODE), strict=True
    ):
        for mode, image in zip(MODES, images, strict=True):
            kept = -1 if "A" in mode and path.stem in odd_alpha else None
            assert np.array_equal(image[..., :kept], pillow(path, mode)[..., :kept]), (
                path.name,
                mode,
            )
        assert np.array_equal(upright, pillow(path, "RGB", oriented=True)), path.name


def other_formats():
    files = {f"png {mode}": saved(picture(mode), "PNG") for mode in ["1", "P", *MODES]}
    files["png clear"] = saved(picture("P"), "PNG", transparency=bytes(range(0, 250, 2)))
    files["png 16"] = saved(sixteen_bits(), "PNG")
    for mode in ["RGB", "RGBA"]:
        files[f"webp {mode}"] = saved(picture(mode), "WEBP")
        files[f"webp lossless {mode}"] = saved(picture(mode), "WEBP", lossless=True)
    more = [picture("L")]
    files["webp animated"] = saved(picture("RGB"), "WEBP", save_all=True, append_images=more)
    for orientation in range(10):
        for kind in ["JPEG", "PNG", "WEBP"]:
            files[f"{kind} {orientation}"] = saved(picture("RGB"), kind, exif=turned(orientation))
    return files | {"grey": GREY, "cmyk": four_inks()}


def test_every_format_mode_and_orientation_equals_pillow(evaluate, tmp_path):
    assert_modes_equal_pillow(evaluate, as_folder(tmp_path / "data", other_formats()))


def test_shared_images_equal_pillow(evaluate, shared, tmp_path):
    paths = [path for path in jpeg_files(shared) if pillow_reads(path)] + [*shared.rglob("*.png")]
    assert len(paths) > 300
    files = {f"{path.parent.name}_{path.stem}": path.read_bytes() for path in paths}
    # Pillow misses the transparent colour of these, which have 4 or 16 bits.
    odd_alpha = ["png_tbbn0g04", "png_tbwn0g16"]
    assert_modes_equal_pillow(evaluate, as_folder(tmp_path / "data", files), odd_alpha)


def test_masks_keep_their_indices_and_levels(run, tmp_path):
    files = {mode: saved(picture(mode), "PNG", exif=turned(6)) for mode in ["1", "L", "P"]}
    files["4 bits"] = saved(picture("RGB").quantize(16), "PNG", bits=4, transparency=3)
    data = as_folder(tmp_path / "data", files | {"jpeg": GREY})
    wide = "decode_mask(image, 'uint16', apply_exif_orientation=True)"
    outputs = run(
        CPU, write_spec(tmp_path / "spec.json", {"mask": "decode_mask(image)", "wide": wide}), data
    )
    for path, mask, upright in zip(jpeg_files(data), outputs["mask"], outputs["wide"], strict=True):
        assert (mask.dtype, upright.dtype) == ("uint8", "uint16")
        assert np.array_equal(mask, pillow(path, None)), path.name
        assert np.array_equal(upright, pillow(path, None, oriented=True)), path.name
    deep = as_folder(tmp_path / "deep", {"16": saved(sixteen_bits(), "PNG")})
    outputs = run(CPU, write_spec(tmp_path / "spec.json", {"wide": wide}), deep)
    assert np.array_equal(outputs["wide"][0], sixteen_bits())


@pytest.mark.parametrize(
    ("contents", "cause"),
    [(GOOD, "palette or greyscale"), (saved(sixteen_bits(), "PNG"), "uint16")],
    ids=["colour", "deep"],
)
def test_a_file_that_is_no_such_mask_is_refused(tmp_path, contents, cause):
    assert_refused(CPU, tmp_path, "mask.jpg", contents, cause, "decode_mask(image)")


# Each reads its own decoding of the file, so that each has its own window.
CROPS = {
    "resized": "random_resized_crop(decode_image(image, apply_exif_orientation=True), 6)",
    "padded": "crop(decode_image(image, 'RGBA'), randint(-5, 40), left, 9, randint(1, 20))",
    "middle": "center_crop(resize(decode_image(image, 'L'), 12), 5)",
    "either": "crop(x, label + 9, 17, 3, 4) if coin() else crop(vertical_flip(x), 0, left, 3, 4)",
    "bicubic": "random_resized_crop(decode_image(image, 'LA'), 5, interpolation='bicubic')",
}


def test_decoding_only_a_window_changes_no_pixel(run, device, tmp_path):
    files = other_formats()
    del files["png 16"]  # which needs a dtype, and is cropped in test_decode_16_bits.py
    for i in range(24 if device is CPU else 3):
        pixels = noise(33 + i, 57 - i)
        files[f"baseline {i}"] = jpeg(pixels, subsampling=i % 3)
        files[f"progressive {i}"] = jpeg(pixels, subsampling=i % 3, progressive=True)
        files[f"restarts {i}"] = jpeg(pixels, restart_marker_blocks=2, exif=turned(i % 8 + 1))
    data = as_folder(tmp_path / "data", files)
    steps = [{"set": "x", "to": "decode_image(image)"}, {"set": "left", "to": "randint(-5, 40)"}]
    spec = write_spec(tmp_path / "spec.json", CROPS, steps)
    plan = anabranch("explain", spec).stdout
    assert plan.count("only the window that is read") == len(CROPS)
    assert_identical(run(device, spec, data), run(REFERENCE, spec, data))


@ab.pipeline
def window_of(image, box):
    return {"window": ab.crop(ab.decode_image(image), *(box[i] for i in range(4)))}


def long_scans():
    """Files large enough for our own Huffman decoder, with smooth parts and full blocks."""
    pixels = noise(203, 251)
    pixels[60:130] = pixels[60:130, :1] // 8
    restarts = [{}, {"restart_marker_blocks": 3}, {"restart_marker_rows": 1}]
    kinds = [{"subsampling": s} for s in range(3)] + [{"mode": "L"}, {"mode": "CMYK"}]
    qualities = [{"quality": 30}, {"quality": 100}, {"quality": 85, "optimize": True}]
    return [jpeg(pixels, **r, **k, **q) for r in restarts for k in kinds for q in qualities]


def windows_and_pillows(files, seed):
    """Yields each window that we decode, with Pillow's."""
    random = np.random.default_rng(seed)
    corners = random.integers(0, 200, (len(files), 2))
    boxes = np.hstack([corners, random.integers(1, (204, 252) - corners)])
    made = window_of.run({"image": files, "box": boxes}, device="cpu", on_error="skip")
    for index, ours in zip(made.ids, made["window"], strict=True):
        top, left, height, width = boxes[index]
        yield ours, decode(io.BytesIO(files[index]))[top : top + height, left : left + width]


def test_windows_of_long_scans_equal_pillow():
    files = long_scans() * 4
    pairs = list(windows_and_pillows(files, 0))
    assert len(pairs) == len(files)
    assert all(np.array_equal(*pair) for pair in pairs)


def test_a_damaged_long_scan_is_refused_or_equals_pillow():
    random, files = np.random.default_rng(1), []
    for file in long_scans() * 4:
        at = random.integers(1000, len(file) - 20)
        files.append(file[:at] + random.bytes(random.integers(3)) + file[at + random.integers(3) :])
    pairs = list(windows_and_pillows(files, 1))
    assert 0 < len(pairs) < len(files)
    assert all(np.array_equal(*pair) for pair in pairs)


@ab.pipeline
def upright_corner(image):
    return {"x": ab.crop(ab.decode_image(image, apply_exif_orientation=True), 2, 3, 4, 5)}


@pytest.mark.parametrize("memory", ["host", "device"])
def test_a_changed_file_never_gives_cached_pixels(target, tmp_path, memory):
    def write(orientation):
        contents = saved(picture("RGB"), "JPEG", exif=turned(orientation))
        path = as_folder(tmp_path, {"a/b": contents}) / "a/b.jpg"
        os.utime(path, (0, 0))
        return pillow(path, "RGB", oriented=True)[2:6, 3:8]

    write(6)
    options = {"cache": 1e6, "cache_memory": memory, "device": target, "framework": "numpy"}
    with contextlib.closing(
        ab.Loader(upright_corner, ab.ImageFolder(tmp_path), **options)
    ) as loader:
        for epoch, orientation in enumerate([6, 6, 3, 6]):
            expected = write(orientation)
            loader.set_epoch(2 * epoch)  # not the one that may have been read ahead
            (batch,) = loader
            assert np.array_equal(batch["x"][0], expected)


def test_shared_jpegs_that_pillow_cannot_read_are_refused(shared, tmp_path):
    unreadable = [path for path in jpeg_files(shared / "jpeg") if not pillow_reads(path)]
    assert unreadable
    for path in unreadable:
        assert_refused(CPU, tmp_path, path.name, path.read_bytes(), "cannot decode")


def png_claiming(height, width):
    header = b"IHDR" + struct.pack(">II", width, height) + PNG[24:29]
    return PNG[:12] + header + struct.pack(">I", zlib.crc32(header)) + PNG[33:]


PNG, WEBP = (saved(picture("RGB", 64, 48), kind) for kind in ["PNG", "WEBP"])
BAD_FILES = {
    "empty.jpg": (b"", "cannot decode"),
    "cut in the header.jpg": (GOOD[:100], "cannot decode"),
    "cut in the pixels.jpg": (GOOD[: len(GOOD) // 2], "Premature end"),
    "cut and closed.jpg": (GOOD[: len(GOOD) // 2] + b"\xff\xd9", "premature end"),
    "huge.jpg": (claiming(60000, 60000), "60000 x 60000"),
    "web page.JPEG": (b"<html>404</html>", "not a JPEG, PNG or WebP"),
    "cut png.jpg": (PNG[:-100], "cut short"),
    "damaged png.jpg": (PNG[:-100] + bytes([PNG[-100] ^ 1]) + PNG[-99:], "IDAT"),
    "huge png.jpg": (png_claiming(60000, 60000), "60000 x 60000"),
    "short png.jpg": (png_claiming(9000, 9000), "too short"),
    "cut webp.jpg": (WEBP[:-100], "cut short"),
    "too short for its size.jpg": (claiming(16000, 16000), "too short"),
    "a scan short.jpg": (PROGRESSIVE[: PROGRESSIVE.rindex(b"\xff\xda")] + b"\xff\xd9", "missing"),
    "bytes repeated.jpg": (GOOD[:-2] + GOOD[-600:], "extraneous"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_named_even_if_the_part_that_is_read_is_sound(device, tmp_path, name):
    assert_refused(
        device, tmp_path, name, *BAD_FILES[name], "crop(decode_image(image), 0, 0, 4, 4)"
    )
