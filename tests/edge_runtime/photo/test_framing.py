import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from edge_runtime import Classifier
from edge_runtime.photo import prepare, prepare_and_measure
from edge_runtime.photo.framing import WHOLE, Box, inside_surround, placed
from train.data import distortions
from train.synthetic import draw_lesion

LESION = np.asarray(draw_lesion("mel", 0))
MARGINS = st.tuples(*[st.sampled_from([0, 30, 110, 240])] * 4)


def framed(pixels, colour, left, top, right, bottom):
    height, width = pixels.shape[:2]
    whole = np.full((top + height + bottom, left + width + right, 3), colour, np.uint8)
    whole[top : top + height, left : left + width] = pixels
    return whole


@given(MARGINS, st.sampled_from([(0, 0, 0), (255, 255, 255), (20, 60, 160), (250, 240, 215)]))
def test_a_border_of_any_colour_is_trimmed_to_within_two_lines(margins, colour):
    whole = framed(LESION, colour, *margins)
    (height, width), (left, top, right, bottom) = whole.shape[:2], margins
    pixels, box, short_side = prepare_and_measure(whole, 224, "trim")
    expected = (left / width, top / height, 1 - right / width, 1 - bottom / height)
    assert box == pytest.approx(expected, abs=2.1 / 224)
    assert short_side == pytest.approx(450, abs=18)
    assert np.abs(pixels - prepare(LESION, 224).astype(int)).mean() < 5


@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
def test_a_turned_jpeg_is_trimmed_where_it_shows_upright(orientation):
    turns = {1: 0, 3: 2, 6: 1, 8: 3}[orientation]
    (exif := Image.Exif())[0x0112] = orientation
    stored = Image.fromarray(np.rot90(framed(LESION, 0, 600, 0, 0, 150), turns))
    stored.save(file := io.BytesIO(), "JPEG", exif=exif, quality=95)
    pixels, box, _ = prepare_and_measure(file.getvalue(), 224, "trim")
    assert box == pytest.approx((0.5, 0, 1, 0.75), abs=0.01)
    assert np.abs(pixels - prepare(LESION, 224).astype(int)).mean() < 4


def test_a_white_border_and_the_black_field_inside_it_both_go():
    circle = distortions.vignetted(prepare(LESION, 224), 0.99, 1.01)
    printed = framed(framed(circle, 0, 88, 0, 88, 0), 255, 24, 24, 24, 24)
    box = prepare_and_measure(printed, 224, "trim").box
    assert box == pytest.approx((0.25, 24 / 272, 0.75, 248 / 272), abs=0.015)


def test_smooth_skin_around_a_small_lesion_stays():
    skin = np.array([175, 150, 185]) + np.random.default_rng(0).normal(0, 2.5, (224, 224, 1))
    skin[90:130, 90:130] = (80, 50, 40)
    assert inside_surround(skin.astype(np.uint8)) == WHOLE


@pytest.mark.parametrize("level", [0, 255])
def test_a_blank_picture_or_a_speck_on_one_is_left_whole(level):
    blank = np.full((224, 224, 3), level, np.uint8)
    assert inside_surround(blank) == WHOLE
    blank[100:120, 100:120] = 128
    assert inside_surround(blank) == WHOLE


def test_a_file_of_the_whole_frame_gets_the_surround_too(lite_with):
    whole, classifier = framed(LESION, 0, 200, 0, 200, 0), Classifier(lite_with(framing="whole"))
    assert classifier.predict(whole).scores == classifier.predict(prepare(whole, 224)).scores


@given(st.sampled_from([7, 14, 28]), st.integers(0, 10), st.integers(17, 27), st.integers(0, 99))
def test_a_placed_map_keeps_its_mean_and_is_zero_over_the_surround(side, start, end, seed):
    maps = np.random.default_rng(seed).normal(size=(side, side, 3))
    whole = placed(maps, Box(start / 28, 0, 1, end / 28))
    assert whole.mean((0, 1)) == pytest.approx(maps.mean((0, 1)))
    assert np.abs(whole[:, :start]).sum() + np.abs(whole[end:]).sum() < 1e-9


def test_heat_lands_where_its_cell_lies_in_the_whole_photo():
    (grid := np.zeros((7, 7), np.float32))[1, 5] = 1
    whole = placed(grid, Box(0.5, 0.25, 1, 0.75))
    centres = (np.arange(28) + 0.5) / 28
    found = (whole.sum(0) @ centres / whole.sum(), whole.sum(1) @ centres / whole.sum())
    assert found == pytest.approx((0.5 + 5.5 / 14, 0.25 + 1.5 / 14), abs=0.002)
