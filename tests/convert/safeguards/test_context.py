from pathlib import Path

import numpy as np
import pytest

from convert.safeguards.context import fit_close_up_weight, fit_context
from edge_runtime.datasets import Metadata, Sample
from edge_runtime.datasets.metrics import softmax
from train.evaluation.outcomes import Outcomes

LABELS = ("mel", "nv")


def patients(count, seed):
    """Melanomas bleed four times as often. Age tells the clinic, and nothing within one."""
    random, samples = np.random.default_rng(seed), []
    for number in range(count):
        clinic = number % 2
        is_melanoma = random.random() < (0.2, 0.8)[clinic]
        bleeds = random.random() < (0.2, 0.8)[is_melanoma]
        known = Metadata(str(clinic), age=(25, 75)[clinic], bleeding=bleeds)
        samples.append(Sample(Path(), LABELS[not is_melanoma], "", str(number), known))
    return samples


def answers(samples, logits):
    pairs = np.column_stack([logits, 0 * logits]).astype(np.float32)
    return Outcomes.of(samples, softmax(pairs), LABELS, ["mel"])


def test_a_term_is_a_likelihood_ratio_within_a_source():
    train, validation = patients(4000, 0), patients(2000, 1)
    clinics = np.log([(0.25, 4)[number % 2] for number in range(2000)])
    terms = fit_context(train, validation, answers(validation, clinics))["dermoscopy"]
    odds = {name: np.exp(melanoma - naevus) for name, (melanoma, naevus) in terms.items()}
    assert odds.pop("symptoms bleeding yes") == pytest.approx(4, rel=0.15)
    assert odds.pop("symptoms bleeding no") == pytest.approx(0.25, rel=0.15)
    assert all(0.85 < ratio < 1.18 for ratio in odds.values())


def test_what_the_photo_shows_already_is_left_out():
    train, validation = patients(4000, 0), patients(2000, 1)
    odds = [(0.25, 4)[n % 2] * (0.25, 4)[s.metadata.bleeding] for n, s in enumerate(validation)]
    terms = fit_context(train, validation, answers(validation, np.log(odds)))
    assert "symptoms bleeding yes" not in terms.get("dermoscopy", {})


@pytest.mark.parametrize(("skill", "least", "most"), [(0, 0, 0.1), (2, 0.7, 1)])
def test_a_close_up_weighs_as_much_as_it_tells(skill, least, most):
    random, samples, logits = np.random.default_rng(0), [], []
    for lesion in range(2000):
        for kind, gap in (("dermoscopy", 2), ("close_up", skill)):
            known = Metadata(photo_type=kind)
            samples.append(Sample(Path(), LABELS[lesion % 2], "", str(lesion), known))
            logits.append(2 * ((0.5 - lesion % 2) * gap + random.normal()))
    assert least <= fit_close_up_weight(samples, answers(samples, np.array(logits))) <= most
