import numpy as np
import pytest

from train.data.artefacts import off_centre, with_hair, with_ink, with_ruler
from train.models.convnext import Block, convnext_tiny, prepare_for_tuning


def random_block(turn=1):
    (block := Block(8, turn, "block")).build((None, None, None, 8))
    random = np.random.default_rng(turn)
    block.set_weights([random.normal(0, 0.5, weight.shape) for weight in block.weights])
    return block


@pytest.mark.parametrize("turn", [1, 2, 7])
def test_stochastic_depth_skips_its_share_and_makes_up_for_it(turn):
    block, inputs = random_block(turn), np.random.default_rng(0).normal(size=(8, 5, 5, 8))
    block.skipped_share = 0.25
    plain, trained = (np.array(block(inputs, training=mode)) - inputs for mode in (False, True))
    skipped = np.abs(trained).max((1, 2, 3)) < 1e-6
    assert skipped.sum() == 2
    assert trained[~skipped] == pytest.approx(plain[~skipped] * 8 / 6, abs=1e-4)


def test_early_stages_and_depthwise_kernels_stay_as_they_are():
    prepare_for_tuning(model := convnext_tiny(), frozen_stages=2, stochastic_depth=0.1)
    changing = [variable.path for variable in model.trainable_weights]
    assert {path[:8] for path in changing} == {"stages.2", "stages.3"}
    assert len(changing) == 12 * 7 + 2 * 4 and not any("conv_dw" in path for path in changing)


@pytest.mark.parametrize("draw", [with_hair, with_ink, with_ruler])
def test_a_mark_changes_a_small_part_of_a_copy(draw):
    skin = np.full((224, 224, 3), (220, 160, 140), np.uint8)
    shares = [(draw(skin, np.random.default_rng(seed)) != skin).any(2).mean() for seed in range(20)]
    assert 0.003 < np.mean(shares) < 0.15 and (skin == (220, 160, 140)).all()


def test_an_off_centre_lesion_is_smaller_whole_and_alone():
    (skin := np.full((224, 224, 3), 200, np.uint8))[62:162, 62:162] = 40
    for seed in range(10):
        rows, columns = np.nonzero(off_centre(skin, np.random.default_rng(seed))[..., 0] < 120)
        assert 48 <= np.ptp(rows) <= 86 and len(rows) == pytest.approx(
            (np.ptp(columns) + 1) ** 2, rel=0.05
        )
