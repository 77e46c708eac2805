import io

import numpy as np
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st
from PIL import Image

from edge_runtime import PhotoError
from edge_runtime.photo import prepare
from edge_runtime.photo.progressive import block_means
from train.synthetic import draw_lesion

PHOTO = draw_lesion("mel", seed=0)
ENCODINGS = [
    ("RGB", {"subsampling": 0}),
    ("RGB", {"subsampling": 1}),
    ("RGB", {"subsampling": 2}),
    ("RGB", {"keep_rgb": True, "subsampling": 0}),
    ("L", {}),
    ("CMYK", {}),
]


def progressive(image, **options):
    file = io.BytesIO()
    image.save(file, "JPEG", progressive=True, **options)
    return file.getvalue()


def opened(content):
    return Image.open(io.BytesIO(content))


@given(
    st.sampled_from(ENCODINGS),
    st.tuples(st.integers(400, 900), st.integers(400, 900)),
    st.integers(60, 98),
    st.sampled_from([0, 0, 1, 7, 500]),
)
def test_block_means_match_libjpeg(encoding, size, quality, restart_interval):
    mode, options = encoding
    image = PHOTO.resize(size).convert(mode)
    content = progressive(image, quality=quality, restart_marker_blocks=restart_interval, **options)
    reference = opened(content)
    reference.draft(None, (1, 1))
    means = block_means(opened(content))
    assert (means.mode, means.size) == (reference.mode, reference.size)
    difference = np.asarray(means) - np.asarray(reference, float)
    assert np.abs(difference).mean() < 1.6
    assert abs(difference.mean()) < 1.2  # A block half-way between two levels may round either way.


@given(st.integers(0, 4000), st.integers(0, 255))
def test_damage_gives_a_picture_or_is_left_to_libjpeg(offset, byte):
    content = bytearray(progressive(PHOTO))
    content[content.index(b"\xff\xc4") + 4 + offset] = byte
    try:
        image = opened(bytes(content))
    except OSError:
        reject()
    means = block_means(image)
    assert means is None or means.size == (75, 57)


def test_a_large_progressive_file_that_is_cut_is_refused():
    content = progressive(PHOTO.resize((2800, 2100)))
    with pytest.raises(PhotoError, match="cut short"):
        prepare(content[: len(content) // 2], 224)
