import io
import struct
import threading
from tempfile import SpooledTemporaryFile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

from edge_runtime import PhotoError
from edge_runtime.photo import budget, prepare, scaling
from train.synthetic import draw_lesion

PHOTO = draw_lesion("mel", seed=3)
ENCODINGS = [{}, {"optimize": True}, {"progressive": True}, {"restart_marker_rows": 1}]


def saved(image=PHOTO, format="JPEG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


@given(st.sampled_from(ENCODINGS), st.floats(0.1, 0.9), st.booleans())
def test_a_jpeg_that_ends_in_zeros_is_refused(encoding, kept, keeps_its_end):
    whole = saved(quality=90, **encoding)
    damaged = whole[: int(kept * len(whole))].ljust(len(whole), b"\0")
    if keeps_its_end and "progressive" not in encoding:
        damaged = damaged[:-2] + whole[-2:]
    with pytest.raises(PhotoError, match=r"damaged|cut short"):
        prepare(damaged, 224)


def test_a_zeroed_sector_is_named():
    whole = saved(quality=90)
    with pytest.raises(PhotoError, match="part of it is overwritten with zeros"):
        prepare(whole[:8192] + bytes(512) + whole[8704:], 224)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_zeros_that_a_whole_jpeg_holds_are_no_damage(encoding):
    (field := Image.new("RGB", (3000, 2000))).paste(PHOTO, (1200, 800))
    whole = saved(field, **encoding)
    assert prepare(whole, 224)[112, 112].min() > 10
    assert np.array_equal(prepare(whole + bytes(5000), 224), prepare(whole, 224))


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(encoding):
    whole = saved(quality=90, **encoding)
    assert np.array_equal(prepare(whole[:-2], 224), prepare(whole, 224))
    with pytest.raises(PhotoError, match="cut short"):
        prepare(whole[:-200], 224)


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_damaged_metadata_leaves_the_pixels(format):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    clean = prepare(saved(format=format), 224)
    for damage in (
        {"icc_profile": bytes(len(profile))},
        {"icc_profile": profile[:200]},
        {"exif": b"Exif\0\0" + bytes(100)},
        {"exif": b"Exif\0\0II*\0" + bytes([255]) * 100},
    ):
        assert np.array_equal(prepare(saved(format=format, **damage), 224), clean)


def test_avif_is_read_upright():
    (exif := Image.Exif())[0x0112] = 6
    turned = saved(PHOTO.transpose(Image.Transpose.ROTATE_90), "AVIF", exif=exif, speed=10)
    assert np.abs(prepare(turned, 224) - prepare(PHOTO, 224).astype(int)).mean() < 2.5


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (saved(format="GIF"), "GIF"),
        (saved(PHOTO.reduce(8), "JPEG2000"), "JPEG 2000"),
        (saved(format="PPM"), "Netpbm"),
        (b"\xff\x0a" + bytes(99), "JPEG XL"),
        (b"\0\0\0\x18ftypcrx " + bytes(99), "camera raw"),
    ],
    ids=range(5),
)
def test_a_format_that_is_not_read_is_named(content, name):
    with pytest.raises(PhotoError) as caught:
        prepare(content, 224)
    assert caught.value.cause == f"{name} files are not read; save it as a JPEG"


def test_a_small_file_that_claims_a_costly_picture_is_refused_by_its_header():
    lossless = bytearray(saved(PHOTO.reduce(50), "WEBP", lossless=True))
    lossless[21:25] = struct.pack("<I", 15_779 | 15_779 << 14)
    progressive = bytearray(saved(progressive=True, subsampling=0))
    frame = progressive.index(b"\xff\xc2")
    progressive[frame + 5 : frame + 9] = struct.pack(">HH", 8000, 8000)
    bitmap = bytearray(saved(PHOTO.reduce(50), "BMP"))
    bitmap[18:26] = struct.pack("<II", 10_000, 8000)
    for content, cause in (
        (lossless, "WebP of 249 megapixels would take 4,233 MB"),
        (progressive, "JPEG of 64 megapixels would take 384 MB"),
        (bitmap, "BMP of 80 megapixels would take 344 MB"),
    ):
        with pytest.raises(PhotoError, match=f"{cause}, over the limit of 300 MB"):
            prepare(content, 224)


def test_a_file_past_the_limit_is_not_read(tmp_path):
    with (tmp_path / "a.jpg").open("wb") as file:
        file.write(saved())
        file.truncate(150_000_001)
    with pytest.raises(PhotoError, match="larger than the limit of 150 MB"):
        prepare(tmp_path / "a.jpg", 224)


def test_large_decodes_wait_for_each_other_and_small_ones_do_not():
    large, done = saved(PHOTO.resize((2000, 1500)), "BMP"), []
    (first := budget.Budget()).for_file(100_000_000)
    waiting = threading.Thread(target=lambda: done.append(prepare(large, 8).shape))
    waiting.start()
    assert prepare(saved(), 8).shape == (8, 8, 3)
    waiting.join(0.3)
    assert done == []
    first.close()
    waiting.join()
    assert done == [(8, 8, 3)]
    for _ in range(2):  # A failure gives up its turn too.
        with pytest.raises(PhotoError, match="cut short"):
            prepare(large[:-9000], 8)


@given(st.integers(230, 1500), st.integers(230, 1500), st.sampled_from([16, 224, 300]))
def test_strips_join_without_a_seam(width, height, side):
    rgba = np.resize(np.random.default_rng(0).integers(0, 256, 9973, np.uint8), (height, width, 4))
    visible = Image.fromarray(rgba[..., :3] * (rgba[..., 3:] > 0))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scaling, "_STRIP_PIXELS", 50_000)
        in_strips = prepare(rgba, side)
        patch.setattr(scaling, "_STRIP_PIXELS", 10**9)
        assert np.array_equal(in_strips, prepare(visible, side))


@pytest.mark.parametrize("kept_in_memory", [1, 10**7])
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "AVIF"])
def test_an_upload_s_temporary_file_can_be_read_again_and_again(format, kept_in_memory):
    content = saved(PHOTO.reduce(3), format, compression="tiff_lzw")
    with SpooledTemporaryFile(kept_in_memory) as file:
        file.write(content)
        for _ in range(2):
            assert np.array_equal(prepare(file, 64), prepare(content, 64))
