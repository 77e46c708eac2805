import json

import numpy as np


def test_lite_meets_its_accuracy_target(edge_derm, real_data, tmp_path):
    done = edge_derm("evaluate", "lite", "--data", real_data / "ham10000", "--out", tmp_path)
    report = json.loads((tmp_path / "evaluation.json").read_text())
    assert report["images"] == 1506
    assert report["accuracy"] >= 0.83 and report["balanced_accuracy"] >= 0.75
    assert "Left out 8,509 images" in done.err


def test_missing_images_are_reported(edge_derm, real_data):
    done = edge_derm("evaluate", "lite", "--data", real_data / "isic2018_validation")
    assert "images missing, left out (3): ISIC_0034455, ISIC_0034471, ISIC_0034508" in done.err
    assert done.out.split()[:2] == ["images", "190"]


def test_a_full_size_photo_and_its_training_copy_get_nearly_the_same_answer(classifier, real_data):
    gaps, same_top = [], []
    for photo in (real_data / "full_size").iterdir():
        full, copy = map(classifier.predict, (photo, real_data / "ham10000/images" / photo.name))
        gaps.append(max(abs(p - copy.probabilities[k]) for k, p in full.probabilities.items()))
        same_top.append(full.top == copy.top)
    assert len(gaps) == 28
    assert np.mean(gaps) < 0.05
    assert sum(same_top) >= 26
