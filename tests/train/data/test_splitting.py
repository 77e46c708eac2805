from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_runtime.datasets import Dataset, Sample, read_dataset
from edge_runtime.errors import DataError
from edge_runtime.model_file import read_split
from train.data.splitting import make_split

LESION_SIZES = st.lists(st.integers(1, 4), min_size=3, max_size=120)


def dataset_of(**lesion_sizes):
    samples = [
        Sample(Path(f"{label}{lesion}.jpg"), label, f"{label}{lesion}-{view}", f"{label}{lesion}")
        for label, sizes in lesion_sizes.items()
        for lesion, size in enumerate(sizes)
        for view in range(size)
    ]
    return Dataset((Path("data"),), tuple(samples), ())


@given(LESION_SIZES, LESION_SIZES, st.integers(0, 1000))
def test_the_default_split_is_lesion_disjoint_and_stratified(a, b, seed):
    dataset = dataset_of(a=a, b=b)
    split = make_split(dataset, "lesion", seed)
    assert len({(s.lesion, split.part_of[s.key]) for s in dataset.samples}) == len(a) + len(b)
    for part, share in {"train": 0.7, "validation": 0.15, "test": 0.15}.items():
        sizes = Counter(sample.label for sample in split.samples(dataset, part))
        assert min(sizes["a"], sizes["b"]) >= 1
        assert (sizes["a"], sizes["b"]) == pytest.approx((share * sum(a), share * sum(b)), abs=6)


@given(LESION_SIZES, LESION_SIZES, st.integers(0, 1000), st.sampled_from(["lesion", "paper"]))
def test_what_an_earlier_model_learned_is_never_tested_on(old, new, seed, earlier_method):
    before = dataset_of(a=old, b=old, gone=old)
    earlier = make_split(before, earlier_method, seed)
    dataset = dataset_of(a=old + new, b=old + new)
    split = make_split(dataset, "lesion", seed + 1, [earlier])
    trained = {s.lesion for s in earlier.samples(before, "train")}
    chosen_on = {s.lesion for s in earlier.samples(before, "validation")}
    assert not trained & {s.lesion for s in split.samples(dataset, "validation")}
    assert not (trained | chosen_on) & {s.lesion for s in split.held_out(dataset)}
    assert not (trained | chosen_on) & {s.lesion for s in split.held_out(before)}


def test_the_same_data_keeps_the_earlier_models_split():
    dataset = dataset_of(a=[1] * 50, b=[2] * 50)
    earlier = make_split(dataset, "lesion", 1)
    assert make_split(dataset, "paper", 2, [earlier]).part_of == earlier.part_of


def test_the_seed_alone_decides_the_split():
    dataset = dataset_of(a=[1] * 50, b=[2] * 50)
    reordered = Dataset(dataset.sources, dataset.samples[::-1], ())
    assert make_split(dataset, "lesion", 1) == make_split(reordered, "lesion", 1)
    assert make_split(dataset, "lesion", 1).part_of != make_split(dataset, "lesion", 2).part_of


def test_the_papers_split_goes_by_image():
    split = make_split(dataset_of(a=[50], b=[50]), "paper", 0)
    assert Counter(split.part_of.values()) == {"train": 70, "validation": 10, "test": 20}


def test_a_mistyped_label_stops_the_split():
    with pytest.raises(DataError, match=r"'mle' \(mle0.jpg\) has too few lesions"):
        make_split(dataset_of(mel=[1] * 9, mle=[1]), "lesion", 0)


def test_ham10000_splits_as_it_did_for_the_released_model(real_data, classifier):
    dataset = read_dataset(real_data / "ham10000")
    split = make_split(dataset, "lesion", 0)
    assert split.part_of.items() <= read_split(classifier.path).part_of.items()
    part = {sample.path.stem: split.part_of[sample.key] for sample in dataset.samples}
    table = (real_data / "ham10000/HAM10000_metadata.csv").read_text().splitlines()[1:]
    assert len({(row.split(",")[0], part[row.split(",")[1]]) for row in table}) == 7470
    pairs = [row.split(",") for row in (real_data / "known_duplicates.csv").read_text().split()[1:]]
    assert [part[a] == part[b] for a, b in pairs] == [True] * 18
