import hashlib
import io
import json
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

from edge_runtime import PhotoError
from edge_runtime.photo import prepare, read_upright
from train.synthetic import draw_lesion

CLEAN = draw_lesion("mel", seed=3, centre=(0.4, 0.35))
GREY = CLEAN.convert("L")
PALETTE = CLEAN.quantize()
# How a camera stores the pixels for each EXIF orientation.
STORED = {
    1: lambda a: a,
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a),
    7: lambda a: a[::-1, ::-1].swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


def encoded(image, format, **options):
    file = io.BytesIO()
    if format == "HEIF":
        heif = pillow_heif.from_bytes(image.mode, image.size, image.tobytes())
        heif.info.update(image.info)
        heif.save(file, quality=95, **options)
    else:
        image.save(file, format, **options)
    return file.getvalue()


def jpeg(image=CLEAN, **options):
    return encoded(image, "JPEG", **{"quality": 97, "subsampling": 0, **options})


def png_by_hand(width, height, depth, rows):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = struct.pack(">IIBBBBB", width, height, depth, 2, 0, 0, 0)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def png_16_bit():
    rows = (np.asarray(CLEAN).astype(np.uint16) * 257).astype(">u2")
    return png_by_hand(*CLEAN.size, 16, b"".join(b"\0" + row.tobytes() for row in rows))


def with_alpha(level):
    image = CLEAN.convert("RGBA")
    image.putalpha(level)
    return image


def distance(photo, twin=CLEAN):
    return np.abs(prepare(photo, 224) - prepare(np.asarray(twin), 224).astype(float)).mean()


def assert_same_answer(classifier, photo, twin=CLEAN):
    found, expected = classifier.predict(photo), classifier.predict(np.asarray(twin))
    assert (found.top, found.triage) == (expected.top, expected.triage)
    assert dict(found.probabilities) == pytest.approx(dict(expected.probabilities), abs=0.1)


LOSSLESS = {
    "png": lambda: (encoded(CLEAN, "PNG"), CLEAN),
    "png, opaque alpha": lambda: (encoded(with_alpha(255), "PNG"), CLEAN),
    "png, half alpha": lambda: (encoded(with_alpha(128), "PNG"), CLEAN),
    "png, palette": lambda: (encoded(PALETTE, "PNG"), PALETTE.convert("RGB")),
    "png, 16-bit": lambda: (png_16_bit(), CLEAN),
    "png, 16-bit grey": lambda: (
        encoded(Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257), "PNG"),
        GREY.convert("RGB"),
    ),
    "webp": lambda: (encoded(CLEAN, "WEBP", lossless=True), CLEAN),
    "tiff": lambda: (encoded(CLEAN, "TIFF"), CLEAN),
    "tiff, lzw": lambda: (encoded(CLEAN, "TIFF", compression="tiff_lzw"), CLEAN),
    "bmp": lambda: (encoded(CLEAN, "BMP"), CLEAN),
}
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
LOSSY = {
    "jpeg": jpeg,
    "jpeg, progressive": lambda: jpeg(progressive=True),
    "jpeg, cmyk": lambda: jpeg(CLEAN.convert("CMYK")),
    "jpeg, cmyk with a stale profile": lambda: jpeg(CLEAN.convert("CMYK"), icc_profile=SRGB),
    "jpeg, srgb profile": lambda: jpeg(icc_profile=SRGB),
    "jpeg, damaged exif": lambda: jpeg(exif=b"Exif\0\0not a directory"),
    "jpeg, with a phone's second picture": lambda: encoded(
        CLEAN, "MPO", quality=97, subsampling=0, save_all=True, append_images=[GREY]
    ),
    "jpeg, 48 megapixels": lambda: jpeg(CLEAN.resize((8000, 6000))),
    "jpeg, 12 megapixels progressive": lambda: jpeg(CLEAN.resize((4000, 3000)), progressive=True),
    "webp": lambda: encoded(CLEAN, "WEBP", quality=98),
    "heic": lambda: encoded(CLEAN, "HEIF"),
}


@pytest.mark.parametrize("kind", LOSSLESS)
def test_lossless_formats_give_the_same_pixels(kind):
    assert distance(*LOSSLESS[kind]()) == 0


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("kind", LOSSY)
def test_lossy_formats_give_their_twins_answer(classifier, kind):
    photo = LOSSY[kind]()
    assert distance(photo) < 1.8
    assert_same_answer(classifier, photo)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF"])
@pytest.mark.parametrize("orientation", STORED)
def test_every_orientation_comes_out_upright(format, orientation):
    stored = Image.fromarray(STORED[orientation](np.asarray(CLEAN)))
    exif = stored.getexif()
    exif[0x0112] = orientation
    photo = encoded(stored, format, exif=exif.tobytes())
    assert distance(photo) < 2.5
    assert read_upright(photo, 400).size == (400, 300)


