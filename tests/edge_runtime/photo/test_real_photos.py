import json

import numpy as np

from train.data.outside_sets import halves


def test_lite_meets_its_accuracy_and_triage_floors(edge_derm, real_data, tmp_path):
    options = ("--data", real_data / "ham10000", "--photos-alone", "--out", tmp_path)
    done = edge_derm("evaluate", "lite", *options)
    report = json.loads((tmp_path / "evaluation.json").read_text())
    assert report["images"] == 1506
    assert report["accuracy"] >= 0.83 and report["balanced_accuracy"] >= 0.73
    assert report["overall"]["calibration_error"]["value"] <= 0.04
    groups = report["triage"]["overall"]

    def share(group, key):
        return groups[group][key] / (groups[group]["images"] - groups[group]["unassessable"])

    assert max(share("malignant", "routine"), share("melanoma", "routine")) <= 0.03
    assert share("benign", "routine") >= 0.33
    assert share("melanoma", "urgent") >= 0.7 and share("benign", "urgent") <= 0.14
    assert min(share("malignant", "covered"), share("benign", "covered")) >= 0.87
    assert groups["malignant"]["unassessable"] + groups["benign"]["unassessable"] <= 0.01 * 1506
    assert "Left out 8,509 images" in done.err


def test_phone_photos_and_other_clinics_get_answers(classifier, real_data):
    for name, kind in (("phone_photos", "close_up"), ("other_clinics", "dermoscopy")):
        answers = list(classifier.predict_many(halves(real_data / name).reporting))
        assert np.mean([answer.triage == "unassessable" for answer in answers]) <= 0.05
        assert np.mean([answer.photo_type == kind for answer in answers]) >= 0.8


def test_missing_images_are_reported(edge_derm, real_data):
    done = edge_derm("evaluate", "lite", "--data", real_data / "isic2018_validation")
    assert "images missing, left out (3): ISIC_0034455, ISIC_0034471, ISIC_0034508" in done.err
    assert done.out.split()[:2] == ["images", "190"]


def test_a_full_size_photo_and_its_training_copy_get_nearly_the_same_answer(classifier, real_data):
    gaps, same_top = [], []
    for photo in (real_data / "full_size").iterdir():
        full, copy = map(classifier.predict, (photo, real_data / "ham10000/images" / photo.name))
        gaps.append(max(abs(p - copy.scores[k]) for k, p in full.scores.items()))
        same_top.append(len({max(each.scores, key=each.scores.get) for each in (full, copy)}) == 1)
    assert len(gaps) == 28
    assert np.mean(gaps) < 0.05
    assert sum(same_top) >= 25
