import io
from tempfile import SpooledTemporaryFile

import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from edge_runtime import PhotoError
from edge_runtime.photo import dicom, prepare, read_upright

INFER = ("infer", "--model", "lite")
PIXELS = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)


def dataset(pixels=PIXELS, kind="RGB", bits=8):
    image = Dataset()
    image.SOPClassUID = uid.DermoscopicPhotographyImageStorage
    image.set_pixel_data(pixels, kind, bits)
    return image


def saved(image):
    file = io.BytesIO()
    image.save_as(file, enforce_file_format=True)
    return file.getvalue()


def wrapping(jpeg, syntax=uid.JPEGBaseline8Bit):
    image = dataset()
    image.Columns, image.Rows = Image.open(io.BytesIO(jpeg)).size
    image.PhotometricInterpretation, image.file_meta.TransferSyntaxUID = "YBR_FULL_422", syntax
    image.add_new("PixelData", "OB", encapsulate([jpeg]))
    return image


def test_each_encoding_gives_the_same_pixels():
    packed, planar, twelve_bits = dataset(), dataset(), PIXELS.astype(np.uint16) << 4
    packed.compress(uid.RLELossless)
    planar.PlanarConfiguration, planar.PixelData = 1, PIXELS.transpose(2, 0, 1).tobytes()
    film, like_a_tiff = dataset(np.stack([PIXELS, 255 - PIXELS])), dataset()
    like_a_tiff.preamble = b"II*\0".ljust(128, b"\0")
    for image in (dataset(), packed, planar, dataset(twelve_bits, bits=12), film, like_a_tiff):
        assert np.array_equal(read_upright(saved(image), 16), PIXELS)
    negative = dataset(255 - PIXELS[..., 0], "MONOCHROME1")
    assert np.array_equal(read_upright(saved(negative), 16).getchannel(0), PIXELS[..., 0])


def test_a_jpeg_inside_gives_what_it_gives_alone(example):
    content = saved(wrapping(example.read_bytes()))
    with SpooledTemporaryFile(1) as upload:
        upload.write(content)
        for source in (content, upload):
            assert np.array_equal(prepare(source, 224), prepare(example, 224))


def test_infer_finds_dicom_with_or_without_an_extension(edge_derm, example, tmp_path):
    for name in ("a.dcm", "IM000001", "DICOMDIR"):
        (tmp_path / name).write_bytes(saved(wrapping(example.read_bytes())))
    plain, *found = edge_derm(*INFER, example, tmp_path, "--json").lines
    assert [line["image"] for line in found] == [str(tmp_path / n) for n in ("IM000001", "a.dcm")]
    assert [line["probabilities"] for line in found] == [plain["probabilities"]] * 2


@pytest.mark.filterwarnings("ignore:End of file")
def test_faults_are_named(example):
    jpeg = example.read_bytes()
    huge, empty, deflated, lying = dataset(), dataset(), dataset(), wrapping(jpeg)
    huge.Rows = huge.Columns = 60_000
    del empty.Rows, empty.PixelData
    deflated.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    lying.Rows = 10
    for content, cause in [
        (saved(huge), "larger than the limit"),
        (saved(empty), "holds no image"),
        (saved(deflated), "deflated DICOM is not read"),
        (saved(lying), "disagree about the size"),
        (saved(wrapping(jpeg, uid.MPEG2MPML)), "cannot be decoded here .MPEG2"),
        *((saved(dataset())[:length], "cut short") for length in (132, 200, -100)),
        (saved(wrapping(jpeg))[:-5000], "cut short"),
    ]:
        with pytest.raises(PhotoError, match=cause):
            prepare(content, 224)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(dicom, "find_spec", lambda name: None)
    dicom._require_pydicom.cache_clear()
    with pytest.raises(PhotoError, match="DICOM needs the `kiosk` extra"):
        prepare(saved(dataset()), 224)