@pytest.mark.parametrize(
    ("width", "height", "checksum"),
    [
        (600, 450, 1855718909),
        (226, 401, 595071140),
        (2101, 1403, 3161348550),
        (2803, 901, 2316794539),
        (5503, 2999, 2451852502),
    ],
)
def test_every_release_of_pillow_gives_the_same_pixels(width, height, checksum):
    """The checksums are those of Pillow 11.3, 13.0 and 13.1 alike."""
    content = hashlib.shake_128(b"noise").digest(height * width * 3)
    photo = np.frombuffer(content, np.uint8).reshape(height, width, 3)
    assert zlib.crc32(prepare(photo, 224).tobytes()) == checksum


def test_invisible_pixels_do_not_reach_the_model():
    assert prepare(encoded(with_alpha(0), "PNG"), 224).max() == 0


@pytest.mark.parametrize("profile", ["DisplayP3-v4.icc", "AdobeCompat-v2.icc"])
def test_wide_gamut_photos_give_their_twins_answer(classifier, real_data, profile):
    path = real_data / "formats" / profile
    wide = ImageCms.profileToProfile(CLEAN, ImageCms.createProfile("sRGB"), str(path))
    assert distance(jpeg(wide)) > 2.5
    for photo in (jpeg(wide, icc_profile=path.read_bytes()), encoded(wide, "HEIF")):
        assert distance(photo) < 1.8
        assert_same_answer(classifier, photo)


@pytest.mark.parametrize(
    ("name", "twin"),
    [(f"Landscape_{n}.jpg", "Landscape_1.jpg") for n in (3, 6, 8)]
    + [("pil_sample_cmyk.jpg", "pil_sample_rgb.jpg")],
)
def test_files_from_other_encoders_match_their_twins(real_data, name, twin):
    folder = real_data / "formats"
    assert distance(folder / name, prepare(folder / twin, 224)) < 6


def test_an_iphone_heic_comes_out_upright(real_data):
    assert read_upright(real_data / "formats/arrow.heic", 400).size == (300, 400)


@pytest.mark.parametrize("name", ["basi2c08", "basn2c08", "basn3p08", "basn0g16", "basn2c16"])
def test_png_suite(real_data, name):
    expected = np.array(json.loads((real_data / f"formats/{name}.json").read_text()))
    expected = expected.reshape(32, 32, -1)[..., :3] / (257 if name.endswith("16") else 1)
    assert np.abs(prepare(real_data / f"formats/{name}.png", 32) - expected).max() <= 1


@pytest.mark.parametrize("name", ["a.png", "B.JPG", "no extension", "родинка 痣 شامة.jpeg"])
def test_the_name_does_not_matter(tmp_path, name):
    (tmp_path / name).write_bytes(jpeg())
    assert np.array_equal(prepare(tmp_path / name, 224), prepare(jpeg(), 224))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (
            b"<html>404</html>",
            "the file is not a JPEG, PNG, WebP, TIFF, BMP, HEIC, AVIF or DICOM image",
        ),
        (jpeg()[:20_000], "the file is cut short"),
        (jpeg(progressive=True)[:-3000], "the file is cut short"),
        (
            png_by_hand(20_000, 12_501, 8, b""),
            "the image is larger than the limit of 250 megapixels, or 65,535 a side",
        ),
        (
            png_by_hand(60_000, 60_000, 8, b""),
            "the image is larger than the limit of 250 megapixels, or 65,535 a side",
        ),
    ],
    ids=range(6),
)
@pytest.mark.filterwarnings("ignore:Image size")
def test_bad_files_name_their_cause(tmp_path, content, cause):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(PhotoError) as caught:
        prepare(tmp_path / "bad.jpg", 224)
    assert str(caught.value) == f"{tmp_path / 'bad.jpg'}: {cause}"


def test_a_200_megapixel_photo_is_within_the_limit():
    assert prepare(jpeg(Image.new("L", (16_320, 12_240), 99)), 224).mean() == 99


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "HEIF"])
def test_a_file_cut_anywhere_is_refused(format):
    whole = encoded(CLEAN.reduce(3), format)

    @given(st.integers(18, len(whole) - 40))
    def check(length):
        with pytest.raises(PhotoError, match="cut short") as caught:
            prepare(whole[:length], 224)
        assert "\n" not in str(caught.value)

    check()


@given(st.integers(1, 2000), st.integers(1, 2000), st.tuples(*[st.integers(0, 255)] * 3))
def test_any_shape_becomes_a_square_of_the_same_colour(width, height, colour):
    pixels = prepare(jpeg(Image.new("RGB", (width, height), colour)), 224)
    assert pixels.shape == (224, 224, 3)
    assert np.abs(pixels - np.array(colour)).max() <= 2


@pytest.mark.parametrize(
    "array", [np.zeros((9, 9, 3)), np.zeros((3, 9, 9), np.uint8), np.zeros((0, 9, 3), np.uint8)]
)
def test_an_ambiguous_array_is_refused(array):
    with pytest.raises(PhotoError, match="must be uint8 RGB"):
        prepare(array, 224)
