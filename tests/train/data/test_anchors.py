import numpy as np
import pytest

from edge_runtime.datasets.pixels import ONLY_BENIGN
from train.data.anchors import anchors_for

BCC, DF, MEL, NV, OWN = range(5)
IS_MALIGNANT, INHERITED = np.isin(range(5), [BCC, MEL]), np.arange(5) != OWN


def test_only_the_classes_that_the_data_lacks_are_held():
    truth = np.array([NV, MEL, DF, OWN, ONLY_BENIGN, *[NV] * 40, *[MEL] * 12])
    logits = np.tile(np.log([0.2, 0.1, 0.3, 0.4, 99]), (len(truth), 1))
    held, log_odds = anchors_for(logits, truth, INHERITED, IS_MALIGNANT)
    assert [np.flatnonzero(row).tolist() for row in held[:5]] == [[BCC, DF], [BCC], [BCC], [], []]
    assert np.exp(log_odds[0, :2]) == pytest.approx([0.2 / 0.7, 0.1 / 0.7])


def test_a_set_that_is_small_throughout_holds_none_of_its_classes():
    truth = np.repeat([BCC, DF, MEL, NV], 4)
    assert not anchors_for(np.zeros((16, 5)), truth, INHERITED, IS_MALIGNANT).held.any()
